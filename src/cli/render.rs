//! Results, for people.

use std::collections::BTreeMap;

use anstyle::Style;
use assize_kernel::counted;

use super::{
    diagnostics,
    findings::Foremost,
    output::{BOLD, DIM, GREEN, Page, RED, YELLOW},
};
use crate::{
    Assessment, Catalog, Cause, CoverageStatus, Entry, Listing, Preflight, Program, Role, Scope,
    Stage, Subject, Timestamp, Verdict, text::Escaped,
};

/// The findings that a run prints. `assize findings` prints all.
const GAPS_SHOWN: usize = 20;

pub(crate) fn when(at: Timestamp) -> String {
    at.strftime("%F %TZ").to_string()
}

pub(crate) fn style(verdict: Option<Verdict>) -> Style {
    match verdict {
        Some(Verdict::Satisfied) => GREEN,
        Some(Verdict::Failed) => RED,
        _ => YELLOW,
    }
}

/// The end of a run: the findings that matter most, then the summary. `assize` is the command's
/// name, with any flag that finds this store again.
pub(crate) fn outcome(page: &mut Page, view: &Assessment, foremost: &Foremost, assize: &str) {
    let Foremost { findings, more } = foremost;
    findings.iter().for_each(|finding| diagnostics::finding(page, finding));
    if *more > 0 {
        page.line(format_args!("{more} more: {assize} findings {}\n", view.id));
    }
    summary(page, view, assize);
}

pub(crate) fn status(page: &mut Page, view: &Assessment, assize: &str) {
    if !view.attempts.is_empty() {
        page.table(view.attempts.iter().map(|attempt| {
            let cause = attempt.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
            let parent = attempt.parent.as_ref().map(|id| format!("retries {id}"));
            let state = format!("{}{cause}", attempt.state);
            [
                attempt.id.clone(),
                attempt.role.clone(),
                state,
                when(attempt.started_at),
                parent.unwrap_or_default(),
                attempt.usage.map(|usage| usage.to_string()).unwrap_or_default(),
            ]
        }));
        page.line("");
    }
    programs(page, &view.programs);
    standard_errors(page, view);
    summary(page, view, assize);
}

pub(crate) fn programs(page: &mut Page, programs: &[Program]) {
    for program in programs {
        page.line(format_args!("Role {}: {}", Escaped(&program.role), Escaped(program.summary())));
    }
    if !programs.is_empty() {
        page.line("");
    }
}

/// Of each role whose latest attempt failed.
fn standard_errors(page: &mut Page, view: &Assessment) {
    let latest: BTreeMap<_, _> = view.attempts.iter().map(|it| (&it.role, it)).collect();
    for (role, attempt) in latest {
        let Some(stderr) = &attempt.stderr else { continue };
        page.line(format_args!("Standard error of {}, `{}`:", attempt.id, Escaped(role)));
        for line in stderr.lines() {
            page.line(format_args!("  {DIM}|{DIM:#} {}", Escaped(line)));
        }
        page.line("");
    }
}

pub(crate) fn summary(page: &mut Page, view: &Assessment, assize: &str) {
    subject(page, &view.subject, &view.scope, &view.labels);
    coverage(page, view);
    crate::cli::gate::terms(page, &view.gate);
    if let Some(budget) = view.budget {
        page.line(format_args!(
            "  {DIM}tokens   {} of {}{DIM:#}",
            budget.charged_tokens, budget.tokens
        ));
    }
    let style = style(view.verdict);
    let word = view.word();
    page.line(format_args!("\n{style}{word}{style:#}: {}", view.reason()));
    for blocker in &view.blockers {
        page.line(format_args!("  {}", Escaped(blocker)));
    }
    view.scope.caveat().iter().for_each(|caveat| page.line(Escaped(caveat)));
    let waits = view.waits_for.map(|awaited| format!(", waiting for {}", awaited.words()));
    let waits = waits.unwrap_or_default();
    page.line(format_args!(
        "{DIM}assessment {}, revision {}{waits}{DIM:#}",
        view.id, view.revision
    ));
    if let Some(next) = next_command(view) {
        page.line(format_args!("To continue: {BOLD}{assize} {}{BOLD:#}", Escaped(next)));
    }
}

pub(crate) fn preflight(page: &mut Page, preflight: &Preflight) {
    subject(page, &preflight.subject, &preflight.scope, &BTreeMap::new());
    for check in &preflight.checks {
        let id = Escaped(&check.obligation);
        let units = check.units.map(|it| {
            format!(": {} of {} would be reused", it.reused, counted(it.total as usize, "unit"))
        });
        let units = units.unwrap_or_default();
        match &check.gap {
            Some(gap) => {
                page.line(format_args!("  {YELLOW}gap     {YELLOW:#} {id}: {}", Escaped(gap)))
            }
            None if let Some(why) = &check.blocker => {
                page.line(format_args!("  {RED}blocks  {RED:#} {id}: {}", Escaped(why)))
            }
            None if check.outside => page.line(format_args!("  outside  {id}{units}")),
            None => page.line(format_args!("  runs     {id}{units}")),
        }
    }
    not_run(page, &preflight.not_applicable);
    if let Some(id) = &preflight.scope.baseline {
        page.line(format_args!("  {DIM}baseline {}{DIM:#}", Escaped(id)));
    }
    preflight.scope.caveat().iter().for_each(|caveat| page.line(Escaped(caveat)));
    if let Some(egress) = &preflight.egress {
        page.line("");
        egress.lines().iter().for_each(|line| page.line(Escaped(line)));
        page.line(format_args!("{DIM}--json lists the files{DIM:#}"));
    }
    if preflight.checks.iter().any(|check| check.blocker.is_some()) {
        return page.line(format_args!("\n{RED}A start on this host would be blocked.{RED:#}"));
    }
    page.line(format_args!(
        "\nTo start exactly this, add {BOLD}--preflight {}{BOLD:#}",
        preflight.digest
    ));
}

fn subject(page: &mut Page, subject: &Subject, scope: &Scope, labels: &BTreeMap<String, String>) {
    let mut facts =
        vec![counted(subject.files, if scope.uploaded { "uploaded file" } else { "file" })];
    facts.extend(scope.reference.iter().map(|name| format!("at {name}")));
    facts.extend(subject.commit.iter().map(|id| format!("commit {id:.12}")));
    if subject.dirty {
        facts.push("with uncommitted changes".into());
    }
    facts.extend(subject.base.iter().map(|id| format!("against {id:.12}")));
    facts.extend(subject.targets.iter().map(|path| format!("target {path}")));
    facts.extend(subject.exclude.iter().map(|glob| format!("excluding {glob}")));
    facts.extend(labels.iter().map(|(name, value)| format!("{name}={value}")));
    page.line(format_args!(
        "{BOLD}{}{BOLD:#}: {}",
        Escaped(&subject.name),
        Escaped(facts.join(", "))
    ));
}

fn coverage(page: &mut Page, view: &Assessment) {
    for coverage in &view.coverage {
        let (style, word) = match coverage.status {
            CoverageStatus::Complete => (GREEN, "checked"),
            CoverageStatus::Gap => (YELLOW, "gap"),
            _ => (BOLD, "pending"),
        };
        let notes = if coverage.notes.is_empty() { "" } else { ": " };
        let id = Escaped(&coverage.obligation);
        let notes = Escaped(notes.to_owned() + &coverage.notes.join("; "));
        page.line(format_args!("  {style}{word:8}{style:#} {id}{DIM}{notes}{DIM:#}"));
        for gap in coverage.gaps.iter().take(GAPS_SHOWN) {
            // A gap begins with a path, and GitHub's runner obeys a line that begins with `::`.
            page.line(format_args!("{:11}- {}", "", Escaped(gap)));
        }
        if coverage.gaps.len() > GAPS_SHOWN {
            page.line(format_args!(
                "{:13}and {} more, shown with --json",
                "",
                coverage.gaps.len() - GAPS_SHOWN
            ));
        }
    }
    not_run(page, &view.not_applicable);
}

fn not_run(page: &mut Page, reasons: &BTreeMap<String, String>) {
    for (policy, why) in reasons {
        page.line(format_args!("  {DIM}not run  {}: {}{DIM:#}", Escaped(policy), Escaped(why)));
    }
}

fn next_command(view: &Assessment) -> Option<String> {
    let id = &view.id;
    let ready = |outside| {
        view.roles.iter().find(|role| role.state == Stage::Ready && role.outside == outside)
    };
    if view.is_final() || view.handed_over {
        None
    } else if view.cancel_requested {
        Some(format!("cancel {id}"))
    } else if let Some(finding) = view.under_review.first() {
        Some(format!(
            "risk accept {id} {finding} --reason TEXT --expires TIME --control TEXT (or: risk deny)"
        ))
    } else if !view.blockers.is_empty() {
        let lacks_tokens = |role: &Role| {
            let last = view.attempts.iter().rfind(|attempt| attempt.role == role.id);
            role.state == Stage::Failed && last.is_some_and(|it| it.cause == Some(Cause::Budget))
        };
        let more = if view.roles.iter().any(lacks_tokens) { " --add-tokens N" } else { "" };
        let has_failed = |program: &&Program| {
            let last = view.attempts.iter().rfind(|attempt| attempt.role == program.role);
            last.is_some_and(|it| matches!(it.cause, Some(Cause::Exit | Cause::BadOutput)))
        };
        let mended = view.programs.iter().find(has_failed).map(|Program { role, .. }| {
            format!(" (after an edit of its program or keys, add: --update {role} --config FILE)")
        });
        Some(format!("resume {id}{more}{}", mended.unwrap_or_default()))
    } else if let (Some(role), None) = (ready(true), ready(false)) {
        Some(format!("attempt claim {id} --role {}", role.id))
    } else {
        let is_outside = |role: &Role| role.state == Stage::Running && role.outside;
        let waits = view.roles.iter().any(is_outside) && ready(false).is_none();
        (!view.owned && !waits).then(|| format!("run {id}"))
    }
}

pub(crate) fn listing(page: &mut Page, listing: &Listing) {
    let rows = listing.assessments.iter().map(|row| {
        let labels: Vec<_> =
            row.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let word = row.verdict.map_or(row.state.name(), Verdict::name);
        let interrupted = if row.interrupted { " (interrupted)" } else { "" };
        let updated = if row.updated { " (updated)" } else { "" };
        let state = format!("{word}{interrupted}{updated}");
        let commit = format!("{:.12}", row.commit.as_deref().unwrap_or_default());
        let scope = row.scope.tags(row.waits_for).join(", ");
        [
            row.id.clone(),
            when(row.created_at),
            state,
            row.name.clone(),
            commit,
            scope,
            labels.join(" "),
        ]
    });
    page.titled_table(["ID", "CREATED", "RESULT", "SUBJECT", "COMMIT", "SCOPE", "LABELS"], rows);
    if let Some(cursor) = &listing.cursor {
        page.line(format_args!("For more, add --cursor {cursor}"));
    }
}

pub(crate) fn entries(page: &mut Page, entries: &[Entry]) {
    for Entry { revision, at, digest, actor, kind, summary, .. } in entries {
        let what = Escaped(format!("{actor}  {kind:21}  {summary}").trim_end().to_owned());
        page.line(format_args!("{revision:>4}  {}  {DIM}{digest:.12}{DIM:#}  {what}", when(*at)));
    }
}

pub(crate) fn catalog(page: &mut Page, catalog: &Catalog) {
    for policy in &catalog.policies {
        page.line(format_args!("{BOLD}{}{BOLD:#}: {}", policy.id, policy.summary));
        page.table(policy.rules.iter().map(|rule| {
            let advisory = if rule.advisory { ", advisory" } else { "" };
            [format!("  {}", rule.id), format!("{}{advisory}", rule.severity), rule.summary.into()]
        }));
        page.line("");
    }
    for (kind, choices) in [
        ("Modes", &catalog.modes),
        ("Profiles", &catalog.profiles),
        ("Model roles", &catalog.model_roles),
    ] {
        page.line(format_args!("{BOLD}{kind}{BOLD:#}"));
        page.table(
            choices.iter().map(|choice| [format!("  {}", choice.id), choice.summary.into()]),
        );
    }
}
