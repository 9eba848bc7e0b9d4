//! What has happened to one finding in its registered repository.

use std::sync::Arc;

use assize_governance::repository::{Repository, RepositoryChange};
use assize_kernel::{self as kernel, CandidateId, Sighting, named};
use assize_recovery::{self as recovery, Assessment, stream_of};
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::finding_id;
use crate::{
    Assize, Decided, Error, ErrorCode, Finding, Permission, Result, Timestamp,
    ops::{Operation, caller::Caller},
    report::{
        redact::{Redact, cut_if_outside},
        view::StoredFindings,
    },
    stored::fates::{Absence, Fates},
    text::{Redactor, display_path, time::timestamp},
};

/// Gives a finding with its history: when it came, moved and went, and who decided what.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetHistory {
    /// The assessment's id.
    pub(crate) id: String,
    /// The finding's id, such as `c1.3`.
    pub(crate) finding: String,
}

/// A finding, and what has happened to it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct History {
    /// As the assessment that was asked about has it.
    pub finding: Finding,
    /// Oldest first. Outside a registered repository, it has only this assessment's decision.
    pub history: Vec<Milestone>,
}

/// One event in the life of a finding.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Milestone {
    /// What happened.
    pub kind: MilestoneKind,
    /// When.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
    /// The assessment that shows it.
    pub assessment: String,
    /// The finding's file there.
    pub path: Option<String>,
    /// For an acceptance, a denial or a withdrawal, the decision.
    pub decision: Option<Decided>,
}

named! {
    /// What happened to a finding.
    #[non_exhaustive]
    pub enum MilestoneKind {
        /// It was found for the first time.
        FirstSeen = "first_seen",
        /// A whole run found it in another file.
        Moved = "moved",
        /// Its risk was accepted.
        Accepted = "accepted",
        /// Its risk was denied.
        Denied = "denied",
        /// Its acceptance was withdrawn.
        Withdrawn = "withdrawn",
        /// Its acceptance ran out.
        Expired = "expired",
        /// A whole run looked for it, and did not find it.
        Fixed = "fixed",
        /// A whole run did not find it, but could have missed it, or found a worse one in its place.
        Unchecked = "unchecked",
        /// The newest whole run that has it.
        LastSeen = "last_seen",
    }
}

impl Milestone {
    fn in_run(kind: MilestoneKind, run: &Assessment, finding: Option<kernel::Finding>) -> Self {
        let path = finding.and_then(|finding| finding.path()).map(display_path);
        let at = timestamp(run.state.created_at);
        Self { kind, at, assessment: run.id.clone(), path, decision: None }
    }

    fn of_decision(decided: Decided) -> Vec<Self> {
        let kind = if decided.accepted { MilestoneKind::Accepted } else { MilestoneKind::Denied };
        let end = match &decided.withdrawn {
            Some(withdrawal) => Some((MilestoneKind::Withdrawn, withdrawal.at)),
            None => decided.expires.map(|at| (MilestoneKind::Expired, at)),
        };
        let end = end.filter(|(_, at)| *at <= Timestamp::now());
        let milestone = |(kind, at)| {
            let assessment = decided.assessment.clone();
            Self { kind, at, assessment, path: None, decision: Some(decided.clone()) }
        };
        [(kind, decided.at)].into_iter().chain(end).map(milestone).collect()
    }

    pub(crate) fn words(&self) -> String {
        let place = self.path.as_ref().map(|path| format!(" in {path}")).unwrap_or_default();
        let withdrawal = self.decision.as_ref().and_then(|decided| decided.withdrawn.as_ref());
        match (self.kind, &self.decision) {
            (MilestoneKind::FirstSeen, _) => format!("first seen{place}"),
            (MilestoneKind::Moved, _) => format!("now{place}"),
            (MilestoneKind::LastSeen, _) => format!("last seen{place}"),
            (MilestoneKind::Fixed, _) => "fixed".into(),
            (MilestoneKind::Expired, _) => "its acceptance ran out".into(),
            (MilestoneKind::Withdrawn, _) if let Some(it) = withdrawal => {
                format!("its acceptance was withdrawn by {}: {}", it.by, it.reason)
            }
            (_, Some(decided)) => Decided { withdrawn: None, ..decided.clone() }.words(),
            _ => "no longer reported as it was, and not known to be fixed".into(),
        }
    }
}

impl Redact for History {
    fn redact(&mut self, redactor: &Redactor) {
        self.finding.redact(redactor);
        for milestone in &mut self.history {
            milestone.path.iter_mut().for_each(cut_if_outside);
            milestone.decision.redact(redactor);
        }
    }
}

impl Operation for GetHistory {
    const NEEDS: Permission = Permission::Read;
    type Answer = History;

    async fn run(self, caller: &Caller) -> Result<History> {
        let finding = finding_id(&self.finding)?;
        let read = move |assize: &Assize, id: String| {
            assize.store().read(|reader| history(assize, reader, &id, finding))
        };
        caller.heavy(caller.assize.with_id(&self.id, read)).await
    }
}

fn history(assize: &Assize, reader: &Reader, id: &str, wanted: CandidateId) -> Result<History> {
    let own = assize.ledger.load(reader, id)?;
    let stored = StoredFindings::read(reader, &own)?;
    let absent = || Error::new(ErrorCode::NotFound, format!("there is no finding `{wanted}`"));
    let finding = stored.list(&own.state, recovery::now()).get(wanted).ok_or_else(absent)?;
    let mut decisions = Vec::from_iter(finding.decision.as_deref().cloned());
    let mut history = Vec::new();

    if let Some((member, first)) =
        own.state.plan.repository.as_ref().zip(own.state.first_seen(id, wanted))
        && let repository = &assize.ledger.folded::<Repository>(reader, &member.name)?.state
        && repository.has(member)
    {
        for risk in repository.risks.iter() {
            let decided = Decided::new(&risk.decided, id);
            let is_it = |it: &Decided| {
                (&it.assessment, &it.finding) == (&decided.assessment, &decided.finding)
            };
            // The repository knows of a withdrawal that came after this assessment's seal.
            let was_shown = decisions.extract_if(.., |it| is_it(it)).count() > 0;
            if was_shown
                || (&*risk.first_seen.0, risk.first_seen.1) == (first.assessment, first.finding)
            {
                decisions.push(decided);
            }
        }
        let runs = whole_runs(reader, &member.name, first)?;
        history = Search { assize, reader, first, runs }.milestones()?;
    }
    history.extend(decisions.into_iter().flat_map(Milestone::of_decision));
    history.sort_by_key(|milestone| milestone.at);
    Ok(History { finding, history })
}

/// The assessment of a first sighting, and each whole run that has counted since.
fn whole_runs(reader: &Reader, name: &str, first: Sighting) -> Result<Vec<String>> {
    let stream = stream_of::<Repository>(name);
    let mut runs = vec![first.assessment.to_owned()];
    let mut after = 0;
    loop {
        let page = reader.page(&stream, after)?;
        for entry in &page.entries {
            after = entry.head.revision;
            if let RepositoryChange::Recorded(standing) = recovery::decode(&stream, entry)?.change
                && let Some(run) = standing.last
                && run.began >= first.at
                && runs.last() != Some(&run.assessment)
            {
                runs.push(run.assessment);
            }
        }
        if !page.more {
            return Ok(runs);
        }
    }
}

/// Finds the runs in which a finding changed by bisection, since there may be thousands.
struct Search<'a> {
    assize: &'a Assize,
    reader: &'a Reader<'a>,
    first: Sighting<'a>,
    runs: Vec<String>,
}

/// One of those runs, by its index, with the finding's id there.
struct Look(usize, Arc<Assessment>, Option<CandidateId>);

impl Look {
    fn finding(&self) -> Option<kernel::Finding<'_>> {
        self.1.state.finding(self.2?)
    }

    fn milestone(&self, kind: MilestoneKind) -> Milestone {
        Milestone::in_run(kind, &self.1, self.finding())
    }
}

impl Search<'_> {
    fn milestones(&self) -> Result<Vec<Milestone>> {
        let (oldest, newest) = (self.look(0)?, self.look(self.runs.len() - 1)?);
        let mut found = vec![oldest.milestone(MilestoneKind::FirstSeen)];
        // What only a change or a branch had was never in the repository, and so cannot have left it.
        if oldest.1.state.plan.is_whole() {
            self.between(&oldest, &newest, &mut found)?;
        }
        if newest.0 > 0 && newest.2.is_some() {
            found.push(newest.milestone(MilestoneKind::LastSeen));
        }
        Ok(found)
    }

    fn look(&self, index: usize) -> Result<Look> {
        let run = self.assize.ledger.load(self.reader, &self.runs[index])?;
        let mut ids = run.state.findings().map(|finding| finding.id);
        let id = ids.find(|id| run.state.first_seen(&run.id, *id) == Some(self.first));
        drop(ids);
        Ok(Look(index, run, id))
    }

    fn between(&self, old: &Look, new: &Look, found: &mut Vec<Milestone>) -> Result<()> {
        let place = |look: &Look| look.finding().map(|it| it.path().map(String::from));
        if place(old) == place(new) {
            return Ok(());
        }
        if new.0 > old.0 + 1 {
            let middle = self.look(old.0.midpoint(new.0))?;
            self.between(old, &middle, found)?;
            return self.between(&middle, new, found);
        }
        let kind = match (old.2, new.2) {
            (Some(id), None) => {
                match Fates::new(self.reader, &old.1.state, &new.1.state)?.gone.get(&id) {
                    Some(Absence::Fixed) => MilestoneKind::Fixed,
                    _ => MilestoneKind::Unchecked,
                }
            }
            _ => MilestoneKind::Moved,
        };
        found.push(new.milestone(kind));
        Ok(())
    }
}

impl Assize {
    /// A finding, with what has happened to it in its registered repository.
    pub async fn history(&self, id: &str, finding: &str) -> Result<History> {
        self.call(GetHistory { id: id.into(), finding: finding.into() }).await
    }
}
