//! A person's decision on a finding that waits in a risk review.

use assize_kernel::{Acceptance, CandidateId, Command, RiskDecision};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assessment, Assize, Error, ErrorCode, Expiry, Guard, Permission, Result,
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    text::time::ExpiryText,
};

/// Accepts or denies a finding that waits in a risk review. The last decision seals.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DecideRisk {
    /// The assessment's id.
    id: String,
    /// The finding's id, such as `c1.3`.
    finding: String,
    decision: Choice,
    /// Why, for the journal.
    reason: String,
    /// When an acceptance ends: a time such as `7d`, a date (UTC) or an instant.
    expires: Option<String>,
    /// What limits an accepted risk meanwhile.
    #[serde(default)]
    pub(crate) controls: Vec<String>,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Accept,
    Deny,
}

impl Operation for DecideRisk {
    const NEEDS: Permission = Permission::Risk;
    type Answer = Assessment;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Assessment> {
        let decision = match (self.decision, self.expires) {
            (Choice::Deny, _) => Decision::deny(self.reason),
            (Choice::Accept, Some(end)) => {
                Decision::accept(self.reason, end.parse()?, self.controls)
            }
            (Choice::Accept, None) => return Err(Error::invalid("an acceptance needs an expiry")),
        };
        refuse_a_role("decides risks")?;
        let id = assize.resolve(&self.id).await?;
        let finding: CandidateId = self.finding.parse().map_err(|cause| {
            Error::new(
                ErrorCode::NotFound,
                format!("there is no finding `{}`: {cause}", self.finding),
            )
        })?;
        // A length of time is digested as it was given, so that a repeat is the same request.
        let digest = digest_of(&("risk", finding, &decision))?;
        let breaks_glass = assize.is_authenticated() && assize.may(Permission::BreakGlass);
        let accepted = decision.accepted.map(|(expiry, controls)| {
            let approver = breaks_glass.then(|| assize.actor.to_string());
            Acceptance { expires: expiry.time(), controls, approver }
        });
        let decision = RiskDecision { reason: decision.reason, accepted };
        let request = assize.request(Command::DecideRisk { finding, decision });

        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        let request = assize.guarded(request, id.as_bytes(), guard, digest)?;
        let receipt = assize.ledger.execute(&id, request).await?;
        assize.remove_copies(assize.advance(receipt.assessment).await?).await?;
        assize.standing(&id).await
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
        let (expires, controls) = decision.accepted.unzip();
        self.call(DecideRisk {
            id: id.into(),
            finding: finding.into(),
            decision: if expires.is_some() { Choice::Accept } else { Choice::Deny },
            reason: decision.reason,
            expires: expires.map(|expiry| ExpiryText(expiry).into()),
            controls: controls.unwrap_or_default(),
            expect_revision: guard.expect_revision,
            idempotency_key: guard.key,
        })
        .await
    }
}
