//! Ending a risk acceptance early.

use assize_governance::repository::{Repository, RepositoryChange};
use assize_recovery as recovery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, ErrorCode, ListedWaiver, Permission, Result,
    ops::{Operation, assessments::finding_id, caller::Caller},
};

/// Withdraws the acceptance of a finding's risk in its registered repository. No later seal relies on it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WithdrawRisk {
    /// The id of an assessment that shows the finding as accepted.
    pub(crate) id: String,
    /// The finding's id there, such as `c1.3`.
    pub(crate) finding: String,
    /// Why, for the journal.
    pub(crate) reason: String,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

impl Operation for WithdrawRisk {
    const NEEDS: Permission = Permission::Risk;
    type Answer = ListedWaiver;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<ListedWaiver> {
        let shown_in = assize.load(&self.id).await?;
        let id = finding_id(&self.finding)?;
        let absent =
            || Error::new(ErrorCode::NotFound, format!("finding `{id}` has no acceptance"));
        let decided = shown_in.state.decisions.get(&id).ok_or_else(absent)?;
        let Some(member) = &shown_in.state.plan.repository else {
            let why = "only an acceptance in a registered repository can be withdrawn";
            return Err(Error::invalid(why));
        };
        let assessment = decided.assessment.as_ref().unwrap_or(&shown_in.id);
        let finding = decided.finding;
        let change = RepositoryChange::Withdrawn {
            assessment: assessment.clone(),
            finding,
            reason: self.reason,
        };
        let key = self.idempotency_key.as_deref();
        let repository = &assize.change::<Repository>(&member.name, change, key).await?.state;
        let risk = &repository.risks[repository.find(assessment, finding).ok_or_else(absent)?];
        ListedWaiver::of_risk(&member.name, risk, recovery::now()).ok_or_else(absent)
    }
}

impl Assize {
    /// Withdraws the acceptance that an assessment shows for a finding. Sealed verdicts stay as they
    /// are, and no later seal relies on it.
    pub async fn withdraw_risk(
        &self,
        id: &str,
        finding: &str,
        reason: &str,
        key: Option<&str>,
    ) -> Result<ListedWaiver> {
        self.call(WithdrawRisk {
            id: id.into(),
            finding: finding.into(),
            reason: reason.into(),
            idempotency_key: key.map(String::from),
        })
        .await
    }
}
