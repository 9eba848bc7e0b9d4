//! Reporting how an agent did.

use assize_governance::trust::{self, Conduct, Record};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, Permission, Result,
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    report::view::Signal,
};

assize_kernel::named! {
    /// How an agent did.
    pub enum Outcome {
        Success = "success",
        Failure = "failure",
        /// It broke a rule, which counts as a failure.
        Violation = "violation",
        /// It is journaled, and changes no score.
        Neutral = "neutral",
    }
}

/// Reports how an agent did. A success adds 2 to its score, and a failure takes 20.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReportAgent {
    pub(crate) id: String,
    pub(crate) outcome: Outcome,
    /// Where the report comes from and why, for the journal.
    pub(crate) source: String,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for ReportAgent {
    const NEEDS: Permission = Permission::Risk;
    type Answer = Signal;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Signal> {
        let Self { id, outcome, source, idempotency_key } = self;
        let success = outcome == Outcome::Success;
        let failure = matches!(outcome, Outcome::Failure | Outcome::Violation);
        if success {
            refuse_a_role("reports a success")?;
            trust::check_reporter(&id, &assize.actor)?;
        }
        let digest =
            digest_of(&(if success || failure { "signal" } else { "neutral" }, success, &source))?;
        let signal =
            move |agent: &trust::Agent, _| agent.signal(success.into(), failure.into(), &source);
        let (Record { standing, entry }, _) =
            assize.record_conduct(&id, idempotency_key.as_deref(), digest, signal).await?;
        let Conduct::Signal { score_before, .. } = entry else {
            return Err(Error::internal("it is no report"));
        };
        let (tier, tier_name) = standing.tier();
        Ok(Signal { score_before, score: standing.score, tier, tier_name })
    }
}

impl Assize {
    /// Adds 2 to an agent's score for a success, or takes 20 for a failure.
    pub async fn report_agent(
        &self,
        id: &str,
        success: bool,
        source: &str,
        key: Option<&str>,
    ) -> Result<Signal> {
        self.call(ReportAgent {
            id: id.into(),
            outcome: if success { Outcome::Success } else { Outcome::Failure },
            source: source.into(),
            idempotency_key: key.map(String::from),
        })
        .await
    }
}
