//! Reading assessments. Nothing here changes the journal or starts work.

use assize_kernel::Context;
use assize_recovery as recovery;
use assize_store::Filter;

use super::resolve;
use crate::{
    Assessment, Assize, Entry, Error, ErrorCode, Listed, Listing, Permission, Result, Status,
    Timestamp, view,
};

const PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;

/// Which assessments to list. All that is given must hold.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// Names and values of labels.
    pub labels: Vec<(String, String)>,
    /// The id of the commit, or its beginning.
    pub commit: Option<String>,
    /// The state.
    pub state: Option<Status>,
    /// Only those whose runner is gone and left work undone.
    pub interrupted: bool,
    /// Created at or after this time.
    pub since: Option<Timestamp>,
    /// Created before this time.
    pub until: Option<Timestamp>,
    /// The `cursor` of the page before.
    pub cursor: Option<String>,
    /// How many to give, from 1 to 1,000. The default is 50.
    pub limit: Option<usize>,
}

impl Assize {
    /// One page of assessments, newest first.
    pub async fn list(&self, query: Query) -> Result<Listing> {
        let limit = query.limit.unwrap_or(PAGE);
        if !(1..=LARGEST_PAGE).contains(&limit) {
            let why = format!("a page holds 1 to {LARGEST_PAGE} assessments");
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        let is_id = |id: &&String| !id.is_empty() && id.bytes().all(|c| c.is_ascii_hexdigit());
        if let Some(name) = query.commit.as_ref().filter(|id| !is_id(id)) {
            return Err(Error::invalid(format!("`{name}` is not the beginning of a commit's id"))
                .with_hint("`git rev-parse` gives the id of a branch or tag"));
        }
        self.blocking(move |this| {
            let cursor = query.cursor.map(|id| this.store().read(|reader| resolve(reader, &id)));
            let mut filter = Filter {
                labels: query.labels,
                commit: query.commit.map(|id| id.to_ascii_lowercase()),
                status: query.state,
                unfinished: query.interrupted,
                since: query.since.map(view::time),
                until: query.until.map(view::time),
                before: cursor.transpose()?,
            };
            let mut assessments = Vec::new();
            while assessments.len() <= limit {
                let page = this.listed(&filter, limit + 1)?;
                let is_last = page.len() <= limit;
                filter.before = page.last().map(|row| row.id.clone());
                assessments
                    .extend(page.into_iter().filter(|row| row.interrupted || !query.interrupted));
                if is_last {
                    break;
                }
            }
            let more = assessments.len() > limit;
            assessments.truncate(limit);
            let cursor = assessments.last().filter(|_| more).map(|row| row.id.clone());
            Ok(Listing { assessments, cursor })
        })
        .await
    }

    fn listed(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>> {
        let mut page: Vec<_> = self.store().read(|reader| {
            let rows = reader.list(filter, limit)?;
            rows.into_iter().map(|row| Listed::new(reader, row)).collect::<Result<_>>()
        })?;
        for row in &mut page {
            // One damaged assessment must not hide the others. `status` and `verify` tell of it.
            row.interrupted =
                !row.state.is_final() && self.is_interrupted(&row.id).unwrap_or(false);
        }
        Ok(page)
    }

    /// A change counts as interrupted while the base that it waits for is.
    fn is_interrupted(&self, id: &str) -> Result<bool> {
        let (assessment, context) = self.ledger.observe(id)?;
        match assessment.state.plan.base_assessment().filter(|_| context.awaits_base) {
            Some(base) => self.is_interrupted(base),
            None => Ok(assessment.state.is_interrupted(&context)),
        }
    }

    /// Where an assessment stands.
    pub async fn status(&self, id: &str) -> Result<Assessment> {
        self.with_id(id, |this, id| this.wait().repeat_blocking(|| this.view(&id))).await
    }

    /// Where an assessment stood at a past revision.
    pub async fn status_at(&self, id: &str, revision: u64) -> Result<Assessment> {
        self.with_id(id, move |this, id| {
            this.store().read(|reader| {
                let absent =
                    || Error::new(ErrorCode::NotFound, format!("{id} has no revision {revision}"));
                let past = recovery::Assessment::at(reader, &id, revision)?.ok_or_else(absent)?;
                let entry = reader.entry(&id, revision)?.ok_or_else(absent)?;
                let now = recovery::decode::<serde::de::IgnoredAny>(&id, &entry)?.at;
                // Who was alive then is not in the journal, so nothing shows as lapsed or owned.
                let heartbeats = past.state.running().map(|attempt| (attempt.id, now)).collect();
                let context = Context { now, owner_alive: true, heartbeats, ..Context::default() };
                let view = Assessment { owned: false, ..Assessment::new(reader, &past, &context)? };
                Ok(this.as_permitted(view))
            })
        })
        .await
    }

    pub(crate) fn view(&self, id: &str) -> Result<Assessment> {
        let (assessment, context) = self.ledger.observe(id)?;
        let mut view =
            self.store().read(|reader| Assessment::new(reader, &assessment, &context))?;
        if let Some(base) = assessment.state.plan.base_assessment().filter(|_| context.awaits_base)
        {
            self.add_base(&mut view, base)?;
        }
        Ok(self.as_permitted(view))
    }

    fn as_permitted(&self, mut view: Assessment) -> Assessment {
        if !self.may(Permission::Disclose) {
            view.attempts.iter_mut().for_each(|attempt| attempt.stderr = None);
        }
        view
    }

    /// The next entries of an assessment's journal after a revision. Empty at its end.
    pub async fn log(&self, id: &str, after: u64) -> Result<Vec<Entry>> {
        self.with_id(id, move |this, id| {
            let page = this.store().read(|reader| reader.page(&id, after))?;
            page.entries.iter().map(|entry| Entry::new(&id, entry)).collect()
        })
        .await
    }
}
