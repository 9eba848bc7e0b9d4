//! The commands that read assessments: `list`, `status`, `findings` and `log`.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use serde::Serialize;

use super::{
    output::{self, Page},
    render,
    shell::Shell,
};
use crate::{
    Entry, FindingState, Query, Result, Severity, Status, Timestamp, Verdict,
    ops::{
        assessments::{finding_page::ListFindings, log::ListEntries, status::GetAssessment},
        routes::Performer,
    },
    text::parse,
};

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Only those of this registered repository
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    /// Only those that were sealed as satisfied, failed or indeterminate
    #[arg(long)]
    verdict: Option<Verdict>,
    /// Only those with this label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse::pair)]
    labels: Vec<(String, String)>,
    /// Only those of the commit whose id begins so
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
    /// Only those that are created, running, blocked, sealed or canceled
    #[arg(long)]
    state: Option<Status>,
    /// Only those whose runner is gone and left work undone
    #[arg(long)]
    interrupted: bool,
    /// Only those created on or after this date (UTC) or instant
    #[arg(long, value_name = "TIME", value_parser = parse::from_time)]
    since: Option<Timestamp>,
    /// Only those created by the end of this date (UTC), or before this instant
    #[arg(long, value_name = "TIME", value_parser = parse::until_time)]
    until: Option<Timestamp>,
    /// Continue from the page that gave this cursor
    #[arg(long)]
    cursor: Option<String>,
    /// How many to list [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Args)]
pub(crate) struct FindingsArgs {
    /// The assessment's id, a prefix of it, or `latest`
    id: String,
    /// Only those that block
    #[arg(long)]
    blocking: bool,
    /// Only those of this severity or a higher one
    #[arg(long)]
    severity: Option<Severity>,
    /// Only those that are validated, rejected, unresolved or pending
    #[arg(long)]
    state: Option<FindingState>,
    /// Only those of this rule
    #[arg(long)]
    rule: Option<String>,
    /// Only those of this policy, role or scanner
    #[arg(long, value_name = "ID")]
    policy: Option<String>,
    /// Only those with this id or at this PATH:LINE, or whose rule, path or message holds this text
    #[arg(long)]
    text: Option<String>,
    /// Only those that block, and that this assessment's review has not decided
    #[arg(long)]
    undecided: bool,
    /// Only those that no earlier whole run of the repository had
    #[arg(long)]
    new: bool,
}

pub(crate) async fn status(shell: &Shell, id: &str, at: Option<u64>) -> Result<ExitCode> {
    let view = shell.ask(GetAssessment { id: id.into(), at }).await?;
    shell.print(&view, 0, |page, view| render::status(page, view, &shell.invocation))
}

pub(crate) async fn list(shell: &Shell, args: ListArgs) -> Result<ExitCode> {
    let filtered = !args.labels.is_empty()
        || args.commit.is_some()
        || args.repository.is_some()
        || args.verdict.is_some()
        || args.state.is_some()
        || args.interrupted
        || args.since.or(args.until).is_some()
        || args.cursor.is_some();
    let query = Query {
        labels: args.labels,
        commit: args.commit,
        state: args.state,
        interrupted: args.interrupted,
        since: args.since,
        until: args.until,
        cursor: args.cursor,
        limit: args.limit,
        repository: args.repository,
        verdict: args.verdict,
    };
    let listing = shell.or_server(shell.read()).await?.perform(query).await?;
    shell.print(&listing, 0, |page, listing| match listing.assessments[..] {
        [] if filtered => page.line("There are no such assessments."),
        [] => page.line("The store has no assessment yet. `assize assess PATH` makes one."),
        _ => render::listing(page, listing),
    })
}

pub(crate) async fn findings(shell: &Shell, args: FindingsArgs) -> Result<ExitCode> {
    let asked = ListFindings {
        id: args.id,
        blocking: Some(args.blocking),
        severity: args.severity,
        state: args.state,
        rule: args.rule,
        policy: args.policy,
        text: args.text,
        undecided: Some(args.undecided),
        new: Some(args.new),
        ..ListFindings::default()
    };
    super::findings::print(shell, asked).await
}

pub(crate) async fn log(shell: &Shell, id: &str, follow: bool) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct Log {
        entries: Vec<Entry>,
    }
    let backend = shell.or_server(shell.read_existing()).await?;
    let id = backend.perform(GetAssessment { id: id.into(), at: None }).await?.id;
    let patience = if follow { shell.patience } else { Duration::ZERO };
    let mut entries = Vec::new();
    let mut after = 0;
    let mut ended = false;
    loop {
        let page = backend.patiently(patience, ListEntries::after(&id, after)).await?.entries;
        match page.last() {
            Some(last) => (after, ended) = (last.revision, last.is_last()),
            None if ended || !follow => break,
            None => tokio::time::sleep(Duration::from_millis(200)).await,
        }
        // JSON is one document, so it waits for the end. Lines are printed as they come.
        if shell.output.json {
            entries.extend(page);
        } else {
            let mut lines = Page::default();
            render::entries(&mut lines, &page);
            if let Err(error) = output::print(&lines) {
                return Ok(output::after_write(Err(error), 0));
            }
        }
    }
    shell.print(&Log { entries }, 0, |_, _| {})
}
