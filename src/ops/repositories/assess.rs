//! A whole run of a registered repository, on this host.

use assize_governance::repository::Repository;

use crate::{
    Assessment, Assize, Guard, Permission, Result, Resume, Run, Start, Status,
    ops::{
        Operation,
        assessments::start::{Intent, StartAssessment},
        caller::Caller,
    },
    system::blocking,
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
        let repository = self.name.clone();
        let asked = StartAssessment { repository, review: self.review, ..Default::default() };
        let start = asked.resolved(assize, Intent::WholeRun, None).await?;
        let run = Run { local_only: true, ..self.run };
        match unfinished_twin(assize, &self.name, &start).await? {
            None => assize.assess(start, run).await,
            Some(twin) if twin.interrupted || twin.state == Status::Blocked => {
                if !twin.under_review.is_empty() {
                    return Ok(twin);
                }
                assize.resume(&twin.id, Resume::default(), Some(run), Guard::default()).await
            }
            Some(twin) => assize.run(&twin.id, run, Guard::default()).await,
        }
    }
}

/// The newest whole run, if it has not ended and is of the commit and the configuration that
/// `start` has. Going on with it keeps its finished work.
async fn unfinished_twin(assize: &Assize, name: &str, start: &Start) -> Result<Option<Assessment>> {
    let repository = &assize.folded::<Repository>(name).await?.state;
    let standing = &repository.standing;
    // Only a run that begins after a setback makes up for it.
    let newest = standing.running.last().filter(|_| standing.setback.is_none());
    let Some((id, place)) = newest.zip(repository.place.clone()) else { return Ok(None) };
    let state = &assize.load(id).await?.state;
    let is_recent = assize_recovery::now().since(state.created_at) < place.max_age_ms();
    let find_tip = move || {
        Ok(assize_analysis::tip(place.path.as_ref(), place.branch.as_deref(), place.fetch)?)
    };
    let tip = blocking(find_tip).await?.map(|tip| tip.commit);
    let is_twin = state.plan.repository.as_ref().is_some_and(|member| {
        (member.registration, member.config) == (repository.registration.0, start.config.digest)
    });
    let is_same_work = tip.is_some()
        && state.plan.subject.commit == tip
        && (state.plan.gate.review || !start.review);
    if !(is_twin && is_same_work && is_recent && state.is_open()) {
        return Ok(None);
    }
    assize.standing(id).await.map(Some)
}

impl Assize {
    /// Assesses the tip of a registered repository's own branch, after a fetch if it is registered
    /// so. It runs the local roles, and does not wait for outside ones. With `review`, blocking
    /// findings wait for [`decide_risk`](Self::decide_risk). It goes on with an unfinished run of the
    /// same commit and configuration, if that is the newest.
    pub async fn assess_repository(
        &self,
        name: &str,
        review: bool,
        run: Run,
    ) -> Result<Assessment> {
        self.call(AssessRepository { name: name.into(), review, run }).await
    }
}
