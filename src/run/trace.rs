//! The step in which an assessment's findings are traced to the earlier ones of its repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use assize_governance::repository::{Repository, Risk};
use assize_kernel::{CandidateId, Decided, Time, Trace};
use assize_recovery::Assessment;
use assize_store::Reader;

use crate::{
    Assize, Result,
    stored::fates::{Absence, Fates},
};

/// Earlier assessments that are looked at again, for the findings that later ones could have missed.
const MOST_UNCHECKED: usize = 4;
/// A finding that was denied in the review of a change is looked for during these 30 days.
const DENIAL_MS: u64 = 30 * 24 * 60 * 60 * 1000;

struct Tracer<'a> {
    assize: &'a Assize,
    reader: &'a Reader<'a>,
    own: &'a Assessment,
    repository: &'a Repository,
    trace: Trace,
    /// The first sightings that a finding has taken. Each is continued once, so a copy is new.
    sighted: BTreeSet<(usize, CandidateId)>,
    /// The finding of each of the repository's risks, by index.
    placed: BTreeMap<usize, CandidateId>,
}

impl Assize {
    pub(super) fn trace(&self, reader: &Reader, own: &Assessment) -> Result<Trace> {
        let Some(member) = &own.state.plan.repository else { return Ok(Trace::default()) };
        let repository = &self.ledger.folded::<Repository>(reader, &member.name)?.state;
        // It may have been handed over from a store that has the repository.
        if !repository.has(member) {
            return Ok(Trace::default());
        }
        let mut tracer = Tracer {
            assize: self,
            reader,
            own,
            repository,
            trace: Trace::default(),
            sighted: BTreeSet::new(),
            placed: BTreeMap::new(),
        };
        let previous = tracer.previous()?;
        if let Some(previous) = &previous {
            tracer.follow(previous)?;
            for id in previous.state.trace.iter().flat_map(|trace| &trace.unchecked) {
                tracer.follow(&*self.ledger.load(reader, id)?)?;
            }
        }
        tracer.place_other_risks(previous.map_or(Time::EARLIEST, |run| run.state.created_at))?;
        tracer.trace.accepted = tracer.decisions();
        tracer.trace.unchecked.truncate(MOST_UNCHECKED);
        Ok(tracer.trace)
    }
}

impl Tracer<'_> {
    /// The newest earlier whole run that has all its findings. It may still be in review.
    fn previous(&self) -> Result<Option<Arc<Assessment>>> {
        let standing = &self.repository.standing;
        let running = standing.running.iter().take_while(|id| **id != self.own.id);
        let earlier: Vec<_> =
            standing.last.iter().map(|last| &last.assessment).chain(running).collect();
        for id in earlier.into_iter().rev() {
            let run = self.assize.ledger.load(self.reader, id)?;
            if run.state.trace.is_some() {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// Gives each finding that continues one of `earlier` that one's first sighting and decision.
    fn follow(&mut self, earlier: &Assessment) -> Result<()> {
        let fates = Fates::new(self.reader, &earlier.state, &self.own.state)?;
        if self.own.state.plan.is_whole() && fates.gone.values().any(|it| *it == Absence::Unchecked)
        {
            self.trace.unchecked.push(earlier.id.clone());
        }
        for (old, new) in fates.continued {
            if self.trace.seen.contains_key(&new) {
                continue;
            }
            let first = earlier.state.first_seen(&earlier.id, old);
            // A run that began later may have been sealed first.
            if let Some(first) = first.filter(|first| first.at <= self.own.state.created_at) {
                let sightings = &mut self.trace.sightings;
                let known = sightings.iter().position(|(id, _)| id == first.assessment);
                let index = known.unwrap_or_else(|| {
                    sightings.push((first.assessment.into(), first.at));
                    sightings.len() - 1
                });
                if self.sighted.insert((index, first.finding)) {
                    self.trace.seen.insert(new, (index, first.finding));
                }
            }
            let risk = earlier.state.decisions.get(&old).and_then(|decided| {
                let made_in = decided.assessment.as_ref().unwrap_or(&earlier.id);
                self.repository.find(made_in, decided.finding)
            });
            if let Some(risk) = risk {
                self.place(risk, new);
            }
        }
        Ok(())
    }

    /// Looks for the findings of the decisions that no whole run has handed down, such as one from
    /// the review of a change. An acceptance that has ended since the whole run of `previous` is
    /// wanted too, because no baseline excuses its finding.
    fn place_other_risks(&mut self, previous: Time) -> Result<()> {
        let mut by_review = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (index, risk) in self.repository.risks.iter().enumerate() {
            let Decided { assessment, finding, decision, at, .. } = &risk.decided;
            let end = decision.accepted.as_ref().map_or(at.plus(DENIAL_MS), |terms| terms.expires);
            if let Some(review) = assessment.as_ref().filter(|_| previous < end)
                && !self.placed.contains_key(&index)
            {
                by_review.entry(review).or_default().insert(*finding, index);
            }
        }
        for (review, risks) in by_review {
            let review = self.assize.ledger.load(self.reader, review)?;
            for (old, new) in Fates::new(self.reader, &review.state, &self.own.state)?.continued {
                if let Some(&risk) = risks.get(&old)
                    && !self.is_copy(new, &self.repository.risks[risk])?
                {
                    self.place(risk, new);
                }
            }
        }
        Ok(())
    }

    /// Whether a finding was first seen beside the one that `risk` is about. Once that one is gone,
    /// the copy looks like a rename of it.
    fn is_copy(&self, id: CandidateId, risk: &Risk) -> Result<bool> {
        let Some(&(index, there)) = self.trace.seen.get(&id) else { return Ok(false) };
        let run = self.assize.ledger.load(self.reader, &self.trace.sightings[index].0)?;
        let is_original = |other: CandidateId| {
            let first = run.state.first_seen(&run.id, other);
            let decided = run.state.decisions.get(&other);
            first.is_some_and(|it| (it.assessment, it.finding) == risk.first_sighting())
                || decided.is_some_and(|it| it.is_copy_of(&risk.decided))
        };
        Ok(run.state.findings().any(|other| other.id != there && is_original(other.id)))
    }

    fn place(&mut self, risk: usize, id: CandidateId) {
        let decided = &self.repository.risks[risk].decided;
        if self.own.state.finding(id).is_some_and(|finding| decided.fits(&finding)) {
            self.placed.entry(risk).or_insert(id);
        }
    }

    /// For each finding, the acceptance that holds longest of those that were made after its last
    /// denial or withdrawal, or else that refusal.
    fn decisions(&self) -> BTreeMap<CandidateId, Decided> {
        let mut by_finding = BTreeMap::<_, Vec<_>>::new();
        for (&risk, &id) in &self.placed {
            by_finding.entry(id).or_default().push(&self.repository.risks[risk].decided);
        }
        let prevailing = |(id, all): (CandidateId, Vec<&Decided>)| {
            let refusal = all.iter().max_by_key(|it| it.refused_at())?;
            let later = all.iter().filter(|it| Some(it.at) > refusal.refused_at());
            Some((id, (*later.max_by_key(|it| it.holds_until()).unwrap_or(refusal)).clone()))
        };
        by_finding.into_iter().filter_map(prevailing).collect()
    }
}
