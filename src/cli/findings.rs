//! `assize findings`. They may be too many to hold at once.

use std::{io, process::ExitCode};

use assize_kernel::counted;
use assize_recovery as recovery;
use serde::{Serialize, Serializer};

use super::{
    diagnostics,
    output::{self, Output, Page},
    shell::Shell,
};
use crate::{
    Assessment, Assize, Finding, FindingFilter, FindingState, Permission, Result,
    ops::{
        assessments::{finding_page::ListFindings, status::GetAssessment},
        paging,
        routes::Performer,
    },
    report::view::{self, StoredFindings},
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

pub(crate) async fn foremost(backend: &impl Performer, id: &str) -> Result<Foremost> {
    let asked = ListFindings {
        id: id.into(),
        limit: Some(FOREMOST),
        context: Some(0),
        ..Default::default()
    };
    let page = backend.perform(asked).await?;
    let mut findings = page.findings;
    findings.retain(|finding| finding.state != FindingState::Rejected);
    Ok(Foremost { more: page.total - findings.len(), findings })
}

pub(crate) async fn print(shell: &Shell, asked: ListFindings) -> Result<ExitCode> {
    let output = shell.output;
    let filter = asked.filter();
    if shell.has_server() {
        let client = shell.client()?;
        let view = client.perform(GetAssessment { id: asked.id.clone(), at: None }).await?;
        let mut all = fetch(&client, ListFindings { id: view.id.clone(), ..asked }).await?;
        if output.json {
            all.iter_mut().for_each(|finding| finding.source = None);
        }
        return show(output, &filter, || all.iter().cloned(), |_| Ok(()), || Ok(view));
    }

    let assize = shell.read_existing().await?;
    shell.live.clear();
    let read = move |assize: &Assize, id: String| {
        // No transaction stays open, since the printing may wait for a slow reader.
        let (assessment, stored) = assize.store().read(|reader| -> Result<_> {
            let assessment = assize.ledger.load(reader, &id)?;
            StoredFindings::read(reader, &assessment).map(|stored| (assessment, stored))
        })?;
        let list = stored.list(&assessment.state, recovery::now());
        let passing = || list.all().filter(|finding| filter.matches_in(&id, finding));
        let add_source = |findings: &mut [Finding]| {
            if !assize.may(Permission::Disclose) {
                return Ok(());
            }
            assize.store().read(|reader| view::add_source(reader, &assessment, findings, 0))
        };
        show(output, &filter, passing, add_source, || assize.view(&id))
    };
    assize.with_id(&asked.id, read).await
}

/// All pages, of one revision.
async fn fetch(backend: &impl Performer, asked: ListFindings) -> Result<Vec<Finding>> {
    let limit = Some(paging::LARGEST);
    let mut asked = ListFindings { by_id: Some(true), context: Some(0), limit, ..asked };
    let mut all = Vec::new();
    let mut revision = None;
    loop {
        let page = backend.perform(asked.clone()).await?;
        if revision.replace(page.revision).is_some_and(|before| before != page.revision) {
            all.clear();
            asked = ListFindings { at: revision, cursor: None, ..asked };
            continue;
        }
        all.extend(page.findings);
        asked.cursor = page.cursor;
        if asked.cursor.is_none() {
            return Ok(all);
        }
    }
}

/// `findings` gives those that pass the filter.
fn show<I: Iterator<Item = Finding>>(
    output: Output,
    filter: &FindingFilter,
    findings: impl Fn() -> I,
    add_source: impl Fn(&mut [Finding]) -> Result<()>,
    view: impl FnOnce() -> Result<Assessment>,
) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct Document<T> {
        findings: T,
    }
    if output.json {
        return Ok(output.result(&Document { findings: Streamed(findings) }, 0, |_, _| {}));
    }
    if findings().next().is_none() {
        return Ok(output.result(&view()?, 0, |page, view| none(page, view, filter)));
    }
    Ok(output::after_write(print_lines(findings(), add_source)?, 0))
}

fn none(page: &mut Page, view: &Assessment, filter: &FindingFilter) {
    if !filter.is_empty() {
        page.line("No finding matches this filter.");
    }
    match view.tally.total() {
        0 => page.line(view.without_findings()),
        total => page.line(format_args!("The assessment has {}.", counted(total, "finding"))),
    }
}

/// A list that is written as its items are made.
struct Streamed<F>(F);

impl<I: Iterator<Item = Finding>, F: Fn() -> I> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0())
    }
}

/// The inner result is that of the printing.
fn print_lines(
    mut findings: impl Iterator<Item = Finding>,
    add_source: impl Fn(&mut [Finding]) -> Result<()>,
) -> Result<io::Result<()>> {
    let mut count = 0;
    let mut blocking = 0;
    loop {
        let mut batch: Vec<_> = findings.by_ref().take(BATCH).collect();
        add_source(&mut batch)?;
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
