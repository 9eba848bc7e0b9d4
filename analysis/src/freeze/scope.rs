//! Where a subject is, and which part of it belongs to the store.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::{self, Component, Path, PathBuf},
};

use super::{FreezeError, store_files::StoreFiles};

#[derive(Debug)]
pub(super) struct Scope {
    /// The subject's folder, with no symlink in its path.
    pub(super) root: PathBuf,
    /// The store's folder relative to the root, with a last `/`, if it lies inside.
    inner_store: Option<Vec<u8>>,
    store_files: StoreFiles,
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
        let inner = store.strip_prefix(&root).ok();
        let inner_store = inner.map(|folder| [folder.as_os_str().as_bytes(), b"/"].concat());
        Ok(Self { root, inner_store, store_files: StoreFiles::new(&store) })
    }

    /// Whether the store made this. A folder's path ends with `/`.
    pub(super) fn is_store_path(&self, path: &[u8]) -> bool {
        let inner = self.inner_store.as_deref().and_then(|store| path.strip_prefix(store));
        inner.is_some_and(|path| self.store_files.has_path(path))
    }

    /// Closing a file of the store, under any name, would drop this process's SQLite locks.
    pub(super) fn is_store_file(&self, file: &fs::DirEntry) -> io::Result<bool> {
        self.store_files.has_inode(file)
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
