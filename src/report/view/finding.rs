//! Findings, joined with their text and their rule's advice.

use std::sync::Arc;

use assize_analysis::{Details, speaks_of_secrets, web_link};
use assize_kernel::{self as kernel, GateAt, Known, Outcome, Plan, Report};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Decided, Excerpt, FirstSeen};
use crate::{
    FindingState, Missing, Severity, Timestamp, Waiver,
    text::{Word, display_path, time::timestamp},
};

/// The advice for a rule that is a scanner's, and so is not in the catalog.
const SCANNERS_FIX: &str =
    "Look the rule up in the scanner's manual, and scan again once it is met.";
const SECRETS_FIX: &str = "If it is a real secret, revoke it first, and then remove it.";

/// A candidate, and what became of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// Unique within the assessment.
    pub id: String,
    /// The same in another assessment, even if its lines have moved.
    pub fingerprint: String,
    /// The policy or role that found it.
    pub policy: String,
    /// For a finding in a scanner's report, the role that printed it, or else its file's name.
    pub scanner: Option<String>,
    /// The scanners that report the same thing at the same place as this built-in rule.
    pub also_found_by: Vec<AlsoFound>,
    /// Its rule, or its contract. `None` if no single contract matches it.
    pub rule: Option<String>,
    /// `None` if no single contract matches it.
    pub severity: Option<Severity>,
    /// The kind of weakness, usually a CWE.
    pub weakness: Option<String>,
    /// The CWEs that its scanner names, such as `CWE-79`.
    pub cwes: Vec<String>,
    /// What validation made of it.
    pub state: FindingState,
    /// Why it is unresolved.
    pub missing: Vec<Missing>,
    /// Whether models alone proposed and judged it.
    pub models_only: bool,
    /// Whether it makes the verdict FAILED.
    pub blocking: bool,
    /// Why a validated finding does not block.
    pub waiver: Option<Waiver>,
    /// The reason given for its exception or its risk decision.
    pub justification: Option<String>,
    /// When its exception or acceptance ends, or ended.
    #[schemars(with = "Option<String>")]
    #[serde(serialize_with = "crate::text::time::write_optional")]
    pub expires: Option<Timestamp>,
    /// Who approved its exception, as the configuration says.
    pub approved_by: Option<String>,
    /// The decision on its risk, from this assessment's review or an earlier one of its repository.
    pub decision: Option<Box<Decided>>,
    /// In a registered repository, once all its roles have finished.
    pub first_seen: Option<FirstSeen>,
    /// The first approval of a CRITICAL risk, while it waits for the second.
    pub approval: Option<Approval>,
    /// The file, if it has one.
    pub path: Option<String>,
    /// Whether that is only a guess at the file which a scanner meant. No exception's `path` covers it.
    pub path_guessed: bool,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The column at which its scanner says that it begins, from 1.
    pub column: Option<u32>,
    /// Its last line, if its scanner gives one.
    pub end_line: Option<u32>,
    /// The column after its end, if its scanner gives one.
    pub end_column: Option<u32>,
    /// The way that its scanner traced to it, such as from an input to a query.
    pub flow: Vec<FlowStep>,
    /// In change mode, whether the change touched its file.
    pub changed: Option<bool>,
    /// What was found. Empty if the text was pruned, or left out of a bundle.
    pub message: String,
    /// Why it matters.
    #[serde(deserialize_with = "crate::text::word::read_optional")]
    pub why: Option<Word>,
    /// How to fix it.
    #[serde(deserialize_with = "crate::text::word::read_optional")]
    pub fix: Option<Word>,
    /// What its scanner says of its rule. It is plain text, and may have several lines.
    pub help: Option<Arc<str>>,
    /// Its scanner's `http` or `https` link to its rule or its advisory.
    pub link: Option<Arc<str>>,
    /// Set only by [`findings_with_source`](crate::Assize::findings_with_source).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Excerpt>,
}

/// A further source of a finding.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AlsoFound {
    /// The role that printed its report, or else the report's file name.
    pub scanner: String,
    /// The scanner's own rule.
    pub rule: String,
    /// Its own fingerprint.
    pub fingerprint: String,
}

/// One place in a finding's code flow.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FlowStep {
    /// The file.
    pub path: String,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The column, from 1.
    pub column: Option<u32>,
    /// What the scanner says of it, less what that quotes.
    pub message: Option<String>,
}

/// The terms that a second approver must repeat.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    /// The first approver.
    pub by: String,
    /// When the acceptance would end.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub expires: Timestamp,
    /// The compensating controls.
    pub controls: Vec<String>,
}

fn scanner(role: &kernel::Role) -> Option<String> {
    Some(match role.builtin()?.report.as_ref()? {
        Report::FromRole(role) => role.clone(),
        Report::Given(row) | Report::Own(row) | Report::InSubject(row) => display_path(&row.path),
    })
}

impl Finding {
    pub(super) fn new(finding: &kernel::Finding, plan: &Plan, gate: &GateAt) -> Self {
        let role = &plan.roles[finding.id.role];
        let builtin = role.builtin();
        let rules =
            builtin.and_then(|b| assize_analysis::policy(&b.policy)).map_or(&[][..], |p| p.rules);
        let rule = rules.iter().find(|rule| Some(rule.id) == finding.rule());
        let exception = gate.exceptions(finding).map(|(_, e)| e).max_by_key(|e| e.expires);
        let is_secret = finding.rule().is_some_and(speaks_of_secrets)
            && finding.candidate.identity.as_ref().is_some_and(|identity| identity.secret);
        let scanners_fix = if is_secret { SECRETS_FIX } else { SCANNERS_FIX };
        let inherited = finding.known.and_then(|known| known.until);
        let waiver = gate.waiver(finding);
        let decided = finding.decided.filter(|_| waiver != Some(Waiver::Exception));
        let (justification, expires) = match (decided.map(|it| &it.decision), exception, inherited)
        {
            (Some(decision), ..) => {
                (Some(&*decision.reason), decision.accepted.as_ref().map(|t| t.expires))
            }
            (None, Some(exception), _) => (Some(&*exception.reason), Some(exception.expires)),
            (None, None, Some(Known::DENIED)) => (Some("in the baseline's risk review"), None),
            (None, None, until) => (None, until),
        };
        let also_found = |twin: &kernel::Twin| AlsoFound {
            scanner: scanner(&plan.roles[twin.id.role]).unwrap_or_default(),
            rule: twin.rule.clone(),
            fingerprint: twin.fingerprint.to_string(),
        };
        Self {
            id: finding.id.to_string(),
            fingerprint: finding.candidate.fingerprint.to_string(),
            policy: builtin.map_or(&role.id, |builtin| &builtin.policy).clone(),
            scanner: scanner(role),
            also_found_by: finding.twins.iter().map(also_found).collect(),
            rule: finding.rule().map(String::from),
            severity: finding.severity(),
            weakness: match builtin {
                Some(_) => rule.map(|rule| rule.weakness.into()),
                None => Some(finding.candidate.weakness.clone()),
            },
            state: finding.state(),
            missing: match finding.outcome {
                Some(Outcome::Unresolved(missing)) => missing.clone(),
                _ => vec![],
            },
            models_only: role.model().is_some(),
            blocking: gate.blocks(finding),
            waiver,
            approved_by: exception.and_then(|exception| exception.approved_by.clone()),
            decision: None,
            first_seen: None,
            justification: justification.map(String::from),
            expires: expires.map(timestamp),
            path: finding.path().map(display_path),
            path_guessed: finding.is_guessed(),
            line: finding.candidate.line,
            column: None,
            end_line: None,
            end_column: None,
            flow: Vec::new(),
            cwes: Vec::new(),
            help: None,
            link: None,
            approval: None,
            changed: None,
            message: String::new(),
            why: rule.map(|rule| rule.why),
            fix: rule.map(|rule| rule.fix).or(builtin.map(|_| scanners_fix)),
            source: None,
        }
    }

    pub(super) fn add(&mut self, Details { advice, extent, flow }: Details) {
        self.column = extent.column;
        self.end_line = extent.end_line;
        self.end_column = extent.end_column;
        let steps = flow.into_iter().map(|step| FlowStep {
            path: display_path(&step.file),
            line: step.line,
            column: step.column,
            message: step.message,
        });
        self.flow = steps.collect();

        let Some(advice) = advice else { return };
        self.cwes = advice.cwes.iter().map(|number| format!("CWE-{number}")).collect();
        self.weakness = self.weakness.take().or(self.cwes.first().cloned());
        self.help = advice.help.clone();
        // The text may have come in a stranger's bundle, so the reader's check is made again.
        self.link = advice.link.clone().filter(|link| web_link(link).as_ref() == Some(link));
        if self.help.is_some() && self.fix == Some(SCANNERS_FIX) {
            self.fix = None;
        }
    }
}
