//! Lists a folder. The walk is ours and git only says what to hide, so whatever git passes over
//! (a pipe, an unreadable folder) is still listed or refused.

use std::{
    collections::HashSet,
    fs,
    io::ErrorKind,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use assize_kernel::{FileKind, limits};
use rayon::prelude::*;

use super::{
    FreezeError, as_path,
    commit::{Object, Objects},
    git::{Repository, split_record},
    scope::Scope,
};

#[derive(Clone, Debug)]
pub(super) struct ListedPath {
    pub(super) path: Vec<u8>,
    /// The commit id of a submodule; empty for a nested repository.
    pub(super) submodule: Option<String>,
    /// Whether it was a regular file when it was listed.
    pub(super) is_regular: bool,
}

/// What git knows of a work tree, by path from the subject's folder. A plain folder's is empty.
#[derive(Default)]
pub(super) struct Index<'a> {
    repository: Option<&'a Repository>,
    pub(super) tracked: Objects,
    /// Git walks the whole tree to find these, so it is asked only once a path is not tracked.
    ignored: Mutex<Option<Ignored>>,
}

/// The ignored paths, from the subject's folder. The empty one is that folder as a whole.
type Ignored = HashSet<Vec<u8>>;

fn read_ignored(repository: &Repository) -> Result<Ignored, FreezeError> {
    let prefix = &*repository.prefix;
    let mut ignored = Ignored::new();
    let args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    repository.records(&args, |path| {
        if path.ends_with(b"/") && prefix.starts_with(path) {
            ignored.insert(Vec::new());
        } else if let Some(path) = path.strip_prefix(prefix) {
            ignored.insert(path.strip_suffix(b"/").unwrap_or(path).into());
        }
        Ok(())
    })?;
    Ok(ignored)
}

impl<'a> Index<'a> {
    pub(super) fn read(repository: &'a Repository, scope: &Scope) -> Result<Self, FreezeError> {
        let mut tracked = Vec::new();
        repository.records(&["ls-files", "-z", "-t", "--stage"], |record| {
            let ([tag, mode, id, _], path) = split_record(record)
                .ok_or_else(|| repository.error("the index's listing is cut short"))?;
            if let Some(path) = path.strip_prefix(&*repository.prefix) {
                check_is_seen(scope, path, tag == "S")?;
                let object = Object::new(mode, id)
                    .ok_or_else(|| repository.error("the index has an unknown mode"))?;
                tracked.push((path.into(), object));
            }
            Ok(())
        })?;
        let tracked = tracked.into_iter().collect();
        Ok(Self { repository: Some(repository), tracked, ..Self::default() })
    }

    /// Whether the subject's folder is ignored as a whole. One with a tracked file never is.
    pub(super) fn hides_all(&self) -> Result<bool, FreezeError> {
        Ok(self.tracked.is_empty() && self.hides(b"")?)
    }

    fn tracks_inside(&self, folder: &[u8]) -> bool {
        let start = [folder, b"/"].concat();
        self.tracked.range(start.clone()..).next().is_some_and(|(path, _)| path.starts_with(&start))
    }

    fn hides(&self, path: &[u8]) -> Result<bool, FreezeError> {
        let Some(repository) = self.repository else { return Ok(false) };
        if self.tracked.contains_key(path) || self.tracks_inside(path) {
            return Ok(false);
        }
        let mut known = self.ignored.lock().unwrap_or_else(PoisonError::into_inner);
        let ignored = match &*known {
            Some(ignored) => ignored,
            None => known.insert(read_ignored(repository)?),
        };
        Ok(ignored.contains(path))
    }

    fn submodule(&self, path: &[u8], folder: &Path) -> Option<String> {
        if let Some(Object { kind: FileKind::Submodule, id }) = self.tracked.get(path) {
            return Some(id.clone());
        }
        // No commit can hold a `.git`, but an unpacked archive can, to hide what is beside it.
        let is_work_tree = self.repository.is_some();
        (is_work_tree && !self.tracks_inside(path) && is_repository(folder)).then(String::new)
    }
}

/// Refuses a tracked file that the walk would pass over, though nobody removed it.
fn check_is_seen(scope: &Scope, path: &[u8], sparse: bool) -> Result<(), FreezeError> {
    let file = || scope.root.join(as_path(path));
    let cause = if scope.is_store_path(path) {
        "has the name of one of the store's own files; use a store outside the subject"
    } else if sparse && file().symlink_metadata().is_err() {
        "is not checked out, as in a sparse checkout; assess a commit, or a folder that is whole"
    } else {
        return Ok(());
    };
    Err(FreezeError::Invalid(format!("git tracks {}, which {cause}", file().display())))
}

fn is_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    let Ok(file) = git.symlink_metadata() else { return false };
    // The bound also keeps the store's databases, under any name, from being opened.
    let is_small = file.is_file() && file.len() < 4096;
    git.join("HEAD").is_file()
        || is_small && fs::read(&git).is_ok_and(|text| text.starts_with(b"gitdir: "))
}

/// Every file that is not hidden, in the order of their paths.
pub(super) fn walk(scope: &Scope, index: &Index) -> Result<Vec<ListedPath>, FreezeError> {
    let mut entries = Vec::new();
    let count = AtomicUsize::new(0);
    let mut level = vec![Vec::new()];
    while !level.is_empty() {
        let listed = level.par_iter().map(|prefix| list(scope, index, prefix, &count));
        let listed = listed.collect::<Result<Vec<_>, _>>()?;
        level.clear();
        for (files, folders) in listed {
            entries.extend(files);
            level.extend(folders);
        }
    }
    entries.par_sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

/// The entries of one folder, and the folders in it. `count` is of the whole walk's entries.
fn list(
    scope: &Scope,
    index: &Index,
    prefix: &[u8],
    count: &AtomicUsize,
) -> Result<(Vec<ListedPath>, Vec<Vec<u8>>), FreezeError> {
    let mut entries = Vec::new();
    let mut folders = Vec::new();
    let folder = scope.root.join(as_path(prefix));
    let unreadable = |cause: std::io::Error| match cause.kind() {
        ErrorKind::NotFound => {
            FreezeError::Changing(format!("{} changed while it was listed", folder.display()))
        }
        _ => FreezeError::unreadable(&folder, cause),
    };
    for child in fs::read_dir(&folder).map_err(unreadable)? {
        let child = child.map_err(unreadable)?;
        let name = child.file_name();
        let path = [prefix, name.as_bytes()].concat();
        if name == ".git" || index.hides(&path)? {
            continue;
        }
        let mut submodule = None;
        let kind = child.file_type().map_err(unreadable)?;
        if kind.is_dir() {
            let inner = [&path[..], b"/"].concat();
            if scope.is_store_path(&inner) {
                continue;
            }
            submodule = index.submodule(&path, &child.path());
            if submodule.is_none() {
                folders.push(inner);
                continue;
            }
        } else if scope.is_store_path(&path) || scope.is_store_file(&child).map_err(unreadable)? {
            continue;
        }
        if count.fetch_add(1, Ordering::Relaxed) >= limits::FILES {
            return Err(FreezeError::too_many_files(&scope.root));
        }
        entries.push(ListedPath { path, submodule, is_regular: kind.is_file() });
    }
    Ok((entries, folders))
}
