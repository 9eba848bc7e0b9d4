//! Reading all of an assessment's findings, or those that are named.

use assize_recovery as recovery;
use serde::{Deserialize, Serialize};

use super::finding_id;
use crate::{
    Assize, Error, ErrorCode, Finding, Permission, Result,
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

/// Some findings of an assessment, by their ids.
pub(crate) struct NamedFindings {
    pub(crate) id: String,
    pub(crate) findings: Vec<String>,
}

impl Operation for NamedFindings {
    const NEEDS: Permission = Permission::Read;
    type Answer = Vec<Finding>;

    async fn run(self, caller: &Caller) -> Result<Vec<Finding>> {
        let discloses = caller.discloses;
        let read = move |assize: &Assize, id: String| {
            assize.store().read(|reader| {
                let assessment = assize.ledger.load(reader, &id)?;
                let stored = view::StoredFindings::read(reader, &assessment)?;
                let list = stored.list(&assessment.state, recovery::now());
                let mut findings = Vec::new();
                for name in &self.findings {
                    let absent =
                        || Error::new(ErrorCode::NotFound, format!("there is no finding `{name}`"));
                    findings.push(list.get(finding_id(name)?).ok_or_else(absent)?);
                }
                if discloses {
                    view::add_source(reader, &assessment, &mut findings, 1)?;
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
