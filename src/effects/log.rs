//! A lease's journal, as people and programs read it.

use assize_governance::lease::{self, Activity, Code, LeaseChange, Request, Ruling};
use assize_kernel::Event;
use assize_recovery as recovery;
use assize_store::JournalEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Entry, Result, text::time::timestamp};

/// One entry of a lease.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LeaseEntry {
    /// Its place in the journal, and what happened in words.
    #[serde(flatten)]
    pub entry: Entry,
    /// Set if it is the decision on a request.
    pub decision: Option<LoggedDecision>,
}

/// A request, and how it was decided.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LoggedDecision {
    /// The id of its receipt.
    pub receipt: String,
    /// The request's service.
    pub service: String,
    /// The request's action.
    pub action: String,
    /// The request's context, until a prune. Only those who may approve or disclose get it.
    pub context: Option<Value>,
    /// Whether the effect could happen.
    pub decision: Ruling,
    /// Why.
    pub code: Code,
    /// More about why, for people.
    pub reason: Option<String>,
}

impl LeaseEntry {
    pub(crate) fn new(stream: &str, stored: &JournalEntry, sees_context: bool) -> Result<Self> {
        let Event { actor, at, change, .. } = recovery::decode::<LeaseChange>(stream, stored)?;
        let (revision, digest) = (stored.head.revision, stored.head.digest.to_string());
        let (kind, summary) = words(&change);
        let decision = super::receipt::judged_in(stream, stored)?.map(|judged| {
            let body = stored.body.as_deref().filter(|_| sees_context);
            let request = body.and_then(|body| serde_json::from_slice::<Request>(body).ok());
            LoggedDecision {
                receipt: format!("{revision}-{digest}"),
                service: judged.service,
                action: judged.action,
                context: request.map(|request| request.context.into()),
                decision: judged.code.ruling(),
                code: judged.code,
                reason: judged.reason,
            }
        });
        let entry =
            Entry { revision, kind: kind.into(), actor, at: timestamp(at), digest, summary };
        Ok(Self { entry, decision })
    }
}

fn words(change: &LeaseChange) -> (&'static str, String) {
    match change {
        LeaseChange::Created { terms, .. } => ("created", terms.mission.objective.clone()),
        LeaseChange::Recorded(it) | LeaseChange::Asked(it) | LeaseChange::Redeemed(it) => {
            match &it.entry {
                Activity::Judged(lease::Judged { service, action, code, via, .. }) => {
                    (code.ruling().name(), format!("{service} {action}, by the {via}: {code}"))
                }
                Activity::Delegated { lease, amount } => {
                    ("delegated", format!("lease {lease} reserved {}", String::from(*amount)))
                }
                Activity::Effect { of, succeeded } => {
                    let outcome = if *succeeded { "succeeded" } else { "failed" };
                    ("effect", format!("what entry {of} allowed {outcome}"))
                }
            }
        }
        LeaseChange::Approved(approval) => (
            "approved",
            format!("request {:.12}, until {}", approval.request, timestamp(approval.expires)),
        ),
        LeaseChange::Denied(denial) => {
            let reason = denial.reason.as_deref().unwrap_or("no reason was given");
            ("turned_down", format!("request {:.12}: {reason}", denial.request))
        }
        LeaseChange::Derived(derived) => {
            let lease::Fact { fact_id, value, .. } = &derived.fact;
            ("derived", format!("{fact_id} is {value}, from entry {}", derived.receipt))
        }
        LeaseChange::Completed {} => ("completed", String::new()),
        LeaseChange::Revoked {} => ("revoked", String::new()),
    }
}
