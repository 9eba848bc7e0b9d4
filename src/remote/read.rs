//! Requests that change nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Operation, cursor, limit};
use crate::{
    Assessment, Catalog, Diff, Entry, Error, FindingFilter, FindingState, Listing, Permission,
    Query, Result, Severity, Status, Verification, Verify, parse,
    redact::{Redact, Redactor, verbatim},
    service::{FindingPage, REPOSITORY_LABEL},
};

// An export was redacted before it was rendered.
verbatim!(Repositories, Catalog, Exported);

/// Lists the repositories that may be assessed.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListRepositories {
    /// The `cursor` of the page before.
    pub(crate) cursor: Option<String>,
    /// How many to give. The default is 100.
    pub(crate) limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Repositories {
    pub(crate) repositories: Vec<Repository>,
    /// Gives the next page, if there is one.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Repository {
    pub(crate) name: String,
    /// Whether it may be assessed.
    pub(crate) enabled: bool,
}

impl Operation for ListRepositories {
    const NEEDS: Permission = Permission::Read;
    type Output = Repositories;

    async fn run(self, caller: &Caller) -> Result<Repositories> {
        let (limit, all) = (limit(self.limit, 100)?, caller.assize.repositories().await?);
        let mut rest = (all.into_iter())
            .filter(|it| self.cursor.as_ref().is_none_or(|last| it.name > *last))
            .map(|it| Repository { name: it.name, enabled: it.enabled });
        let repositories: Vec<_> = rest.by_ref().take(limit).collect();
        let cursor = rest.next().and(repositories.last()).map(|last| last.name.clone());
        Ok(Repositories { repositories, cursor })
    }
}

/// Lists the built-in policies with their rules, the modes and the profiles.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetCatalog {}

impl Operation for GetCatalog {
    const NEEDS: Permission = Permission::Read;
    type Output = Catalog;

    async fn run(self, _: &Caller) -> Result<Catalog> {
        Ok(crate::catalog())
    }
}

/// Lists assessments, newest first.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListAssessments {
    /// Only those of this registered repository.
    pub(crate) repository: Option<String>,
    /// Only those with this label, as `NAME=VALUE`.
    label: Option<String>,
    /// Only those of the commit whose id begins so.
    commit: Option<String>,
    pub(crate) state: Option<Status>,
    /// Only those whose runner is gone and left work undone.
    pub(crate) interrupted: Option<bool>,
    /// Only those created on or after this date (UTC) or instant.
    since: Option<String>,
    /// Only those created by the end of this date (UTC), or before this instant.
    until: Option<String>,
    /// The `cursor` of the page before.
    pub(crate) cursor: Option<String>,
    /// How many to give. The default is 50.
    limit: Option<usize>,
}

impl Operation for ListAssessments {
    const NEEDS: Permission = Permission::Read;
    type Output = Listing;

    async fn run(self, caller: &Caller) -> Result<Listing> {
        let label = self.label.as_deref().map(parse::pair).transpose()?;
        let repository = self.repository.map(|name| (REPOSITORY_LABEL.into(), name));
        let query = Query {
            labels: label.into_iter().chain(repository).collect(),
            commit: self.commit,
            state: self.state,
            interrupted: self.interrupted.unwrap_or(false),
            since: self.since.as_deref().map(parse::from_time).transpose()?,
            until: self.until.as_deref().map(parse::until_time).transpose()?,
            cursor: self.cursor,
            limit: Some(limit(self.limit, 50)?),
        };
        caller.assize.list(query).await
    }
}

/// Says where an assessment stands. Only a SEALED one has a verdict, and only SATISFIED is a pass.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetAssessment {
    /// The assessment's id.
    pub(crate) id: String,
    /// Show it as it was at this revision.
    pub(crate) at: Option<u64>,
}

impl Operation for GetAssessment {
    const NEEDS: Permission = Permission::Read;
    type Output = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        match self.at {
            Some(revision) => caller.assize.status_at(&self.id, revision).await,
            None => caller.assize.status(&self.id).await,
        }
    }
}

/// Gives a page of an assessment's findings, blocking ones first.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListFindings {
    /// The assessment's id.
    #[serde(skip_serializing)]
    pub(crate) id: String,
    /// Only those that block.
    pub(crate) blocking: Option<bool>,
    /// Only those of this severity or a higher one.
    pub(crate) severity: Option<Severity>,
    pub(crate) state: Option<FindingState>,
    pub(crate) rule: Option<String>,
    /// Only those of this policy or role.
    pub(crate) policy: Option<String>,
    /// Only those whose rule, path or message holds this text.
    pub(crate) text: Option<String>,
    /// The `cursor` of the page before.
    pub(crate) cursor: Option<String>,
    /// How many to give. The default is 50.
    pub(crate) limit: Option<usize>,
}

impl Operation for ListFindings {
    const NEEDS: Permission = Permission::Read;
    type Output = FindingPage;

    async fn run(self, caller: &Caller) -> Result<FindingPage> {
        let Self { severity, state, rule, policy, text, .. } = self;
        let blocking = self.blocking.unwrap_or_default();
        let filter = FindingFilter { blocking, severity, state, rule, policy, text };
        let page = (cursor(self.cursor.as_deref())?, limit(self.limit, 50)?);
        if filter.text.is_some() && !caller.discloses {
            return search_redacted(caller, &self.id, filter, page).await;
        }
        caller.assize.finding_page(&self.id, filter, page, caller.discloses).await
    }
}

/// Searches only the text that the caller is shown, or searches could spell out the rest.
async fn search_redacted(
    caller: &Caller,
    id: &str,
    filter: FindingFilter,
    (skip, limit): (usize, usize),
) -> Result<FindingPage> {
    let wider = FindingFilter { text: None, ..filter.clone() };
    let all = caller.assize.finding_page(id, wider, (0, usize::MAX), false).await?;
    let FindingPage { mut findings, revision, .. } = caller.redacted(all).await?;
    findings.retain(|finding| filter.matches(finding));
    let total = findings.len();
    let end = skip.saturating_add(limit);
    let findings = findings.into_iter().take(end).skip(skip).collect();
    Ok(FindingPage { findings, total, revision, cursor: (end < total).then(|| end.to_string()) })
}

impl Redact for FindingPage {
    fn redact(&mut self, redactor: &Redactor) {
        self.findings.redact(redactor);
    }
}

/// Gives a page of an assessment's journal, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListEntries {
    /// The assessment's id.
    pub(crate) id: String,
    /// The revision after which the page begins.
    pub(crate) cursor: Option<String>,
    /// The most to give. The default is 100.
    pub(crate) limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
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
    type Output = Entries;

    async fn run(self, caller: &Caller) -> Result<Entries> {
        let (after, limit) = (cursor(self.cursor.as_deref())?, limit(self.limit, 100)?);
        let assessment = caller.assize.load(&self.id).await?;
        let mut entries = caller.assize.log(&assessment.id, after as u64).await?;
        entries.truncate(limit);
        let last = entries.last().map(|last| last.revision);
        let cursor = last.filter(|&at| at < assessment.head.revision).map(|at| at.to_string());
        Ok(Entries { entries, cursor })
    }
}

/// Replays an assessment's journal, and derives every conclusion again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VerifyAssessment {
    /// The assessment's id.
    pub(crate) id: String,
}

impl Operation for VerifyAssessment {
    const NEEDS: Permission = Permission::Read;
    type Output = Verification;

    async fn run(self, caller: &Caller) -> Result<Verification> {
        let verify = Verify { id: Some(self.id), ..Verify::default() };
        caller.host.heavy(caller.assize.verify(verify)).await
    }
}

/// Says which findings are new, fixed and unchanged since an older assessment.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Compare {
    /// The newer assessment's id.
    pub(crate) id: String,
    /// The older assessment's id.
    pub(crate) old: String,
}

impl Operation for Compare {
    const NEEDS: Permission = Permission::Read;
    type Output = Diff;

    async fn run(self, caller: &Caller) -> Result<Diff> {
        caller.host.heavy(caller.assize.diff(&self.old, &self.id)).await
    }
}

/// Gives a sealed assessment as text, page by page, after verifying it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExportPage {
    /// The assessment's id.
    id: String,
    /// Any but `bundle`, which holds the host's paths.
    format: crate::Format,
    /// Put the findings that are excepted, accepted or in the baseline in SARIF, as suppressed.
    #[serde(default)]
    with_waived: bool,
    /// The `cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Exported {
    /// The BLAKE3 digest of all its pages together.
    digest: String,
    /// Their size.
    bytes: usize,
    /// This page.
    content: String,
    /// Gives the next page, if there is one.
    cursor: Option<String>,
}

impl Operation for ExportPage {
    const NEEDS: Permission = Permission::Export;
    type Output = Exported;

    async fn run(self, caller: &Caller) -> Result<Exported> {
        const PAGE: usize = 32 << 10;
        if self.format == crate::Format::Bundle {
            return Err(Error::invalid("a bundle holds the host's paths, so no tool gives one")
                .with_hint("use `assize export`, or the HTTP API"));
        }
        let export =
            crate::Export { with_waived: self.with_waived, ..crate::Export::new(self.format) };
        let text = caller.export(&self.id, export).await?;
        let text = String::from_utf8(text).map_err(Error::internal)?;
        let start = text.floor_char_boundary(cursor(self.cursor.as_deref())?);
        let end = text.floor_char_boundary(start + PAGE);
        Ok(Exported {
            digest: assize_kernel::Digest::of(text.as_bytes()).to_string(),
            bytes: text.len(),
            content: text[start..end].into(),
            cursor: (end < text.len()).then(|| end.to_string()),
        })
    }
}
