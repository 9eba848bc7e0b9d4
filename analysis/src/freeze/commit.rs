//! A commit as a subject.

use std::{
    collections::{BTreeMap, HashSet},
    io::BufRead,
};

use assize_kernel::{FileKind, is_clean_path, limits, path_text};

use super::{
    FreezeError, Frozen, Output, as_path,
    git::{Repository, split_record},
    read::Content,
    scope::Scope,
    split_name,
};

#[derive(Clone, Debug)]
pub(super) struct Object {
    pub(super) kind: FileKind,
    pub(super) id: String,
}

impl Object {
    /// Git's mode for each kind of file.
    const MODES: [(&str, FileKind); 4] = [
        ("100644", FileKind::File),
        ("100755", FileKind::Executable),
        ("120000", FileKind::Symlink),
        ("160000", FileKind::Submodule),
    ];

    pub(super) fn new(mode: &str, id: &str) -> Option<Self> {
        let (_, kind) = Self::MODES.into_iter().find(|&(known, _)| known == mode)?;
        Some(Self { kind, id: id.into() })
    }

    pub(super) fn mode(&self) -> Option<&'static str> {
        Self::MODES.into_iter().find(|&(_, kind)| kind == self.kind).map(|(mode, _)| mode)
    }
}

/// A commit's files, by their path from the subject's folder.
pub(super) type Objects = BTreeMap<Vec<u8>, Object>;

#[derive(Debug)]
pub(super) struct Commit {
    repository: Repository,
    pub(super) id: String,
    pub(super) objects: Objects,
}

impl Commit {
    pub(super) fn list(scope: &Scope, revision: &str) -> Result<Self, FreezeError> {
        let root = scope.root.display();
        if revision.is_empty() || revision.starts_with('-') || revision.contains('\0') {
            return Err(FreezeError::Invalid(format!("{revision:?} is not a revision")));
        }
        let repository = Repository::around(&scope.root)?.ok_or_else(|| {
            FreezeError::Invalid(format!("{root} is not in a git repository, so has no commits"))
        })?;
        let Some(id) = repository.resolve(revision)? else {
            let advice = repository.fetch_advice(revision)?;
            return Err(FreezeError::NotFound(format!(
                "the repository of {root} has no commit {revision:?}{advice}"
            )));
        };
        let objects = objects(&repository, &id, scope)?;
        Ok(Self { repository, id, objects })
    }

    /// Refuses a commit that lacks the subject's folder.
    pub(super) fn found(self, scope: &Scope) -> Result<Self, FreezeError> {
        if self.objects.is_empty() && !self.repository.prefix.is_empty() {
            let id = self.id;
            let root = scope.root.display();
            return Err(FreezeError::NotFound(format!("commit {id} has no folder {root}")));
        }
        Ok(self)
    }

    pub(super) fn only(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Self {
        let wanted = self.objects.iter().filter(|(path, _)| is_wanted(path));
        let objects = wanted.map(|(path, object)| (path.clone(), object.clone())).collect();
        Self { repository: self.repository.clone(), id: self.id.clone(), objects }
    }

    pub(super) fn freeze(&self, output: &Output) -> Result<Frozen, FreezeError> {
        let blobs = self.objects.values().filter(|object| object.kind != FileKind::Submodule);
        let requests: String = blobs.flat_map(|object| [&object.id, "\n"]).collect();
        let rows =
            self.repository.stream(&["cat-file", "--batch"], requests.as_bytes(), |batch| {
                let rows = self.objects.iter().map(|(path, object)| {
                    let content = match object.kind {
                        FileKind::Submodule => {
                            Content::of(object.id.as_bytes(), path, output, None)?
                        }
                        _ => self.next_blob(batch, path, &object.id, output)?,
                    };
                    output.add(path, object.kind, content)
                });
                rows.collect()
            })?;
        Ok(Frozen::new(rows, Some(self.id.clone()), false))
    }

    /// Reads one answer of `cat-file --batch`: `ID blob SIZE`, the bytes, and a line feed.
    fn next_blob(
        &self,
        batch: &mut dyn BufRead,
        path: &[u8],
        id: &str,
        output: &Output,
    ) -> Result<Content, FreezeError> {
        let missing = || {
            let path = as_path(path).display();
            self.repository.error(format_args!(
                "the object {id} of {path} is missing or damaged; a partial clone must fetch it first"
            ))
        };
        let mut header = String::new();
        batch.read_line(&mut header).map_err(|cause| self.repository.io_error(cause))?;
        let size = header.strip_prefix(id).and_then(|rest| rest.strip_prefix(" blob "));
        let size = size.and_then(|size| size.trim_end().parse().ok()).ok_or_else(missing)?;
        let content = Content::read(batch, size, output.wants(path, size)?, None)
            .map_err(|cause| self.repository.io_error(cause))?;
        batch.read_exact(&mut [0]).map_err(|_| missing())?;
        Ok(content)
    }
}

/// Lists the subject's part of a commit, and refuses a tree that git would not check out.
pub(super) fn objects(
    repository: &Repository,
    commit: &str,
    scope: &Scope,
) -> Result<Objects, FreezeError> {
    let mut args = ["ls-tree", "-r", "-t", "-z", commit, "--"].map(AsRef::as_ref).to_vec();
    if !repository.prefix.is_empty() {
        args.push(as_path(&repository.prefix).as_os_str());
    }
    let mut files = Objects::new();
    let mut folders = HashSet::from([Vec::new()]);
    repository.records(&args, |record| {
        let ([mode, _, id], full) = split_record(record)
            .ok_or_else(|| repository.error("a tree's listing is cut short"))?;
        let Some(path) = full.strip_prefix(&*repository.prefix) else { return Ok(()) };
        let (folder, name) = split_name(path);
        let refuse = |cause| {
            Err(FreezeError::Invalid(format!("commit {commit} has {:?} {cause}", as_path(full))))
        };
        if name == b".git" || !is_clean_path(&path_text(path)) || !folders.contains(folder) {
            return refuse("as a path, which is unsafe");
        }
        if folders.contains(path) || files.contains_key(path) {
            return refuse("twice");
        }
        if files.len().max(folders.len()) > limits::FILES {
            return Err(FreezeError::too_many_files(&scope.root));
        }
        if mode == "040000" {
            folders.insert(path.to_vec());
            return Ok(());
        }
        let Some(object) = Object::new(mode, id) else { return refuse("with an unknown mode") };
        files.insert(path.to_vec(), object);
        Ok(())
    })?;
    if files.len() > limits::FILES {
        return Err(FreezeError::too_many_files(&scope.root));
    }

    Ok(files)
}
