//! Reading an assessment's journal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Entry, Permission, Result,
    ops::{Operation, caller::Caller, paging},
    report::redact::Redact,
    text::Redactor,
};

/// Gives a page of an assessment's journal, oldest first.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListEntries {
    /// The assessment's id.
    pub(crate) id: String,
    /// The revision after which the page begins.
    pub(crate) cursor: Option<String>,
    /// The most to give. The default is 100.
    pub(crate) limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Entries {
    pub(crate) entries: Vec<Entry>,
    /// Gives the next page, if there is one.
    pub(crate) cursor: Option<String>,
}

impl Redact for Entries {
    fn redact(&mut self, redactor: &Redactor) {
        self.entries.redact(redactor);
    }
}

impl Operation for ListEntries {
    const NEEDS: Permission = Permission::Read;
    type Answer = Entries;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Entries> {
        let after = paging::cursor(self.cursor.as_deref())? as u64;
        let limit = paging::limit(self.limit, 100)?;
        let read = move |assize: &Assize, id: String| {
            let page = assize.store().read(|reader| reader.page(&id, after))?;
            let has_more = page.more || page.entries.len() > limit;
            let entries = page.entries.iter().take(limit).map(|entry| Entry::new(&id, entry));
            let entries = entries.collect::<Result<Vec<_>>>()?;
            let cursor = entries.last().filter(|_| has_more).map(|last| last.revision.to_string());
            Ok(Entries { entries, cursor })
        };
        assize.with_id(&self.id, read).await
    }
}

impl ListEntries {
    /// The largest page that begins after a revision.
    pub(crate) fn after(id: &str, revision: u64) -> Self {
        Self { id: id.into(), cursor: Some(revision.to_string()), limit: Some(paging::LARGEST) }
    }
}

impl Assize {
    /// The next entries of an assessment's journal after a revision. Empty at its end.
    pub async fn log(&self, id: &str, after: u64) -> Result<Vec<Entry>> {
        Ok(self.call(ListEntries::after(id, after)).await?.entries)
    }
}
