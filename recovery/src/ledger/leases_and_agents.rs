//! What an assessment's entries do to its roles' leases and agents, in the same transaction.

use std::sync::Arc;

use assize_governance::{
    Refusal,
    lease::{self, Lease, Origin, Terms},
    trust::{self, Agent},
};
use assize_kernel::{
    Attempt, AttemptId, Cause, Change, Context, Digest, Event, Frame, Outcome, lapsed,
};

use super::{Assessment, Chain, Session, heartbeats};
use crate::Error;

/// The id of the lease of the attempt that has this fence.
pub fn lease_of(fence: &Digest) -> String {
    format!("{:.32}", Frame::new("assize.lease.v1").field(fence.0).finish())
}

impl Session<'_> {
    /// `after` has the event folded in.
    pub(crate) fn update_leases_and_agents(
        &self,
        after: &Assessment,
        event: &Event,
    ) -> Result<(), Error> {
        let state = &after.state;
        match &event.change {
            Change::AttemptStarted { attempt, .. }
            | Change::AttemptFailed { attempt, .. }
            | Change::ContributionAdmitted { attempt, .. }
                if state.is_gathering(&state.attempts[attempt.0]) =>
            {
                Ok(())
            }
            Change::AttemptStarted { attempt, .. } => {
                self.admit_attempt(after, &state.attempts[attempt.0], event)
            }
            Change::AttemptFailed { attempt, .. }
            | Change::UnitsFinished { attempt, .. }
            | Change::ContributionAdmitted { attempt, .. } => {
                self.end_lease(after, &state.attempts[attempt.0], event)
            }
            Change::CancelRequested { .. } => {
                state.running().try_for_each(|it| self.end_lease(after, it, event))
            }
            Change::OutcomesDerived { role, outcomes } => {
                let agent = state
                    .plan
                    .role_index(role)
                    .and_then(|index| state.plan.roles[index].agent.as_ref());
                let Some(id) = agent else { return Ok(()) };
                let [successes, failures] = [Outcome::Validated, Outcome::Rejected].map(|wanted| {
                    outcomes.iter().filter(|outcome| **outcome == wanted).count() as u32
                });
                let source = format!("role {role} of {}", after.id);
                let record = self.folded::<Agent>(id)?.state.signal(successes, failures, &source);
                self.extend::<Agent>(id, beside(event, trust::AgentChange::Recorded(record)), None)
                    .map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Refuses an attempt whose agent is barred, and opens the lease of one that has a mission.
    fn admit_attempt(
        &self,
        after: &Assessment,
        attempt: &Attempt,
        event: &Event,
    ) -> Result<(), Error> {
        let role = after.state.role_of(attempt);
        if let Some(id) = &role.agent {
            let agent = &self.folded::<Agent>(id)?.state;
            if agent.registration.is_none() || agent.standing.is_barred() {
                let why = format!(
                    "role `{}` needs agent `{id}` to be registered, with a score of 200 or more",
                    role.id
                );
                return Err(Refusal::Forbidden(why).into());
            }
        }
        let Some(text) = &role.mission else { return Ok(()) };
        let terms: Arc<Terms> =
            serde_json::from_str(text).map_err(|why| Refusal::Invalid(why.to_string()))?;
        // A retry goes on from its role's total. The mission was charged that already.
        let parent = attempt.parent.map(|parent| lease_of(&after.state.attempts[parent.0].fence));
        let spent =
            parent.map(|id| self.folded::<Lease>(&id)).transpose()?.map(|it| it.state.spent);
        let origin = Some(Origin { assessment: after.id.clone(), attempt: attempt.id });
        let created =
            lease::LeaseChange::Created { terms, origin, spent: spent.unwrap_or_default() };
        let id = lease_of(&attempt.fence);
        let lease = self.extend::<Lease>(&id, beside(event, created), None)?;
        self.offer_budget(&Chain(vec![(id, lease)]), &event.actor)
    }

    fn end_lease(&self, after: &Assessment, attempt: &Attempt, event: &Event) -> Result<(), Error> {
        if after.state.role_of(attempt).mission.is_none() {
            return Ok(());
        }
        match self.extend::<Lease>(
            &lease_of(&attempt.fence),
            beside(event, lease::LeaseChange::Completed {}),
            None,
        ) {
            Ok(_) | Err(Error::Denied(Refusal::Conflict(_))) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The leases of the attempts that came before this one in its role.
    pub fn earlier_leases(&self, origin: &Origin) -> Result<Vec<String>, Error> {
        let attempts = &self.load(&origin.assessment)?.state.attempts;
        let parent = |id: &AttemptId| attempts.get(id.0)?.parent;
        let earlier = std::iter::successors(parent(&origin.attempt), parent);
        Ok(earlier.map(|id| lease_of(&attempts[id.0].fence)).collect())
    }

    /// Why the attempt that a lease is tied to has lapsed, if it has and no entry says so yet.
    pub fn lapse_of(&self, origin: &Origin) -> Result<Option<Cause>, Error> {
        let id = &origin.assessment;
        let state = &self.load(id)?.state;
        let mut context = Context {
            now: state.clock(self.now()),
            owner_alive: self.writer.is_owned(id, state.generation)?,
            ..Context::default()
        };
        heartbeats::read(self.writer, id, self.uptime().as_ref(), &mut context)?;
        let own = lapsed(state, &context).find(|(attempt, _)| attempt.id == origin.attempt);
        Ok(own.map(|(_, cause)| cause))
    }
}

fn beside<C>(event: &Event, change: C) -> Event<C> {
    Event::new(event.at, &event.actor, change)
}
