//! Where a lease stands.

use assize_governance::lease::{self, Code};
use assize_recovery::{self as recovery, Chain, stream_of};
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Checked, Receipt, receipt::judged_in};
use crate::{Assize, Result, Timestamp, text::time::timestamp};

/// A task lease.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Lease {
    /// Its id.
    pub id: String,
    /// The number of entries in its journal.
    pub revision: u64,
    /// The code with which it denies everything, once it, an ancestor or a mission of theirs has
    /// ended.
    pub ended: Option<Code>,
    /// The earliest expiry of it, its ancestors and their missions. `None` once it has ended.
    #[schemars(with = "Option<String>")]
    #[serde(default, serialize_with = "crate::text::time::write_optional")]
    pub valid_until: Option<Timestamp>,
    /// What it was created with.
    pub terms: Value,
    /// What it and the leases under it have reserved, as an exact decimal.
    pub spent: String,
    /// Its roots, and then what was derived.
    pub facts: Vec<Fact>,
    /// The requests that wait for approval.
    pub pending: Vec<Pending>,
}

/// A value that bindings can hold requests to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fact {
    /// Its id.
    pub fact_id: String,
    /// What it is.
    pub kind: String,
    /// Its value.
    pub value: Value,
    /// The facts that led to it. A root has none.
    pub from: Vec<String>,
    /// Where in the response it stood.
    pub selector: Option<String>,
    /// False if Assize took the value from a response that it recorded.
    pub host_supplied: bool,
}

/// A request that waits for approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Pending {
    /// What an approval cites.
    pub receipt: Receipt,
    /// The objective of the first mission in its line of delegation.
    pub objective: String,
    /// Why it needs approval.
    pub reason: Option<String>,
    /// What its lease allows, in sentences.
    #[serde(default)]
    pub allows: Vec<String>,
    /// The request's context, which the agent wrote. Only those who may approve or disclose get it.
    pub context: Option<Value>,
    /// What it asks for beyond its lease. Only those who get the context get this.
    #[serde(default)]
    pub authority_delta: Option<lease::Delta>,
    /// When it was made.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
}

impl Lease {
    /// `active`, or how it ended.
    pub(crate) fn word(ended: Option<Code>) -> &'static str {
        ended.map_or("active", |code| code.name().rsplit('_').next().unwrap_or_default())
    }

    pub(crate) fn new(assize: &Assize, reader: &Reader, id: &str) -> Result<Self> {
        let chain = Chain::load(id, |id| assize.ledger.folded(reader, id))?;
        let own = &chain.0[0].1;
        let stream = stream_of::<lease::Lease>(id);
        let now = chain.clock(reader.now());
        let revoked = assize.ledger.revoked_at(reader, &chain)?.map(|_| Code::MissionRevoked);
        let ended = chain.leases().iter().filter_map(|lease| lease.end(now)).chain(revoked).min();
        let expiry = chain.leases().iter().filter_map(|lease| lease.ends_at()).min();
        let terms = own.state.terms();
        let sees = assize.may(crate::Permission::Risk) || assize.may(crate::Permission::Disclose);
        let mut pending = Vec::new();
        for ask in own.state.asks(now).filter(|_| ended.is_none()) {
            let Some(entry) = reader.entry(&stream, ask.revision)? else { continue };
            let Some(judged) = judged_in(id, &entry)? else { continue };
            let at = timestamp(recovery::decode::<serde::de::IgnoredAny>(id, &entry)?.at);
            let request = recovery::body(reader, &stream, ask.revision)?.filter(|_| sees);
            let request = request.and_then(|it| serde_json::from_slice::<lease::Request>(&it).ok());
            let authority_delta =
                request.as_ref().and_then(|it| lease::delta(&chain.leases(), it, judged.code));
            let context = request.map(|it| it.context.into());
            let Checked { receipt, reason, .. } = Checked::new(id, &own.state, entry.head, judged);
            let objective = chain
                .0
                .last()
                .and_then(|(_, root)| root.state.terms())
                .map(|it| it.mission.objective.clone())
                .unwrap_or_default();
            pending.extend(receipt.map(|receipt| Pending {
                receipt,
                objective,
                reason,
                allows: own.state.allowances(),
                context,
                authority_delta,
                at,
            }));
        }
        let fact = |lease::Fact { fact_id, kind, value }| Fact {
            fact_id,
            kind,
            value,
            from: vec![],
            selector: None,
            host_supplied: true,
        };
        let derived = own.state.derived.iter().cloned().map(|it| Fact {
            from: it.from,
            selector: Some(it.selector),
            host_supplied: it.host_supplied,
            ..fact(it.fact)
        });
        Ok(Self {
            id: id.into(),
            revision: own.head.revision,
            ended,
            valid_until: expiry.filter(|_| ended.is_none()).map(timestamp),
            terms: serde_json::to_value(terms).map_err(crate::Error::internal)?,
            spent: own.state.spent.into(),
            facts: terms
                .into_iter()
                .flat_map(|it| it.roots.clone())
                .map(fact)
                .chain(derived)
                .collect(),
            pending,
        })
    }
}
