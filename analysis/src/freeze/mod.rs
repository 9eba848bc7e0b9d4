//! Freezing: list a subject's files, then digest each one. Nothing in the subject is executed.

mod branch;
mod commit;
mod git;
mod given;
mod listing;
mod read;
mod scope;
mod store_files;
mod survey;
#[cfg(test)]
mod tests;
mod tree_id;
mod unpack;
mod workspace;

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use assize_kernel::{
    Digest, FileKind, FileRow, Manifest, is_within, limits, path_bytes, path_text,
};

use self::{commit::Commit, read::Content, scope::Scope, workspace::Workspace};
pub use branch::{Tip, branch, fetch, short_name, tip};
pub use given::Given;
pub use survey::Survey;
pub use unpack::unpack;

/// Refuses a path that is no folder, or that lies in the folder `store`.
pub fn check_folder(path: &Path, store: &Path) -> Result<(), FreezeError> {
    Scope::new(path, store).map(drop)
}

/// The way to `path` from the top of its git repository: empty, or ending in `/`.
pub fn prefix(path: &Path) -> Result<String, FreezeError> {
    Ok(repository_around(path)?.map(|it| path_text(&it.prefix)).unwrap_or_default())
}

/// The files that the repository around `path` has in `folder`, which is counted from its top.
/// Those on disk count, and those of `commit`.
pub fn files_at_top(
    path: &Path,
    commit: Option<&str>,
    folder: &str,
) -> Result<Vec<String>, FreezeError> {
    let Some(repository) = repository_around(path)? else { return Ok(vec![]) };
    let on_disk = std::fs::read_dir(repository.top.join(folder)).into_iter().flatten().flatten();
    let name = |file: std::fs::DirEntry| path_text(file.file_name().as_bytes());
    let mut files: Vec<_> = on_disk.map(|file| format!("{folder}/{}", name(file))).collect();
    if let Some(commit) = commit {
        let args = ["ls-tree", "-z", "--name-only", commit, "--", &format!("{folder}/")];
        repository.records(&args, |file| {
            files.push(path_text(file));
            Ok(())
        })?;
    }
    Ok(files)
}

fn repository_around(path: &Path) -> Result<Option<git::Repository>, FreezeError> {
    let root = path.canonicalize().map_err(|cause| FreezeError::unreadable(path, cause))?;
    git::Repository::around(&root)
}

/// Which state of a folder to freeze.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Workspace,
    /// Any revision that git resolves to a commit.
    Commit(String),
    /// A commit that a change starts from, so it need not have the subject's folder yet.
    Base(String),
}

#[derive(Debug, thiserror::Error)]
pub enum FreezeError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Changing(String),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error(transparent)]
    Git(GitError),
}

/// Why a git repository cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct GitError {
    message: String,
    source: Option<io::Error>,
}

impl FreezeError {
    fn unreadable(path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::Io { action: "read", path: path.into(), cause: cause.into() }
    }

    fn too_many_files(root: &Path) -> Self {
        Self::Limit(format!("{} is past the limit of {} files", root.display(), limits::FILES))
    }
}

/// Whether a file's bytes go to the sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    No,
    /// Only if it has at most this many bytes.
    IfWithin(usize),
    /// A file past [`limits::KEPT_FILE`] is refused.
    Always,
}

#[derive(Debug)]
pub struct Frozen {
    pub manifest: Manifest,
    /// The rows whose bytes went to the sink.
    pub kept: Manifest,
    /// The frozen commit, or a work tree's `HEAD`.
    pub commit: Option<String>,
    /// Whether a work tree's files differ from `HEAD`, byte for byte. Otherwise false.
    pub dirty: bool,
}

/// A subject's listing. No file has been read yet.
#[derive(Debug)]
pub struct Tree(Listed);

#[derive(Debug)]
enum Listed {
    Workspace(Workspace),
    Commit(Commit),
    Given(Given),
}

impl From<Given> for Tree {
    fn from(given: Given) -> Self {
        Self(Listed::Given(given))
    }
}

impl Tree {
    /// Lists `path`. The own files of the store in the folder `store`, which need not exist yet,
    /// are not listed, and its database is never opened.
    pub fn open(path: &Path, source: &Source, store: &Path) -> Result<Self, FreezeError> {
        let scope = Scope::new(path, store)?;
        Ok(Self(match source {
            Source::Workspace => Listed::Workspace(Workspace::list(scope)?),
            Source::Commit(revision) => {
                Listed::Commit(Commit::list(&scope, revision)?.found(&scope)?)
            }
            Source::Base(revision) => Listed::Commit(Commit::list(&scope, revision)?),
        }))
    }

    /// The id of the listed commit. `None` for a workspace.
    pub fn commit(&self) -> Option<&str> {
        match &self.0 {
            Listed::Workspace(_) => None,
            Listed::Commit(commit) => Some(&commit.id),
            Listed::Given(given) => given.commit.as_deref().filter(|_| given.is_commit),
        }
    }

    /// The branch that a workspace has checked out.
    pub fn branch(&self) -> Option<&str> {
        match &self.0 {
            Listed::Workspace(workspace) => workspace.branch.as_deref(),
            Listed::Commit(_) => None,
            Listed::Given(given) => given.branch.as_deref(),
        }
    }

    pub fn file_count(&self) -> usize {
        match &self.0 {
            Listed::Workspace(workspace) => workspace.entries.len(),
            Listed::Commit(commit) => commit.objects.len(),
            Listed::Given(given) => given.manifest.rows().len(),
        }
    }

    /// Whether `target` is a listed file, or a folder that holds one.
    pub fn contains(&self, target: &str) -> bool {
        let target = path_bytes(target);
        let holds = |path: &Vec<u8>| is_within(path, &target);
        match &self.0 {
            Listed::Workspace(workspace) => workspace.entries.iter().any(|e| holds(&e.path)),
            Listed::Commit(commit) => commit.objects.keys().any(holds),
            Listed::Given(given) => {
                given.manifest.rows().iter().any(|row| is_within(path_bytes(&row.path), &target))
            }
        }
    }

    /// Digests every file. `sink` gets the bytes of each row that `keep` asks for, whatever its
    /// kind, and so may see one content twice. `progress` gets the number of files done.
    pub fn freeze(
        &self,
        keep: &(dyn Fn(&str) -> Keep + Sync),
        sink: &(dyn Fn(Digest, Vec<u8>) -> io::Result<()> + Sync),
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Frozen, FreezeError> {
        let output = Output { keep, sink, progress, done: AtomicUsize::new(0) };
        match &self.0 {
            Listed::Workspace(workspace) => workspace.freeze(&output),
            Listed::Commit(commit) => commit.freeze(&output),
            Listed::Given(given) => given.freeze(&output),
        }
    }

    /// Reads some of the files that a freeze gave again, for a caller that keeps something other
    /// than their bytes. `each` gets them with their digests.
    pub fn reread(
        &self,
        rows: &Manifest,
        each: &(dyn Fn(Digest, Vec<u8>) -> io::Result<()> + Sync),
    ) -> Result<(), FreezeError> {
        if rows.rows().is_empty() {
            return Ok(());
        }
        let is_wanted = |path: &[u8]| rows.get(&path_text(path)).is_some();
        let part = Self(match &self.0 {
            Listed::Workspace(workspace) => Listed::Workspace(workspace.only(is_wanted)),
            Listed::Commit(commit) => Listed::Commit(commit.only(is_wanted)),
            Listed::Given(given) => Listed::Given(given.only(is_wanted)),
        });
        let again = part.freeze(&|_| Keep::Always, each, &|_| ())?.manifest;
        match rows.rows().iter().find(|row| again.get(&row.path) != Some(row)) {
            Some(row) => {
                Err(FreezeError::Changing(format!("{} changed while it was read", row.path)))
            }
            None => Ok(()),
        }
    }
}

/// The caller's side of a freeze.
struct Output<'a> {
    keep: &'a (dyn Fn(&str) -> Keep + Sync),
    sink: &'a (dyn Fn(Digest, Vec<u8>) -> io::Result<()> + Sync),
    progress: &'a (dyn Fn(usize) + Sync),
    done: AtomicUsize,
}

struct Row {
    file: FileRow,
    kept: bool,
}

impl Output<'_> {
    fn wants(&self, path: &[u8], size: u64) -> Result<bool, FreezeError> {
        match (self.keep)(&path_text(path)) {
            Keep::No => Ok(false),
            Keep::IfWithin(limit) => Ok(size <= limit as u64),
            Keep::Always if size <= limits::KEPT_FILE as u64 => Ok(true),
            Keep::Always => Err(FreezeError::Limit(format!(
                "{} has {size} bytes, past the limit of {} MiB for a file that must be kept",
                as_path(path).display(),
                limits::KEPT_FILE >> 20,
            ))),
        }
    }

    fn add(&self, path: &[u8], kind: FileKind, content: Content) -> Result<Row, FreezeError> {
        let Content { size, digest, bytes, .. } = content;
        let kept = bytes.is_some();
        if let Some(bytes) = bytes {
            (self.sink)(digest, bytes).map_err(|cause| FreezeError::Io {
                action: "keep",
                path: as_path(path).into(),
                cause,
            })?;
        }
        (self.progress)(self.done.fetch_add(1, Ordering::Relaxed) + 1);
        Ok(Row { file: FileRow { path: path_text(path), kind, size, digest }, kept })
    }
}

impl Frozen {
    fn new(rows: Vec<Row>, commit: Option<String>, dirty: bool) -> Self {
        let kept = rows.iter().filter(|row| row.kept).map(|row| row.file.clone()).collect();
        let all = rows.into_iter().map(|row| row.file).collect();
        Self { manifest: Manifest::new(all), kept: Manifest::new(kept), commit, dirty }
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The folder, which is empty at the root, and the name.
fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = path.rsplitn(2, |&byte| byte == b'/');
    let name = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), name)
}
