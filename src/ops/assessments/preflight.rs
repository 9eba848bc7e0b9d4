//! Saying what a start would do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::start::{Intent, StartAssessment};
use crate::{
    Assize, Permission, Preflight, Result, Start,
    ops::{Operation, caller::Caller},
};

/// Only the host may ask for it, since a [`Start`] has paths and commands.
struct PreflightOnHost(Start);

impl Operation for PreflightOnHost {
    const NEEDS: Permission = Permission::Start;
    type Answer = Preflight;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Preflight> {
        assize.rehearse(self.0).await
    }
}

impl Assize {
    /// Says what a start would run, or why it cannot. It stores nothing.
    pub async fn preflight(&self, start: Start) -> Result<Preflight> {
        self.call(PreflightOnHost(start)).await
    }
}

/// Says what a start with these options would run, or why it cannot. It stores nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct RunPreflight(pub(crate) StartAssessment);

impl Operation for RunPreflight {
    const NEEDS: Permission = Permission::Start;
    type Answer = Preflight;

    async fn run(self, caller: &Caller) -> Result<Preflight> {
        let start = self.0.resolved(&caller.assize, Intent::Preflight, None).await?;
        caller.heavy(caller.assize.preflight(start)).await
    }
}
