//! Listing leases.

use std::cmp::Reverse;

use assize_governance::lease::{self, Code};
use assize_recovery::{self as recovery, names, stream_of};
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    Assize, Permission, Result, Timestamp,
    effects::Lease,
    ops::{Operation, caller::Caller, paging},
    report::redact::verbatim,
    text::time::timestamp,
};

/// Lists task leases, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ListLeases")]
#[non_exhaustive]
pub struct LeaseQuery {
    /// Only those of the agent with this id.
    pub agent: Option<String>,
    /// Only those that have not ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub active: bool,
    /// The `cursor` of the page before.
    pub cursor: Option<String>,
    /// How many to give. The default is 50.
    pub limit: Option<usize>,
}

/// A page of leases.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Leases {
    /// Newest first.
    pub leases: Vec<ListedLease>,
    /// Gives the next page, if there is one.
    pub cursor: Option<String>,
}

/// A lease, in brief.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ListedLease {
    /// Its id.
    pub id: String,
    /// Its mission's id.
    pub mission: String,
    /// Its agent's id.
    pub agent: String,
    /// Its mission's objective.
    pub objective: String,
    /// When it was created.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub created_at: Timestamp,
    /// The code with which it denies everything, once it has ended.
    pub ended: Option<Code>,
    /// How many of its requests wait for approval.
    pub pending: usize,
}

verbatim!(Leases);

impl Operation for LeaseQuery {
    const NEEDS: Permission = Permission::Read;
    type Answer = Leases;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Leases> {
        assize.blocking(move |assize| assize.store().read(|reader| self.read(assize, reader))).await
    }
}

impl LeaseQuery {
    fn read(&self, assize: &Assize, reader: &Reader) -> Result<Leases> {
        let limit = paging::limit(self.limit, 50)?;
        let mut all = Vec::new();
        for id in names::<lease::Lease>(reader)? {
            if let Some(first) = reader.entry(&stream_of::<lease::Lease>(&id), 1)? {
                all.push((Reverse(recovery::decode::<IgnoredAny>(&id, &first)?.at), id));
            }
        }
        all.sort();
        let after = self.cursor.as_ref().map(|last| all.iter().position(|(_, id)| id == last));
        let after =
            after.map(|at| at.ok_or_else(|| crate::Error::invalid("no page gave this cursor")));
        let mut leases = Vec::<ListedLease>::new();
        for (Reverse(at), id) in all.into_iter().skip(after.transpose()?.map_or(0, |at| at + 1)) {
            let Lease { terms, ended, pending, .. } = Lease::new(assize, reader, &id)?;
            let text = |pointer| {
                terms.pointer(pointer).and_then(|it| it.as_str()).unwrap_or_default().to_owned()
            };
            let agent = text("/mission/agent/id");
            if (self.active && ended.is_some())
                || self.agent.as_ref().is_some_and(|it| *it != agent)
            {
                continue;
            }
            if leases.len() == limit {
                return Ok(Leases { cursor: leases.last().map(|last| last.id.clone()), leases });
            }
            leases.push(ListedLease {
                id,
                mission: text("/mission/mission_id"),
                agent,
                objective: text("/mission/objective"),
                created_at: timestamp(at),
                ended,
                pending: pending.len(),
            });
        }
        Ok(Leases { leases, cursor: None })
    }
}

impl ListedLease {
    pub(crate) fn word(&self) -> &'static str {
        Lease::word(self.ended)
    }
}

impl Assize {
    /// A page of the leases, newest first.
    pub async fn leases(&self, query: LeaseQuery) -> Result<Leases> {
        self.call(query).await
    }
}
