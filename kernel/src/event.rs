//! The payloads of an assessment's journal entries. Every format ever written must stay readable.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, CandidateId, Comparison, Contribution, Digest, FileRow, Outcome, Plan, Rejection,
    Restriction, Role, Seal, Spans, Spared, Time, Trace, Withdrawal, is_default,
    model::{Check, Invocation, Proposal, Release},
};

/// The version of the payloads that this build writes.
pub const EVENT_FORMAT: u32 = 1;

/// One entry's payload. Other kinds of stream put their own changes in the same envelope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event<C = Change> {
    pub format: u32,
    pub at: Time,
    pub actor: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub idempotency: Option<Idempotency>,
    /// The digest of the text stored beside the entry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<Digest>,
    pub change: C,
}

impl<C> Event<C> {
    pub fn new(at: Time, actor: &str, change: C) -> Self {
        Self {
            format: EVENT_FORMAT,
            at,
            actor: actor.into(),
            idempotency: None,
            body: None,
            change,
        }
    }
}

/// Digests of a caller's key, scoped to caller and target, and of the request made with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Idempotency {
    pub key: Digest,
    pub request: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    Created {
        plan: Arc<Plan>,
    },
    Began {},
    OwnerTaken {
        generation: u32,
    },
    AttemptStarted {
        attempt: AttemptId,
        role: String,
        parent: Option<AttemptId>,
        /// The owner that runs it. `None` for an outside worker.
        generation: Option<u32>,
        fence: Digest,
        /// This and the next two are its [`Launch`](crate::Launch).
        executable: Option<Digest>,
        #[serde(default, skip_serializing_if = "is_default")]
        version: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        enforced: Vec<Restriction>,
        /// Whether it may have one reply of a model repaired.
        #[serde(default, skip_serializing_if = "is_default")]
        repair: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        units: Spans,
    },
    UnitsSpared(Arc<Spared>),
    /// Completes the attempt. With `keys`, one for each of its units, the result may be reused.
    UnitsFinished {
        attempt: AttemptId,
        output: Digest,
        keys: Arc<[Digest]>,
    },
    /// The only change that leaves the state as it was, so a load may skip it.
    Recorded {
        attempt: AttemptId,
    },
    /// A check failed, so nothing was sent.
    MaterialRefused {
        proposal: Arc<Proposal>,
        checks: Vec<(Check, bool)>,
    },
    /// It is on disk before the call is made.
    CallReserved {
        proposal: Arc<Proposal>,
        checks: Vec<(Check, bool)>,
        provider: String,
        model: String,
        schema: Digest,
        tokens: u64,
    },
    /// It passed every check, and an earlier reply answers it.
    CallReused {
        proposal: Arc<Proposal>,
    },
    CallSettled {
        call: usize,
        invocation: Invocation,
        charged: u64,
    },
    AdmissionRejected {
        attempt: AttemptId,
        submission: Digest,
        code: Rejection,
        candidate: String,
    },
    /// Completes the attempt.
    ContributionAdmitted {
        attempt: AttemptId,
        submission: Digest,
        contribution: Arc<Contribution>,
        /// The rows that its anchors were checked against.
        files: Vec<FileRow>,
    },
    AttemptFailed {
        attempt: AttemptId,
        cause: Cause,
        /// For an attempt that lapsed, its last sign of life, which is when it ended.
        #[serde(default, skip_serializing_if = "is_default")]
        last_seen: Option<Time>,
    },
    ContractsResolved {
        role: String,
        /// For each candidate, the indexes of the plan's contracts that match it.
        matches: Arc<[Vec<usize>]>,
    },
    OutcomesDerived {
        role: String,
        outcomes: Arc<[Outcome]>,
    },
    Compared(Arc<Comparison>),
    Traced(Arc<Trace>),
    /// What this finder contributed in an older version of its policy no longer counts.
    Upgraded {
        role: String,
        version: u32,
    },
    /// The unfinished parts of a model role go on with a newer prompt and schema.
    ModelUpgraded(Release),
    /// The role with another program. What its earlier attempts saved is handed to no later one.
    Updated(Arc<Role>),
    /// This store does no more for it.
    HandedOver {},
    Received {
        signer: String,
    },
    Resumed {
        reopened: Vec<String>,
        skipped: Vec<String>,
        timeouts_ms: BTreeMap<String, u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        added_tokens: u64,
        reason: Option<String>,
    },
    CancelRequested {
        reason: Option<String>,
    },
    StopAcknowledged {
        attempt: AttemptId,
    },
    Canceled {},
    ReviewOpened {},
    /// The first of the two acceptances that a CRITICAL risk needs. It decides nothing.
    RiskApproved {
        finding: CandidateId,
        decision: RiskDecision,
    },
    RiskDecided {
        finding: CandidateId,
        decision: RiskDecision,
    },
    /// The acceptance of this finding was withdrawn in its repository.
    Withdrawn {
        finding: CandidateId,
        withdrawal: Withdrawal,
    },
    Sealed(Seal),
}

impl Change {
    /// The failure of an attempt that ends now.
    pub fn failure(attempt: AttemptId, cause: Cause) -> Self {
        Self::AttemptFailed { attempt, cause, last_seen: None }
    }

    /// The name under which it is serialised.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Created { .. } => "created",
            Self::Began {} => "began",
            Self::OwnerTaken { .. } => "owner_taken",
            Self::AttemptStarted { .. } => "attempt_started",
            Self::UnitsSpared(_) => "units_spared",
            Self::UnitsFinished { .. } => "units_finished",
            Self::Recorded { .. } => "recorded",
            Self::MaterialRefused { .. } => "material_refused",
            Self::CallReserved { .. } => "call_reserved",
            Self::CallReused { .. } => "call_reused",
            Self::CallSettled { .. } => "call_settled",
            Self::AdmissionRejected { .. } => "admission_rejected",
            Self::ContributionAdmitted { .. } => "contribution_admitted",
            Self::AttemptFailed { .. } => "attempt_failed",
            Self::ContractsResolved { .. } => "contracts_resolved",
            Self::OutcomesDerived { .. } => "outcomes_derived",
            Self::Compared(_) => "compared",
            Self::Traced(_) => "traced",
            Self::Upgraded { .. } => "upgraded",
            Self::ModelUpgraded(_) => "model_upgraded",
            Self::Updated(_) => "updated",
            Self::HandedOver {} => "handed_over",
            Self::Received { .. } => "received",
            Self::Resumed { .. } => "resumed",
            Self::CancelRequested { .. } => "cancel_requested",
            Self::StopAcknowledged { .. } => "stop_acknowledged",
            Self::Canceled {} => "canceled",
            Self::ReviewOpened {} => "review_opened",
            Self::RiskApproved { .. } => "risk_approved",
            Self::RiskDecided { .. } => "risk_decided",
            Self::Withdrawn { .. } => "withdrawn",
            Self::Sealed(_) => "sealed",
        }
    }

    /// Whether it changes the course of the assessment, and is not just a step of its work.
    pub(crate) fn steers(&self) -> bool {
        matches!(
            self,
            Self::Resumed { .. }
                | Self::CancelRequested { .. }
                | Self::HandedOver {}
                | Self::Received { .. }
                | Self::ReviewOpened {}
                | Self::RiskApproved { .. }
                | Self::RiskDecided { .. }
        )
    }
}

named! {
    /// Why an attempt failed.
    #[non_exhaustive]
    pub enum Cause {
        /// Its command ended with a code that is not allowed, or by a signal.
        Exit = "exit",
        /// Its work could not be started or carried out.
        Error = "error",
        /// It ran past its role's timeout.
        Timeout = "timeout",
        /// Its output was too large, malformed or not admitted.
        BadOutput = "bad_output",
        /// Its worker called `attempt fail`.
        GaveUp = "gave_up",
        /// Its worker gave no sign of life for the whole of its heartbeat window.
        LeaseExpired = "lease_expired",
        /// Its runner died or was told to stop, or the assessment was handed over.
        Interrupted = "interrupted",
        /// A forced resume ended it.
        TakenOver = "taken_over",
        /// A resume gave its role up.
        Skipped = "skipped",
        /// The store was restored from a backup.
        Restored = "restored",
        /// Too few tokens were left for its call.
        Budget = "budget",
        /// Its provider refused, failed, or may no longer be sent anything.
        Provider = "provider",
        /// What it would have sent did not pass review.
        Review = "review",
    }
}

/// A person's final word on a blocking finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RiskDecision {
    pub reason: String,
    /// `None` denies the risk.
    pub accepted: Option<Acceptance>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    pub expires: Time,
    pub controls: Vec<String>,
    /// The actor, if it was authenticated and had break-glass permission.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approver: Option<String>,
}
