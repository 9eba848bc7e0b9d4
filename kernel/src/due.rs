//! What an assessment needs next, from a runner or from whoever looks after its store.

use crate::{Cause, Context, Lifecycle, Role, State, Status, lapsed};

/// What is to be done for an assessment that no runner owns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    /// Its cancellation was asked for, and is not finished.
    FinishCancel,
    /// An attempt has lapsed, or a step that needs no worker can be taken.
    Reconcile,
    /// Its runner died, and what that interrupted can be reopened.
    ResumeInterrupted,
    /// A local role can start.
    Run,
}

impl State {
    pub fn due(&self, context: &Context) -> Option<Due> {
        let unresumed = |cause| self.unresumed().any(|attempt| attempt.cause == Some(cause));
        if matches!(self.lifecycle, Lifecycle::Canceling { .. }) {
            Some(Due::FinishCancel)
        } else if !self.is_open() || context.owner_alive || context.awaits_base {
            None
        } else if self.has_lapses(context)
            || self.can_advance(context.now)
            || self.is_matching_due()
            || self.chores().any(|(role, _)| !self.plan.roles[role].is_local())
        {
            Some(Due::Reconcile)
        } else if unresumed(Cause::Restored) {
            // A restore is an operator's act, so what it ended waits for the operator.
            None
        } else if unresumed(Cause::Interrupted) {
            Some(Due::ResumeInterrupted)
        } else if self.has_local_work() {
            Some(Due::Run)
        } else {
            None
        }
    }

    /// Whether a runner would find anything to do or to wait for.
    pub fn has_work(&self, context: &Context) -> bool {
        self.is_open()
            && (self.status() == Status::Running
                || self.has_local_work()
                || self.chores().next().is_some()
                || self.has_lapses(context)
                || self.can_advance(context.now))
    }

    /// Whether a role that a runner carries out itself is running, or can start.
    pub fn has_local_work(&self) -> bool {
        let running = self.running().map(|attempt| attempt.role);
        let mut live = running.chain(self.ready_roles()).chain(self.chores().map(|(role, _)| role));
        live.any(|role| self.plan.roles[role].is_local())
    }

    /// The roles that an outside worker could claim now.
    pub fn claimable_roles(&self) -> impl Iterator<Item = &Role> {
        let ready = self.ready_roles().map(|role| &self.plan.roles[role]);
        ready.filter(|role| self.is_open() && !role.is_local())
    }

    /// The id of the base's assessment, while this change waits for it. What holds that up holds
    /// this up too.
    pub fn awaited_base(&self, context: &Context) -> Option<&str> {
        self.plan.base_assessment().filter(|_| context.awaits_base)
    }

    /// Whether an attempt has lapsed, and no entry says so yet.
    pub fn has_lapses(&self, context: &Context) -> bool {
        lapsed(self, context).next().is_some()
    }

    /// Whether a role cannot go on because a crash or a restore ended its attempt.
    pub fn has_interrupted_role(&self, context: &Context) -> bool {
        let recorded =
            self.failed_roles().flat_map(|role| self.setbacks(role)).flat_map(|it| it.cause);
        let mut causes = recorded.chain(lapsed(self, context).map(|(_, cause)| cause));
        self.is_open() && causes.any(|cause| matches!(cause, Cause::Interrupted | Cause::Restored))
    }
}
