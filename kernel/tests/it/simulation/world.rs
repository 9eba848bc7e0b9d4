//! One assessment: its clock, its network, the faults that strike it, and the calm after them.

use std::collections::BTreeMap;

use assize_kernel::*;
use fastrand::Rng;

use super::{
    Kernel, Reach,
    clients::{Clients, Message},
    model::{Model, ensure},
    workload::{self, chance},
};
use crate::{fixture::*, journal::Journal};

pub(super) struct World<'a, K> {
    kernel: &'a K,
    reach: &'a mut Reach,
    rng: Rng,
    now: Time,
    owner_alive: bool,
    heartbeats: BTreeMap<AttemptId, Time>,
    journal: Journal,
    model: Model,
    clients: Clients,
    in_flight: Vec<Message>,
}

impl<'a, K: Kernel> World<'a, K> {
    pub(super) fn new(kernel: &'a K, seed: u64, reach: &'a mut Reach) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            kernel,
            reach,
            clients: Clients::new(rng.fork()),
            rng,
            now: START,
            owner_alive: false,
            heartbeats: BTreeMap::new(),
            journal: Journal::default(),
            model: Model::default(),
            in_flight: vec![],
        }
    }

    pub(super) fn run(mut self) -> Result<(), String> {
        let plan = workload::plan(&mut self.rng);
        if chance(&mut self.rng, 10) {
            let cyclic = edited(plan.clone(), |p| p.roles[0].after = names(&p.roles[0].id));
            self.deliver(Command::Start(cyclic.into()).into())?;
            self.deliver(Command::Own.into())?;
        }
        self.in_flight.push(Command::Start(plan.into()).into());
        self.deliver(self.in_flight[0].clone())?;
        for _ in 0..self.rng.u32(20..250) {
            if self.model.is_over() && chance(&mut self.rng, 15) {
                break;
            }
            self.step()?;
        }
        self.settle()?;
        // However late they come, they change nothing.
        for message in std::mem::take(&mut self.in_flight) {
            self.deliver(message)?;
        }
        self.reach.end(&self.journal.state);
        self.restart()
    }

    fn step(&mut self) -> Result<(), String> {
        self.now = self.now.plus(self.rng.u64(..3) * LEASE / 50);
        match self.rng.u32(..100) {
            0..2 => self.now = self.now.plus(LEASE),
            2..4 => self.owner_alive = false,
            4 => self.restart()?,
            5..20 if !self.in_flight.is_empty() => {
                let late = self.in_flight.swap_remove(self.rng.usize(..self.in_flight.len()));
                self.transmit(late)?;
            }
            _ => {
                let message = self.clients.next(&self.journal.state, self.now, self.owner_alive);
                self.transmit(message)?;
            }
        }
        Ok(())
    }

    fn transmit(&mut self, message: Message) -> Result<(), String> {
        match self.rng.u32(..100) {
            0..4 => return Ok(()),
            4..12 => {
                self.in_flight.push(message);
                return Ok(());
            }
            12..24 => self.in_flight.push(message.clone()),
            _ => {}
        }
        let mut wrote = self.deliver(message)?;
        while wrote && self.journal.state.can_advance(self.now) {
            if chance(&mut self.rng, 15) {
                // A crash between the pure steps.
                self.owner_alive = false;
                return self.restart();
            }
            wrote = self.deliver(Command::Advance.into())?;
        }
        Ok(())
    }

    /// Drives the kernel as the store does, and says whether anything was appended.
    fn deliver(&mut self, message: Message) -> Result<bool, String> {
        let Message { command, runner, expected_revision } = message;
        let context = Context {
            runner,
            expected_revision,
            owner_alive: self.owner_alive,
            heartbeats: self.heartbeats.clone(),
            ..self.journal.context(self.now)
        };
        let decision = (self.kernel)(&self.journal.state, command.clone(), &context);
        self.reach.command(&decision);
        let revision = self.journal.state.revision;
        let explain = |fault| format!("{fault}\nat revision {revision}: {command:?}\n{decision:?}");
        self.model.observe(&command, &context, &decision).map_err(explain)?;

        for change in &decision.changes {
            self.journal.append(&Event::new(self.now, "sim", change.clone())).map_err(explain)?;
            self.reach.event(change, &self.journal.state);
            self.clients.notice(change, self.journal.state.revision);
            self.owner_alive |= matches!(change, Change::OwnerTaken { .. });
        }
        let state = &self.journal.state;
        let (shown, modelled) = (state.status(), self.model.status());
        ensure!(shown == modelled, "{}", explain(format!("it is {shown}, not {modelled}")));
        if let Command::Heartbeat { fence } | Command::Record { fence } = &command
            && decision.result.is_ok()
        {
            self.heartbeats.extend(state.attempt_with(fence).map(|live| (live.id, self.now)));
        }
        Ok(!decision.changes.is_empty())
    }

    fn restart(&mut self) -> Result<(), String> {
        self.reach.restarts += 1;
        let loaded = self.journal.refold();
        ensure!(loaded == self.journal.state, "the stored events fold to another state");
        self.journal.state = loaded;
        Ok(())
    }

    /// With no more faults, and no need of `force` or `skip`, the assessment must end.
    fn settle(&mut self) -> Result<(), String> {
        if self.model.is_over() {
            return Ok(());
        }
        // Whoever was still at work is never heard from again.
        self.now = self.now.plus(LEASE);
        self.owner_alive = false;
        for command in [Command::FinishCancel, resume(|_| {}), Command::Own] {
            self.deliver(command.into())?;
        }
        for _ in 0..self.journal.state.progress.len() + 2 {
            while self.deliver(Command::Advance.into())? {}
            if self.model.is_over() {
                return Ok(());
            }
            for message in self.clients.diligent(&self.journal.state, self.now) {
                self.deliver(message)?;
            }
        }
        Err(format!("it did not end once the faults stopped: {:?}", self.journal.state))
    }
}
