//! A role's program on this host: its frozen files, and the tool that its first word names.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use assize_kernel::{Digest, FileKind, Program, Role, path_in, tidy};

use crate::confine::on_host;

/// Stands for each folder above the configuration, whose real name is no part of the program.
const UNNAMED: &str = "_";

/// Reads a frozen file.
pub(crate) type Blobs<'a> = &'a dyn Fn(&Digest) -> io::Result<Vec<u8>>;

/// The folder that stands for the configuration's, in a copy of the program at `root`.
fn home_of(program: &Program, root: &Path) -> PathBuf {
    root.join(PathBuf::from_iter(std::iter::repeat_n(UNNAMED, program.height())))
}

/// Writes the files under `root`, each in the same place relative to the others.
pub(super) fn unpack(program: &Program, read: Blobs, root: &Path) -> io::Result<()> {
    let home = home_of(program, root);
    fs::create_dir_all(&home)?;
    for row in &program.files {
        let path = home.join(&row.path);
        fs::create_dir_all(path.parent().unwrap_or(&home))?;
        let mode = if row.kind == FileKind::Executable { 0o700 } else { 0o600 };
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(&read(&row.digest)?)?;
    }
    Ok(())
}

/// A word of a command, with the real path of any file or place of the program that it names.
pub(super) fn locate(word: &str, program: Option<&Program>, root: &Path) -> PathBuf {
    let Some((program, path)) = program.filter(|it| it.owns(word)).zip(path_in(word)) else {
        return word.into();
    };
    let place = if program.named.contains(path) {
        home_of(program, root).join(tidy(path))
    } else {
        on_host(path, program).unwrap_or_default()
    };
    let mut located = std::ffi::OsString::from(word.strip_suffix(path).unwrap_or_default());
    located.push(place);
    located.into()
}

/// The file that a command's first word leads to.
pub(crate) fn find(word: &Path) -> Result<PathBuf, String> {
    let found = which::which(word).ok().and_then(|path| std::path::absolute(path).ok());
    found.ok_or_else(|| format!("`{}` was not found, or is not executable", word.display()))
}

/// A place that a role's command names, that was not frozen, and that this host does not have.
fn lost_place<'a>(role: &'a Role, program: &Program) -> Option<&'a str> {
    let owned = role.argv()?.iter().filter(|word| program.owns(word));
    let mut paths = owned.filter_map(|word| path_in(word));
    paths.find(|path| !program.named.contains(*path) && on_host(path, program).is_none())
}

/// The digest of the file that a role's command starts, or why there is none. It blocks.
pub(crate) fn executable(role: &Role) -> Result<Digest, String> {
    let word = role.argv().and_then(<[_]>::first).ok_or("it is no command")?;
    let program = role.program.as_ref();
    if let Some(place) = program.and_then(|program| lost_place(role, program)) {
        return Err(format!(
            "`{place}` lies beside the configuration, on the host where the assessment began. \
             Resume it with `--update {} --config FILE`",
            role.id
        ));
    }
    if program.is_some_and(|program| program.named.contains(word)) {
        let frozen = role.files().iter().find(|file| file.path == tidy(word));
        return frozen.map(|file| file.digest).ok_or_else(|| format!("`{word}` was not frozen"));
    }
    let path = find(&locate(word, program, "".as_ref())).map_err(|why| match &role.preset {
        Some(preset) => format!("{why}. To install it: {}", preset.install),
        None => why,
    })?;
    let hash = || Ok(blake3::Hasher::new().update_reader(File::open(&path)?)?.finalize().into());
    hash().map_err(|cause: io::Error| format!("`{word}` cannot be read: {cause}"))
}
