//! Starting an assessment and running it, on this host.

use crate::{
    Assessment, Assize, Guard, Permission, Result, Run, Start,
    ops::{Operation, caller::Caller},
    run::Runner,
    stored::manifests::shared_manifest,
};

struct Assess {
    start: Start,
    run: Run,
}

impl Operation for Assess {
    const NEEDS: Permission = Permission::Start;
    type Answer = Assessment;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Assessment> {
        let begun = assize.begin(self.start).await?;
        let receipt = begun.receipt;
        let subject = receipt.assessment.state.plan.subject.digest;
        let work = |runner: Runner| async move {
            let id = &receipt.assessment.id;
            let base = runner.assize.open_base(id).await?;
            runner.assize.reopen_if_repeated(&receipt, base.as_ref().unwrap_or(id)).await?;
            runner.run(id, Guard::default()).await
        };
        let run = Run { just_stored: begun.just_stored, ..self.run };
        // The run and the closing would otherwise wait for these. The manifest is shared while held.
        let beside = assize.blocking(move |assize| {
            let manifest = shared_manifest(assize.store(), subject);
            assize.store().copy_log();
            manifest
        });
        tokio::join!(run.carry_out(assize, work), beside).0
    }
}

impl Assize {
    /// Starts an assessment and runs it. Repeated with its key, it continues the same
    /// assessment, and reopens the roles that were interrupted.
    pub async fn assess(&self, start: Start, run: Run) -> Result<Assessment> {
        self.call(Assess { start, run }).await
    }
}
