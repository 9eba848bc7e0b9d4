//! The promises, checked against books of their own. Nothing here reads the kernel's state.
//! Leases and timeouts are measured in true time, and only expiries by the clock that steps.

use std::{collections::BTreeMap, sync::Arc};

use assize_kernel::*;

use super::host::{Owner, Truth};

macro_rules! ensure {
    ($holds:expr, $($fault:tt)+) => {
        match $holds {
            true => {}
            false => return Err(format!($($fault)+)),
        }
    };
}
pub(super) use ensure;

#[derive(Default)]
pub(super) struct Model {
    pub(super) plan: Arc<Plan>,
    pub(super) roles: BTreeMap<String, Work>,
    pub(super) decisions: BTreeMap<CandidateId, RiskDecision>,
    /// The role that wrote the record at each revision.
    pub(super) records: BTreeMap<u64, String>,
    tries: Vec<Try>,
    revision: u64,
    generation: u32,
    /// The latest expiry of an exception or an accepted risk that an entry has seen pass.
    expired: Option<Time>,
    canceling: bool,
    reviewing: bool,
    end: Option<Status>,
}

#[derive(Default)]
pub(super) struct Work {
    pub(super) done: Option<Arc<Contribution>>,
    pub(super) skipped: bool,
    retries: u32,
    failures: u32,
    timeout: Option<u64>,
    resolved: bool,
    judged: bool,
}

struct Try {
    role: String,
    fence: Digest,
    lease: Option<u64>,
    /// The revision and the date of its claim.
    claim: u64,
    date: Time,
    /// By uptime.
    started: Time,
    seen: Option<Time>,
    running: bool,
    acknowledged: bool,
    /// What was admitted, and at which revision.
    receipt: Option<(Digest, u64)>,
}

impl Try {
    /// As long before `moment` as it was silent, but no attempt ends before the date of its claim.
    fn last_seen(&self, moment: &Moment) -> Time {
        let Some(seen) = self.seen else { return self.date };
        moment.date.minus(moment.uptime.since(seen)).max(self.date)
    }
}

/// When a command is decided, by the model's books.
struct Moment {
    uptime: Time,
    date: Time,
    outage: Option<Outage>,
    owner_alive: bool,
}

impl Model {
    pub(super) fn is_over(&self) -> bool {
        self.end.is_some()
    }

    pub(super) fn is_reviewing(&self) -> bool {
        self.reviewing
    }

    pub(super) fn status(&self) -> Status {
        let stuck = self.roles.values().any(|work| !work.skipped && work.failures > work.retries);
        match self.end {
            Some(status) => status,
            None if self.revision == 0 => Status::Created,
            None if stuck || self.reviewing => Status::Blocked,
            None => Status::Running,
        }
    }

    pub(super) fn observe(
        &mut self,
        command: &Command,
        context: &Context,
        truth: Truth,
        decision: &Decision,
    ) -> Result<(), String> {
        let Decision { changes, result } = decision;
        let rejected = matches!(result, Err(Refusal::Rejected { .. }));
        let expired = *result == Err(Refusal::StaleFence) && only_failures(changes);
        ensure!(result.is_ok() || rejected || expired || changes.is_empty(), "a refusal wrote");
        if let Some(wrong) = context.expected_revision.filter(|&at| at != self.revision) {
            ensure!(*result == Err(Refusal::WrongRevision(wrong)), "a stale revision passed");
            return Ok(());
        }
        if context.runner.is_some_and(|by| by == 0 || by != self.generation) {
            ensure!(changes.is_empty(), "a replaced owner wrote");
            ensure!(*result == Err(Refusal::Deposed), "a runner that is not the owner passed");
            return Ok(());
        }
        let date = self.expired.map_or(truth.wall, |expiry| expiry.max(truth.wall));
        ensure!(context.now >= date, "a step of the clock took an expiry back");
        ensure!(context.now <= date, "something expired before its time");
        // Any runner that gets this far is the owner, and shows by speaking that it is alive.
        let owner_alive = truth.owner == Owner::Connected || context.runner.is_some();
        let moment = &Moment { uptime: truth.uptime, date, outage: truth.outage, owner_alive };
        self.check_fence(command, moment, decision)?;
        for change in changes {
            self.revision += 1;
            self.follow(change, command, moment)?;
            if !matches!(change, Change::Recorded { .. }) {
                self.note_expiries(date);
            }
        }
        if let Ok(at) = *result {
            let exact = at == self.revision || (changes.is_empty() && at < self.revision);
            ensure!(exact, "the receipt names revision {at}");
            let mut running = self.tries.iter().filter(|attempt| attempt.running);
            let left = match command {
                Command::Revoke | Command::Resume(Resume { force: true, .. }) => running.next(),
                Command::Reconcile if !self.canceling => running.find(|a| self.is_lost(a, moment)),
                _ => None,
            };
            ensure!(left.is_none(), "an attempt was left running");
        }
        Ok(())
    }

    fn note_expiries(&mut self, date: Time) {
        let exceptions = self.plan.gate.exceptions.iter().map(|exception| exception.expires);
        let accepted = self.decisions.values().filter_map(|decision| decision.accepted.as_ref());
        let expiries = exceptions.chain(accepted.map(|terms| terms.expires));
        self.expired = expiries.filter(|&expiry| expiry <= date).max();
    }

    fn is_lost(&self, attempt: &Try, moment: &Moment) -> bool {
        let Some(lease) = attempt.lease else { return !moment.owner_alive };
        let silent_from = attempt.seen.map(|seen| seen.plus(lease));
        let overdue_from = self.roles[&attempt.role].timeout.map(|it| attempt.started.plus(it));
        let Some(deadline) = silent_from.into_iter().chain(overdue_from).min() else {
            return false;
        };
        let is_excused = moment.outage.is_some_and(|outage| {
            let grace = outage.millis.max(Outage::SHORTEST_GRACE_MS).min(lease);
            let was_alive = outage.ended.minus(outage.millis) <= deadline;
            was_alive && moment.uptime.since(outage.ended) < grace
        });
        deadline <= moment.uptime && !is_excused
    }

    fn check_fence(
        &mut self,
        command: &Command,
        moment: &Moment,
        Decision { changes, result }: &Decision,
    ) -> Result<(), String> {
        let Some(fence) = command.fence() else { return Ok(()) };
        let index = self.tries.iter().position(|attempt| attempt.fence == fence);
        let is_claim = matches!(command, Command::Claim { .. });
        if is_claim && index.is_none() {
            return Ok(());
        }
        let attempt = index.map(|index| &self.tries[index]);
        if let Command::Submit { submission, .. } = command
            && let Some((first, at)) = attempt.and_then(|attempt| attempt.receipt)
            && first == *submission
        {
            ensure!(changes.is_empty(), "a worker wrote past its fence, with a repeat");
            ensure!(*result == Ok(at), "a repeat did not get its first receipt");
            return Ok(());
        }
        let canceled = self.canceling && attempt.is_some();
        if canceled && matches!(command, Command::Fail { .. }) {
            let only = matches!(changes[..], [] | [Change::StopAcknowledged { .. }]);
            ensure!(only, "a worker wrote past its fence, beyond acknowledging");
        } else if canceled || attempt.is_none_or(|a| !a.running || self.is_lost(a, moment)) {
            let expires = !canceled && attempt.is_some_and(|a| a.running && a.lease.is_some());
            ensure!(only_failures(changes), "a worker wrote past its fence");
            ensure!(changes.is_empty() != expires, "an expiry and its entry did not go together");
            let code = if canceled { Refusal::Canceled } else { Refusal::StaleFence };
            ensure!(*result == Err(code.clone()), "a fenced-out worker was not told {code:?}");
        } else if let Command::Submit { contribution, .. } = command {
            let fit = self.is_fit(&attempt.unwrap().role, contribution);
            ensure!(result.is_ok() == fit, "admission went the wrong way");
        } else {
            ensure!(result.is_ok(), "a live worker was refused");
            let attempt = &mut self.tries[index.unwrap()];
            let is_first_receipt = changes.is_empty() && *result == Ok(attempt.claim);
            ensure!(
                !is_claim || is_first_receipt,
                "a repeated claim did not get its first receipt"
            );
            if !is_claim || attempt.lease.is_some() {
                attempt.seen = Some(moment.uptime);
            }
        }
        Ok(())
    }

    fn follow(
        &mut self,
        change: &Change,
        command: &Command,
        moment: &Moment,
    ) -> Result<(), String> {
        ensure!(!self.is_over(), "it changed after its end");
        let ending = matches!(change, Change::StopAcknowledged { .. } | Change::Canceled {});
        ensure!(ending == self.canceling, "{} is out of step with cancellation", change.kind());
        match change {
            Change::Created { plan } => {
                ensure!(self.revision == 1, "it was created twice");
                self.plan = plan.clone();
                for Role { id, retries, timeout_ms, .. } in &plan.roles {
                    let work = Work { retries: *retries, timeout: *timeout_ms, ..Work::default() };
                    self.roles.insert(id.clone(), work);
                }
            }
            Change::Began {} => ensure!(self.revision == 2, "it began twice"),
            Change::OwnerTaken { generation } => {
                let forced = matches!(command, Command::Resume(Resume { force: true, .. }));
                ensure!(forced || !moment.owner_alive, "a live owner was replaced");
                self.generation += 1;
                ensure!(*generation == self.generation, "a generation was reused");
            }
            Change::AttemptStarted { role, parent, fence, .. } => {
                self.start(role, *parent, *fence, moment)?;
            }
            Change::Recorded { attempt } => {
                self.records.insert(self.revision, self.tries[attempt.0].role.clone());
            }
            Change::AdmissionRejected { .. } => {}
            Change::ContributionAdmitted { attempt, submission, contribution, .. } => {
                self.tries[attempt.0].receipt = Some((*submission, self.revision));
                let work = self.stop(*attempt)?;
                ensure!(work.done.is_none(), "a role contributed twice");
                work.done = Some(contribution.clone());
                work.resolved = contribution.candidates.is_empty();
                work.judged = work.resolved;
            }
            Change::AttemptFailed { attempt, cause, last_seen } => {
                let victim = &self.tries[attempt.0];
                let asked = match command {
                    Command::Fail { fence, .. } => *fence == victim.fence,
                    Command::Resume(resume) => resume.force || !resume.skip.is_empty(),
                    other => matches!(other, Command::Revoke),
                };
                let is_lost = self.is_lost(victim, moment);
                ensure!(asked || is_lost, "live work failed as {cause}");
                let expected = is_lost.then(|| victim.last_seen(moment));
                ensure!(*last_seen == expected, "its last sign of life was at {expected:?}");
                self.stop(*attempt)?.failures += 1;
            }
            Change::ContractsResolved { role, .. } => {
                once(&mut self.work(role).resolved, "a resolution")?;
            }
            Change::OutcomesDerived { role, outcomes } => {
                ensure!(self.roles[role].resolved, "an outcome came before its contract");
                once(&mut self.work(role).judged, "an outcome")?;
                self.check_outcomes(role, outcomes)?;
            }
            Change::Resumed { reopened, skipped, timeouts_ms, .. } => {
                for role in reopened.iter().chain(skipped) {
                    ensure!(self.roles[role].done.is_none(), "completed `{role}` was resumed");
                }
                reopened.iter().for_each(|role| self.work(role).failures = 0);
                skipped.iter().try_for_each(|role| once(&mut self.work(role).skipped, "a skip"))?;
                timeouts_ms.iter().for_each(|(role, ms)| self.work(role).timeout = Some(*ms));
            }
            Change::CancelRequested { .. } => self.canceling = true,
            Change::StopAcknowledged { attempt } => {
                once(&mut self.tries[attempt.0].acknowledged, "an acknowledgement")?;
            }
            Change::Upgraded { .. } | Change::ModelUpgraded(_) => {
                return Err("these runs have one build".into());
            }
            Change::Updated(_) | Change::HandedOver {} | Change::Received { .. } => {
                return Err("these runs have one store, and one program for each role".into());
            }
            Change::Compared(_) => return Err("these plans list their baselines".into()),
            Change::UnitsSpared(_) | Change::UnitsFinished { .. } => {
                return Err("these plans have no units".into());
            }
            Change::Canceled {} => {
                let mut outside = self.tries.iter().filter(|a| a.running && a.lease.is_some());
                let quiet = outside.all(|a| a.acknowledged || self.is_lost(a, moment));
                ensure!(quiet || matches!(command, Command::Revoke), "it ended amid live work");
                self.tries.iter_mut().for_each(|attempt| attempt.running = false);
                self.end = Some(Status::Canceled);
            }
            Change::ReviewOpened {} => once(&mut self.reviewing, "a review")?,
            Change::MaterialRefused { .. }
            | Change::CallReserved { .. }
            | Change::CallReused { .. }
            | Change::CallSettled { .. } => {
                return Err("no role here calls a model".into());
            }
            Change::Traced(_) | Change::Withdrawn { .. } => {
                return Err("no plan here is of a registered repository".into());
            }
            Change::RiskApproved { .. } => return Err("no approver here can break glass".into()),
            Change::RiskDecided { finding, decision } => {
                ensure!(self.reviewing, "a risk was decided outside a review");
                self.check_risk(*finding, decision, moment.date)?;
                let earlier = self.decisions.insert(*finding, decision.clone());
                ensure!(earlier.is_none(), "a risk was decided twice");
            }
            Change::Sealed(seal) => {
                let finished = self.roles.values().all(|work| work.judged || work.skipped);
                ensure!(finished && self.tries.iter().all(|a| !a.running), "sealed amid work");
                self.check_verdict(seal.verdict, moment.date)?;
                self.end = Some(Status::Sealed);
            }
        }
        Ok(())
    }

    fn start(
        &mut self,
        role: &str,
        parent: Option<AttemptId>,
        fence: Digest,
        moment: &Moment,
    ) -> Result<(), String> {
        let (work, planned) = (&self.roles[role], self.plan.roles.iter().find(|r| r.id == role));
        let Role { after, worker, .. } = planned.unwrap();
        let last = self.tries.iter().rposition(|attempt| attempt.role == role);
        ensure!(work.done.is_none() && !work.skipped, "finished `{role}` ran again");
        ensure!(work.failures <= work.retries, "`{role}` ran with no retry left");
        ensure!(after.iter().all(|id| self.roles[id].resolved), "`{role}` ran too early");
        ensure!(last.is_none_or(|last| !self.tries[last].running), "`{role}` ran twice at once");
        ensure!(parent == last.map(AttemptId), "a retry did not cite its parent");
        ensure!(self.tries.iter().all(|attempt| attempt.fence != fence), "a claim applied twice");
        let lease = if let Worker::Outside { lease_ms } = worker { Some(*lease_ms) } else { None };
        self.tries.push(Try {
            role: role.into(),
            fence,
            lease,
            claim: self.revision,
            date: moment.date,
            started: moment.uptime,
            seen: lease.map(|_| moment.uptime),
            running: true,
            acknowledged: false,
            receipt: None,
        });
        Ok(())
    }

    fn stop(&mut self, id: AttemptId) -> Result<&mut Work, String> {
        let attempt = &mut self.tries[id.0];
        ensure!(std::mem::take(&mut attempt.running), "attempt {id} ended twice");
        Ok(self.roles.get_mut(&attempt.role).unwrap())
    }

    fn work(&mut self, role: &str) -> &mut Work {
        self.roles.get_mut(role).unwrap()
    }
}

fn only_failures(changes: &[Change]) -> bool {
    changes.iter().all(|change| matches!(change, Change::AttemptFailed { .. }))
}

fn once(happened: &mut bool, what: &str) -> Result<(), String> {
    ensure!(!std::mem::replace(happened, true), "{what} applied twice");
    Ok(())
}
