//! Entries of the journal.

use assize_kernel::{Change, Reuse, counted};
use assize_recovery::{self as recovery};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Result, Timestamp, stored::program::program_digest, text::time::timestamp};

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
        Change::Began {}
        | Change::Canceled {}
        | Change::ReviewOpened {}
        | Change::HandedOver {} => String::new(),
        Change::Received { signer } => format!("signed by {signer}"),
        Change::Updated(role) => {
            format!("{}, to program {:.12}", role.id, program_digest(role).unwrap_or_default())
        }
        Change::OwnerTaken { generation } => format!("generation {generation}"),
        Change::UnitsSpared(spared) => {
            let from = |it: &Reuse| format!(", {} from {}", it.units.len(), it.assessment);
            let reused: String = spared.reused.iter().map(from).collect();
            format!("{}: {} idle{reused}", spared.role, spared.idle.len())
        }
        Change::UnitsFinished { attempt, output, .. } => format!("{attempt}: {output:.12}"),
        Change::AttemptStarted { attempt, role, parent: None, units, .. } if !units.is_empty() => {
            format!("{attempt} of {role}, with {}", counted(units.len() as usize, "unit"))
        }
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
        Change::CallReused { proposal } => {
            let source = proposal.reused.as_ref().and_then(|reused| reused.assessment.as_deref());
            let attempt = proposal.grant.terms().attempt;
            format!("{attempt}: a reply from {}", source.unwrap_or("an earlier attempt"))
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
        Change::Traced(trace) => {
            let seen = counted(trace.seen.len(), "finding");
            format!("{seen} seen before, {} copied", counted(trace.accepted.len(), "decision"))
        }
        Change::Withdrawn { finding, withdrawal } => {
            format!("{finding}, by {}: {}", withdrawal.by, withdrawal.reason)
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
