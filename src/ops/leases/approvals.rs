//! Listing the requests that wait for approval.

use std::{cmp::Reverse, collections::BTreeSet};

use assize_governance::{Fold, lease};
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    effects::{Lease, Pending},
    ops::{Operation, caller::Caller},
    report::redact::verbatim,
};

/// The newest requests for approval, among which those that still wait are looked for.
const ASKS_SEARCHED: usize = 2000;
/// A caller on the host gets them all.
const MOST_SERVED: usize = 100;

/// Lists the newest hundred requests that wait for approval.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListApprovals {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Approvals {
    pub(crate) pending: Vec<Pending>,
}

verbatim!(Approvals);

impl Operation for ListApprovals {
    const NEEDS: Permission = Permission::Read;
    type Answer = Approvals;

    async fn run(self, Caller { assize, host, .. }: &Caller) -> Result<Approvals> {
        let mut pending =
            assize.blocking(|assize| assize.store().read(|reader| waiting(assize, reader))).await?;
        pending.sort_by_key(|request| Reverse(request.at));
        if host.is_some() {
            pending.truncate(MOST_SERVED);
        }
        Ok(Approvals { pending })
    }
}

fn waiting(assize: &Assize, reader: &Reader) -> Result<Vec<Pending>> {
    let mut pending = Vec::new();
    for stream in BTreeSet::from_iter(reader.asking(ASKS_SEARCHED)?) {
        let id = stream.strip_prefix(lease::Lease::PREFIX).unwrap_or_default();
        pending.extend(Lease::new(assize, reader, id)?.pending);
    }
    Ok(pending)
}

impl Assize {
    /// The requests of all leases that wait for approval, newest first.
    pub async fn pending_approvals(&self) -> Result<Vec<Pending>> {
        Ok(self.call(ListApprovals {}).await?.pending)
    }
}
