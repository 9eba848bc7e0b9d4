//! Choosing among findings.

use crate::{Finding, FindingState, Severity};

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
    /// An id, a `path:line`, or a part of the rule, the path or the message. Case and outer spaces
    /// do not count.
    pub text: Option<String>,
    /// Only those that block, and that no review of this assessment has decided.
    pub undecided: bool,
    /// Only those that no earlier whole run of the repository had.
    pub new: bool,
}

impl FindingFilter {
    /// Whether it gives nothing, so that every finding passes.
    pub(crate) fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                blocking: false,
                severity: None,
                state: None,
                rule: None,
                policy: None,
                text: None,
                undecided: false,
                new: false
            }
        )
    }

    /// Like [`matches`](Self::matches), and it also knows what is new or undecided in the
    /// assessment with this id.
    pub fn matches_in(&self, assessment: &str, finding: &Finding) -> bool {
        let is_new = finding.first_seen.as_ref().is_some_and(|it| it.assessment == assessment);
        let is_decided = finding.decision.as_ref().is_some_and(|it| it.assessment == assessment);
        (is_new || !self.new)
            && ((finding.blocking && !is_decided) || !self.undecided)
            && self.matches(finding)
    }

    /// Whether a finding passes all but `undecided` and `new`.
    pub fn matches(&self, finding: &Finding) -> bool {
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
            && self
                .text
                .as_ref()
                .is_none_or(|text| is_found_by(&text.trim().to_lowercase(), finding))
    }
}

/// `wanted` is in lower case.
fn is_found_by(wanted: &str, finding: &Finding) -> bool {
    /// Fewer digits of a fingerprint would match by chance.
    const SHORTEST_PRINT: usize = 8;
    // A page shows what is between backticks as code, so text that is copied from it has none.
    let plain = |text: &str| text.to_lowercase().replace('`', "");
    let texts = [finding.name(), finding.path.as_deref().unwrap_or_default(), &finding.message];
    // Line 1 must not find line 12.
    let place = finding.place().unwrap_or_default().to_lowercase() + ":";
    wanted == finding.id
        || (wanted.len() >= SHORTEST_PRINT && finding.fingerprint.starts_with(wanted))
        || (wanted.contains(':') && place.contains(&format!("{}:", wanted.trim_end_matches(':'))))
        || texts.iter().any(|text| plain(text).contains(&plain(wanted)))
}
