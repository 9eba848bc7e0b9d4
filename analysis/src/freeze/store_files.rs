//! Which files in a store's folder are the store's own. The folder may have other uses, so each
//! is known by the exact form of its name, and all else there belongs to the subject.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use assize_kernel::text_of;

const DATABASE: &str = "assize.db";
const KEY: &str = "signing.key";
/// What SQLite adds to a database's name, for the database and the files beside it.
const SQLITE_ENDS: [&str; 4] = ["", "-wal", "-shm", "-journal"];
/// Bytes of a key's file, with room for a byte order mark and a line's ending.
const LARGEST_KEY: u64 = 128;

#[derive(Debug)]
pub(super) struct StoreFiles {
    /// Whether a file that is no key of a store has the key's name.
    has_other_key: bool,
    /// The device and inode of the database's files and of the key.
    inodes: Vec<(u64, u64)>,
}

impl StoreFiles {
    pub(super) fn new(folder: &Path) -> Self {
        // The database may be a link, and SQLite keeps its log beside the real one.
        let database = folder.join(DATABASE);
        let database = database.canonicalize().unwrap_or(database);
        let mut files = Vec::new();
        for end in SQLITE_ENDS {
            let mut file = database.clone().into_os_string();
            file.push(end);
            files.push(file.into());
        }
        let has_other_key = is_other_key(&folder.join(KEY));
        if !has_other_key {
            files.push(folder.join(KEY));
        }
        let found = files.iter().filter_map(|file| file.metadata().ok());
        Self { has_other_key, inodes: found.map(|file| (file.dev(), file.ino())).collect() }
    }

    /// `path` begins in the store's folder. That of a folder ends with `/`.
    pub(super) fn has_path(&self, path: &[u8]) -> bool {
        if path == KEY.as_bytes() {
            return !self.has_other_key;
        }
        is_own(&String::from_utf8_lossy(path).split('/').collect::<Vec<_>>())
    }

    pub(super) fn has_inode(&self, file: &fs::DirEntry) -> io::Result<bool> {
        if self.inodes.is_empty() {
            return Ok(false);
        }
        let file = file.metadata()?;
        Ok(self.inodes.contains(&(file.dev(), file.ino())))
    }
}

fn is_own(parts: &[&str]) -> bool {
    match *parts {
        [name] => name == KEY || is_database(name, DATABASE) || is_temporary(name),
        ["locks", "reserve"] => true,
        ["locks", name] => name.strip_suffix(".lock").is_some_and(is_lock),
        ["work", assessment, _, ..] => is_uuid(assessment),
        ["uploads", repository, name] => {
            is_hex(repository, 64) && (is_hex(name, 64) || is_temporary(name))
        }
        ["backups", name] => is_database(name, "partial") || is_migration_backup(name),
        ["backups", folder, name] => {
            folder.strip_prefix("replaced-").is_some_and(is_number) && is_database(name, DATABASE)
        }
        // A restore builds a whole store there.
        [".assize-restoring", name] if is_database(name, "partial") => true,
        [".assize-restoring", ref inner @ ..] => is_own(inner),
        // On PostgreSQL, a host has a folder for each store.
        [store, ref inner @ ..] => is_hex(store, 32) && is_own(inner),
        [] => false,
    }
}

fn is_database(name: &str, database: &str) -> bool {
    name.strip_prefix(database).is_some_and(|end| SQLITE_ENDS.contains(&end))
}

/// `.assize-` and six random letters. It may be a backup that is being written.
fn is_temporary(name: &str) -> bool {
    let parts = name.strip_prefix(".assize-").and_then(|rest| rest.split_at_checked(6));
    parts.is_some_and(|(random, end)| {
        random.bytes().all(|byte| byte.is_ascii_alphanumeric()) && SQLITE_ENDS.contains(&end)
    })
}

fn is_lock(name: &str) -> bool {
    match name.split_once('.') {
        Some((assessment, generation)) => is_uuid(assessment) && is_number(generation),
        None => name == "store" || name == "migration",
    }
}

/// `schema-VERSION-DIGEST.db`.
fn is_migration_backup(name: &str) -> bool {
    let middle = name.strip_prefix("schema-").and_then(|rest| rest.strip_suffix(".db"));
    let parts = middle.and_then(|middle| middle.split_once('-'));
    parts.is_some_and(|(version, digest)| is_number(version) && is_hex(digest, 16))
}

fn is_other_key(path: &Path) -> bool {
    let Ok(file) = path.metadata() else { return false };
    // The bound also keeps the database, under this name, from being opened.
    if !file.is_file() || file.len() > LARGEST_KEY {
        return true;
    }
    let is_key = |bytes: &[u8]| text_of(bytes).is_ok_and(|text| is_hex(text.trim(), 64));
    fs::read(path).is_ok_and(|bytes| !is_key(&bytes))
}

fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && is_hex(&name.replace('-', ""), 32)
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
