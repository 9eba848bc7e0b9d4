//! A person's decision on a finding that waits in a risk review.

use std::{str::FromStr, time::Duration};

use assize_kernel::{Acceptance, CandidateId, Command, RiskDecision, Time};
use serde::Serialize;

use super::{control::digest_of, tokens::refuse_a_role};
use crate::{
    Assessment, Assize, Error, ErrorCode, Guard, Permission, Result, Timestamp, parse, view,
};

/// When something that is granted ends.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub enum Expiry {
    /// At this instant.
    At(Timestamp),
    /// This long after it is granted.
    After(Duration),
}

impl Expiry {
    pub(crate) fn time(self) -> Time {
        match self {
            Self::At(instant) => view::time(instant),
            Self::After(length) => assize_recovery::now().plus(parse::millis(length)),
        }
    }
}

/// A length of time, an instant, or the end of a date in UTC.
impl FromStr for Expiry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let expected = "expected a length of time such as 7d, or a date such as 2027-01-31";
        let read = parse::until_time(text).map(Self::At);
        read.or_else(|_| parse::duration(text).map(Self::After))
            .map_err(|_| Error::invalid(expected))
    }
}

/// One final decision on a finding.
#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    reason: String,
    accepted: Option<(Expiry, Vec<String>)>,
}

impl Decision {
    /// Lets the finding through until `expires`, given these compensating controls.
    pub fn accept(reason: impl Into<String>, expires: Expiry, controls: Vec<String>) -> Self {
        Self { reason: reason.into(), accepted: Some((expires, controls)) }
    }

    /// Keeps the finding blocking.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), accepted: None }
    }
}

impl Assize {
    /// Decides a finding that is under review. The last decision seals the assessment.
    /// It is refused where `ASSIZE_FENCE` is set, since a role may not excuse what it finds.
    pub async fn decide_risk(
        &self,
        id: &str,
        finding: &str,
        decision: Decision,
        guard: Guard,
    ) -> Result<Assessment> {
        self.require(Permission::Risk)?;
        refuse_a_role("decides risks")?;
        let id = self.resolve(id).await?;
        let finding: CandidateId = finding.parse().map_err(|cause| {
            Error::new(ErrorCode::NotFound, format!("there is no finding `{finding}`: {cause}"))
        })?;
        // A length of time is digested as it was given, so that a repeat is the same request.
        let digest = digest_of(&("risk", finding, &decision))?;
        let breaks_glass = self.is_authenticated() && self.may(Permission::BreakGlass);
        let accepted = decision.accepted.map(|(expiry, controls)| {
            let approver = breaks_glass.then(|| self.actor.to_string());
            Acceptance { expires: expiry.time(), controls, approver }
        });
        let decision = RiskDecision { reason: decision.reason, accepted };
        let request = self.request(Command::DecideRisk { finding, decision });
        let request = self.guarded(request, id.as_bytes(), guard, digest)?;
        let receipt = self.ledger.execute(&id, request).await?;
        self.remove_copies(self.advance(receipt.assessment).await?).await?;
        self.status(&id).await
    }
}
