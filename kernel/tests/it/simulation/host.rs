//! What surrounds the kernel: two clocks, the signs of life, and the owner's connection. It builds
//! a context as the recovery crate does on a host that knows its uptime.

use std::collections::BTreeMap;

use assize_kernel::*;

use crate::fixture::START;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Gone,
    Connected,
    /// The runner of this generation goes on, but others cannot see its lock.
    CutOff(u32),
}

/// What is really so, whatever the kernel is told.
#[derive(Clone, Copy)]
pub(super) struct Truth {
    /// It never steps.
    pub(super) uptime: Time,
    pub(super) wall: Time,
    /// The last one, by uptime.
    pub(super) outage: Option<Outage>,
    pub(super) owner: Owner,
}

pub(super) struct Host {
    pub(super) truth: Truth,
    /// Both are by uptime.
    starts: BTreeMap<AttemptId, Time>,
    heartbeats: BTreeMap<AttemptId, Time>,
}

impl Host {
    pub(super) fn new() -> Self {
        let truth = Truth { uptime: START, wall: START, outage: None, owner: Owner::Gone };
        Self { truth, starts: BTreeMap::new(), heartbeats: BTreeMap::new() }
    }

    pub(super) fn wait(&mut self, millis: u64) {
        self.truth.uptime = self.truth.uptime.plus(millis);
        self.truth.wall = self.truth.wall.plus(millis);
    }

    pub(super) fn wait_out_outage(&mut self, millis: u64) {
        // One that follows another closely is a part of that.
        let is_recent =
            |last: &Outage| self.truth.uptime.since(last.ended) < Outage::SHORTEST_GRACE_MS;
        let recent = self.truth.outage.filter(is_recent);
        let began = recent.map_or(self.truth.uptime, |last| last.ended.minus(last.millis));
        self.wait(millis);
        let ended = self.truth.uptime;
        self.truth.outage = Some(Outage { ended, millis: ended.since(began) });
    }

    /// Adds what the host knows, dated by the context's own clock.
    pub(super) fn inform(&self, state: &State, context: Context) -> Context {
        let date = |then: Time| context.now.minus(self.truth.uptime.since(then));
        let heard = self.heartbeats.keys();
        Context {
            owner_alive: self.truth.owner == Owner::Connected
                || context.runner == Some(state.generation),
            heartbeats: self.heartbeats.iter().map(|(&id, &at)| (id, date(at))).collect(),
            starts: heard.map(|&id| (id, date(self.starts[&id]))).collect(),
            outage: self.truth.outage.map(|it| Outage { ended: date(it.ended), ..it }),
            ..context
        }
    }

    pub(super) fn notice(&mut self, change: &Change) {
        match change {
            Change::OwnerTaken { .. } => self.truth.owner = Owner::Connected,
            Change::AttemptStarted { attempt, .. } => {
                self.starts.insert(*attempt, self.truth.uptime);
            }
            _ => {}
        }
    }

    /// Takes a command that was not refused as a sign of life, if it is one.
    pub(super) fn hear(&mut self, state: &State, command: &Command, runner: Option<u32>) {
        let fence = match command {
            Command::Heartbeat { fence } | Command::Record { fence } => fence,
            Command::Claim { fence, .. } if runner.is_none() => fence,
            _ => return,
        };
        if let Some(attempt) = state.attempt_with(fence) {
            self.heartbeats.insert(attempt.id, self.truth.uptime);
        }
    }
}
