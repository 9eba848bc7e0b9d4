//! The folders and sidecar files of a store.
//!
//! Nothing here opens a live database: closing it would drop the locks that SQLite holds on it.

mod reserve;

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use assize_migrations::{Error, IoContext};
pub(crate) use reserve::keep_reserve;
pub use reserve::{is_short_of_room, release_reserve};

/// The SQLite database's name in a store's folder.
pub const DATABASE: &str = "assize.db";
/// The folder that holds the backups of migrations and restores.
pub const BACKUPS: &str = "backups";

/// Creates a folder, with any missing parents, that only its owner can enter.
pub fn private_folder(path: &Path) -> Result<(), Error> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.is_dir()).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)?;
    missing.iter().filter_map(|folder| folder.parent()).try_for_each(sync_folder)
}

/// Makes the creations and renames in a folder durable.
pub fn sync_folder(path: &Path) -> Result<(), Error> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    File::open(path).and_then(|folder| folder.sync_all()).at(path)
}

/// Opens, without locking, the sidecar file `locks/NAME.lock` of a store.
pub fn lock_file(store: &Path, name: &str) -> Result<File, Error> {
    let folder = store.join("locks");
    if !folder.is_dir() {
        private_folder(store)?;
        // A folder that the user made for the store becomes private; one with other uses does not.
        if fs::read_dir(store).at(store)?.next().is_none() {
            let _ = restrict(store, 0o700);
        }
        private_folder(&folder)?;
    }
    let path = folder.join(format!("{name}.lock"));
    OpenOptions::new().append(true).create(true).mode(0o600).open(&path).at(&path)
}

/// Takes a shared lock on `locks/NAME.lock`, if it is there. It writes nothing.
pub(crate) fn lock_to_read(store: &Path, name: &str) -> Result<Option<File>, Error> {
    let path = store.join(format!("locks/{name}.lock"));
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.at(&path)?,
    };
    fs4::FileExt::lock_shared(&file).at(&path)?;
    Ok(Some(file))
}

/// The write-ahead log of a database. SQLite keeps it beside the real file, if that is a link.
pub(crate) fn log_of(database: &Path) -> Result<PathBuf, Error> {
    let mut log = fs::canonicalize(database).at(database)?.into_os_string();
    log.push("-wal");
    Ok(log.into())
}

pub(crate) fn restrict(path: &Path, mode: u32) -> Result<(), Error> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).at(path)
}
