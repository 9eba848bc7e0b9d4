//! Reading findings: all of them, or a page of those that pass a filter.

use std::cmp::Reverse;

use assize_recovery::now;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Assize, Diff, Finding, FindingState, Result, Severity, view};

/// The lines that a page shows on each side of a finding's own.
const CONTEXT: usize = 2;

/// Which findings are wanted. All that is given must hold.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FindingFilter {
    /// Only those that block.
    pub blocking: bool,
    /// The lowest severity.
    pub severity: Option<Severity>,
    /// The state.
    pub state: Option<FindingState>,
    /// The rule.
    pub rule: Option<String>,
    /// The policy, role or scanner.
    pub policy: Option<String>,
    /// A part of the rule, the path or the message.
    pub text: Option<String>,
}

impl FindingFilter {
    /// Whether a finding passes.
    pub fn matches(&self, finding: &Finding) -> bool {
        let texts = [finding.name(), finding.path.as_deref().unwrap_or_default(), &finding.message];
        let others = || finding.also_found_by.iter();
        (finding.blocking || !self.blocking)
            && finding.severity >= self.severity
            && self.state.is_none_or(|state| state == finding.state)
            && (self.rule.is_none()
                || self.rule == finding.rule
                || others().any(|other| self.rule.as_ref() == Some(&other.rule)))
            && self.policy.as_ref().is_none_or(|id| {
                *id == finding.policy
                    || self.policy == finding.scanner
                    || others().any(|other| *id == other.scanner)
            })
            && self.text.as_ref().is_none_or(|part| texts.iter().any(|text| text.contains(part)))
    }
}

/// A page of findings. Those that block come first, and the most severe of them.
#[derive(Serialize, JsonSchema)]
pub(crate) struct FindingPage {
    pub(crate) findings: Vec<Finding>,
    /// How many pass the filter.
    pub(crate) total: usize,
    /// The revision that the page shows. If it differs between pages, so may their order.
    pub(crate) revision: u64,
    /// Gives the next page, if there is one.
    pub(crate) cursor: Option<String>,
}

impl Assize {
    /// Every finding: rejected, unresolved and waived ones too.
    pub async fn findings(&self, id: &str) -> Result<Vec<Finding>> {
        self.read_findings(id, false).await
    }

    /// Like [`findings`](Self::findings), each with its line of source if that may be shown.
    pub async fn findings_with_source(&self, id: &str) -> Result<Vec<Finding>> {
        self.read_findings(id, self.may(crate::Permission::Disclose)).await
    }

    async fn read_findings(&self, id: &str, source: bool) -> Result<Vec<Finding>> {
        self.with_id(id, move |this, id| {
            this.store().read(|reader| {
                let assessment = this.ledger.load(reader, &id)?;
                let mut findings = view::findings(reader, &assessment, now())?;
                if source {
                    view::add_source(reader, &assessment, &mut findings, 0)?;
                }
                Ok(findings)
            })
        })
        .await
    }

    pub(crate) async fn finding_page(
        &self,
        id: &str,
        filter: FindingFilter,
        (skip, limit): (usize, usize),
        source: bool,
    ) -> Result<FindingPage> {
        self.with_id(id, move |this, id| {
            this.store().read(|reader| {
                let assessment = this.ledger.load(reader, &id)?;
                let mut all = view::findings(reader, &assessment, now())?;
                all.retain(|finding| filter.matches(finding));
                all.sort_by_key(|f| {
                    let settled = (f.state == FindingState::Rejected, f.waiver.is_some());
                    (!f.blocking, settled, Reverse(f.severity))
                });
                let (total, end) = (all.len(), skip.saturating_add(limit));
                let mut findings: Vec<_> = all.into_iter().take(end).skip(skip).collect();
                if source && !findings.is_empty() {
                    view::add_source(reader, &assessment, &mut findings, CONTEXT)?;
                }
                let cursor = (end < total).then(|| end.to_string());
                Ok(FindingPage { findings, total, revision: assessment.head.revision, cursor })
            })
        })
        .await
    }

    /// Compares the findings of two assessments.
    pub async fn diff(&self, old: &str, new: &str) -> Result<Diff> {
        let (old, new) = (self.load(old).await?, self.load(new).await?);
        self.blocking(move |this| this.store().read(|reader| Diff::new(reader, &old, &new, now())))
            .await
    }
}
