//! The step in which an assessment's findings are traced to the earlier ones of its repository.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use assize_governance::repository::Repository;
use assize_kernel::{CandidateId, Decided, Trace};
use assize_recovery::Assessment;
use assize_store::Reader;

use crate::{
    Assize, Result,
    stored::fates::{Absence, Fates},
};

/// Earlier assessments that are looked at again, for the findings that later ones could have missed.
const MOST_UNCHECKED: usize = 4;

struct Tracer<'a> {
    assize: &'a Assize,
    reader: &'a Reader<'a>,
    own: &'a Assessment,
    repository: &'a Repository,
    trace: Trace,
    /// The first sightings that a finding has taken. Each is continued once, so a copy is new.
    sighted: BTreeSet<(usize, CandidateId)>,
    /// The same for the repository's risks, by index.
    placed: BTreeSet<usize>,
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
            placed: BTreeSet::new(),
        };
        if let Some(previous) = tracer.previous()? {
            tracer.follow(&previous)?;
            for id in previous.state.trace.iter().flat_map(|trace| &trace.unchecked) {
                tracer.follow(&*self.ledger.load(reader, id)?)?;
            }
        }
        tracer.place_other_acceptances()?;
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

    /// Gives each finding that continues one of `earlier` that one's first sighting and acceptance.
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

    /// Looks for the findings of the unexpired acceptances that no whole run has handed down, such
    /// as one from the review of a change. A withdrawn one is wanted too, since no baseline excuses it.
    fn place_other_acceptances(&mut self) -> Result<()> {
        let now = self.reader.now();
        let mut by_review = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (index, risk) in self.repository.risks.iter().enumerate() {
            let Decided { assessment, finding, decision, .. } = &risk.decided;
            let is_current = decision.accepted.as_ref().is_some_and(|terms| now < terms.expires);
            if let Some(review) = assessment.as_ref().filter(|_| is_current)
                && !self.placed.contains(&index)
            {
                by_review.entry(Reverse(review)).or_default().insert(*finding, index);
            }
        }
        for (Reverse(review), risks) in by_review {
            let review = self.assize.ledger.load(self.reader, review)?;
            for (old, new) in Fates::new(self.reader, &review.state, &self.own.state)?.continued {
                if let Some(&risk) = risks.get(&old) {
                    self.place(risk, new);
                }
            }
        }
        Ok(())
    }

    /// Of two acceptances of one finding, it keeps the one that holds longer.
    fn place(&mut self, risk: usize, id: CandidateId) {
        let decided = &self.repository.risks[risk].decided;
        let fits = self.own.state.finding(id).is_some_and(|finding| decided.could_accept(&finding));
        let held = self.trace.accepted.get(&id);
        let is_better = held.is_none_or(|held| held.holds_until() < decided.holds_until());
        if fits && self.placed.insert(risk) && is_better {
            self.trace.accepted.insert(id, decided.clone());
        }
    }
}
