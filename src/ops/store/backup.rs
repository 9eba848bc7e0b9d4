//! Backing the store up.

use std::path::PathBuf;

use assize_store::files;

use super::require_no_fault;
use crate::{
    Assize, Backup, Error, Permission, Result,
    handle::Outside,
    ops::{Operation, caller::Caller},
};

/// Only the host may ask for it, since it names a file.
struct BackUp(PathBuf);

impl Operation for BackUp {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Backup;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Backup> {
        assize.blocking(move |assize| write(assize, self.0)).await
    }
}

fn write(assize: &Assize, path: PathBuf) -> Result<Backup> {
    let (staged, target) = Outside(assize.folder()).stage(&path)?;
    let staged = staged.into_temp_path();
    let copy = assize.store().back_up(&staged, &assize.progress())?;
    // The copy has the store's rows, so it replays if the store does. One that could not be
    // restored must not replace an earlier backup.
    require_no_fault(assize, "no backup was written")?;
    staged.persist(&target).map_err(|failure| Error::file("write", &path, failure.error))?;
    files::sync_folder(target.parent().unwrap_or(&target))?;
    Ok(Backup { path, digest: copy.digest().into() })
}

impl Assize {
    /// Copies the database beside any live writers, and verifies the copy.
    pub async fn back_up(&self, path: impl Into<PathBuf>) -> Result<Backup> {
        self.call(BackUp(path.into())).await
    }
}
