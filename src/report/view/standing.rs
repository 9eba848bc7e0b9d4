//! Where a registered repository stands.

use assize_governance::repository::{Concluded, Repository, Setback};
use assize_kernel::{Time, named};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::waiver::finding_words;
use crate::{Timestamp, Verdict, text::time::timestamp};

/// An exception or an acceptance counts as expiring for this long before its end.
const EXPIRING_MS: u64 = 7 * 24 * 60 * 60 * 1000;

/// A registered repository, as its whole runs show it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Standing {
    /// Its name.
    pub name: String,
    /// Whether it may be assessed.
    pub enabled: bool,
    /// That of its last whole run, or `None` if it has had none. With a problem, a SATISFIED
    /// becomes INDETERMINATE.
    pub verdict: Option<Verdict>,
    /// Since when it has had that verdict.
    #[schemars(with = "Option<String>")]
    #[serde(serialize_with = "crate::text::time::write_optional")]
    pub since: Option<Timestamp>,
    /// Why its last verdict may not hold any more, the oldest reason first.
    pub problems: Vec<Problem>,
    /// Its last whole run that was sealed.
    pub assessment: Option<String>,
    /// When that began.
    #[schemars(with = "Option<String>")]
    #[serde(serialize_with = "crate::text::time::write_optional")]
    pub assessed_at: Option<Timestamp>,
    /// That run's commit.
    pub commit: Option<String>,
    /// That run's findings, less the disproved ones.
    pub open: usize,
    /// Those of them that block.
    pub blocking: usize,
    /// Those of them that no earlier whole run had.
    pub new: usize,
    /// Its exceptions and acceptances that end within seven days.
    pub expiring: usize,
    /// The newest whole run, if that has not ended.
    pub running: Option<String>,
    /// Its last 30 whole runs, oldest first.
    pub trend: Vec<Point>,
}

/// One whole run, for a chart.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Point {
    /// When it began.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
    /// Its open findings.
    pub open: usize,
}

/// A reason to doubt a repository's last verdict.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Problem {
    /// What kind it is.
    pub kind: ProblemKind,
    /// When it arose.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub since: Timestamp,
    /// What happened, for people.
    pub message: String,
    /// The run that it is about.
    pub assessment: Option<String>,
}

named! {
    /// Why a repository's last verdict may not hold.
    #[non_exhaustive]
    pub enum ProblemKind {
        /// A start was refused, and no later run has been sealed.
        Refused = "refused",
        /// A whole run was canceled, and no later one has been sealed.
        Canceled = "canceled",
        /// A newer whole run does not move.
        Stuck = "stuck",
        /// Its last whole run is older than its registration allows.
        Old = "old",
        /// Its folder, configuration or branch was changed after its last whole run began.
        Changed = "changed",
        /// An exception or an acceptance that its last verdict relied on has ended.
        Lapsed = "lapsed",
    }
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, since: Time, message: impl Into<String>) -> Self {
        Self { kind, since: timestamp(since), message: message.into(), assessment: None }
    }

    pub(crate) fn of(self, assessment: &str) -> Self {
        Self { assessment: Some(assessment.into()), ..self }
    }
}

impl Standing {
    /// `observed` are the problems that its own stream does not show.
    pub(crate) fn new(name: String, state: &Repository, observed: Vec<Problem>, now: Time) -> Self {
        let last = state.standing.last.as_ref();
        let mut problems = problems(state, now);
        problems.extend(observed);
        problems.sort_by_key(|problem| problem.since);
        let (verdict, since) = match (last, problems.first()) {
            (Some(last), Some(problem)) if last.verdict == Verdict::Satisfied => {
                (Some(Verdict::Indeterminate), Some(problem.since))
            }
            _ => (last.map(|last| last.verdict), last.map(|last| timestamp(last.since))),
        };

        let is_soon = |end: Time| now < end && end <= now.plus(EXPIRING_MS);
        let exceptions =
            last.iter().flat_map(|last| &last.expiries).filter(|(end, _)| is_soon(*end));
        let acceptances = state.risks.iter().filter(|risk| is_soon(risk.decided.holds_until()));
        let point = |&(at, open)| Point { at: timestamp(at), open };
        Self {
            name,
            enabled: state.enabled,
            verdict,
            since,
            problems,
            assessment: last.map(|last| last.assessment.clone()),
            assessed_at: last.map(|last| timestamp(last.began)),
            commit: last.and_then(|last| last.commit.clone()),
            open: last.map_or(0, |last| last.open),
            blocking: last.map_or(0, |last| last.blocking),
            new: last.map_or(0, |last| last.new),
            expiring: exceptions.map(|(_, count)| count).sum::<usize>() + acceptances.count(),
            running: state.standing.running.last().cloned(),
            trend: state.standing.trend.iter().map(point).collect(),
        }
    }

    /// Its verdict, or that it has none.
    pub(crate) fn word(&self) -> &'static str {
        self.verdict.map_or("UNASSESSED", Verdict::name)
    }
}

fn problems(state: &Repository, now: Time) -> Vec<Problem> {
    let mut problems =
        Vec::from_iter(state.standing.setback.as_ref().map(|setback| match setback {
            Setback::Refused { at, reason } => {
                Problem::new(ProblemKind::Refused, *at, format!("a start was refused: {reason}"))
            }
            Setback::Canceled { at, assessment } => {
                Problem::new(ProblemKind::Canceled, *at, "a newer run was canceled").of(assessment)
            }
        }));
    let (Some(place), Some(last)) = (&state.place, &state.standing.last) else { return problems };
    let Concluded { began, registration, .. } = *last;
    let too_old = began.plus(place.max_age_ms());
    if too_old <= now {
        let date = timestamp(began).strftime("%F %R UTC");
        let message = format!("it has had no whole run since {date}");
        problems.push(Problem::new(ProblemKind::Old, too_old, message));
    }
    if registration != state.registration.0 {
        let message = "its registration has changed since its last whole run";
        problems.push(Problem::new(ProblemKind::Changed, state.registration.1, message));
    }
    if let Some((end, risk)) = state.first_lapse().filter(|(end, _)| *end <= now) {
        let what = risk.map_or("an exception".into(), |risk| {
            let path = risk.path.as_deref().map(crate::text::display_path);
            let finding = finding_words(risk.rule.as_deref(), path.as_deref(), risk.line);
            format!("the acceptance of {finding}")
        });
        let message = format!("its last run relied on {what}, which has ended");
        problems.push(Problem::new(ProblemKind::Lapsed, end, message));
    }
    problems
}
