//! Erasing old source and text.

use std::time::{Duration, SystemTime};

use assize_recovery as recovery;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Pruned, Result, Timestamp,
    ops::{Operation, caller::Caller},
    stored::uploads,
    text::time,
};

#[derive(Serialize, Deserialize)]
struct Prune {
    before: Timestamp,
    dry_run: bool,
}

impl Operation for Prune {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Pruned;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Pruned> {
        let Self { before, dry_run } = self;
        assize.free_disk().await?;
        let work = move |assize: &Assize| {
            let recovery::Pruned { assessments, leases, blobs, bytes, backups, backups_left } =
                recovery::prune(
                    assize.store(),
                    time::of(before),
                    dry_run,
                    &assize.actor,
                    &assize.progress(),
                )?;
            if !dry_run {
                let since_epoch = Duration::try_from(before.as_duration()).unwrap_or_default();
                uploads::forget_before(assize.folder(), SystemTime::UNIX_EPOCH + since_epoch)?;
            }
            Ok(Pruned { dry_run, assessments, leases, blobs, bytes, backups, backups_left })
        };
        assize.blocking(work).await
    }
}

impl Assize {
    /// Erases the source, reports and text that only assessments which ended before `before`
    /// cite, the requests and responses of leases that ended before then, and older migration
    /// backups. Their journals and verdicts still verify.
    pub async fn prune(&self, before: Timestamp, dry_run: bool) -> Result<Pruned> {
        self.call(Prune { before, dry_run }).await
    }
}
