//! Runners, workers and operators. They act on what they last saw, and never learn that they
//! were replaced.

use assize_kernel::*;
use fastrand::Rng;

use super::workload::{self, chance, pick};
use crate::fixture::*;

#[derive(Clone)]
pub(super) struct Message {
    pub(super) command: Command,
    pub(super) runner: Option<u32>,
    pub(super) expected_revision: Option<u64>,
}

impl From<Command> for Message {
    fn from(command: Command) -> Self {
        Self { command, runner: None, expected_revision: None }
    }
}

pub(super) struct Clients {
    rng: Rng,
    /// Few operators ever cancel, or too few assessments would get far.
    impatient: bool,
    records: Vec<u64>,
}

impl Clients {
    pub(super) fn new(mut rng: Rng) -> Self {
        Self { impatient: chance(&mut rng, 25), rng, records: vec![] }
    }

    pub(super) fn notice(&mut self, change: &Change, revision: u64) {
        self.records.extend(matches!(change, Change::Recorded { .. }).then_some(revision));
    }

    pub(super) fn next(&mut self, state: &State, now: Time, owner_alive: bool) -> Message {
        match self.rng.u32(..100) {
            0..10 if !owner_alive => Command::Own.into(),
            0..25 => {
                let ready = self.rng.choice(state.ready_roles().collect::<Vec<_>>());
                let role = ready.unwrap_or_else(|| self.rng.usize(..state.progress.len()));
                let fence = self.fence();
                let mut message = claim_as_planned(state, role, fence);
                match self.rng.u32(..25) {
                    0 => message.command = claim("nobody", fence),
                    1 => message.runner = Some(self.rng.u32(..=state.generation)),
                    _ => {}
                }
                message
            }
            25..75 if !state.is_in_review() => self.worker(state),
            25..55 => self.reviewer(state, now).into(),
            _ => Message {
                expected_revision: chance(&mut self.rng, 25).then_some(state.revision),
                ..self.operator(state, now).into()
            },
        }
    }

    /// What the runner of one generation has to say.
    pub(super) fn runner(&mut self, state: &State, generation: u32) -> Message {
        let own = state.running().find(|attempt| attempt.generation == Some(generation));
        let ready = state.ready_roles().find(|&role| state.plan.roles[role].is_local());
        let command = match (own, ready) {
            (Some(attempt), _) => Command::Record { fence: attempt.fence },
            (None, Some(role)) => claim(&state.plan.roles[role].id, self.fence()),
            (None, None) => Command::Advance,
        };
        Message { runner: Some(generation), ..command.into() }
    }

    /// All that can be done now, done well.
    pub(super) fn diligent(&mut self, state: &State, now: Time) -> Vec<Message> {
        let mut messages = vec![];
        for role in state.ready_roles() {
            let fence = self.fence();
            let work = workload::contribution(&mut self.rng, state, role);
            messages.extend([claim_as_planned(state, role, fence), submit(fence, work).into()]);
        }
        for finding in state.under_review(now) {
            let decision = RiskDecision { reason: "no".into(), accepted: None };
            messages.push(Command::DecideRisk { finding: finding.id, decision }.into());
        }
        messages
    }

    fn fence(&mut self) -> Digest {
        Digest::of(&self.rng.u64(..).to_be_bytes())
    }

    fn worker(&mut self, state: &State) -> Message {
        let running = self.rng.choice(state.running().collect::<Vec<_>>());
        let running = running.filter(|_| chance(&mut self.rng, 85));
        let Some(attempt) = running.or_else(|| self.rng.choice(&state.attempts)) else {
            return Command::Record { fence: self.fence() }.into();
        };
        let (fence, rng) = (attempt.fence, &mut self.rng);
        let command = match rng.u32(..100) {
            0..15 => Command::Heartbeat { fence },
            15..40 => Command::Record { fence },
            40..52 => {
                let causes = [
                    Cause::Exit,
                    Cause::Error,
                    Cause::BadOutput,
                    Cause::GaveUp,
                    Cause::Budget,
                    Cause::Provider,
                    Cause::Review,
                ];
                Command::Fail { fence, cause: pick(rng, &causes) }
            }
            roll => {
                let mut work = workload::contribution(rng, state, attempt.role);
                if roll < 70 {
                    workload::spoil(rng, &mut work, &self.records);
                }
                submit(fence, work)
            }
        };
        // A local worker writes through its runner, or by itself with its fence alone.
        Message { runner: attempt.generation.filter(|_| rng.bool()), ..command.into() }
    }

    fn reviewer(&mut self, state: &State, now: Time) -> Command {
        let role = state.role_index("find").unwrap();
        let finding = CandidateId { role, index: self.rng.usize(..3) };
        Command::DecideRisk { finding, decision: workload::risk_decision(&mut self.rng, now) }
    }

    fn operator(&mut self, state: &State, now: Time) -> Command {
        let role = &state.plan.roles[self.rng.usize(..state.progress.len())].id;
        match self.rng.u32(..100) {
            0..15 if self.impatient => CANCEL,
            0..45 if state.is_cancel_requested() => Command::FinishCancel,
            0..30 => resume(|r| r.interrupted_only = chance(&mut self.rng, 20)),
            30..38 => resume(|r| r.force = true),
            38..41 => resume(|r| r.skip = names(role)),
            41..46 => {
                resume(|r| r.timeouts_ms = [(role.clone(), self.rng.u64(..5 * LEASE))].into())
            }
            46..49 => resume(|r| r.reason = Some("x".repeat(limits::REASON + 1))),
            49..53 => Command::Revoke,
            53..60 => Command::Own,
            60..70 => Command::Reconcile,
            70..73 => Command::FinishCancel,
            73..80 => self.reviewer(state, now),
            _ => Command::Advance,
        }
    }
}

fn claim_as_planned(state: &State, role: usize, fence: Digest) -> Message {
    let role = &state.plan.roles[role];
    Message { runner: role.is_local().then_some(state.generation), ..claim(&role.id, fence).into() }
}
