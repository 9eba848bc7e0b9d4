//! What goes into a decision, and what comes out.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    AttemptId, CandidateId, Cause, Change, Comparison, Contribution, Digest, FileRow, Launch, Plan,
    Refusal, RiskDecision, Role, Spared, Time, Trace, Withdrawal,
    model::{Invocation, Proposal, Release},
};

/// A fence is always given by the digest of its token.
#[derive(Clone, Debug)]
pub enum Command {
    Start(Arc<Plan>),
    /// Becomes the runner, as the next generation.
    Own,
    Claim {
        role: String,
        fence: Digest,
        launch: Launch,
    },
    Heartbeat {
        fence: Digest,
    },
    Record {
        fence: Digest,
    },
    Submit {
        fence: Digest,
        /// The digest of all that the worker sent, to recognise a repeat.
        submission: Digest,
        contribution: Arc<Contribution>,
    },
    Spare(Arc<Spared>),
    /// What [`Submit`](Self::Submit) is for an attempt that has units.
    Finish {
        fence: Digest,
        finish: Finish,
    },
    /// Starts the last attempt of a role whose units are all done. End it in the same transaction.
    Gather {
        role: String,
        fence: Digest,
    },
    Fail {
        fence: Digest,
        cause: Cause,
    },
    /// Reviews what a model would be sent and, if it passes, reserves the call's tokens.
    Call {
        fence: Digest,
        proposal: Arc<Proposal>,
    },
    Settle {
        fence: Digest,
        invocation: Invocation,
    },
    /// Takes the next pure step, if there is one.
    Advance,
    /// Records which findings the baseline had already.
    Compare(Arc<Comparison>),
    /// Records what its repository knew of the findings.
    Trace(Arc<Trace>),
    /// Has a built-in finder and its validator begin again, in a newer version of their policy.
    Upgrade {
        role: String,
        version: u32,
    },
    /// Moves the unfinished parts of a model role to a newer version.
    UpgradeModel(Release),
    /// Gives the unfinished role of this id the program of this one.
    Update(Arc<Role>),
    /// Ends every running attempt, and leaves the rest of the work to another store.
    HandOver,
    /// Takes up what was handed over. `signer` is the key that vouched for its journal.
    Receive {
        signer: String,
    },
    /// Records interruptions and expiries, and nothing else.
    Reconcile,
    Resume(Resume),
    RequestCancel {
        reason: Option<String>,
    },
    /// The caller vouches that no local worker is left.
    FinishCancel,
    DecideRisk {
        finding: CandidateId,
        decision: RiskDecision,
    },
    /// Ends every running attempt, in a store that is being restored.
    Revoke,
}

impl Command {
    /// The fence of the attempt that gives it, if one does.
    pub fn fence(&self) -> Option<Digest> {
        match self {
            Self::Claim { fence, .. }
            | Self::Heartbeat { fence }
            | Self::Record { fence }
            | Self::Submit { fence, .. }
            | Self::Finish { fence, .. }
            | Self::Fail { fence, .. }
            | Self::Call { fence, .. }
            | Self::Settle { fence, .. } => Some(*fence),
            _ => None,
        }
    }
}

/// The result of an attempt's units.
#[derive(Clone, Debug)]
pub struct Finish {
    /// The digest of the blob that holds it.
    pub output: Digest,
    /// One for each unit, or none if it must not be reused.
    pub keys: Arc<[Digest]>,
    /// It must pass admission now, so that a fault fails these units and not the whole role.
    pub contribution: Option<Arc<Contribution>>,
}

#[derive(Clone, Debug, Default)]
pub struct Resume {
    /// Fail every running attempt and take ownership.
    pub force: bool,
    /// Leave alone the roles that failed by themselves.
    pub interrupted_only: bool,
    pub skip: Vec<String>,
    /// Each as [`Command::Update`] takes it.
    pub updates: Vec<Role>,
    pub timeouts_ms: BTreeMap<String, u64>,
    pub added_tokens: u64,
    pub reason: Option<String>,
}

/// All that a decision may know of the world beyond its state.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub now: Time,
    /// The digest of the stream's first entry, which holds the plan.
    pub origin: Digest,
    /// The digest of its last entry.
    pub head: Digest,
    pub expected_revision: Option<u64>,
    /// The revision that the caller saw. Work may have gone on since, but nobody may have steered.
    pub seen_revision: Option<u64>,
    /// The caller's generation, if it is a runner.
    pub runner: Option<u32>,
    pub owner_alive: bool,
    /// The assessment of the change's base, which is its baseline, has not ended.
    pub awaits_base: bool,
    /// The latest sign of life of each running attempt that gave one.
    pub heartbeats: BTreeMap<AttemptId, Time>,
    /// When each of those began by the clock of `now`, which may have stepped since.
    pub starts: BTreeMap<AttemptId, Time>,
    pub outage: Option<Outage>,
    /// The manifest's rows for the paths that a contribution or a grant cites, in the order of their text.
    pub files: Vec<FileRow>,
    /// The author of each record that a contribution cites, by revision.
    pub records: BTreeMap<u64, AttemptId>,
    /// The findings whose acceptances have been withdrawn in its repository.
    pub withdrawn: BTreeMap<CandidateId, Withdrawal>,
}

/// The latest time in which workers may have been unable to give a sign of life.
#[derive(Clone, Copy, Debug)]
pub struct Outage {
    pub ended: Time,
    pub millis: u64,
}

impl Outage {
    /// A worker that waits for the store tries again within this time.
    pub const SHORTEST_GRACE_MS: u64 = 5000;

    /// A worker that could not be heard gets as long again to be heard, up to one lease. One whose
    /// deadline had passed before the outage began gets nothing.
    pub(crate) fn forgives(self, deadline: Time, lease_ms: u64, now: Time) -> bool {
        let grace = self.millis.max(Self::SHORTEST_GRACE_MS).min(lease_ms);
        self.ended.since(deadline) <= self.millis && now < self.ended.plus(grace)
    }
}

/// Changes to append, and a receipt or a refusal. Only a rejected admission, and the refusal of a
/// worker whose time has just run out, have both.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub changes: Vec<Change>,
    /// The revision at which the command took effect, now or when it was first given.
    pub result: Result<u64, Refusal>,
}
