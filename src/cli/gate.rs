//! The commands and options for living with a gate: changes, baselines, reviews and `init`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use assize_kernel::counted;
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    args::{GuardArgs, KeyArg},
    audit::PublicKeyArgs,
    output::{self, BOLD, DIM, GREEN, Page, RED, YELLOW},
    render::when,
    shell::{Shell, quoted},
};
use crate::{
    Assessment, Baseline, Config, Decision, Diff, Error, Expiry, Gate, Result, Start,
    handle::refuse_a_role,
    ops::{
        assessments::decide_risk::DecideRisk, repositories::withdraw::WithdrawRisk,
        routes::Performer,
    },
    text::Escaped,
};

#[derive(Args)]
pub(crate) struct GateArgs {
    /// Assess a change: compare the subject with this commit
    #[arg(long, value_name = "REV", conflicts_with = "commit")]
    base: Option<String>,
    /// The commit that the change leads to [default: the files on disk]
    #[arg(long, value_name = "REV", requires = "base", conflicts_with = "commit")]
    head: Option<String>,
    /// Refuse unless the work tree is on this branch
    #[arg(long, value_name = "NAME")]
    expect_branch: Option<String>,
    /// Refuse unless --base is the commit with this full id
    #[arg(long, value_name = "ID")]
    expect_base: Option<String>,
    /// Refuse unless the subject has this digest
    #[arg(long, value_name = "DIGEST")]
    expect_digest: Option<String>,
    /// Refuse unless the files and the plan are those of the preflight that gave this digest
    #[arg(long, value_name = "DIGEST")]
    preflight: Option<String>,
    /// Let through what a sealed assessment, a bundle or the base commit already has
    #[arg(long, value_name = "ID|latest|BUNDLE_FILE|base")]
    baseline: Option<Baseline>,
    #[command(flatten)]
    signers: PublicKeyArgs,
    /// Wait for a person to accept or deny each blocking finding
    #[arg(long)]
    review: bool,
    /// Run everything, and take no result from an earlier assessment
    #[arg(long)]
    no_reuse: bool,
    /// standard, or deep to have models review the source too
    #[arg(long, default_value = "standard")]
    profile: crate::Profile,
}

impl GateArgs {
    pub(crate) fn add_to(self, start: &mut Start) -> Result<()> {
        if self.base.is_none() && self.baseline == Some(Baseline::Base) {
            return Err(Error::invalid("`--baseline base` needs `--base`"));
        }
        if let Some(Baseline::Bundle(_)) = self.baseline {
            start.public_keys = self.signers.keys()?;
        }
        start.commit = self.head.or(start.commit.take());
        start.base = self.base;
        start.baseline = self.baseline;
        start.review = self.review;
        start.no_reuse = self.no_reuse;
        start.expected.branch = self.expect_branch;
        start.expected.base = self.expect_base;
        start.expected.digest = self.expect_digest;
        start.expected.preflight = self.preflight;
        start.profile = self.profile;
        Ok(())
    }
}

#[derive(Subcommand)]
pub(crate) enum RiskCommand {
    /// Let a finding through for a time
    Accept {
        #[command(flatten)]
        about: RiskArgs,
        /// When the acceptance ends: a time such as 7d, a date (UTC) or an instant
        #[arg(long, value_name = "TIME")]
        expires: Expiry,
        /// What limits the risk meanwhile; may be repeated
        #[arg(long = "control", value_name = "TEXT", required = true)]
        controls: Vec<String>,
    },
    /// Keep a finding blocking
    Deny(RiskArgs),
    /// End an acceptance early, in its registered repository
    Withdraw {
        /// An assessment that shows the finding as accepted
        id: String,
        /// The finding's id there, such as c1.3
        finding: String,
        /// Why, for the journal
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        key: KeyArg,
    },
}

#[derive(Args)]
pub(crate) struct RiskArgs {
    /// The assessment's id, a prefix of it, or `latest`
    id: String,
    /// The findings' ids, such as c1.3. Either all are decided, or none
    #[arg(required = true, value_name = "FINDING")]
    findings: Vec<String>,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    guard: GuardArgs,
}

pub(crate) async fn risk(shell: &Shell, command: RiskCommand) -> Result<ExitCode> {
    let (decision, RiskArgs { id, findings, guard, .. }) = match command {
        RiskCommand::Accept { about, expires, controls } => {
            (Decision::accept(&about.reason, expires, controls), about)
        }
        RiskCommand::Deny(about) => (Decision::deny(&about.reason), about),
        RiskCommand::Withdraw { id, finding, reason, key } => {
            let withdraw = WithdrawRisk { id, finding, reason, idempotency_key: key.key };
            let waiver = shell.or_server(shell.open_existing()).await?.perform(withdraw).await?;
            return shell.print(&waiver, 0, super::standing::waiver);
        }
    };
    // A server cannot tell that a role is asking.
    refuse_a_role("decides risks")?;
    let decide = DecideRisk::new(&id, &findings, decision, guard.into())?;
    let view = shell.or_server(shell.open_existing()).await?.perform(decide).await?;
    if let Some(name) = &view.scope.repository {
        output::note(Escaped(format!("This decision also holds in later runs of {name}.")));
    }
    shell.summary(&view)
}

pub(crate) fn init(shell: &Shell, folder: PathBuf) -> Result<ExitCode> {
    let file = Config::init(&folder, shell.own_store()?)?;
    let folder = folder.to_string_lossy();
    let file = file.to_string_lossy();
    shell.print(&json!({"path": file}), 0, |page, _| {
        let command = Escaped(format!("assess {} --config {}", quoted(&folder), quoted(&file)));
        page.line(format_args!("Wrote {}", Escaped(&file)));
        page.line(format_args!("To use it: {BOLD}assize {command}{BOLD:#}"));
    })
}

/// Git often ignores a scanner's report, and then it is no part of the subject.
pub(crate) fn hint_at_unread_reports(folder: &Path, view: &Assessment) {
    for (kind, file) in [("npm-audit", "npm-audit.json"), ("gitleaks", "gitleaks-report.json")] {
        let path = folder.join(file);
        if view.not_applicable.values().any(|why| why.contains(file)) && path.exists() {
            let path = path.to_string_lossy();
            output::hint(format_args!(
                "{file} was not read; to gate on it, add --report {kind}={}",
                quoted(&path)
            ));
        }
    }
}

pub(crate) fn diff(page: &mut Page, diff: &Diff) {
    let groups = [
        (RED, "new", &diff.new),
        (GREEN, "fixed", &diff.fixed),
        (YELLOW, "not checked again", &diff.unchecked),
        (BOLD, "unchanged", &diff.unchanged),
    ];
    for (style, name, findings) in groups.iter().filter(|group| !group.2.is_empty()) {
        page.line(format_args!("{style}{name}{style:#}"));
        page.table(findings.iter().map(|finding| {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            [
                format!("  {}", finding.id),
                finding.severity.map(|severity| severity.to_string()).unwrap_or_default(),
                finding.rule.as_ref().unwrap_or(&finding.policy).clone(),
                format!("{}{line}", finding.path.as_deref().unwrap_or_default()),
                finding.message.clone(),
            ]
        }));
        page.line("");
    }
    page.line(groups.map(|(_, name, findings)| format!("{} {name}", findings.len())).join(", "));
    page.line(format_args!("{DIM}from {} to {}{DIM:#}", diff.old_id, diff.new_id));
}

/// The lines of a summary that say what is let through, and which exceptions need attention.
pub(crate) fn terms(page: &mut Page, gate: &Gate) {
    if let Some(severity) = gate.fail_on {
        page.line(format_args!("  {DIM}fail_on  {severity}{DIM:#}"));
    }
    for (rule, setting) in &gate.rules {
        page.line(format_args!("  {DIM}rule     {} = {setting}{DIM:#}", Escaped(rule)));
    }
    for rule in &gate.unused_rules {
        page.line(format_args!(
            "  {YELLOW}unused  {YELLOW:#} no finding has the rule {}",
            Escaped(rule)
        ));
    }
    if let Some(id) = &gate.baseline {
        page.line(format_args!("  {DIM}baseline {}{DIM:#}", Escaped(id)));
    }
    for exception in gate.exceptions.iter().filter(|e| e.expired || e.unused) {
        let names = [&exception.rule, &exception.path, &exception.fingerprint];
        let names = Escaped(names.into_iter().flatten().cloned().collect::<Vec<_>>().join(" "));
        let (word, ended) = if exception.expired {
            ("expired", format!("ended {}, and ", when(exception.expires)))
        } else {
            ("unused", String::new())
        };
        let findings = counted(exception.findings, "finding");
        page.line(format_args!(
            "  {YELLOW}{word:8}{YELLOW:#} the exception for {names} {ended}matches {findings}"
        ));
    }
}
