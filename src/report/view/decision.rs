//! A person's decision on a finding, and where that finding was first seen.

use assize_kernel as kernel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Timestamp, text::time::timestamp};

/// The whole run of its repository that first had a finding.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FirstSeen {
    /// That assessment, or the finding's own if it is new.
    pub assessment: String,
    /// When that began.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
}

/// A decision in a risk review.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Decided {
    /// Whether the risk was accepted. If not, it was denied.
    pub accepted: bool,
    /// Who decided: one actor, or both approvers of a CRITICAL risk.
    pub by: Vec<String>,
    /// When.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
    /// Why.
    pub reason: String,
    /// When an acceptance ends, or ended.
    #[schemars(with = "Option<String>")]
    #[serde(serialize_with = "crate::text::time::write_optional")]
    pub expires: Option<Timestamp>,
    /// What limits an accepted risk meanwhile.
    pub controls: Vec<String>,
    /// The assessment in whose review it was made.
    pub assessment: String,
    /// The finding's id there.
    pub finding: String,
    /// Set if the acceptance was ended early.
    pub withdrawn: Option<Withdrawal>,
}

/// The early end of an acceptance.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Withdrawal {
    /// Who withdrew it.
    pub by: String,
    /// When.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
    /// Why.
    pub reason: String,
}

impl Decided {
    /// `own_id` is that of the assessment whose state has the decision.
    pub(crate) fn new(decided: &kernel::Decided, own_id: &str) -> Self {
        let terms = decided.decision.accepted.as_ref();
        let withdrawal = |it: &kernel::Withdrawal| Withdrawal {
            by: it.by.clone(),
            at: timestamp(it.at),
            reason: it.reason.clone(),
        };
        Self {
            accepted: terms.is_some(),
            by: decided.by.clone(),
            at: timestamp(decided.at),
            reason: decided.decision.reason.clone(),
            expires: terms.map(|terms| timestamp(terms.expires)),
            controls: terms.map(|terms| terms.controls.clone()).unwrap_or_default(),
            assessment: decided.assessment.as_deref().unwrap_or(own_id).into(),
            finding: decided.finding.to_string(),
            withdrawn: decided.withdrawn.as_ref().map(withdrawal),
        }
    }

    /// Who decided what and why, with the expiry, the controls and any withdrawal.
    pub(crate) fn words(&self) -> String {
        let (by, reason) = (self.by.join(" and "), &self.reason);
        let Some(expires) = self.expires else { return format!("denied by {by}: {reason}") };
        let (until, controls) = (expires.strftime("%F %R UTC"), self.controls.join("; "));
        let words = format!("accepted by {by} until {until}: {reason} (controls: {controls})");
        match &self.withdrawn {
            Some(Withdrawal { by, reason, .. }) => {
                format!("{words}, and withdrawn by {by}: {reason}")
            }
            None => words,
        }
    }
}
