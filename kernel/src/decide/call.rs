//! Reviewing what a model would be sent, reserving its tokens, and settling them.

use std::sync::Arc;

use super::attempt::fenced;
use crate::{
    Attempt, Change, Context, Contribution, Digest, Refusal, State, limits,
    model::{
        Call, CallOutcome, Category, Check, Destination, Invocation, Model, Proposal, Reused,
        Sensitivity, Slice, sensitivity_of,
    },
};

pub(super) fn propose(
    state: &State,
    fence: &Digest,
    proposal: Arc<Proposal>,
    context: &Context,
) -> Result<Vec<Change>, Refusal> {
    let attempt = fenced(state, fence)?;
    let role = state.role_of(attempt);
    let terms = proposal.grant.terms();
    let invalid = |why: &str| Refusal::Invalid(why.into());
    let (Some(model), Some(release), Some(to)) =
        (role.model(), state.release_of(attempt.role), state.plan.destination_of(role))
    else {
        return Err(invalid("only a model role calls a model"));
    };
    if (terms.attempt, terms.subject, &terms.destination)
        != (attempt.id, state.plan.subject.digest, &to.id)
        || (terms.input_bytes, terms.output_tokens) != (to.input_bytes, to.output_tokens)
        || terms.slices.len() != proposal.material.slices.len()
    {
        return Err(invalid("the grant is not this attempt's"));
    }
    if state.calls_of(attempt.id).any(|(_, call)| call.outcome.is_none()) {
        return Err(invalid("an attempt makes one call at a time"));
    }
    if state.calls_of(attempt.id).count() >= limits::CALLS {
        return Err(Refusal::Limit(format!("an attempt may make {} calls", limits::CALLS)));
    }

    let call = Call::new(state, &proposal);
    let may_reuse = |Reused { assessment, reply }: &Reused| match assessment {
        Some(_) => state.plan.replies_last_ms().is_some(),
        None => state.reply_to(call.key) == Some(*reply),
    };
    if !proposal.reused.as_ref().is_none_or(may_reuse) {
        return Err(invalid("the assessment may not use that reply again"));
    }

    let prompt = release.prompt;
    let review = Review { state, attempt, model, prompt, to, proposal: &proposal, call, context };
    let checks: Vec<_> = Check::ALL.iter().map(|&check| (check, review.passes(check))).collect();
    let tokens = call.charged;
    let (spent, held) = state.charges();
    if checks.iter().any(|(_, passed)| !passed) {
        Ok(vec![Change::MaterialRefused { proposal, checks }])
    } else if call.is_reused {
        Ok(vec![Change::CallReused { proposal }])
    } else if spent + held + tokens > state.budget() {
        Err(Refusal::BudgetHeld)
    } else {
        let provider = to.id.clone();
        let model = to.model.clone();
        let schema = release.schema;
        Ok(vec![Change::CallReserved { proposal, checks, provider, model, schema, tokens }])
    }
}

struct Review<'a> {
    state: &'a State,
    attempt: &'a Attempt,
    model: &'a Model,
    prompt: Digest,
    to: &'a Destination,
    proposal: &'a Proposal,
    call: Call,
    context: &'a Context,
}

impl Review<'_> {
    fn passes(&self, check: Check) -> bool {
        let Self { state, to, proposal: Proposal { grant, material, .. }, call, .. } = self;
        let mut slices = grant.terms().slices.iter().zip(&material.slices);
        match check {
            Check::Scope => slices.all(|(slice, _)| {
                self.row(slice).is_some_and(|row| row.kind.is_regular())
                    && state.plan.targets_hold(&slice.path)
            }),
            Check::Integrity => slices
                .all(|(slice, _)| self.row(slice).is_some_and(|row| row.digest == slice.digest)),
            Check::Sensitivity => slices.all(|(slice, screened)| {
                screened.sensitivity >= sensitivity_of(&slice.path)
                    && (screened.redactions.is_empty()
                        || screened.sensitivity == Sensitivity::SecretBearing)
            }),
            Check::Redaction => material.cleared,
            Check::Egress => {
                self.context.now < to.until
                    && to.allows.contains(&Sensitivity::Protected)
                    && slices.all(|(slice, screened)| to.takes(&slice.path, screened.sensitivity))
            }
            Check::Budget => {
                material.bytes <= to.input_bytes
                    && (call.is_reused || state.charges().0 + call.charged <= state.budget())
            }
            Check::Need if call.repair => self.may_repair(),
            Check::Need => self.is_needed(),
        }
    }

    fn row(&self, slice: &Slice) -> Option<&crate::FileRow> {
        self.context.files.iter().find(|row| row.path == slice.path)
    }

    fn is_needed(&self) -> bool {
        let state = self.state;
        let terms = self.proposal.grant.terms();
        let role = state.role_of(self.attempt);
        let requested = |slice: &Slice| {
            let mut requests = terms.requests.iter().filter(|request| request.path == slice.path);
            requests
                .any(|request| request.faults(state, self.attempt.id, self.row(slice)).is_empty())
        };
        let finder = self.model.examines.as_ref().and_then(|id| state.role_index(id));
        let is_cited = |slice: &Slice| {
            let findings = finder.into_iter().flat_map(|role| state.findings_of(role));
            findings.flat_map(|it| &it.candidate.anchors).any(|anchor| anchor.path == slice.path)
        };
        let planned = state.plan.slices_of(role);
        let followed = role.after.iter().filter_map(|id| state.latest(state.role_index(id)?));
        let followed: Vec<_> = followed.map(|attempt| attempt.revision).collect();
        self.proposal.material.prompt == self.prompt
            && terms.categories.iter().all(|category| self.model.categories.contains(category))
            && terms.evidence.iter().all(|revision| followed.contains(revision))
            && terms.requests.len() <= limits::SLICE_REQUESTS
            && terms.slices.iter().all(|it| planned.contains(it) || is_cited(it) || requested(it))
    }

    /// A repair that was turned away has not happened, and may be sent again.
    fn may_repair(&self) -> bool {
        let terms = self.proposal.grant.terms();
        let made = self.state.calls_of(self.attempt.id).map(|(_, call)| call);
        let made: Vec<_> =
            made.filter(|call| call.outcome != Some(CallOutcome::Declined)).collect();
        self.model.repair
            && made.last().is_some_and(|call| call.counts())
            && !made.iter().any(|call| call.repair)
            && terms.categories == [Category::Reply]
            && terms.slices.len() + terms.requests.len() + terms.evidence.len() == 0
    }
}

pub(super) fn settle(
    state: &State,
    fence: &Digest,
    invocation: Invocation,
    context: &Context,
) -> Result<Vec<Change>, Refusal> {
    let open = state.calls_of(fenced(state, fence)?.id).find(|(_, call)| call.outcome.is_none());
    let (call, reserved) =
        open.ok_or(Refusal::Invalid("the attempt has no call in flight".into()))?;
    let charged = reserved.settled(&invocation, context.now).charged;
    Ok(vec![Change::CallSettled { call, invocation, charged }])
}

/// A contribution cites exactly its attempt's calls. A model's rests on a reply that counts,
/// unless it had no candidate to examine.
pub(crate) fn check_citations(
    state: &State,
    attempt: &Attempt,
    contribution: &Contribution,
) -> Result<(), Refusal> {
    let invalid = |why: &str| Err(Refusal::Invalid(why.into()));
    if !state.calls_of(attempt.id).map(|(number, _)| number).eq(contribution.calls.iter().copied())
    {
        return invalid("a contribution cites all of its attempt's calls, and no others");
    }
    let Some(model) = state.role_of(attempt).model() else { return Ok(()) };
    let finder = model.examines.as_ref().and_then(|id| state.role_index(id));
    let proved = contribution.proofs.iter().map(|proof| &proof.candidate);
    if proved.chain(&contribution.challenges).any(|id| Some(id.role) != finder) {
        return invalid("a model role judges only the candidates that it examines");
    }
    let idle = finder.is_some_and(|role| state.progress[role].candidates() == 0)
        && contribution.candidates.is_empty();
    if state.calls_of(attempt.id).last().map_or(idle, |(_, last)| last.counts()) {
        Ok(())
    } else {
        invalid("a model role's contribution needs a whole reply, with usage that can be true")
    }
}
