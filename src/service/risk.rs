//! A person's decision on a finding that waits in a risk review.

use std::{str::FromStr, time::Duration};

use assize_kernel::{Acceptance, CandidateId, Command, RiskDecision};
use serde::Serialize;

use super::control::digest_of;
use crate::{Assessment, Assize, Error, ErrorCode, Guard, Result, Timestamp, parse, view};

/// When an acceptance ends.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub enum Expiry {
    /// At this instant.
    At(Timestamp),
    /// This long after the decision.
    After(Duration),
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
        if std::env::var_os("ASSIZE_FENCE").is_some() {
            let why = "people decide risks, and ASSIZE_FENCE shows that this is a role";
            return Err(Error::new(ErrorCode::Unauthorized, why));
        }
        let id = self.resolve(id).await?;
        let finding: CandidateId = finding.parse().map_err(|cause| {
            Error::new(ErrorCode::NotFound, format!("there is no finding `{finding}`: {cause}"))
        })?;
        // A length of time is digested as it was given, so that a repeat is the same request.
        let digest = digest_of(&("risk", finding, &decision))?;
        let accepted = decision.accepted.map(|(expiry, controls)| {
            let expires = match expiry {
                Expiry::At(instant) => view::time(instant),
                Expiry::After(length) => assize_recovery::now().plus(parse::millis(length)),
            };
            Acceptance { expires, controls }
        });
        let decision = RiskDecision { reason: decision.reason, accepted };
        let request = self.request(Command::DecideRisk { finding, decision });
        let request = self.guarded(request, id.as_bytes(), guard, digest);
        let receipt = self.ledger.execute(&id, request).await?;
        self.remove_copies(self.advance(receipt.assessment).await?).await?;
        self.status(&id).await
    }
}
