//! All of an assessment's findings, of which only those are built that are asked for.

use assize_analysis::secrets;
use assize_kernel::{self as kernel, CandidateId, GateAt, Manifest, State, Time};
use assize_recovery::Assessment;
use assize_store::Reader;

use super::{Approval, Decided, Finding, FirstSeen};
use crate::{
    FindingState, Result, Severity, Waiver,
    stored::prose::{self, FindingText},
    text::time::timestamp,
};

/// What the store holds of an assessment's findings beside its state. It is not redacted.
pub(crate) struct StoredFindings {
    /// The assessment's.
    id: String,
    /// For each role.
    texts: Vec<FindingText>,
    /// In change mode, the files that changed.
    diff: Option<Manifest>,
}

impl StoredFindings {
    pub(crate) fn read(reader: &Reader, loaded: &Assessment) -> Result<Self> {
        let state = &loaded.state;
        let base = state.plan.subject.base.as_ref();
        let diff = base.map(|base| reader.manifest(&base.diff)).transpose()?;
        let text = |role: usize| match state.progress[role].candidates() {
            0 => Ok(FindingText::default()),
            _ => prose::read(reader, loaded, role),
        };
        let texts = (0..state.progress.len()).map(text).collect::<Result<_>>()?;
        Ok(Self { id: loaded.id.clone(), texts, diff })
    }

    /// About how many bytes it takes.
    pub(crate) fn weight(&self) -> usize {
        let rows = self.diff.iter().flat_map(Manifest::rows);
        let diff: usize = rows.map(|row| size_of_val(row) + row.path.len()).sum();
        diff + self.texts.iter().map(FindingText::weight).sum::<usize>()
    }

    /// `state` is the one for which it was read.
    pub(crate) fn list<'a>(&'a self, state: &'a State, now: Time) -> FindingList<'a> {
        FindingList { stored: self, state, gate: state.gate(now), now }
    }
}

/// What findings are ordered and counted by.
#[derive(Clone, Copy)]
pub(crate) struct Rank {
    id: CandidateId,
    pub(crate) blocking: bool,
    pub(crate) rejected: bool,
    pub(crate) waiver: Option<Waiver>,
    pub(crate) severity: Option<Severity>,
}

pub(crate) struct FindingList<'a> {
    stored: &'a StoredFindings,
    state: &'a State,
    gate: GateAt<'a>,
    now: Time,
}

impl FindingList<'_> {
    pub(crate) fn get(&self, id: CandidateId) -> Option<Finding> {
        Some(self.view(&self.state.finding(id).filter(kernel::Finding::is_listed)?))
    }

    /// In the order of the plan's roles.
    pub(crate) fn all(&self) -> impl Iterator<Item = Finding> {
        self.state.findings().map(|finding| self.view(&finding))
    }

    /// In the same order.
    pub(crate) fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.state.findings().map(|finding| Rank {
            id: finding.id,
            blocking: self.gate.blocks(&finding),
            rejected: finding.state() == FindingState::Rejected,
            waiver: self.gate.waiver(&finding),
            severity: finding.severity(),
        })
    }

    /// The findings that have these ranks.
    pub(crate) fn at(&self, ranks: &[Rank]) -> impl Iterator<Item = Finding> {
        ranks.iter().filter_map(|rank| Some(self.view(&self.state.finding(rank.id)?)))
    }

    fn view(&self, finding: &kernel::Finding) -> Finding {
        let Self { stored, state, gate, now } = self;
        let CandidateId { role, index } = finding.id;
        let first = state.approvals.get(&finding.id).filter(|terms| *now < terms.expires);
        let approval = first.filter(|_| !finding.is_decided_here()).map(|terms| Approval {
            by: terms.approver.clone().unwrap_or_default(),
            expires: timestamp(terms.expires),
            controls: terms.controls.clone(),
        });
        let touched = |diff: &Manifest| finding.path().map(|path| diff.get(path).is_some());
        let first_seen = state.first_seen(&stored.id, finding.id).map(|first| FirstSeen {
            assessment: first.assessment.into(),
            at: timestamp(first.at),
        });
        let claim = stored.texts[role].claims.get(index).map_or("", String::as_str);
        // A policy quotes the source. What came from a report was cleaned when it was stored.
        let quotes_source = state.plan.roles[role].builtin().is_some_and(|it| it.report.is_none());
        let mut view = Finding {
            decision: finding.decided.map(|decided| Decided::new(decided, &stored.id).into()),
            first_seen,
            message: if quotes_source { secrets::masked(claim) } else { claim.into() },
            changed: stored.diff.as_ref().and_then(touched),
            approval,
            ..Finding::new(finding, &state.plan, gate)
        };
        let details = |id: CandidateId| stored.texts[id.role].imported.details(id.index);
        view.add(details(finding.id));
        // A scanner's repeat lends its details to the built-in finding, whichever comes first.
        if let Some(twin) = finding.twins.first() {
            view.add(details(twin.id));
        }
        view
    }
}

pub(crate) fn findings(reader: &Reader, loaded: &Assessment, now: Time) -> Result<Vec<Finding>> {
    Ok(StoredFindings::read(reader, loaded)?.list(&loaded.state, now).all().collect())
}
