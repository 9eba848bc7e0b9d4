//! Reading the files of the roles' programs, from beside the configuration.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use assize_kernel::{Digest, FileKind, FileRow, Role, limits, tidy};
use walkdir::WalkDir;

use crate::{Config, Error, ErrorCode, Result, confine::Secrets, presets};

/// They differ between two checkouts of one program, and are no part of it.
const LEFT_OUT: [&str; 2] = [".git", "__pycache__"];

/// The bytes of the frozen files.
pub(crate) type ProgramFiles = BTreeMap<Digest, Vec<u8>>;

impl Config {
    /// Lists each role's files in its program, and gives their bytes. It blocks.
    pub(crate) fn freeze(&self, roles: &mut [Role], secrets: &Secrets) -> Result<ProgramFiles> {
        let mut freezer =
            Freezer { folder: &self.folder, secrets, files: BTreeMap::new(), count: 0, bytes: 0 };
        for role in roles {
            let inputs = self.inputs.get(&role.id).map_or(&[][..], Vec::as_slice);
            let of_role = |error: Error| error.about(format_args!("role `{}`", role.id));
            let rows = freezer.program(role, inputs).map_err(of_role)?;
            role.program.iter_mut().for_each(|program| program.files.clone_from(&rows));
            let texts = rows.iter().filter_map(|row| freezer.files.get(&row.digest));
            presets::cut_if_sound(role, texts)?;
        }
        Ok(freezer.files)
    }
}

struct Freezer<'a> {
    folder: &'a Path,
    secrets: &'a Secrets,
    files: ProgramFiles,
    count: usize,
    bytes: usize,
}

impl Freezer<'_> {
    fn program(&mut self, role: &Role, inputs: &[String]) -> Result<Vec<FileRow>> {
        let Some(program) = &role.program else { return Ok(vec![]) };
        let mut paths = BTreeMap::new();
        for name in &program.named {
            let found = self.under(&tidy(name), usize::MAX, |_| true)?;
            if found.is_empty() {
                return Err(Error::invalid(format!(
                    "there is no file `{name}` beside the configuration"
                )));
            }
            paths.extend(found);
        }
        for pattern in inputs {
            let found = self.matching(&tidy(pattern))?;
            if found.is_empty() {
                return Err(Error::invalid(format!(
                    "`{pattern}` matches no file beside the configuration"
                )));
            }
            paths.extend(found);
        }
        let rows = paths.into_iter().map(|(name, real)| self.add(name, &real));
        let rows = rows.collect::<Result<Vec<_>>>()?;

        let first = role.argv().and_then(<[_]>::first).filter(|it| program.named.contains(*it));
        let is_runnable = |word: &str| {
            rows.iter().any(|row| row.path == tidy(word) && row.kind == FileKind::Executable)
        };
        match first.filter(|word| !is_runnable(word)) {
            Some(word) => Err(Error::invalid(format!("`{word}` is not an executable file"))),
            None => Ok(rows),
        }
    }

    /// A pattern with no wildcard may name a folder, and then means all of it.
    fn matching(&self, pattern: &str) -> Result<Vec<(String, PathBuf)>> {
        let parts: Vec<_> = pattern.split('/').collect();
        let plain =
            parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{', '\\'])).count();
        if plain == parts.len() {
            return self.under(pattern, usize::MAX, |_| true);
        }
        let depth = if pattern.contains("**") { usize::MAX } else { parts.len() - plain };
        let glob = assize_kernel::glob(pattern).map_err(Error::invalid)?.compile_matcher();
        self.under(&parts[..plain].join("/"), depth, |name| glob.is_match(name))
    }

    /// The wanted files at or under `start`, each with its name in the program and its place here.
    fn under(
        &self,
        start: &str,
        depth: usize,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, PathBuf)>> {
        let root = self.folder.join(start);
        let is_secret =
            |path: &Path| path.canonicalize().is_ok_and(|real| self.secrets.hold(&real));
        if is_secret(&root) {
            return Err(Error::invalid(format!(
                "{} is a store's, or holds a password",
                root.display()
            )));
        }
        let walk = WalkDir::new(&root).follow_links(true).max_depth(depth).into_iter();
        let walk = walk.filter_entry(|entry| {
            let is_left_out = LEFT_OUT.iter().any(|name| entry.file_name() == *name);
            entry.depth() == 0 || !(is_left_out || is_secret(entry.path()))
        });
        let mut found = Vec::new();
        for entry in walk {
            let entry = match entry {
                Ok(entry) => entry,
                // A link that leads nowhere, or in a circle, holds no file.
                Err(error) if error.path().is_some_and(|path| !path.exists()) => continue,
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => return Err(Error::invalid(error)),
            };
            let inner = entry.path().strip_prefix(&root).ok().and_then(Path::to_str);
            let not_text = || Error::invalid(format!("{} is not UTF-8", entry.path().display()));
            let name = tidy(&format!("{start}/{}", inner.ok_or_else(not_text)?));
            if entry.file_type().is_file() && is_wanted(&name) {
                found.push((name, entry.into_path()));
            }
            if found.len() > limits::PROGRAM_FILES {
                return Err(too_large());
            }
        }
        Ok(found)
    }

    fn add(&mut self, path: String, real: &Path) -> Result<FileRow> {
        let unreadable = |cause| Error::file("read", real, cause);
        let file = File::open(real).map_err(unreadable)?;
        let found = file.metadata().map_err(unreadable)?;
        self.count += 1;
        let room = limits::PROGRAM_BYTES.saturating_sub(self.bytes) as u64;
        if found.len() > room || self.count > limits::PROGRAM_FILES {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        file.take(room).read_to_end(&mut bytes).map_err(unreadable)?;

        let is_executable = found.permissions().mode() & 0o111 != 0;
        let kind = if is_executable { FileKind::Executable } else { FileKind::File };
        let row = FileRow { path, kind, size: bytes.len() as u64, digest: Digest::of(&bytes) };
        if !self.files.contains_key(&row.digest) {
            self.bytes += bytes.len();
            self.files.insert(row.digest, bytes);
        }
        Ok(row)
    }
}

fn too_large() -> Error {
    let files = limits::PROGRAM_FILES;
    let size = limits::PROGRAM_BYTES >> 20;
    let why = format!("the programs are past the limit of {files} files and {size} MiB");
    Error::new(ErrorCode::LimitExceeded, why)
        .with_hint("name a database or a cache under `read` or `write`, so that it is not frozen")
}
