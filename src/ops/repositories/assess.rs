//! A whole run of a registered repository, on this host.

use crate::{
    Assessment, Assize, Permission, Result, Run,
    ops::{
        Operation,
        assessments::start::{Intent, StartAssessment},
        caller::Caller,
    },
};

/// Only the host may ask for it, since a [`Run`] sets the workers' variables.
struct AssessRepository {
    name: String,
    review: bool,
    run: Run,
}

impl Operation for AssessRepository {
    const NEEDS: Permission = Permission::Start;
    type Answer = Assessment;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Assessment> {
        let asked =
            StartAssessment { repository: self.name, review: self.review, ..Default::default() };
        let start = asked.resolved(assize, Intent::WholeRun).await?;
        assize.assess(start, Run { local_only: true, ..self.run }).await
    }
}

impl Assize {
    /// Assesses the tip of a registered repository's own branch, after a fetch if it is registered
    /// so. It runs the local roles, and does not wait for outside ones. With `review`, blocking
    /// findings wait for [`decide_risk`](Self::decide_risk).
    pub async fn assess_repository(
        &self,
        name: &str,
        review: bool,
        run: Run,
    ) -> Result<Assessment> {
        self.call(AssessRepository { name: name.into(), review, run }).await
    }
}
