//! Running an assessment that has begun, on this host.

use crate::{
    Assessment, Assize, Guard, Permission, Result, Run,
    ops::{Operation, caller::Caller},
};

struct RunAssessment {
    id: String,
    run: Run,
    guard: Guard,
}

impl Operation for RunAssessment {
    const NEEDS: Permission = Permission::Start;
    type Answer = Assessment;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Assessment> {
        let Self { id, run, guard } = self;
        run.carry_out(assize, |runner| async move { runner.run(&id, guard).await }).await
    }
}

impl Assize {
    /// Runs the local roles and waits for the outside ones. It returns once the assessment is
    /// sealed, canceled, taken over or blocked, or once `run` says to stop.
    /// A change whose baseline is its base runs that first.
    pub async fn run(&self, id: &str, run: Run, guard: Guard) -> Result<Assessment> {
        self.call(RunAssessment { id: id.into(), run, guard }).await
    }
}
