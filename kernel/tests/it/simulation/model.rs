//! The promises, checked against books of their own. Nothing here reads the kernel's state.

use std::{collections::BTreeMap, sync::Arc};

use assize_kernel::*;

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
    started: Time,
    seen: Time,
    running: bool,
    acknowledged: bool,
    /// What was admitted, and at which revision.
    receipt: Option<(Digest, u64)>,
}

impl Model {
    pub(super) fn is_over(&self) -> bool {
        self.end.is_some()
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
            ensure!(*result == Err(Refusal::Deposed), "a runner that is not the owner passed");
            return Ok(());
        }
        self.check_fence(command, context, decision)?;
        for change in changes {
            self.revision += 1;
            self.follow(change, command, context)?;
        }
        if let Ok(at) = *result {
            let exact = at == self.revision || (changes.is_empty() && at < self.revision);
            ensure!(exact, "the receipt names revision {at}");
            let mut running = self.tries.iter().filter(|attempt| attempt.running);
            let left = match command {
                Command::Revoke | Command::Resume(Resume { force: true, .. }) => running.next(),
                Command::Reconcile if !self.canceling => running.find(|a| self.is_lost(a, context)),
                _ => None,
            };
            ensure!(left.is_none(), "an attempt was left running");
        }
        Ok(())
    }

    fn is_lost(&self, attempt: &Try, context: &Context) -> bool {
        let Some(lease) = attempt.lease else { return !context.owner_alive };
        let timeout = self.roles[&attempt.role].timeout;
        context.now >= attempt.seen.plus(lease)
            || timeout.is_some_and(|timeout| context.now >= attempt.started.plus(timeout))
    }

    fn check_fence(
        &mut self,
        command: &Command,
        context: &Context,
        Decision { changes, result }: &Decision,
    ) -> Result<(), String> {
        let (Command::Heartbeat { fence }
        | Command::Record { fence }
        | Command::Submit { fence, .. }
        | Command::Fail { fence, .. }) = command
        else {
            return Ok(());
        };
        let index = self.tries.iter().position(|attempt| attempt.fence == *fence);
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
        } else if canceled || attempt.is_none_or(|a| !a.running || self.is_lost(a, context)) {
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
            self.tries[index.unwrap()].seen = context.now;
        }
        Ok(())
    }

    fn follow(
        &mut self,
        change: &Change,
        command: &Command,
        context: &Context,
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
                ensure!(forced || !context.owner_alive, "a live owner was replaced");
                self.generation += 1;
                ensure!(*generation == self.generation, "a generation was reused");
            }
            Change::AttemptStarted { role, parent, fence, .. } => {
                self.start(role, *parent, *fence, context.now)?;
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
            Change::AttemptFailed { attempt, cause, .. } => {
                let victim = &self.tries[attempt.0];
                let asked = match command {
                    Command::Fail { fence, .. } => *fence == victim.fence,
                    Command::Resume(resume) => resume.force || !resume.skip.is_empty(),
                    other => matches!(other, Command::Revoke),
                };
                ensure!(asked || self.is_lost(victim, context), "live work failed as {cause}");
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
            Change::Compared(_) => return Err("these plans list their baselines".into()),
            Change::Canceled {} => {
                let mut outside = self.tries.iter().filter(|a| a.running && a.lease.is_some());
                let quiet = outside.all(|a| a.acknowledged || self.is_lost(a, context));
                ensure!(quiet || matches!(command, Command::Revoke), "it ended amid live work");
                self.tries.iter_mut().for_each(|attempt| attempt.running = false);
                self.end = Some(Status::Canceled);
            }
            Change::ReviewOpened {} => once(&mut self.reviewing, "a review")?,
            Change::MaterialRefused { .. }
            | Change::CallReserved { .. }
            | Change::CallSettled { .. } => {
                return Err("no role here calls a model".into());
            }
            Change::RiskApproved { .. } => return Err("no approver here can break glass".into()),
            Change::RiskDecided { finding, decision } => {
                ensure!(self.reviewing, "a risk was decided outside a review");
                self.check_risk(*finding, decision, context.now)?;
                let earlier = self.decisions.insert(*finding, decision.clone());
                ensure!(earlier.is_none(), "a risk was decided twice");
            }
            Change::Sealed(seal) => {
                let finished = self.roles.values().all(|work| work.judged || work.skipped);
                ensure!(finished && self.tries.iter().all(|a| !a.running), "sealed amid work");
                self.check_verdict(seal.verdict, context.now)?;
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
        now: Time,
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
            started: now,
            seen: now,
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
