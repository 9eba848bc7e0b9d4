//! Where a subject is, and which part of it belongs to the store.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{self, Component, Path, PathBuf},
};

use assize_kernel::is_within;

use super::FreezeError;

#[derive(Debug)]
pub(super) struct Scope {
    /// The subject's folder, with no symlink in its path.
    pub(super) root: PathBuf,
    /// The store's folder relative to the root, if it lies inside.
    inner_store: Option<Vec<u8>>,
    /// The device and inode of each file of the store.
    store_files: Vec<(u64, u64)>,
}

impl Scope {
    pub(super) fn new(path: &Path, store: &Path) -> Result<Self, FreezeError> {
        let root = path.canonicalize().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => {
                FreezeError::NotFound(format!("{} does not exist", path.display()))
            }
            _ => FreezeError::unreadable(path, cause),
        })?;
        if !root.is_dir() {
            return Err(FreezeError::Invalid(format!("{} is not a folder", path.display())));
        }
        let store = resolve(store).map_err(|cause| FreezeError::unreadable(store, cause))?;
        if root.starts_with(&store) {
            return Err(FreezeError::Invalid(format!(
                "{} is the store's folder {}, or lies inside it",
                path.display(),
                store.display(),
            )));
        }
        let inner_store = store.strip_prefix(&root).ok().map(|p| p.as_os_str().as_bytes().into());
        let store_files = (fs::read_dir(&store).into_iter().flatten())
            .filter_map(|entry| fs::metadata(entry.ok()?.path()).ok())
            .map(|file| (file.dev(), file.ino()))
            .collect();
        Ok(Self { root, inner_store, store_files })
    }

    pub(super) fn is_in_store(&self, path: &[u8]) -> bool {
        self.inner_store.as_ref().is_some_and(|store| is_within(path, store))
    }

    /// Closing a file of the store, under any name, would drop this process's SQLite locks.
    pub(super) fn is_store_file(&self, file: &fs::Metadata) -> bool {
        self.store_files.contains(&(file.dev(), file.ino()))
    }
}

/// The canonical form of a path whose last parts need not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in path::absolute(path)?.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}
