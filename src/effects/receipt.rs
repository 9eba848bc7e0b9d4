//! A decision as its caller gets it, and finding it in the journal again.

use assize_governance::{
    Refusal,
    lease::{Activity, Code, Delta, Judged, Lease, LeaseChange, Ruling},
};
use assize_recovery::{self as recovery, stream_of};
use assize_store::{Head, Reader};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode};

/// The decision on one request.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Checked {
    /// Only `allow` lets the effect happen.
    pub decision: Ruling,
    /// Why.
    pub code: Code,
    /// More about why, for people.
    pub reason: Option<String>,
    /// `None` if there was no journal to write the decision to.
    pub receipt: Option<Receipt>,
    /// This key was allowed before, so the effect may have happened, and must not be repeated.
    pub repeated: bool,
    /// For `require_approval`, what the request asks for beyond its lease.
    #[serde(default)]
    pub authority_delta: Option<Delta>,
    /// For `allow`, whether the lease waits to derive a fact from this effect's result.
    #[serde(default)]
    pub derives: bool,
}

/// A decision's entry in the journal.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
#[schemars(rename = "LeaseReceipt")]
pub struct Receipt {
    /// Its revision and its digest. An approval or a derived fact cites this.
    pub id: String,
    /// The mission's id.
    pub mission: String,
    /// The lease's id.
    pub lease: String,
    /// The agent's id.
    pub agent: String,
    /// The request's service.
    pub service: String,
    /// The request's action.
    pub action: String,
    /// The BLAKE3 digest of the request.
    pub request_hash: String,
    /// Why it was decided as it was.
    pub code: Code,
    #[serde(skip)]
    pub(super) revision: u64,
}

impl Checked {
    /// The denial that stands for an error, since what cannot be judged is not allowed.
    pub fn unjudged(error: &Error) -> Self {
        let code = match error.code() {
            ErrorCode::NotFound => Code::TaskLeaseUnknown,
            ErrorCode::InvalidRequest | ErrorCode::LimitExceeded => Code::InvalidRequest,
            _ => Code::StoreUnavailable,
        };
        Self {
            decision: Ruling::Deny,
            code,
            reason: Some(error.to_string()),
            receipt: None,
            repeated: false,
            authority_delta: None,
            derives: false,
        }
    }

    pub(super) fn new(id: &str, lease: &Lease, head: Head, judged: Judged) -> Self {
        let (mission, Judged { service, action, request, code, reason, .. }) =
            (lease.terms().map(|it| &it.mission), judged);
        let derives =
            code == Code::Allowed && lease.derivations_of(&service, &action).next().is_some();
        let receipt = Receipt {
            id: format!("{}-{}", head.revision, head.digest),
            mission: mission.map(|it| it.mission_id.clone()).unwrap_or_default(),
            lease: id.into(),
            agent: mission.map(|it| it.agent.id.clone()).unwrap_or_default(),
            service,
            action,
            request_hash: request.to_string(),
            code,
            revision: head.revision,
        };
        Self {
            decision: code.ruling(),
            code,
            reason,
            receipt: Some(receipt),
            repeated: false,
            authority_delta: None,
            derives,
        }
    }

    /// The receipt, if the effect is to happen now.
    pub(crate) fn go_ahead(&self) -> Option<&Receipt> {
        self.receipt.as_ref().filter(|_| self.decision == Ruling::Allow && !self.repeated)
    }
}

/// The record in an entry, if it is one.
pub(super) fn record_in(
    id: &str,
    entry: &assize_store::JournalEntry,
) -> Result<Option<Activity>, recovery::Error> {
    Ok(match recovery::decode(id, entry)?.change {
        LeaseChange::Recorded(record)
        | LeaseChange::Asked(record)
        | LeaseChange::Redeemed(record) => Some(record.entry),
        _ => None,
    })
}

pub(super) fn judged_in(
    id: &str,
    entry: &assize_store::JournalEntry,
) -> Result<Option<Judged>, recovery::Error> {
    Ok(if let Some(Activity::Judged(judged)) = record_in(id, entry)? { Some(judged) } else { None })
}

/// The decision that a receipt stands for, if this lease really issued it.
pub(crate) fn issued(
    reader: &Reader,
    id: &str,
    receipt: &str,
) -> Result<(u64, Judged), recovery::Error> {
    let cited = receipt.split_once('-').and_then(|(at, digest)| {
        Some(Head { revision: at.parse().ok()?, digest: digest.parse().ok()? })
    });
    let entry = cited
        .map(|head| reader.entry(&stream_of::<Lease>(id), head.revision))
        .transpose()?
        .flatten();
    let judged = entry
        .filter(|entry| Some(entry.head) == cited)
        .map(|entry| judged_in(id, &entry))
        .transpose()?;
    let foreign = || Refusal::Invalid("this lease issued no such receipt".into()).into();
    cited.map(|head| head.revision).zip(judged.flatten()).ok_or_else(foreign)
}
