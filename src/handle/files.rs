//! Files that a caller asks for. Each appears whole or not at all, and never over the store.

use std::{
    fs::{File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use assize_store::files::{BACKUPS, DATABASE, sync_folder};
use tempfile::{Builder, NamedTempFile};

use crate::{Error, Result, stored::uploads::UPLOADS, system::TEMPORARY};

/// The names that the store keeps for itself in its folder.
const RESERVED: [&str; 6] =
    [DATABASE, "signing.key", "locks", "work", UPLOADS, ".assize-restoring"];

/// All places but the own files of the store in this folder.
pub(crate) struct Outside<'a>(pub(crate) &'a Path);

impl Outside<'_> {
    /// A file that `is_private` is for its owner alone, as the store is.
    pub(crate) fn write_file<T>(
        &self,
        path: &Path,
        is_private: bool,
        write: impl FnOnce(&mut dyn Write) -> Result<T>,
    ) -> Result<T> {
        let failed = |cause| Error::file("write", path, cause);
        let fill = |file: &File| {
            let mut out = BufWriter::new(file);
            let value = write(&mut out)?;
            out.flush().map(|()| value).map_err(failed)
        };
        // A pipe or a device must be written to, not replaced.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return fill(&File::create(path).map_err(failed)?);
        }
        let (staged, target) = self.stage(path)?;
        if is_private {
            staged.as_file().set_permissions(Permissions::from_mode(0o600)).map_err(failed)?;
        }
        let value = fill(staged.as_file())?;
        staged.as_file().sync_all().map_err(failed)?;
        staged.persist(&target).map_err(|failure| failed(failure.error))?;
        sync_folder(target.parent().unwrap_or(&target))?;
        Ok(value)
    }

    /// A temporary file beside where `path` really leads, and that place.
    pub(crate) fn stage(&self, path: &Path) -> Result<(NamedTempFile, PathBuf)> {
        let failed = |cause| Error::file("write", path, cause);
        let target = real(path).map_err(failed)?;
        // Any of them may be a link, and SQLite keeps its log beside the real database.
        let database = real(&self.0.join(DATABASE)).map_err(failed)?;
        let is_log = ["-wal", "-shm", "-journal"].iter().any(|end| {
            let mut log = database.clone().into_os_string();
            log.push(end);
            target == log
        });
        let own = |name| real(&self.0.join(name)).map_err(failed);
        let backups = own(BACKUPS)?;
        let mut is_own =
            is_log || target == backups || (target.starts_with(&backups) && target.exists());
        for name in RESERVED {
            is_own |= target.starts_with(own(name)?);
        }
        // Nor another store's, which is known by its folder of locks.
        let is_kept =
            target.file_name().is_some_and(|name| name == DATABASE || name == "signing.key");
        if is_own || (is_kept && target.with_file_name("locks").is_dir()) {
            return Err(Error::invalid(format!("{} belongs to the store", path.display())));
        }
        if target.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Error::invalid(format!("{} is not a regular file", path.display())));
        }
        let mut builder = Builder::new();
        builder.prefix(TEMPORARY).permissions(Permissions::from_mode(0o666));
        Ok((builder.tempfile_in(target.parent().unwrap_or(&target)).map_err(failed)?, target))
    }
}

/// The path with its links followed. Its last part need not exist.
fn real(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(_), Some(folder), Some(name)) => Ok(folder.canonicalize()?.join(name)),
        (found, ..) => found,
    }
}
