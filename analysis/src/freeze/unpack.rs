//! Writes a frozen tree back to disk.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use assize_kernel::{Digest, FileKind, FileRow, Manifest, is_clean_path, path_bytes};

use super::as_path;

/// Writes a private copy of a frozen tree to `into`, which must be absent or empty.
/// Submodules become empty folders; pipes, sockets and devices are left out.
pub fn unpack(
    manifest: &Manifest,
    read: &dyn Fn(&Digest) -> io::Result<Vec<u8>>,
    into: &Path,
) -> io::Result<()> {
    make_folder(into)?;
    if fs::read_dir(into)?.next().is_some() {
        let message = format!("{} is not empty", into.display());
        return Err(io::Error::new(ErrorKind::DirectoryNotEmpty, message));
    }
    // Every folder exists before the first symlink does, so nothing is written through one.
    for row in manifest.rows() {
        at(into, row, |path| {
            make_folder(path.parent().unwrap_or(into))?;
            let mode = match row.kind {
                FileKind::File => 0o600,
                FileKind::Executable => 0o700,
                FileKind::Submodule => return make_folder(path),
                FileKind::Symlink | FileKind::Special => return Ok(()),
            };
            let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
            file.write_all(&read(&row.digest)?)
        })?;
    }
    let mut links = manifest.rows().iter().filter(|row| row.kind == FileKind::Symlink);
    links.try_for_each(|row| at(into, row, |path| symlink(as_path(&read(&row.digest)?), path)))
}

/// Calls `write` with the row's place under `into`, and names the row in any error.
fn at(into: &Path, row: &FileRow, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let bytes = path_bytes(&row.path);
    let path = as_path(&bytes);
    let result = if is_clean_path(&assize_kernel::path_text(&bytes)) {
        write(&into.join(path))
    } else {
        Err(io::Error::new(ErrorKind::InvalidData, "the path leaves the tree"))
    };
    result.map_err(|cause| {
        io::Error::new(cause.kind(), Unwritten { path: path.into(), source: cause })
    })
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", path.display())]
struct Unwritten {
    path: PathBuf,
    source: io::Error,
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
