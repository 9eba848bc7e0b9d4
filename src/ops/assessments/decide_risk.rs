//! A person's decision on a finding that waits in a risk review.

use std::collections::BTreeSet;

use assize_kernel::{Acceptance, Command, RiskDecision};
use assize_recovery::{Request, Session};
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::finding_id;
use crate::{
    Assessment, Assize, Error, ErrorCode, Expiry, Guard, Permission, Result,
    error::Advice,
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    text::time::ExpiryText,
};

/// Findings in one decision.
const MOST_AT_ONCE: usize = 1000;

/// Accepts or denies a finding that waits in a risk review. The last decision seals.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DecideRisk {
    /// The assessment's id.
    id: String,
    /// The finding's id, such as `c1.3`.
    finding: String,
    /// Further findings that get the same decision. Either all of them do, or none.
    #[serde(default)]
    also: Vec<String>,
    decision: Choice,
    /// Why, for the journal.
    reason: String,
    /// When an acceptance ends: a time such as `7d`, a date (UTC) or an instant.
    expires: Option<String>,
    /// What limits an accepted risk meanwhile.
    #[serde(default)]
    controls: Vec<String>,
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
        let finding = finding_id(&self.finding)?;
        let mut also =
            self.also.iter().map(|it| finding_id(it)).collect::<Result<BTreeSet<_>>>()?;
        also.remove(&finding);
        if also.len() >= MOST_AT_ONCE {
            let why = format!("one decision may be for {MOST_AT_ONCE} findings");
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        // A length of time is digested as it was given, so that a repeat is the same request.
        let mut digest = digest_of(&("risk", finding, &decision))?;
        if !also.is_empty() {
            digest = digest_of(&(digest, &also))?;
        }
        let breaks_glass = assize.is_authenticated() && assize.may(Permission::BreakGlass);
        let accepted = decision.accepted.map(|(expiry, controls)| {
            let approver = breaks_glass.then(|| assize.actor.to_string());
            Acceptance { expires: expiry.time(), controls, approver }
        });
        let decision = RiskDecision { reason: decision.reason, accepted };
        let request =
            |finding| assize.request(Command::DecideRisk { finding, decision: decision.clone() });
        let others: Vec<Request> = also.into_iter().map(request).collect();

        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        let first = assize.guarded(request(finding), id.as_bytes(), guard, digest)?;
        let scope = Scope::of(&id, first.idempotency);
        let stream = id.clone();
        let decide_all = move |session: &Session| {
            let receipt = session.execute(&stream, first)?;
            let others = others.into_iter().filter(|_| receipt.changed).collect::<Vec<_>>();
            others.into_iter().try_fold(receipt, |_, next| session.execute(&stream, next))
        };
        let receipt = assize.ledger.write(scope, decide_all).await.map_err(|refused| {
            let error = Error::from(refused);
            let is_sealed = error.advice() == Some(Advice::ReadVerdict);
            if is_sealed { error.advising(Advice::StartReview) } else { error }
        })?;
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
        self.decide_risks(id, &[finding.into()], decision, guard).await
    }

    /// Like [`decide_risk`](Self::decide_risk), for several findings. Either all are decided, or none.
    pub async fn decide_risks(
        &self,
        id: &str,
        findings: &[String],
        decision: Decision,
        guard: Guard,
    ) -> Result<Assessment> {
        self.call(DecideRisk::new(id, findings, decision, guard)?).await
    }
}

impl DecideRisk {
    pub(crate) fn new(
        id: &str,
        findings: &[String],
        decision: Decision,
        guard: Guard,
    ) -> Result<Self> {
        let (finding, also) =
            findings.split_first().ok_or_else(|| Error::invalid("no finding is named"))?;
        let (expires, controls) = decision.accepted.unzip();
        Ok(Self {
            id: id.into(),
            finding: finding.clone(),
            also: also.into(),
            decision: if expires.is_some() { Choice::Accept } else { Choice::Deny },
            reason: decision.reason,
            expires: expires.map(|expiry| ExpiryText(expiry).into()),
            controls: controls.unwrap_or_default(),
            expect_revision: guard.expect_revision,
            idempotency_key: guard.key,
        })
    }
}
