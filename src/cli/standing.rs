//! The commands that look across assessments: `repo status`, `waivers` and `history`.

use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::{
    diagnostics,
    output::{DIM, Page, YELLOW},
    render::when,
    shell::Shell,
};
use crate::{
    Error, Expiry, ListedWaiver, Result, Standing, Verdict,
    ops::{
        assessments::history::GetHistory,
        paging,
        repositories::{status::ListRepositories, waivers::ListWaivers},
        routes::Performer,
    },
    text::{Escaped, time::ExpiryText},
};

#[derive(Args)]
pub(crate) struct StatusArgs {
    /// The repositories [default: all]
    names: Vec<String>,
    /// Only those that are satisfied, failed or indeterminate
    #[arg(long, conflicts_with = "require")]
    verdict: Option<Verdict>,
    /// Exit with 0 only if each that is named, or else each that is enabled, is SATISFIED
    #[arg(long, value_name = "SATISFIED")]
    require: Option<Verdict>,
}

#[derive(Args)]
pub(crate) struct WaiversArgs {
    /// Only those of this registered repository
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    /// Only those that end within a time such as 7d, or by a date (UTC) or an instant
    #[arg(long, value_name = "TIME")]
    within: Option<Expiry>,
    /// Also the acceptances that have expired or were withdrawn
    #[arg(long)]
    ended: bool,
}

pub(crate) async fn status(shell: &Shell, args: StatusArgs) -> Result<ExitCode> {
    let backend = match args.require {
        Some(Verdict::Satisfied) => shell.or_server(shell.read_existing()).await?,
        Some(_) => return Err(Error::invalid("only SATISFIED can be required")),
        None => shell.or_server(shell.read()).await?,
    };
    let mut standings = standings(&backend, &args.names).await?;
    if args.require.is_none() {
        standings.retain(|standing| args.verdict.is_none() || standing.verdict == args.verdict);
        return print(shell, &standings, 0);
    }
    standings.retain(|standing| standing.enabled || !args.names.is_empty());
    print(shell, &standings, exit_code(&standings))
}

/// Those with these names, or with no name all of them.
async fn standings(backend: &impl Performer, names: &[String]) -> Result<Vec<Standing>> {
    let named = names.iter().cloned().map(Some);
    let mut all = Vec::new();
    for name in named.chain(names.is_empty().then_some(None)) {
        let mut cursor = None;
        loop {
            let limit = Some(paging::LARGEST);
            let asked = ListRepositories { name: name.clone(), verdict: None, cursor, limit };
            let page = backend.perform(asked).await?;
            all.extend(page.repositories);
            cursor = page.cursor;
            if cursor.is_none() {
                break;
            }
        }
    }
    Ok(all)
}

/// That of the worst verdict. No repository at all is no pass.
pub(crate) fn exit_code(standings: &[Standing]) -> u8 {
    let has = |verdict| standings.iter().any(|standing| standing.verdict == verdict);
    if has(Some(Verdict::Failed)) {
        1
    } else if standings.is_empty() || has(None) || has(Some(Verdict::Indeterminate)) {
        3
    } else {
        0
    }
}

pub(crate) fn print(shell: &Shell, repositories: &[Standing], code: u8) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct Document<'a> {
        repositories: &'a [Standing],
    }
    shell.print(&Document { repositories }, code, |page, _| table(page, repositories))
}

fn table(page: &mut Page, standings: &[Standing]) {
    if standings.is_empty() {
        return page
            .line("There is no such repository. `assize repo add NAME PATH` registers one.");
    }
    let rows = standings.iter().map(|it| {
        let count =
            |count: usize| it.assessment.as_ref().map_or(String::new(), |_| count.to_string());
        [
            it.name.clone() + if it.enabled { "" } else { " (disabled)" },
            it.word().into(),
            it.since.map(when).unwrap_or_default(),
            count(it.open),
            count(it.blocking),
            count(it.new),
            it.expiring.to_string(),
            it.assessment.clone().unwrap_or_default(),
        ]
    });
    let titles = ["NAME", "VERDICT", "SINCE", "OPEN", "BLOCKING", "NEW", "EXPIRING", "ASSESSMENT"];
    page.titled_table(titles, rows);
    for standing in standings {
        for problem in &standing.problems {
            let run = problem.assessment.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
            let what = Escaped(format!("{}: {}{run}", standing.name, problem.message));
            page.line(format_args!("{YELLOW}{:8}{YELLOW:#} {what}", problem.kind));
        }
    }
}

pub(crate) async fn waivers(shell: &Shell, args: WaiversArgs) -> Result<ExitCode> {
    let backend = shell.or_server(shell.read()).await?;
    let mut asked = ListWaivers {
        repository: args.repository,
        within: args.within.map(|end| ExpiryText(end).into()),
        ended: Some(args.ended),
        cursor: None,
        limit: Some(paging::LARGEST),
    };
    let mut all = Vec::new();
    loop {
        let page = backend.perform(asked.clone()).await?;
        all.extend(page.waivers);
        asked.cursor = page.cursor;
        if asked.cursor.is_none() {
            break;
        }
    }
    shell.print(&json!({"waivers": all}), 0, |page, _| {
        all.iter().for_each(|it| waiver(page, it));
        if all.is_empty() {
            page.line("No registered repository has such an exception or acceptance.");
        }
    })
}

pub(crate) fn waiver(page: &mut Page, waiver: &ListedWaiver) {
    let what = format!("{} in {}: {}", waiver.word(), waiver.repository, waiver.subject());
    page.line(format_args!("{}  {}", when(waiver.expires), Escaped(what)));
    let by = if waiver.by.is_empty() {
        String::new()
    } else {
        format!("by {}: ", waiver.by.join(" and "))
    };
    page.line(format_args!("    - {}", Escaped(by + &waiver.reason)));
    for control in &waiver.controls {
        page.line(format_args!("    - control: {}", Escaped(control)));
    }
    if let Some(it) = &waiver.withdrawn {
        page.line(format_args!(
            "    - withdrawn by {}",
            Escaped(format!("{}: {}", it.by, it.reason))
        ));
    }
    if let Some(finding) = &waiver.finding {
        page.line(format_args!(
            "    {DIM}assessment {}, finding {finding}{DIM:#}",
            waiver.assessment
        ));
    }
}

pub(crate) async fn history(shell: &Shell, id: &str, finding: &str) -> Result<ExitCode> {
    let found = shell.ask(GetHistory { id: id.into(), finding: finding.into() }).await?;
    shell.print(&found, 0, |page, found| {
        diagnostics::finding(page, &found.finding);
        page.table(found.history.iter().map(|it| [when(it.at), it.assessment.clone(), it.words()]));
        if found.finding.first_seen.is_none() {
            page.line("Only a finished run of a registered repository is traced to earlier ones.");
        }
    })
}
