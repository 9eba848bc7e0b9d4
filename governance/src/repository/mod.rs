//! Registered repositories: the only subjects that a remote caller can name, how each stands, and
//! the risks that were decided in each.

mod standing;

use std::{collections::BTreeMap, sync::Arc};

use assize_kernel::{
    CandidateId, Decided, Digest, Event, Frame, Membership, Severity, State, Time, Withdrawal,
    limits,
};
use serde::{Deserialize, Serialize};

pub use self::standing::{Concluded, Setback, Standing, TREND_LENGTH};
use crate::{Fold, Refusal};

/// A week and a day, so that a weekly run is enough.
const USUAL_MAX_AGE_MS: u64 = 8 * 24 * 60 * 60 * 1000;

/// A registration. Its paths are absolute, and of the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    pub path: String,
    pub config: Option<String>,
    /// `None` if it was on no branch, or was registered before branches were kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// Whether each start by its name fetches from `origin` first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fetch: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<u64>,
}

impl Place {
    /// For how long a whole run says how the repository stands.
    pub fn max_age_ms(&self) -> u64 {
        self.max_age_ms.unwrap_or(USUAL_MAX_AGE_MS)
    }

    fn assesses_the_same_as(&self, other: &Self) -> bool {
        *self == Self { max_age_ms: self.max_age_ms, ..other.clone() }
    }
}

/// A decision, with what a list shows of its finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Risk {
    pub decided: Decided,
    pub fingerprint: Digest,
    pub rule: Option<String>,
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub severity: Option<Severity>,
    /// The assessment in which the finding was first seen, and its id there.
    pub first_seen: (String, CandidateId),
}

impl Risk {
    pub fn first_sighting(&self) -> (&str, CandidateId) {
        (&self.first_seen.0, self.first_seen.1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RepositoryChange {
    Added(Place),
    Changed(Place),
    Disabled {},
    /// A whole run began or ended, or its start was refused.
    Recorded(Box<Standing>),
    Decided(Box<Risk>),
    /// Ends the acceptance that was made in this assessment.
    Withdrawn {
        assessment: String,
        finding: CandidateId,
        reason: String,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Repository {
    pub place: Option<Place>,
    pub enabled: bool,
    /// The revision and the time of the last change to what it assesses.
    pub registration: (u64, Time),
    pub standing: Standing,
    /// Oldest first.
    pub risks: Arc<Vec<Risk>>,
}

impl Repository {
    /// Whether a plan means this repository, and not another of its name.
    pub fn has(&self, member: &Membership) -> bool {
        self.place.is_some() && self.standing.origin == member.origin
    }

    /// The index among its risks of the decision that was made in this assessment.
    pub fn find(&self, assessment: &str, finding: CandidateId) -> Option<usize> {
        self.risks.iter().position(|Risk { decided, .. }| {
            decided.finding == finding && decided.assessment.as_deref() == Some(assessment)
        })
    }

    /// The findings of one of its assessments whose acceptances it has withdrawn.
    pub fn withdrawals(&self, id: &str, state: &State) -> BTreeMap<CandidateId, Withdrawal> {
        let withdrawal = |(&finding, decided): (&CandidateId, &Decided)| {
            let made_in = decided.assessment.as_deref().unwrap_or(id);
            let risk = &self.risks[self.find(made_in, decided.finding)?];
            Some((finding, risk.decided.withdrawn.clone()?))
        };
        state.decisions.iter().filter_map(withdrawal).collect()
    }

    /// When the first waiver that its last verdict relied on ends, and its risk unless it is an
    /// exception.
    pub fn first_lapse(&self) -> Option<(Time, Option<&Risk>)> {
        let last = self.standing.last.as_ref()?;
        let relied_on = last.acceptances.iter().filter_map(|&index| self.risks.get(index));
        let ends = relied_on.map(|risk| {
            (risk.decided.refused_at().unwrap_or(risk.decided.holds_until()), Some(risk))
        });
        ends.chain(last.excepted_until.map(|end| (end, None))).min_by_key(|(end, _)| *end)
    }

    fn register(&mut self, place: Place, revision: u64, at: Time) {
        if !self.place.as_ref().is_some_and(|old| old.assesses_the_same_as(&place)) {
            self.registration = (revision, at);
        }
        self.place = Some(place);
    }

    /// Ends an acceptance, and any that another review has given for the same finding.
    fn withdraw(&mut self, index: usize, withdrawal: &Withdrawal) {
        let named = self.risks[index].clone();
        for (at, risk) in Arc::make_mut(&mut self.risks).iter_mut().enumerate() {
            let is_same = (risk.fingerprint == named.fingerprint
                || risk.first_seen == named.first_seen)
                && risk.decided.assessment != named.decided.assessment;
            if (at == index || is_same) && withdrawal.at < risk.decided.holds_until() {
                risk.decided.withdrawn = Some(withdrawal.clone());
            }
        }
    }

    fn check_withdrawal(
        &self,
        index: Option<usize>,
        reason: &str,
        now: Time,
    ) -> Result<(), Refusal> {
        let decided = index.map(|index| &self.risks[index].decided);
        match decided.filter(|decided| decided.decision.accepted.is_some()) {
            None => Err(Refusal::Unknown("the repository has no such acceptance".into())),
            Some(Decided { withdrawn: Some(withdrawal), .. }) => {
                Err(Refusal::Conflict(format!("{} has withdrawn it already", withdrawal.by)))
            }
            Some(decided) if decided.holds_until() <= now => {
                Err(Refusal::Conflict("this acceptance has expired already".into()))
            }
            Some(_) if reason.trim().is_empty() || reason.len() > limits::REASON => {
                let most = limits::REASON;
                Err(Refusal::Invalid(format!("a withdrawal needs a reason, of up to {most} bytes")))
            }
            Some(_) => Ok(()),
        }
    }
}

impl Fold for Repository {
    const PREFIX: &'static str = "repo/";
    type Change = RepositoryChange;

    fn check(&self, event: &Event<RepositoryChange>, _: Option<&[u8]>) -> Result<(), Refusal> {
        let conflict = |why: &str| Err(Refusal::Conflict(why.into()));
        match &event.change {
            RepositoryChange::Added(_) if self.enabled => {
                conflict("a repository of this name exists; change its registration instead")
            }
            RepositoryChange::Added(_) => Ok(()),
            _ if self.place.is_none() => {
                Err(Refusal::Unknown("there is no repository of this name".into()))
            }
            RepositoryChange::Disabled {} if !self.enabled => {
                conflict("this repository is disabled already")
            }
            RepositoryChange::Recorded(standing) if standing.origin != self.standing.origin => {
                conflict("this is the standing of another repository")
            }
            RepositoryChange::Withdrawn { assessment, finding, reason } => {
                self.check_withdrawal(self.find(assessment, *finding), reason, event.at)
            }
            _ => Ok(()),
        }
    }

    fn apply(&mut self, revision: u64, event: Event<RepositoryChange>) {
        let Event { at, actor, .. } = event;
        match event.change {
            RepositoryChange::Added(place) => {
                // A name that is given to another folder takes nothing along.
                if self.place.as_ref().is_none_or(|old| old.path != place.path) {
                    let mut origin = Frame::new("assize.repository.v1");
                    origin.number(revision).field(at.0.to_be_bytes()).field(&place.path);
                    *self = Self::default();
                    self.standing.origin = origin.finish();
                }
                self.enabled = true;
                self.register(place, revision, at);
            }
            RepositoryChange::Changed(place) => self.register(place, revision, at),
            RepositoryChange::Disabled {} => self.enabled = false,
            // A load applies the last record after all else, and so after the name has passed on.
            RepositoryChange::Recorded(standing) if standing.origin != self.standing.origin => {}
            RepositoryChange::Recorded(standing) => self.standing = *standing,
            RepositoryChange::Decided(risk) => {
                let decision = risk.decided.decision.clone();
                Arc::make_mut(&mut self.risks).push(*risk);
                if decision.accepted.is_none() {
                    let withdrawal = Withdrawal { by: actor, at, reason: decision.reason };
                    self.withdraw(self.risks.len() - 1, &withdrawal);
                }
            }
            RepositoryChange::Withdrawn { assessment, finding, reason } => {
                if let Some(index) = self.find(&assessment, finding) {
                    self.withdraw(index, &Withdrawal { by: actor, at, reason });
                }
            }
        }
    }
}
