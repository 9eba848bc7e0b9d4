//! Reporting how an agent did.

use assize_governance::trust::{self, Conduct, Record};
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, Permission, Result,
    handle::{digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    report::view::Signal,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct ReportAgent {
    id: String,
    success: bool,
    source: String,
    idempotency_key: Option<String>,
}

impl Operation for ReportAgent {
    const NEEDS: Permission = Permission::Risk;
    type Answer = Signal;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Signal> {
        let Self { id, success, source, idempotency_key } = self;
        if success {
            refuse_a_role("reports a success")?;
            trust::check_reporter(&id, &assize.actor)?;
        }
        let digest = digest_of(&("signal", success, &source))?;
        let signal =
            move |agent: &trust::Agent, _| agent.signal(success.into(), (!success).into(), &source);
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
            success,
            source: source.into(),
            idempotency_key: key.map(String::from),
        })
        .await
    }
}
