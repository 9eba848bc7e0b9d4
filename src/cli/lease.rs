//! `assize lease`.

use std::{path::PathBuf, process::ExitCode};

use assize_governance::lease::Ruling;
use assize_recovery::FENCE_VARIABLE;
use clap::Subcommand;
use serde_json::{Value, json};

use super::{
    args::KeyArg,
    line::Line,
    output::{DIM, GREEN, Page, RED, YELLOW},
    process::read_input,
    render,
    shell::Shell,
};
use crate::{
    ErrorCode, Expiry, Guard, Result,
    effects::{Checked, Derive, Lease, Pending},
    ops::{
        leases::{
            approvals::ListApprovals,
            approve::Approve,
            create::CreateLease,
            deny::Deny,
            derive::DeriveFact,
            list::{LeaseQuery, Leases},
            log::LeaseLog,
            revoke::RevokeLease,
        },
        routes::Performer,
    },
    roles::command::line::{Call, Request},
    text::{Escaped, parse, time::ExpiryText},
};

const LARGEST: usize = 1 << 20;

#[derive(Subcommand)]
pub(crate) enum LeaseCommand {
    /// Create a lease from a JSON file, or from standard input with `-`, and print its id
    Create {
        /// Its terms
        file: PathBuf,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Judge the request on standard input. It exits with 0 on allow, and else with 1
    Check {
        /// The lease's whole id
        id: String,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Give the result of an allowed request as JSON on standard input, for the lease to derive its facts from
    Report {
        /// The lease's whole id
        id: String,
        /// The id of an allow receipt of this lease
        receipt: String,
    },
    /// Add a fact that an allowed effect brought to light
    Derive {
        /// The lease's whole id
        id: String,
        /// The new fact's id
        fact: String,
        /// What it is
        #[arg(long, default_value = assize_governance::lease::USUAL_KIND)]
        kind: String,
        /// The id of an allow receipt of this lease
        #[arg(long)]
        receipt: String,
        /// A fact that led to it; may be repeated
        #[arg(long, value_name = "FACT", required = true)]
        from: Vec<String>,
        /// A JSON pointer into the effect's response, or a dotted path such as output.sender
        #[arg(long, value_name = "POINTER")]
        selector: String,
        /// Its value as JSON, if Assize did not see the response
        #[arg(long, value_name = "JSON", value_parser = |text: &str| parse::json(text.as_bytes()))]
        value: Option<Value>,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Approve the request of a require_approval receipt, for one use
    Approve {
        /// The lease's whole id
        id: String,
        /// The receipt's id
        receipt: String,
        /// When the approval ends, within 24 hours
        #[arg(long, value_name = "TIME", default_value = "15m")]
        expires: Expiry,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Turn down the request of a require_approval receipt, for as long as the lease lasts
    Deny {
        /// The lease's whole id
        id: String,
        /// The receipt's id
        receipt: String,
        /// What the agent is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        key: KeyArg,
    },
    /// End a lease, because its task is done
    Complete {
        /// The lease's whole id
        id: String,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Withdraw a lease, and those under it
    Revoke {
        /// The lease's whole id
        id: String,
        /// Withdraw its whole mission for good: every lease with its mission_id and principal
        #[arg(long)]
        mission: bool,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Show a lease, its facts and what waits for approval
    Show {
        /// The lease's whole id
        id: String,
    },
    /// List leases, newest first
    List {
        /// Only those of this agent
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// Only those that have not ended
        #[arg(long)]
        active: bool,
        /// Continue from the page that gave this cursor
        #[arg(long)]
        cursor: Option<String>,
        /// How many to list [default: 50]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a lease's journal, with every decision
    Log {
        /// The lease's whole id
        id: String,
    },
    /// List the requests of all leases that wait for approval
    Pending,
}

pub(crate) async fn run(shell: &Shell, command: LeaseCommand) -> Result<ExitCode> {
    let writer = || shell.or_server(shell.open_with_hint());
    let lease = match command {
        LeaseCommand::Create { file, key } => {
            let terms = parse::json(&read_input(&file, LARGEST)?)?;
            if !terms.is_object() {
                return Err(crate::Error::invalid("a lease file is a JSON object"));
            }
            let create = CreateLease { terms, idempotency_key: key.key };
            let lease = shell.or_server(shell.open()).await?.perform(create).await?;
            return shell.print(&lease, 0, |page, lease| page.line(&lease.id));
        }
        LeaseCommand::Check { id, key } => return check(shell, id, key.key).await,
        LeaseCommand::Report { id, receipt } => {
            let result = read_input("-".as_ref(), LARGEST)?;
            let line = Line::here(shell, shell.open_with_hint()).await?;
            line.ask(request(Call::Report { lease: id, receipt }, None).with_body(result)).await?
        }
        LeaseCommand::Derive { id, fact, kind, receipt, from, selector, value, key } => {
            let fact = json!(Derive { fact_id: fact, kind, receipt, from, selector, value });
            writer()
                .await?
                .perform(DeriveFact { lease: id, fact, idempotency_key: key.key })
                .await?
        }
        LeaseCommand::Approve { id, receipt, expires, key } => {
            let expires = Some(ExpiryText(expires));
            writer()
                .await?
                .perform(Approve { lease: id, receipt, expires, idempotency_key: key.key })
                .await?
        }
        LeaseCommand::Deny { id, receipt, reason, key } => {
            writer()
                .await?
                .perform(Deny { lease: id, receipt, reason, idempotency_key: key.key })
                .await?
        }
        LeaseCommand::Complete { id, key } => {
            let line = Line::here(shell, shell.open_with_hint()).await?;
            line.ask(request(Call::CompleteLease { lease: id }, key.key)).await?
        }
        LeaseCommand::Revoke { id, mission, key } => {
            writer()
                .await?
                .perform(RevokeLease { lease: id, mission, idempotency_key: key.key })
                .await?
        }
        LeaseCommand::List { agent, active, cursor, limit } => {
            let query = LeaseQuery { agent, active, cursor, limit };
            return shell.print(
                &shell.or_server(shell.read()).await?.perform(query).await?,
                0,
                list,
            );
        }
        LeaseCommand::Log { id } => return log(shell, id).await,
        LeaseCommand::Show { id } => {
            let line = Line::here(shell, shell.read()).await?;
            line.ask(request(Call::ShowLease { lease: id }, None)).await?
        }
        LeaseCommand::Pending => {
            let all = shell.or_server(shell.read()).await?.perform(ListApprovals {}).await?.pending;
            return shell.print(&json!({"pending": all}), 0, |page, _| {
                if all.is_empty() {
                    page.line("No request waits for approval.")
                } else {
                    pending(page, &all)
                }
            });
        }
    };
    shell.print(&lease, 0, show)
}

/// Only a runner looks at the fence.
fn request(call: Call, key: Option<String>) -> Request {
    let fence = std::env::var(FENCE_VARIABLE).unwrap_or_default();
    Request::new(&fence, call, Guard { key, ..Guard::default() })
}

async fn check(shell: &Shell, lease: String, key: Option<String>) -> Result<ExitCode> {
    let body = crate::cli::process::read_up_to("-".as_ref(), LARGEST + 1)?;
    let checked = match Line::here(shell, shell.open()).await {
        Ok(line) => match line.ask(request(Call::Check { lease }, key).with_body(body)).await {
            Err(error)
                if !matches!(
                    error.code(),
                    ErrorCode::Unauthorized | ErrorCode::IdempotencyConflict
                ) =>
            {
                Checked::unjudged(&error)
            }
            checked => checked?,
        },
        Err(error) if error.code() == ErrorCode::Unauthorized => return Err(error),
        Err(error) => Checked::unjudged(&error),
    };
    // A script runs its effect on 0, and must not run it twice.
    let code = u8::from(checked.decision != Ruling::Allow || checked.repeated);
    shell.print(&checked, code, |page, checked| {
        let style = match checked.decision {
            Ruling::Allow => GREEN,
            Ruling::Deny => RED,
            Ruling::RequireApproval => YELLOW,
        };
        let reason = checked.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        page.line(format_args!(
            "{style}{}{style:#} ({}){}",
            checked.decision,
            checked.code,
            Escaped(reason)
        ));
        if checked.repeated {
            page.line("This key was allowed before, so the effect may have happened.");
        }
        checked
            .receipt
            .iter()
            .for_each(|receipt| page.line(format_args!("{DIM}receipt {}{DIM:#}", receipt.id)));
    })
}

fn list(page: &mut Page, Leases { leases, cursor }: &Leases) {
    if leases.is_empty() {
        return page.line("There is no such lease. `assize lease create FILE` makes one.");
    }
    let rows = leases.iter().map(|it| {
        let created = render::when(it.created_at);
        [
            it.id.clone(),
            it.word().into(),
            created,
            it.agent.clone(),
            it.mission.clone(),
            it.pending.to_string(),
        ]
    });
    page.titled_table(["LEASE", "STATE", "CREATED", "AGENT", "MISSION", "WAITING"], rows);
    cursor
        .iter()
        .for_each(|cursor| page.line(format_args!("For more, add --cursor {}", Escaped(cursor))));
}

async fn log(shell: &Shell, lease: String) -> Result<ExitCode> {
    let backend = shell.or_server(shell.read()).await?;
    let mut asked = LeaseLog { lease, cursor: None, limit: Some(crate::ops::paging::LARGEST) };
    let mut entries = Vec::new();
    loop {
        let page = backend.perform(asked.clone()).await?;
        entries.extend(page.entries);
        asked.cursor = page.cursor;
        if asked.cursor.is_none() {
            break;
        }
    }
    shell.print(&json!({"entries": entries}), 0, |page, _| {
        for logged in &entries {
            render::entries(page, std::slice::from_ref(&logged.entry));
            let context = logged.decision.as_ref().and_then(|decision| decision.context.as_ref());
            context
                .iter()
                .for_each(|it| page.line(format_args!("      {DIM}{}{DIM:#}", Escaped(it))));
        }
    })
}

fn show(page: &mut Page, lease: &Lease) {
    let objective = Escaped(lease.terms["mission"]["objective"].as_str().unwrap_or_default());
    page.line(format_args!("{}: {objective}", Lease::word(lease.ended)));
    page.line(format_args!(
        "{DIM}lease {}, revision {}, {} spent{DIM:#}",
        lease.id, lease.revision, lease.spent
    ));
    if let Some(expiry) = lease.valid_until {
        page.line(format_args!("{DIM}valid until {}{DIM:#}", render::when(expiry)));
    }
    page.table(lease.facts.iter().map(|fact| {
        let source = match (&fact.selector, fact.host_supplied) {
            (None, _) => "a root",
            (_, true) => "derived, on the host's word",
            (_, false) => "derived from a recorded response",
        };
        [format!("  {}", fact.fact_id), fact.value.to_string(), source.into()]
    }));
    pending(page, &lease.pending);
}

fn pending(page: &mut Page, all: &[Pending]) {
    for Pending { receipt, reason, context, .. } in all {
        let context = context.clone().unwrap_or_default();
        let why = reason.as_deref().unwrap_or(receipt.code.name());
        let asks = format!(
            "{} {} {context}, by {}: {why}",
            receipt.service, receipt.action, receipt.agent
        );
        page.line(format_args!("{YELLOW}needs approval:{YELLOW:#} {}", Escaped(asks)));
        page.line(format_args!(
            "  assize lease approve {} {} (or: lease deny)",
            receipt.lease, receipt.id
        ));
    }
}
