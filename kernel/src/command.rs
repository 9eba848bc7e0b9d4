//! What goes into a decision, and what comes out.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    AttemptId, CandidateId, Cause, Change, Comparison, Contribution, Digest, FileRow, Plan,
    Refusal, RiskDecision, Time,
    model::{Invocation, Proposal},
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
        executable: Option<Digest>,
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
    /// Has a built-in finder and its validator begin again, in a newer version of their policy.
    Upgrade {
        role: String,
        version: u32,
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

#[derive(Clone, Debug, Default)]
pub struct Resume {
    /// Fail every running attempt and take ownership.
    pub force: bool,
    /// Leave alone the roles that failed by themselves.
    pub interrupted_only: bool,
    pub skip: Vec<String>,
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
    /// The caller's generation, if it is a runner.
    pub runner: Option<u32>,
    pub owner_alive: bool,
    /// The assessment of the change's base, which is its baseline, has not ended.
    pub awaits_base: bool,
    /// The latest sign of life of each running outside attempt that gave one.
    pub heartbeats: BTreeMap<AttemptId, Time>,
    /// The manifest's rows for the paths that a contribution or a grant cites, in the order of their text.
    pub files: Vec<FileRow>,
    /// The author of each record that a contribution cites, by revision.
    pub records: BTreeMap<u64, AttemptId>,
}

/// Changes to append, and a receipt or a refusal. Only a rejected admission has both changes
/// and a refusal.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub changes: Vec<Change>,
    /// The revision at which the command took effect, now or when it was first given.
    pub result: Result<u64, Refusal>,
}
