//! `assize lease` and `assize gateway`.

use std::{path::PathBuf, process::ExitCode};

use assize_governance::lease::Ruling;
use assize_recovery::FENCE_VARIABLE;
use clap::Subcommand;
use serde_json::{Value, json};

use super::{
    args::KeyArg,
    line::Line,
    output::{DIM, GREEN, Page, RED, YELLOW},
    process::{read_input, told_to_stop},
    shell::Shell,
};
use crate::{
    ErrorCode, Expiry, Guard, Result,
    effects::{Checked, Derive, Lease, Pending},
    roles::command::line::{Call, Request},
    text::{Escaped, parse},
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
    /// Add a fact that an allowed effect brought to light
    Derive {
        /// The lease's whole id
        id: String,
        /// The new fact's id
        fact: String,
        /// What it is
        #[arg(long)]
        kind: String,
        /// The id of an allow receipt of this lease
        #[arg(long)]
        receipt: String,
        /// A fact that led to it; may be repeated
        #[arg(long, value_name = "FACT", required = true)]
        from: Vec<String>,
        /// A JSON pointer into the effect's response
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
    /// List the requests of all leases that wait for approval
    Pending,
}

pub(crate) async fn run(shell: &Shell, command: LeaseCommand) -> Result<ExitCode> {
    let lease = match command {
        LeaseCommand::Create { file, key } => {
            let terms = parse::json(&read_input(&file, LARGEST)?)?;
            let lease = shell.open().await?.create_lease(terms, key.key.as_deref()).await?;
            return shell.print(&lease, 0, |page, lease| page.line(&lease.id));
        }
        LeaseCommand::Check { id, key } => return check(shell, id, key.key).await,
        LeaseCommand::Derive { id, fact, kind, receipt, from, selector, value, key } => {
            let derive = Derive { fact_id: fact, kind, receipt, from, selector, value };
            shell.open_with_hint().await?.derive(&id, derive, key.key.as_deref()).await?
        }
        LeaseCommand::Approve { id, receipt, expires, key } => {
            shell
                .open_with_hint()
                .await?
                .approve(&id, &receipt, expires, key.key.as_deref())
                .await?
        }
        LeaseCommand::Deny { id, receipt, reason, key } => {
            shell.open_with_hint().await?.deny(&id, &receipt, reason, key.key.as_deref()).await?
        }
        LeaseCommand::Complete { id, key } => {
            let line = Line::here(shell, shell.open_with_hint()).await?;
            line.ask(request(Call::CompleteLease { lease: id }, key.key)).await?
        }
        LeaseCommand::Revoke { id, mission: true, key } => {
            shell.open_with_hint().await?.revoke_mission(&id, key.key.as_deref()).await?
        }
        LeaseCommand::Revoke { id, mission: false, key } => {
            shell.open_with_hint().await?.revoke_lease(&id, key.key.as_deref()).await?
        }
        LeaseCommand::Show { id } => {
            let line = Line::here(shell, shell.read()).await?;
            line.ask(request(Call::ShowLease { lease: id }, None)).await?
        }
        LeaseCommand::Pending => {
            let all = shell.read().await?.pending_approvals().await?;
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
                if matches!(error.code(), ErrorCode::StaleFence | ErrorCode::Unavailable) =>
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

pub(crate) async fn gateway(shell: &Shell, lease: &str, upstream: &[String]) -> Result<ExitCode> {
    shell
        .open()
        .await?
        .serve_gateway(lease, upstream, told_to_stop())
        .await
        .map(|()| ExitCode::SUCCESS)
}

fn show(page: &mut Page, lease: &Lease) {
    let objective = Escaped(lease.terms["mission"]["objective"].as_str().unwrap_or_default());
    page.line(format_args!(
        "{}: {objective}",
        lease.ended.map_or("active", |code| code.name().rsplit('_').next().unwrap_or_default())
    ));
    page.line(format_args!(
        "{DIM}lease {}, revision {}, {} spent{DIM:#}",
        lease.id, lease.revision, lease.spent
    ));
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
