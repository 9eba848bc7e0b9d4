//! Reading a page of the findings that pass a filter.

use std::cmp::Reverse;

use assize_recovery as recovery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Finding, FindingFilter, FindingState, Permission, Result, Severity,
    ops::{Operation, caller::Caller, paging},
    report::{redact::Redact, view},
    text::Redactor,
};

/// The lines that a page shows on each side of a finding's own.
const CONTEXT: usize = 2;

/// Gives a page of an assessment's findings, blocking ones first.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListFindings {
    /// The assessment's id.
    #[serde(skip_serializing_if = "String::is_empty")]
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

/// A page of findings. Those that block come first, and the most severe of them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct FindingPage {
    pub(crate) findings: Vec<Finding>,
    /// How many pass the filter.
    pub(crate) total: usize,
    /// The revision that the page shows. If it differs between pages, so may their order.
    pub(crate) revision: u64,
    /// Gives the next page, if there is one.
    pub(crate) cursor: Option<String>,
}

impl Redact for FindingPage {
    fn redact(&mut self, redactor: &Redactor) {
        self.findings.redact(redactor);
    }
}

impl Operation for ListFindings {
    const NEEDS: Permission = Permission::Read;
    type Answer = FindingPage;

    async fn run(self, caller: &Caller) -> Result<FindingPage> {
        let Self { severity, state, rule, policy, text, .. } = self;
        let skip = paging::cursor(self.cursor.as_deref())?;
        let end = skip.saturating_add(paging::limit(self.limit, 50)?);
        // Only the text that the caller is shown is searched, or searches could spell out the rest.
        let redactor = if text.is_some() { caller.redactor().await? } else { None };
        let search = FindingFilter { text, ..FindingFilter::default() };
        let blocking = self.blocking.unwrap_or_default();
        let filter = FindingFilter { blocking, severity, state, rule, policy, text: None };
        let with_source = caller.discloses;

        let read = move |assize: &Assize, id: String| {
            assize.store().read(|reader| {
                let assessment = assize.ledger.load(reader, &id)?;
                let mut all = view::findings(reader, &assessment, recovery::now())?;
                all.retain(|finding| filter.matches(finding));
                if let Some(redactor) = &redactor {
                    all.redact(redactor);
                }
                all.retain(|finding| search.matches(finding));
                all.sort_by_key(|finding| {
                    let settled =
                        (finding.state == FindingState::Rejected, finding.waiver.is_some());
                    (!finding.blocking, settled, Reverse(finding.severity))
                });
                let total = all.len();
                let mut findings: Vec<_> = all.into_iter().take(end).skip(skip).collect();
                if with_source && !findings.is_empty() {
                    view::add_source(reader, &assessment, &mut findings, CONTEXT)?;
                }
                let cursor = (end < total).then(|| end.to_string());
                Ok(FindingPage { findings, total, revision: assessment.head.revision, cursor })
            })
        };
        caller.assize.with_id(&self.id, read).await
    }
}
