//! Restoring a backup. All is done on a staged copy, which then takes the store's place at once.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use assize_governance::{
    lease::{self, Lease},
    token::{self, Token},
};
use assize_kernel::{Command, Digest, Event};
use assize_store::{
    files::{self, BACKUPS, DATABASE},
    migrations::{self, IoContext, Progress},
    now, sqlite,
};
use fs4::{FileExt, TryLockError};

use super::workspace::{self, WORK};
use crate::{
    Error,
    audit::{StoreChange, verify_store},
    ledger::{Ledger, Request, is_assessment, names},
};

#[derive(Debug)]
pub struct Restored {
    pub entries: u64,
    /// The attempts that were running when the backup was made.
    pub ended_attempts: u64,
    /// The folder with the database that was replaced.
    pub kept: Option<PathBuf>,
    /// Whether that database was of another store than the backup.
    pub other_store: bool,
}

pub fn restore(
    folder: &Path,
    backup: &Path,
    actor: &Arc<str>,
    progress: Progress,
) -> Result<Restored, Error> {
    // Closing the live database, after reading it as a backup, would drop SQLite's locks on it.
    if backup.canonicalize().at(backup)? == folder.join(DATABASE).canonicalize().unwrap_or_default()
    {
        return Err(Error::BadFile(backup.into(), "it is the store's own database".into()));
    }
    let lock = files::lock_file(folder, "store")?;
    match FileExt::try_lock(&lock) {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(assize_store::Error::InUse.into()),
        Err(TryLockError::Error(error)) => Err(error).at(folder)?,
    }
    let staging = folder.join(".assize-restoring");
    let _ = fs::remove_dir_all(&staging);
    let result = stage_and_swap(folder, &staging, backup, actor, progress);
    let _ = fs::remove_dir_all(&staging);
    result
}

fn stage_and_swap(
    folder: &Path,
    staging: &Path,
    backup: &Path,
    actor: &Arc<str>,
    progress: Progress,
) -> Result<Restored, Error> {
    let refuse = |why: String| Error::BadFile(backup.into(), why);
    let file = File::open(backup).at(backup)?;
    let digest: Digest = blake3::Hasher::new().update_reader(file).at(backup)?.finalize().into();
    files::private_folder(staging)?;
    let staged = staging.join(DATABASE);
    let copied = sqlite::connect_read_only(backup)
        .and_then(|connection| sqlite::inspect_file(&connection, backup))
        .and_then(|schema| match schema.version() {
            0 => Err(migrations::Error::Corrupt("it is empty".into())),
            _ => sqlite::back_up(backup, &staging.join("partial"), |_| staged.clone(), progress),
        });
    match copied {
        Err(migrations::Error::Corrupt(why)) => {
            return Err(refuse(format!("it is no sound backup: {why}")));
        }
        other => other?,
    };

    let ledger = Ledger::open(staging, progress)?;
    let audit = verify_store(ledger.store(), progress)?;
    if let Some(fault) = audit.faults.first() {
        return Err(refuse(format!("it does not verify: {fault}")));
    }
    let name = format!("replaced-{}", now().0);
    let keep = folder.join(BACKUPS).join(&name);
    let replaces = folder.join(DATABASE).exists();
    // A database that is too damaged to say whose it is may well be the reason for the restore.
    let id = ledger.store().schema().store_id();
    let other_store = sqlite::peek(folder).is_ok_and(|old| !["", id].contains(&old.store_id()));
    let change = StoreChange::Restored { backup: digest, kept: replaces.then_some(name) };
    let ended_attempts = revoke(&ledger, actor.clone(), change)?;
    drop(ledger);

    // The history of an older backup now names the backups of its migration.
    let backups = folder.join(BACKUPS);
    for made in fs::read_dir(staging.join(BACKUPS)).into_iter().flatten().flatten() {
        files::private_folder(&backups)?;
        fs::rename(made.path(), backups.join(made.file_name())).at(&made.path())?;
        files::sync_folder(&backups)?;
    }
    // Attempts' ids will be given out again, and must not find their namesakes' copies.
    // The store's folder may have other uses, so only what Assize put there goes.
    for copies in fs::read_dir(folder.join(WORK)).into_iter().flatten().flatten() {
        if copies.file_name().to_str().is_some_and(is_assessment) {
            workspace::remove_copy(&copies.path()).at(&copies.path())?;
        }
    }
    sqlite::swap(folder, &staged, &keep)?;
    Ok(Restored {
        entries: audit.entries,
        ended_attempts,
        kept: replaces.then_some(keep),
        other_store,
    })
}

/// Ends every right that was live in the backup, and gives the number of attempts ended.
fn revoke(ledger: &Ledger, actor: Arc<str>, change: StoreChange) -> Result<u64, Error> {
    ledger.write_blocking(move |session| {
        let mut ended = 0;
        for id in session.writer.unfinished()? {
            ended += session.load(&id)?.state.running().count() as u64;
            session.execute(&id, Request::new(&actor, Command::Revoke))?;
        }
        for name in names::<Token>(session.writer)? {
            if !session.folded::<Token>(&name)?.state.revoked {
                let revoked = Event::new(now(), &actor, token::TokenChange::Revoked {});
                session.extend::<Token>(&name, revoked, None)?;
            }
        }
        for id in names::<Lease>(session.writer)? {
            if session.folded::<Lease>(&id)?.state.end(now()).is_none() {
                session.extend::<Lease>(
                    &id,
                    Event::new(now(), &actor, lease::LeaseChange::Revoked {}),
                    None,
                )?;
            }
        }
        // Those processes may be the live workers of the store that was backed up.
        session.writer.forget_workers()?;
        change.append(session.writer, &actor)?;
        Ok(ended)
    })
}
