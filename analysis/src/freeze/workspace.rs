//! The files on disk as a subject.

use std::{
    fs::{File, Metadata},
    io::{self, ErrorKind},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    panic,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use assize_kernel::{FileKind, is_within};
use rayon::prelude::*;
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

use super::{
    FreezeError, Frozen, Output, as_path,
    commit::{self, Objects},
    git::Repository,
    listing::{self, Index, ListedPath},
    read::Content,
    scope::Scope,
    split_name,
    tree_id::is_tree,
};

/// The pause before each try at a file.
const PAUSES_MS: [u64; 4] = [0, 5, 25, 100];
const OPEN: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);
const OPEN_FOLDER: OFlags = OPEN.union(OFlags::DIRECTORY);
/// How many folders one thread keeps open. A tree may be deeper than a process has descriptors.
const OPEN_FOLDERS: usize = 4;

#[derive(Debug)]
pub(super) struct Workspace {
    root: PathBuf,
    pub(super) entries: Vec<ListedPath>,
    commit: Option<String>,
    pub(super) branch: Option<String>,
    /// The files of `HEAD`; `None` for a plain folder.
    head: Option<Objects>,
}

/// It is empty before the first commit.
#[derive(Default)]
struct Head {
    commit: Option<String>,
    /// The id of the subject's folder in that commit.
    tree: Option<String>,
    branch: Option<String>,
}

impl Head {
    fn read(repository: &Repository) -> Result<Self, FreezeError> {
        let Some(commit) = repository.head()? else { return Ok(Self::default()) };
        let tree = repository.subject_tree(&commit)?;
        Ok(Self { commit: Some(commit), tree, branch: repository.branch()? })
    }
}

/// The files on disk, and those of the index. `None` if the repository ignores the whole folder.
fn list_work_tree(
    repository: &Repository,
    scope: &Scope,
) -> Result<Option<(Vec<ListedPath>, Objects)>, FreezeError> {
    let (checked, index) = both(|| repository.check_work_tree(), || Index::read(repository, scope));
    let index = checked.and(index)?;
    if index.hides_all()? {
        return Ok(None);
    }
    Ok(Some((listing::walk(scope, &index)?, index.tracked)))
}

/// Runs two jobs at once. They mostly wait for git, and on rayon's threads would hold up a walk.
fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|threads| {
        let first = threads.spawn(first);
        let second = second();
        (first.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), second)
    })
}

impl Workspace {
    pub(super) fn list(scope: Scope) -> Result<Self, FreezeError> {
        let Some(repository) = Repository::around(&scope.root)? else {
            return Self::plain(scope);
        };
        if repository.bare {
            return Err(FreezeError::Invalid(format!(
                "{} is a bare repository and has no workspace; name a commit",
                scope.root.display(),
            )));
        }
        let (head, listed) =
            both(|| Head::read(&repository), || list_work_tree(&repository, &scope));
        let Some((entries, tracked)) = listed? else { return Self::plain(scope) };
        let Head { commit, tree, branch } = head?;
        let committed = match &commit {
            None => Objects::new(),
            Some(_) if tree.is_some_and(|tree| is_tree(&tracked, &tree)) => tracked,
            Some(commit) => commit::objects(&repository, commit, &scope)?,
        };
        Ok(Self { root: scope.root, entries, commit, branch, head: Some(committed) })
    }

    /// A folder that is in no repository, or that its repository ignores.
    fn plain(scope: Scope) -> Result<Self, FreezeError> {
        let entries = listing::walk(&scope, &Index::default())?;
        Ok(Self { root: scope.root, entries, commit: None, branch: None, head: None })
    }

    pub(super) fn only(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Self {
        let wanted = self.entries.iter().filter(|entry| is_wanted(&entry.path));
        let entries = wanted.map(|entry| ListedPath { submodule: None, ..entry.clone() });
        Self {
            root: self.root.clone(),
            entries: entries.collect(),
            commit: None,
            branch: None,
            head: None,
        }
    }

    pub(super) fn freeze(&self, output: &Output) -> Result<Frozen, FreezeError> {
        let head = self.head.as_ref();
        let dirty = AtomicBool::new(head.is_some_and(|head| head.len() != self.entries.len()));
        let reader = || Reader { root: &self.root, output, folders: Vec::new() };
        let rows = self.entries.par_iter().map_init(reader, |reader, entry| {
            // One difference settles it, and saves git's hash of the other files.
            let unsettled = head.filter(|_| !dirty.load(Ordering::Relaxed));
            let committed = unsettled.and_then(|head| head.get(&entry.path));
            let blob = committed.map(|object| object.id.as_str());
            let (kind, content) = match &entry.submodule {
                Some(id) => {
                    let content = Content::of(id.as_bytes(), &entry.path, output, None)?;
                    (FileKind::Submodule, Content { is_blob: blob == Some(id), ..content })
                }
                None => reader.read(entry, blob)?,
            };
            let same = content.is_blob && committed.is_some_and(|object| object.kind == kind);
            if unsettled.is_some() && !same {
                dirty.store(true, Ordering::Relaxed);
            }
            output.add(&entry.path, kind, content)
        });
        let rows = rows.collect::<Result<_, _>>()?;
        Ok(Frozen::new(rows, self.commit.clone(), dirty.into_inner()))
    }
}

/// Reads files without following a symlink in any part of their path.
struct Reader<'a> {
    root: &'a Path,
    output: &'a Output<'a>,
    /// The last folders on the way to the last file. The next file usually lies in one of them.
    folders: Vec<(&'a [u8], OwnedFd)>,
}

enum Failure {
    Changed,
    Io(io::Error),
    Refused(FreezeError),
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        match errno {
            // What a symlink and a socket give, if they stand where a file stood.
            Errno::LOOP | Errno::NXIO => Self::Changed,
            _ => io::Error::from(errno).into(),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Changed,
            _ => Self::Io(cause),
        }
    }
}

impl<'a> Reader<'a> {
    fn read(
        &mut self,
        entry: &'a ListedPath,
        blob: Option<&str>,
    ) -> Result<(FileKind, Content), FreezeError> {
        let (root, path) = (self.root, &*entry.path);
        let mut is_regular = entry.is_regular;
        let full = || root.join(as_path(path));
        for pause in PAUSES_MS {
            thread::sleep(Duration::from_millis(pause));
            match self.read_once(path, is_regular, blob) {
                Ok(file) => return Ok(file),
                Err(Failure::Changed) => {
                    self.folders.clear();
                    is_regular = false;
                }
                Err(Failure::Io(cause)) => return Err(FreezeError::unreadable(&full(), cause)),
                Err(Failure::Refused(error)) => return Err(error),
            }
        }
        Err(FreezeError::Changing(format!(
            "{} changed or vanished while it was read, in each of {} tries",
            full().display(),
            PAUSES_MS.len(),
        )))
    }

    fn read_once(
        &mut self,
        path: &'a [u8],
        is_regular: bool,
        blob: Option<&str>,
    ) -> Result<(FileKind, Content), Failure> {
        let output = self.output;
        let (parent, name) = split_name(path);
        let folder = self.open_folder(parent)?;
        let given = |bytes: &[u8]| Content::of(bytes, path, output, blob).map_err(Failure::Refused);
        let kind = if is_regular {
            FileType::RegularFile
        } else {
            FileType::from_raw_mode(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
        };
        match kind {
            FileType::RegularFile => {}
            FileType::Directory => return Err(Failure::Changed),
            FileType::Symlink => {
                let target = fs::readlinkat(folder, name, Vec::new())?;
                return Ok((FileKind::Symlink, given(target.as_bytes())?));
            }
            _ => return Ok((FileKind::Special, given(&[])?)),
        }
        let mut file = File::from(fs::openat(folder, name, OPEN, Mode::empty())?);
        let before = file.metadata()?;
        if !before.is_file() {
            return Err(Failure::Changed);
        }
        let keep = output.wants(path, before.len()).map_err(Failure::Refused)?;
        let content = Content::read(&mut file, before.len(), keep, blob)?;
        if content.size != before.len() || stamp(&file.metadata()?) != stamp(&before) {
            return Err(Failure::Changed);
        }
        // Git, too, looks only at the owner's bit.
        let kind = if before.mode() & 0o100 == 0 { FileKind::File } else { FileKind::Executable };
        Ok((kind, content))
    }

    /// Opens a folder one name at a time.
    fn open_folder(&mut self, path: &'a [u8]) -> Result<&OwnedFd, Errno> {
        self.folders.retain(|(open, _)| open.is_empty() || is_within(path, open));
        let (mut reached, mut folder) = match self.folders.pop() {
            Some(nearest) => nearest,
            None => (&path[..0], fs::open(self.root, OPEN_FOLDER, Mode::empty())?),
        };
        while reached != path {
            let start = if reached.is_empty() { 0 } else { reached.len() + 1 };
            let slash = path[start..].iter().position(|&byte| byte == b'/');
            let end = slash.map_or(path.len(), |length| start + length);
            let inner = fs::openat(&folder, &path[start..end], OPEN_FOLDER, Mode::empty())?;
            self.folders.push((reached, folder));
            if self.folders.len() == OPEN_FOLDERS {
                self.folders.remove(0);
            }
            (reached, folder) = (&path[..end], inner);
        }
        Ok(&self.folders.push_mut((reached, folder)).1)
    }
}

/// What a write to a file changes.
fn stamp(file: &Metadata) -> (u64, [i64; 4]) {
    (file.len(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
}
