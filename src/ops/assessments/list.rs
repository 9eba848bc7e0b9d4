//! Listing assessments.

use assize_store::Filter;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Assize, Awaited, Error, Listed, Listing, Permission, Result, Status, Timestamp, Verdict,
    handle::resolve,
    ops::{Operation, caller::Caller, paging},
    report::view::REPOSITORY_LABEL,
    text::{parse, time},
};

/// Lists assessments, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ListAssessments")]
#[non_exhaustive]
pub struct Query {
    /// Only those of this registered repository.
    pub repository: Option<String>,
    /// Only those with all these labels. In a request, each is `NAME=VALUE`.
    #[serde(
        default,
        rename = "label",
        serialize_with = "write_labels",
        deserialize_with = "read_labels"
    )]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub labels: Vec<(String, String)>,
    /// Only those of the commit whose id begins so.
    pub commit: Option<String>,
    /// Only those in this state.
    pub state: Option<Status>,
    /// Only those that were sealed with this verdict.
    pub verdict: Option<Verdict>,
    /// Only those whose runner is gone and left work undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// Only those created on or after this date (UTC) or instant.
    #[serde(default, deserialize_with = "read_since", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Only those created by the end of this date (UTC), or before this instant.
    #[serde(default, deserialize_with = "read_until", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    /// The `cursor` of the page before.
    pub cursor: Option<String>,
    /// How many to give, from 1 to 1,000. The default is 50.
    pub limit: Option<usize>,
}

impl Operation for Query {
    const NEEDS: Permission = Permission::Read;
    type Answer = Listing;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Listing> {
        let limit = paging::limit(self.limit, 50)?;
        let is_id = |id: &&String| !id.is_empty() && id.bytes().all(|c| c.is_ascii_hexdigit());
        if let Some(name) = self.commit.as_ref().filter(|id| !is_id(id)) {
            return Err(Error::invalid(format!("`{name}` is not the beginning of a commit's id"))
                .with_hint("`git rev-parse` gives the id of a branch or tag"));
        }
        assize.blocking(move |assize| self.page(assize, limit)).await
    }
}

impl Assize {
    /// One page of the assessments for which all of `query` holds, newest first.
    pub async fn list(&self, query: Query) -> Result<Listing> {
        self.call(query).await
    }
}

impl Query {
    fn page(self, assize: &Assize, limit: usize) -> Result<Listing> {
        let cursor = self.cursor.map(|id| assize.store().read(|reader| resolve(reader, &id)));
        let repository = self.repository.map(|name| (REPOSITORY_LABEL.into(), name));
        let mut filter = Filter {
            labels: self.labels.into_iter().chain(repository).collect(),
            commit: self.commit.map(|id| id.to_ascii_lowercase()),
            status: self.state,
            verdict: self.verdict,
            unfinished: self.interrupted,
            since: self.since.map(time::of),
            until: self.until.map(time::of),
            before: cursor.transpose()?,
        };
        let mut assessments = Vec::new();
        while assessments.len() <= limit {
            let rows = rows(assize, &filter, limit + 1)?;
            let is_last = rows.len() <= limit;
            filter.before = rows.last().map(|row| row.id.clone());
            assessments.extend(rows.into_iter().filter(|row| row.interrupted || !self.interrupted));
            if is_last {
                break;
            }
        }
        let more = assessments.len() > limit;
        assessments.truncate(limit);
        let cursor = assessments.last().filter(|_| more).map(|row| row.id.clone());
        Ok(Listing { assessments, cursor })
    }
}

fn rows(assize: &Assize, filter: &Filter, limit: usize) -> Result<Vec<Listed>> {
    let mut page: Vec<_> = assize.store().read(|reader| {
        let rows = reader.list(filter, limit)?;
        rows.into_iter().map(|row| Listed::new(reader, row)).collect::<Result<_>>()
    })?;
    for row in page.iter_mut().filter(|row| !row.state.is_final()) {
        // One damaged assessment must not hide the others. Its status and its verification tell of it.
        (row.interrupted, row.waits_for) = hold_up(assize, &row.id).unwrap_or_default();
    }
    Ok(page)
}

/// Whether it is interrupted, and whom it waits for. What holds up a change's base holds it up too.
fn hold_up(assize: &Assize, id: &str) -> Result<(bool, Option<Awaited>)> {
    let (assessment, context) = assize.ledger.observe(id)?;
    let state = &assessment.state;
    match state.awaited_base(&context) {
        Some(base) => hold_up(assize, base),
        None => Ok((state.is_interrupted(&context), Awaited::by(state, &context))),
    }
}

fn write_labels<S: Serializer>(labels: &[(String, String)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(labels.iter().map(|(name, value)| format!("{name}={value}")))
}

fn read_labels<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(String, String)>, D::Error> {
    let written = Vec::<String>::deserialize(input)?;
    written.iter().map(|label| parse::pair(label).map_err(serde::de::Error::custom)).collect()
}

fn read_since<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    let written = Option::<String>::deserialize(input)?;
    written.as_deref().map(parse::from_time).transpose().map_err(serde::de::Error::custom)
}

fn read_until<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    let written = Option::<String>::deserialize(input)?;
    written.as_deref().map(parse::until_time).transpose().map_err(serde::de::Error::custom)
}
