//! Comparing the findings of two assessments.

use assize_recovery as recovery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Diff, Permission, Result,
    ops::{Operation, caller::Caller},
};

/// Says which findings are new, fixed and unchanged since an older assessment.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Compare {
    /// The newer assessment's id.
    pub(crate) id: String,
    /// The older assessment's id.
    pub(crate) old: String,
}

impl Operation for Compare {
    const NEEDS: Permission = Permission::Read;
    type Answer = Diff;

    async fn run(self, caller: &Caller) -> Result<Diff> {
        let assize = &caller.assize;
        let work = async {
            let old = assize.load(&self.old).await?;
            let new = assize.load(&self.id).await?;
            let compare = move |assize: &Assize| {
                assize.store().read(|reader| Diff::new(reader, &old, &new, recovery::now()))
            };
            assize.blocking(compare).await
        };
        caller.heavy(work).await
    }
}

impl Assize {
    /// Compares the findings of two assessments.
    pub async fn diff(&self, old: &str, new: &str) -> Result<Diff> {
        self.call(Compare { id: new.into(), old: old.into() }).await
    }
}
