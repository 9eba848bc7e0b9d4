//! Putting a backup in a store's place. Nothing may have the store open, so it has no caller.

use std::path::PathBuf;

use assize_recovery as recovery;

use crate::{
    Assize, Error, Location, Notice, Restored, Result, handle::local_actor, system::blocking,
};

impl Assize {
    /// Verifies a backup and puts it in place of a store in a folder, which nothing may have
    /// open. It keeps the database that it replaces, and revives no right.
    pub async fn restore(
        location: impl Into<Location>,
        backup: impl Into<PathBuf>,
        observer: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Restored> {
        let backup = backup.into();
        let Some(folder) = location.into().checked()?.as_folder().map(PathBuf::from) else {
            let error = Error::invalid("a backup is not restored over a PostgreSQL store");
            return Err(error
                .with_hint("restore it into a folder, and copy that store to an empty database"));
        };
        blocking(move || {
            let progress =
                |step: &str, done, total| observer(Notice::Progress { step, done, total });
            let recovery::Restored { entries, ended_attempts, kept, other_store } =
                recovery::restore(&folder, &backup, &local_actor(), &progress)?;
            Ok(Restored { entries, ended_attempts, kept, other_store })
        })
        .await
    }
}
