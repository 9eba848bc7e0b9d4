//! Reading a lease's journal.

use assize_governance::lease;
use assize_recovery::stream_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, ErrorCode, Permission, Result,
    effects::LeaseEntry,
    ops::{Operation, caller::Caller, paging},
    report::redact::verbatim,
};

/// Gives a page of a lease's journal, oldest first. Every decision is in it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LeaseLog {
    pub(crate) lease: String,
    /// The revision after which the page begins.
    pub(crate) cursor: Option<String>,
    /// The most to give. The default is 100.
    pub(crate) limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct LeaseEntries {
    pub(crate) entries: Vec<LeaseEntry>,
    /// Gives the next page, if there is one.
    pub(crate) cursor: Option<String>,
}

verbatim!(LeaseEntries);

impl Operation for LeaseLog {
    const NEEDS: Permission = Permission::Read;
    type Answer = LeaseEntries;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<LeaseEntries> {
        let after = paging::cursor(self.cursor.as_deref())? as u64;
        let limit = paging::limit(self.limit, 100)?;
        let unknown = || Error::new(ErrorCode::NotFound, "there is no such lease");
        assize.folded::<lease::Lease>(&self.lease).await?.state.terms().ok_or_else(unknown)?;
        let read = move |assize: &Assize| {
            let stream = stream_of::<lease::Lease>(&self.lease);
            let page = assize.store().read(|reader| reader.page(&stream, after))?;
            let sees = assize.may(Permission::Risk) || assize.may(Permission::Disclose);
            let entries =
                page.entries.iter().take(limit).map(|it| LeaseEntry::new(&stream, it, sees));
            let entries = entries.collect::<Result<Vec<_>>>()?;
            let last = entries.last().filter(|_| page.more || page.entries.len() > limit);
            Ok(LeaseEntries { cursor: last.map(|last| last.entry.revision.to_string()), entries })
        };
        assize.blocking(read).await
    }
}

impl Assize {
    /// The next entries of a lease's journal after a revision. Empty at its end.
    pub async fn lease_log(&self, id: &str, after: u64) -> Result<Vec<LeaseEntry>> {
        let cursor = Some(after.to_string());
        Ok(self
            .call(LeaseLog { lease: id.into(), cursor, limit: Some(paging::LARGEST) })
            .await?
            .entries)
    }
}
