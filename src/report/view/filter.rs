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
    /// A part of the rule, the path or the message.
    pub text: Option<String>,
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
                text: None
            }
        )
    }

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
