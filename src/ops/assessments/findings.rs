//! Reading all of an assessment's findings.

use assize_recovery as recovery;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Finding, Permission, Result,
    ops::{Operation, caller::Caller},
    report::view,
};

#[derive(Serialize, Deserialize)]
struct AllFindings {
    id: String,
    with_source: bool,
}

impl Operation for AllFindings {
    const NEEDS: Permission = Permission::Read;
    type Answer = Vec<Finding>;

    async fn run(self, caller: &Caller) -> Result<Vec<Finding>> {
        let with_source = self.with_source && caller.discloses;
        let read = move |assize: &Assize, id: String| {
            assize.store().read(|reader| {
                let assessment = assize.ledger.load(reader, &id)?;
                let mut findings = view::findings(reader, &assessment, recovery::now())?;
                if with_source {
                    view::add_source(reader, &assessment, &mut findings, 0)?;
                }
                Ok(findings)
            })
        };
        caller.assize.with_id(&self.id, read).await
    }
}

impl Assize {
    /// Every finding: rejected, unresolved and waived ones too.
    pub async fn findings(&self, id: &str) -> Result<Vec<Finding>> {
        self.call(AllFindings { id: id.into(), with_source: false }).await
    }

    /// Like [`findings`](Self::findings), each with its line of source if that may be shown.
    pub async fn findings_with_source(&self, id: &str) -> Result<Vec<Finding>> {
        self.call(AllFindings { id: id.into(), with_source: true }).await
    }
}
