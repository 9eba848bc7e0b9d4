//! Printing findings, which may be too many to hold at once.

use std::{io, process::ExitCode};

use assize_kernel::counted;
use assize_recovery::{self as recovery, Assessment};
use serde::{Serialize, Serializer};

use super::{
    diagnostics,
    output::{self, Page},
    shell::Shell,
};
use crate::{
    Assize, Finding, FindingFilter, Permission, Result,
    report::view::{self, FindingList, StoredFindings},
};

/// Findings that are rendered together. Each batch reads its files of source once.
const BATCH: usize = 5000;
/// Findings at the end of a run.
const FOREMOST: usize = 50;

/// The findings that matter most, with their source.
#[derive(Default)]
pub(crate) struct Foremost {
    pub(crate) findings: Vec<Finding>,
    /// How many others there are.
    pub(crate) more: usize,
}

pub(crate) async fn foremost(assize: &Assize, id: &str) -> Result<Foremost> {
    with_list(assize, id, |assize, assessment, list| {
        let mut ranks: Vec<_> = list.ranks().collect();
        let total = ranks.len();
        ranks.retain(|rank| !rank.rejected);
        ranks.sort_by_key(|rank| (!rank.blocking, rank.waiver.is_some()));
        let mut findings: Vec<_> = list.at(&ranks).take(FOREMOST).collect();
        add_source(assize, assessment, &mut findings)?;
        Ok(Foremost { more: total - findings.len(), findings })
    })
    .await
}

pub(crate) async fn print(shell: &Shell, id: &str, filter: FindingFilter) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct Document<'a, 'b> {
        findings: Passing<'a, 'b>,
    }
    let assize = shell.read_existing().await?;
    let output = shell.output;
    shell.live.clear();
    with_list(&assize, id, move |assize, assessment, list| {
        let findings = Passing { list, filter: &filter };
        if output.json {
            return Ok(output.result(&Document { findings }, 0, |_, _| {}));
        }
        if findings.iter().next().is_none() {
            return Ok(output
                .result(&assize.view(&assessment.id)?, 0, |page, view| none(page, view, &filter)));
        }
        Ok(output::after_write(print_lines(assize, assessment, findings.iter())?, 0))
    })
    .await
}

fn none(page: &mut Page, view: &crate::Assessment, filter: &FindingFilter) {
    if !filter.is_empty() {
        page.line("No finding matches this filter.");
    }
    match view.tally.total() {
        0 => page.line(view.without_findings()),
        total => page.line(format_args!("The assessment has {}.", counted(total, "finding"))),
    }
}

struct Passing<'a, 'b> {
    list: &'a FindingList<'b>,
    filter: &'a FindingFilter,
}

impl Passing<'_, '_> {
    fn iter(&self) -> impl Iterator<Item = Finding> {
        self.list.all().filter(|finding| self.filter.matches_in(self.list.assessment(), finding))
    }
}

impl Serialize for Passing<'_, '_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

/// The inner result is that of the printing.
fn print_lines(
    assize: &Assize,
    assessment: &Assessment,
    mut findings: impl Iterator<Item = Finding>,
) -> Result<io::Result<()>> {
    let mut count = 0;
    let mut blocking = 0;
    loop {
        let mut batch: Vec<_> = findings.by_ref().take(BATCH).collect();
        add_source(assize, assessment, &mut batch)?;
        count += batch.len();
        blocking += batch.iter().filter(|finding| finding.blocking).count();

        let mut page = Page::default();
        batch.iter().for_each(|finding| diagnostics::finding(&mut page, finding));
        let is_last = batch.len() < BATCH;
        if is_last {
            page.line(format_args!("{}, {blocking} blocking", counted(count, "finding")));
        }
        let printed = output::print(&page);
        if is_last || printed.is_err() {
            return Ok(printed);
        }
    }
}

/// No transaction is open while `work` runs, since it may wait for a slow reader.
async fn with_list<T: Send + 'static>(
    assize: &Assize,
    id: &str,
    work: impl FnOnce(&Assize, &Assessment, &FindingList) -> Result<T> + Send + 'static,
) -> Result<T> {
    let read = move |assize: &Assize, id: String| {
        let (assessment, stored) = assize.store().read(|reader| -> Result<_> {
            let assessment = assize.ledger.load(reader, &id)?;
            StoredFindings::read(reader, &assessment).map(|stored| (assessment, stored))
        })?;
        work(assize, &assessment, &stored.list(&assessment.state, recovery::now()))
    };
    assize.with_id(id, read).await
}

fn add_source(assize: &Assize, assessment: &Assessment, findings: &mut [Finding]) -> Result<()> {
    if !assize.may(Permission::Disclose) {
        return Ok(());
    }
    assize.store().read(|reader| view::add_source(reader, assessment, findings, 0))
}
