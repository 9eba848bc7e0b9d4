//! Entries of the journal, and the result of replaying them.

use assize_kernel::{Change, counted};
use assize_recovery::{self as recovery, Audit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PublicKey, Result, Timestamp, Verdict, text::time::timestamp};

/// One revision of an assessment.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// From 1.
    pub revision: u64,
    /// The kind of event, such as `attempt_started`.
    pub kind: String,
    /// Who gave the command.
    pub actor: String,
    /// When.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
    /// Its digest, which covers every entry before it.
    pub digest: String,
    /// What happened, for people.
    pub summary: String,
}

impl Entry {
    /// Whether it ends its assessment, so that no entry will follow.
    pub fn is_last(&self) -> bool {
        matches!(&*self.kind, "sealed" | "canceled")
    }
    pub(crate) fn new(id: &str, entry: &assize_store::JournalEntry) -> Result<Self> {
        let event = recovery::decode::<Change>(id, entry)?;
        Ok(Self {
            revision: entry.head.revision,
            kind: event.change.kind().into(),
            actor: event.actor,
            at: timestamp(event.at),
            digest: entry.head.digest.to_string(),
            summary: summary(&event.change),
        })
    }
}

fn summary(change: &Change) -> String {
    match change {
        Change::Created { plan } => {
            let files = counted(plan.subject.files, "file");
            let roles = counted(plan.roles.len(), "role");
            format!("{}: {files}, {roles}", plan.subject.name)
        }
        Change::Began {} | Change::Canceled {} | Change::ReviewOpened {} => String::new(),
        Change::OwnerTaken { generation } => format!("generation {generation}"),
        Change::AttemptStarted { attempt, role, parent: None, .. } => {
            format!("{attempt} of {role}")
        }
        Change::AttemptStarted { attempt, role, parent: Some(parent), .. } => {
            format!("{attempt} of {role}, retrying {parent}")
        }
        Change::Recorded { attempt } | Change::StopAcknowledged { attempt } => attempt.to_string(),
        Change::MaterialRefused { proposal, checks } => {
            let failed: Vec<_> =
                checks.iter().filter(|(_, passed)| !passed).map(|(it, _)| it.name()).collect();
            format!("{}: {}", proposal.grant.terms().attempt, failed.join(", "))
        }
        Change::CallReserved { proposal, model, tokens, .. } => {
            format!("{}: up to {tokens} tokens of {model}", proposal.grant.terms().attempt)
        }
        Change::CallSettled { call, invocation, charged } => {
            format!("call {call}: {}, {charged} tokens", invocation.outcome)
        }
        Change::AdmissionRejected { attempt, code, candidate, .. } => {
            format!("{attempt}: {code} for {candidate}")
        }
        Change::ContributionAdmitted { attempt, contribution: c, .. } => {
            let candidates = counted(c.candidates.len(), "candidate");
            format!(
                "{attempt}: {}, {candidates}, {}",
                c.disposition,
                counted(c.proofs.len(), "proof")
            )
        }
        Change::AttemptFailed { attempt, cause, .. } => format!("{attempt}: {cause}"),
        Change::ContractsResolved { role, .. } | Change::OutcomesDerived { role, .. } => {
            role.clone()
        }
        Change::Upgraded { role, version } => format!("{role}, to version {version}"),
        Change::ModelUpgraded(release) => {
            format!("{}, to version {}", release.definition, release.version)
        }
        Change::Compared(comparison) => {
            format!("the baseline has {}", counted(comparison.known.len(), "finding"))
        }
        Change::Resumed { reopened, skipped, timeouts_ms, added_tokens, reason } => {
            let reopened = reopened.iter().map(|role| format!("reopened {role}"));
            let skipped = skipped.iter().map(|role| format!("skipped {role}"));
            let extended = timeouts_ms.iter().map(|(role, ms)| format!("{ms} ms for {role}"));
            reopened
                .chain(skipped)
                .chain(extended)
                .chain((*added_tokens > 0).then(|| format!("added {added_tokens} tokens")))
                .chain(reason.clone())
                .collect::<Vec<_>>()
                .join("; ")
        }
        Change::CancelRequested { reason } => reason.clone().unwrap_or_default(),
        Change::RiskApproved { finding, decision } => format!("{finding}: {}", decision.reason),
        Change::RiskDecided { finding, decision } => {
            let word = if decision.accepted.is_some() { "accepted" } else { "denied" };
            format!("{finding} {word}: {}", decision.reason)
        }
        Change::Sealed(seal) => seal.verdict.to_string(),
    }
}

/// The result of audit replay.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Verification {
    /// Whether no fault was found.
    pub valid: bool,
    /// Whether a checkpoint vouches for the journal. A chain alone cannot show a cut tail.
    pub anchored: bool,
    /// The assessment, if one was verified alone.
    pub id: Option<String>,
    /// Its verdict as replay gives it. `None` if it is unsealed or has a fault.
    pub verdict: Option<Verdict>,
    /// Who signed the bundle, or else the checkpoint.
    #[schemars(with = "Option<String>")]
    pub signer: Option<PublicKey>,
    /// Whether every signer is one of the keys that the caller gave.
    pub signer_checked: bool,
    /// How many streams were replayed.
    pub streams: u64,
    /// How many entries were found sound.
    pub entries: u64,
    /// All that is wrong. A stream's replay ends at its first fault.
    pub faults: Vec<Fault>,
}

/// Something that replay found wrong.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fault {
    /// `None` for a fault of the store or bundle as a whole.
    pub stream: Option<String>,
    /// The entry at which it shows.
    pub revision: Option<u64>,
    /// What is wrong.
    pub message: String,
}

impl Fault {
    pub(crate) fn new(recovery::Fault { stream, revision, message, .. }: recovery::Fault) -> Self {
        Self { stream, revision, message }
    }
}

impl Verification {
    pub(crate) fn new(audit: Audit) -> Self {
        Self {
            valid: audit.faults.is_empty(),
            anchored: false,
            id: None,
            verdict: None,
            signer: None,
            signer_checked: false,
            streams: audit.streams,
            entries: audit.entries,
            faults: audit.faults.into_iter().map(Fault::new).collect(),
        }
    }
}
