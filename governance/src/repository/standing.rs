//! What a repository's whole runs have said. Each record has all of it, so a load reads only the last.

use std::collections::BTreeMap;

use assize_kernel::{Digest, FindingState, State, Time, Verdict, Waiver};
use serde::{Deserialize, Serialize};

use super::Repository;

/// Unfinished whole runs that are followed. An older one no longer counts when it ends.
const MOST_RUNNING: usize = 8;
pub const TREND_LENGTH: usize = 30;
/// Distinct expiries of exceptions that are kept, the soonest first.
const MOST_EXPIRIES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Standing {
    /// As in a plan's [`Membership`](assize_kernel::Membership).
    pub origin: Digest,
    pub last: Option<Concluded>,
    /// The whole runs that began after that one and have not ended, oldest first.
    pub running: Vec<String>,
    /// The last start that will give no verdict, until a later one has given one.
    pub setback: Option<Setback>,
    /// When each of the latest whole runs began, and how many open findings it had.
    pub trend: Vec<(Time, usize)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Setback {
    Refused { at: Time, reason: String },
    Canceled { at: Time, assessment: String },
}

impl Setback {
    fn at(&self) -> Time {
        let (Self::Refused { at, .. } | Self::Canceled { at, .. }) = self;
        *at
    }
}

/// A whole run that was sealed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Concluded {
    pub assessment: String,
    pub registration: u64,
    #[serde(default)]
    pub config: Digest,
    pub began: Time,
    pub commit: Option<String>,
    pub verdict: Verdict,
    /// When the first of the unbroken row of runs with this verdict began.
    pub since: Time,
    /// Findings that were not disproved.
    pub open: usize,
    pub blocking: usize,
    pub new: usize,
    /// The acceptances that let findings through, as indexes into the repository's risks.
    pub acceptances: Vec<usize>,
    /// When the first finding that an exception let through loses it.
    pub excepted_until: Option<Time>,
    pub exceptions: usize,
    /// How many of those end at each instant after the seal.
    pub expiries: Vec<(Time, usize)>,
}

impl Concluded {
    /// `None` unless the assessment is a whole run, and is sealed.
    pub fn new(id: &str, state: &State, repository: &Repository) -> Option<Self> {
        let member = state.plan.repository.as_ref().filter(|_| state.plan.is_whole())?;
        let seal = state.seal()?;
        let exceptions = &state.plan.gate.exceptions;
        let mut expiries = BTreeMap::new();
        for exception in exceptions.iter().filter(|it| seal.judged_at < it.expires) {
            *expiries.entry(exception.expires).or_default() += 1;
        }
        let mut run = Self {
            assessment: id.into(),
            registration: member.registration,
            config: member.config,
            began: state.created_at,
            commit: state.plan.subject.commit.clone(),
            verdict: seal.verdict,
            since: state.created_at,
            open: 0,
            blocking: 0,
            new: 0,
            acceptances: vec![],
            excepted_until: None,
            exceptions: exceptions.len(),
            expiries: expiries.into_iter().take(MOST_EXPIRIES).collect(),
        };

        let gate = state.gate(seal.judged_at);
        for finding in state.findings().filter(|it| it.state() != FindingState::Rejected) {
            run.open += 1;
            run.blocking += usize::from(gate.blocks(&finding));
            let first = state.first_seen(id, finding.id);
            run.new += usize::from(first.is_some_and(|first| first.assessment == id));
            match (gate.waiver(&finding), finding.decided) {
                (Some(Waiver::Exception), _) => {
                    let end = gate.exceptions(&finding).map(|(_, it)| it.expires).max();
                    run.excepted_until = run.excepted_until.into_iter().chain(end).min();
                }
                (Some(Waiver::Accepted), Some(decided)) => {
                    let made_in = decided.assessment.as_deref().unwrap_or(id);
                    run.acceptances.extend(repository.find(made_in, decided.finding));
                }
                _ => {}
            }
        }
        Some(run)
    }
}

/// Each of these gives the standing that follows, or `None` if it stays as it is.
impl Standing {
    pub fn after_start(&self, id: &str) -> Option<Self> {
        let mut next = self.clone();
        next.running.push(id.into());
        next.running.drain(..next.running.len().saturating_sub(MOST_RUNNING));
        Some(next)
    }

    /// A refusal that only repeats the last one is not recorded, so it keeps the first one's time.
    pub fn after_refusal(&self, at: Time, reason: String) -> Option<Self> {
        match self.setback.as_ref().filter(|_| self.running.is_empty()) {
            Some(Setback::Refused { reason: earlier, .. }) if *earlier == reason => None,
            _ => Some(Self { setback: Some(Setback::Refused { at, reason }), ..self.clone() }),
        }
    }

    pub fn after_cancel(&self, at: Time, id: &str) -> Option<Self> {
        let place = self.running.iter().position(|running| running == id)?;
        let mut next = self.clone();
        let assessment = next.running.remove(place);
        if place == next.running.len() {
            next.setback = Some(Setback::Canceled { at, assessment });
        }
        Some(next)
    }

    /// A run that is sealed after a later one changes nothing.
    pub fn after_seal(&self, mut run: Concluded) -> Option<Self> {
        let place = self.running.iter().position(|running| *running == run.assessment)?;
        if let Some(last) = self.last.as_ref().filter(|last| last.verdict == run.verdict) {
            run.since = last.since;
        }
        let mut next = self.clone();
        next.running.drain(..=place);
        next.setback.take_if(|setback| setback.at() <= run.began);
        next.trend.push((run.began, run.open));
        next.trend.drain(..next.trend.len().saturating_sub(TREND_LENGTH));
        next.last = Some(run);
        Some(next)
    }
}
