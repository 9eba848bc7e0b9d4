//! The exceptions and acceptances of registered repositories.

use assize_governance::repository::Risk;
use assize_kernel::{self as kernel, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Decided, Withdrawal};
use crate::{
    Severity, Timestamp, Waiver,
    text::{display_path, time::timestamp},
};

/// An exception or an acceptance.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ListedWaiver {
    /// The registered repository in which it holds.
    pub repository: String,
    /// `exception` or `accepted`.
    pub kind: Waiver,
    /// The first instant at which it no longer holds.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub expires: Timestamp,
    /// Whether it has expired, or was withdrawn.
    pub ended: bool,
    /// Who accepted the risk, or who approved the exception as the configuration says.
    pub by: Vec<String>,
    /// Why.
    pub reason: String,
    /// What limits an accepted risk meanwhile.
    pub controls: Vec<String>,
    /// The rule that it names.
    pub rule: Option<String>,
    /// An accepted finding's file, or an exception's glob.
    pub path: Option<String>,
    /// The line at which an accepted finding was in its review.
    pub line: Option<u32>,
    /// The fingerprint that it names.
    pub fingerprint: Option<String>,
    /// An accepted finding's severity.
    pub severity: Option<Severity>,
    /// The review that accepted it, or the last whole run, whose plan has the exception.
    pub assessment: String,
    /// An accepted finding's id in that review.
    pub finding: Option<String>,
    /// Set if the acceptance was ended early.
    pub withdrawn: Option<Withdrawal>,
}

pub(super) fn finding_words(rule: Option<&str>, path: Option<&str>, line: Option<u32>) -> String {
    let rule = rule.unwrap_or("a finding");
    match (path, line) {
        (Some(path), Some(line)) => format!("{rule} in {path}:{line}"),
        (Some(path), None) => format!("{rule} in {path}"),
        (None, _) => rule.into(),
    }
}

impl ListedWaiver {
    /// `None` for a risk that was denied.
    pub(crate) fn of_risk(repository: &str, risk: &Risk, now: Time) -> Option<Self> {
        let Decided { by, reason, expires, controls, assessment, finding, withdrawn, .. } =
            Decided::new(&risk.decided, "");
        Some(Self {
            repository: repository.into(),
            kind: Waiver::Accepted,
            expires: expires?,
            ended: risk.decided.holds_until() <= now,
            by,
            reason,
            controls,
            rule: risk.rule.clone(),
            path: risk.path.as_deref().map(display_path),
            line: risk.line,
            fingerprint: Some(risk.fingerprint.to_string()),
            severity: risk.severity,
            assessment,
            finding: Some(finding),
            withdrawn,
        })
    }

    pub(crate) fn of_exception(
        repository: &str,
        assessment: &str,
        exception: &kernel::Exception,
        now: Time,
    ) -> Self {
        Self {
            repository: repository.into(),
            kind: Waiver::Exception,
            expires: timestamp(exception.expires),
            ended: exception.expires <= now,
            by: exception.approved_by.iter().cloned().collect(),
            reason: exception.reason.clone(),
            controls: vec![],
            rule: exception.rule.clone(),
            path: exception.path.clone(),
            line: None,
            fingerprint: exception.fingerprint.map(|digest| digest.to_string()),
            severity: None,
            assessment: assessment.into(),
            finding: None,
            withdrawn: None,
        }
    }

    /// The findings that it names, in a few words.
    pub(crate) fn subject(&self) -> String {
        let print = self.fingerprint.as_ref().map(|digest| format!("{digest:.12}"));
        finding_words(self.rule.as_deref().or(print.as_deref()), self.path.as_deref(), self.line)
    }

    /// Its kind, or how it ended.
    pub(crate) fn word(&self) -> &'static str {
        match (self.kind, self.ended) {
            _ if self.withdrawn.is_some() => "withdrawn",
            (Waiver::Accepted, true) => "expired acceptance",
            (Waiver::Accepted, false) => "acceptance",
            (_, true) => "expired exception",
            (_, false) => "exception",
        }
    }
}
