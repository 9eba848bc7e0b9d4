//! Saying what opening a store would migrate. It needs no open store, and so has no caller.

use assize_store::migrations;

use crate::{Assize, Location, MigrationPlan, Result, system::blocking};

impl Assize {
    /// Whether it was [opened to read](Self::open_to_read), and is older than this build.
    pub fn needs_migration(&self) -> bool {
        self.store().schema().version() < migrations::VERSION
    }

    /// What opening a store would migrate. It creates and changes nothing.
    pub async fn plan_migration(location: impl Into<Location>) -> Result<MigrationPlan> {
        let location = location.into().checked()?;
        blocking(move || {
            Ok(MigrationPlan { from: location.peek()?.version(), to: migrations::VERSION })
        })
        .await
    }
}
