//! One assessment: its clock, its network, the faults that strike it, and the calm after them.

use assize_kernel::*;
use fastrand::Rng;

use super::{
    Kernel,
    clients::{Clients, Message},
    host::{Host, Owner},
    model::{Model, ensure},
    reach::{Fault, Reach},
    workload::{self, chance, pick},
};
use crate::{fixture::*, journal::Journal};

pub(super) struct World<'a, K> {
    kernel: &'a K,
    reach: &'a mut Reach,
    rng: Rng,
    host: Host,
    /// The generations of the runners that lost their connection, and have yet to come back.
    absent: Vec<u32>,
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
            host: Host::new(),
            absent: vec![],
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
        // Few assessments would get as far as a review under faults.
        if self.model.plan.gate.review && chance(&mut self.rng, 40) {
            self.deliver(Command::Own.into())?;
            self.work_until(|model| model.is_reviewing() || model.is_over())?;
        }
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

    /// The time by which a command is decided.
    fn now(&self) -> Time {
        self.kernel.clock(&self.journal.state, self.host.truth.wall)
    }

    fn step(&mut self) -> Result<(), String> {
        self.host.wait(self.rng.u64(..3) * LEASE / 50);
        self.maybe_step_clock();
        match self.rng.u32(..100) {
            0 => self.host.wait(LEASE),
            1 => {
                self.host.wait(LEASE);
                self.transmit(Command::Reconcile.into())?;
            }
            2..4 => self.host.truth.owner = Owner::Gone,
            4 => self.restart()?,
            5 => self.outage(),
            6..8 => self.cut_off_owner(),
            8..16 if !self.absent.is_empty() => self.bring_back_owner()?,
            16..31 if !self.in_flight.is_empty() => {
                let late = self.in_flight.swap_remove(self.rng.usize(..self.in_flight.len()));
                self.transmit(late)?;
            }
            _ => {
                let message = self.next_message();
                self.transmit(message)?;
            }
        }
        Ok(())
    }

    fn next_message(&mut self) -> Message {
        let (now, is_owned) = (self.now(), self.host.truth.owner == Owner::Connected);
        self.clients.next(&self.journal.state, now, is_owned)
    }

    fn maybe_step_clock(&mut self) {
        // A review is short, and is where expiries matter most.
        if !chance(&mut self.rng, if self.model.is_reviewing() { 35 } else { 3 }) {
            return;
        }
        // A day back is before 1970.
        let longest = pick(&mut self.rng, &[LEASE, 10 * LEASE, 3 * DAY]);
        let (millis, truth) = (self.rng.u64(..longest), &mut self.host.truth);
        truth.wall = match self.rng.u32(..3) {
            0 => truth.wall.plus(millis),
            1 => truth.wall.minus(millis),
            _ => truth.uptime,
        };
    }

    /// What is sent meanwhile arrives later.
    fn outage(&mut self) {
        for _ in 0..self.rng.u32(..3) {
            let message = self.next_message();
            self.in_flight.push(message);
        }
        self.host.wait_out_outage(self.rng.u64(1..3 * LEASE));
    }

    fn cut_off_owner(&mut self) {
        if self.host.truth.owner == Owner::Connected {
            let generation = self.journal.state.generation;
            self.host.truth.owner = Owner::CutOff(generation);
            self.absent.push(generation);
        }
    }

    /// It writes before it has its lock again, and does not know whether it was replaced.
    fn bring_back_owner(&mut self) -> Result<(), String> {
        let generation = self.absent.remove(0);
        let message = self.clients.runner(&self.journal.state, generation);
        let wrote = self.deliver(message)?;
        let state = &self.journal.state;
        if generation != state.generation {
            self.reach.fault(Fault::ReplacedOwnerCameBack);
        } else if self.host.truth.owner == Owner::CutOff(generation) {
            self.host.truth.owner = Owner::Connected;
            if wrote && state.running().any(|attempt| attempt.generation.is_some()) {
                self.reach.fault(Fault::OwnerCameBack);
            }
        }
        Ok(())
    }

    /// The sender cannot tell whether its command was committed, and gives it again.
    fn repeat_for_lost_answer(&mut self, message: Message) -> Result<(), String> {
        match message.command {
            Command::Claim { .. } => self.reach.fault(Fault::ClaimUnanswered),
            Command::Submit { .. } => self.reach.fault(Fault::SubmissionUnanswered),
            _ => {}
        }
        if self.rng.bool() {
            self.outage();
        }
        self.deliver(message).map(drop)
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
        let mut wrote = self.deliver(message.clone())?;
        if wrote && chance(&mut self.rng, 8) {
            self.repeat_for_lost_answer(message)?;
        }
        while wrote && self.journal.state.can_advance(self.now()) {
            if chance(&mut self.rng, if self.model.is_reviewing() { 60 } else { 15 }) {
                // A crash between the pure steps.
                self.host.truth.owner = Owner::Gone;
                return self.restart();
            }
            self.maybe_step_clock();
            wrote = self.deliver(Command::Advance.into())?;
        }
        Ok(())
    }

    /// Drives the kernel as the store does, and says whether anything was appended.
    fn deliver(&mut self, message: Message) -> Result<bool, String> {
        let Message { command, runner, expected_revision } = message;
        let (now, truth) = (self.now(), self.host.truth);
        let context = Context { runner, expected_revision, ..self.journal.context(now) };
        let context = self.host.inform(&self.journal.state, context);
        let decision = self.kernel.decide(&self.journal.state, command.clone(), &context);
        self.reach.command(&decision);
        if !decision.changes.is_empty() {
            self.reach.write(&self.journal.state, &context, &truth);
        }
        let revision = self.journal.state.revision;
        let explain = |fault| format!("{fault}\nat revision {revision}: {command:?}\n{decision:?}");
        self.model.observe(&command, &context, truth, &decision).map_err(explain)?;

        for change in &decision.changes {
            self.journal.append(&Event::new(now, "sim", change.clone())).map_err(explain)?;
            self.reach.event(change, &self.journal.state);
            self.clients.notice(change, self.journal.state.revision);
            self.host.notice(change);
        }
        let state = &self.journal.state;
        let (shown, modelled) = (state.status(), self.model.status());
        ensure!(shown == modelled, "{}", explain(format!("it is {shown}, not {modelled}")));
        if decision.result.is_ok() {
            self.host.hear(state, &command, runner);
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
        self.host.wait(LEASE);
        self.host.truth.owner = Owner::Gone;
        for command in [Command::FinishCancel, resume(|_| {}), Command::Own] {
            self.deliver(command.into())?;
        }
        self.work_until(Model::is_over)
    }

    fn work_until(&mut self, is_done: fn(&Model) -> bool) -> Result<(), String> {
        for _ in 0..self.journal.state.progress.len() + 2 {
            while self.deliver(Command::Advance.into())? {}
            if is_done(&self.model) {
                return Ok(());
            }
            let now = self.now();
            for message in self.clients.diligent(&self.journal.state, now) {
                self.deliver(message)?;
            }
        }
        Err(format!("it did not end once the faults stopped: {:?}", self.journal.state))
    }
}
