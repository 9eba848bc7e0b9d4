//! The files that clients have sent, kept so that the next upload need not send them again.
//!
//! Each repository has a folder of its own, so that no answer tells of another's files. It is only
//! a cache: what an assessment needs goes into the store at its start.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use assize_kernel::{Digest, FileRow, Manifest};
use assize_store::files::is_short_of_room;

use crate::{Error, ErrorCode, Result, system::TEMPORARY};

/// Their folder in the store's.
pub(crate) const UPLOADS: &str = "uploads";
/// A file that no upload has named for this long is removed.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

const BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

const MOST_FILES: usize = 200_000;
pub(crate) const LARGEST_FILE: usize = 256 << 20;
const LARGEST_TREE: u64 = 4 << 30;
/// Bytes of a tree's manifest.
const LARGEST_MANIFEST: usize = 64 << 20;

/// One repository's files, each under its digest.
pub(crate) struct Uploads {
    pub(crate) folder: PathBuf,
}

/// A manifest in pieces, so that a change of one file leaves most of them as they were. The last
/// item is the listing, which has the digests of the others and stands for the tree.
pub(crate) fn pieces(manifest: &Manifest) -> Vec<Vec<u8>> {
    let ends_piece = |row: &FileRow| Digest::of(row.path.as_bytes()).0[0] < 4;
    let rows = manifest.rows().split_inclusive(ends_piece);
    let mut pieces: Vec<_> = rows.map(|rows| Manifest::new(rows.into()).encode()).collect();
    pieces.push(pieces.iter().flat_map(|piece| Digest::of(piece).0).collect());
    pieces
}

/// Refuses a tree that is past the limits of an upload, or that no folder could hold.
pub(crate) fn check(manifest: &Manifest) -> Result<()> {
    let past = |why: String| Err(Error::new(ErrorCode::LimitExceeded, why));
    let rows = manifest.rows();
    if rows.len() > MOST_FILES {
        return past(format!("an upload may have {MOST_FILES} files"));
    }
    if let Some(row) = rows.iter().find(|row| row.size > LARGEST_FILE as u64) {
        let most = LARGEST_FILE >> 20;
        return past(format!("{} is past the limit of {most} MiB for an upload's file", row.path));
    }
    if rows.iter().map(|row| row.size).sum::<u64>() > LARGEST_TREE {
        return past(format!("an upload may have {} GiB", LARGEST_TREE >> 30));
    }
    // A scanner that runs git would obey the configuration in such a folder.
    let is_of_git = |path: &str| path.split('/').any(|part| part == ".git");
    match rows.iter().find(|row| manifest.has_folder(&row.path) || is_of_git(&row.path)) {
        Some(row) => Err(Error::invalid(format!("no subject has a file at {}", row.path))),
        None => Ok(()),
    }
}

impl Uploads {
    pub(crate) fn of(store: &Path, repository: &str) -> Self {
        Self { folder: store.join(UPLOADS).join(Digest::of(repository.as_bytes()).to_string()) }
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    /// Keeps bytes under the digest that it computes itself.
    pub(crate) fn put(&self, bytes: &[u8]) -> Result<()> {
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            if is_short_of_room(&self.folder) {
                return Err(ErrorKind::StorageFull.into());
            }
            let mut file = tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(&self.folder)?;
            file.write_all(bytes)?;
            file.persist(self.path(Digest::of(bytes))).map(drop).map_err(io::Error::from)
        };
        write().map_err(|cause| Error::unavailable(format!("cannot keep a file: {cause}"), false))
    }

    /// `None` if it is absent or damaged.
    pub(crate) fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        self.size_in_use(digest)?;
        let bytes = fs::read(self.path(digest)).ok().filter(|bytes| Digest::of(bytes) == digest);
        if bytes.is_none() {
            // Without it, the next upload is asked for the file again.
            let _ = fs::remove_file(self.path(digest));
        }
        bytes
    }

    /// `None` if it is absent. Asking keeps it for longer.
    pub(crate) fn size_in_use(&self, digest: Digest) -> Option<u64> {
        let file = File::open(self.path(digest)).ok()?;
        file.set_modified(SystemTime::now()).ok()?;
        file.metadata().ok().map(|found| found.len())
    }

    /// The tree that a listing stands for, or else what must be sent next.
    pub(crate) fn tree(&self, listing: Digest) -> Result<Result<Manifest, BTreeSet<Digest>>> {
        let Some(digests) = self.get(listing) else { return Ok(Err([listing].into())) };
        let malformed = || Error::invalid("the list of files is malformed, or has an unsafe path");
        let (digests, []) = digests.as_chunks() else { return Err(malformed()) };
        let mut missing = BTreeSet::new();
        let mut encoded = Vec::new();
        for &digest in digests.iter().take(MOST_FILES + 1) {
            match self.get(Digest(digest)) {
                Some(piece) => encoded.extend(piece),
                None => _ = missing.insert(Digest(digest)),
            }
            if encoded.len() > LARGEST_MANIFEST || digests.len() > MOST_FILES {
                let why = format!("a list of files may have {} MiB", LARGEST_MANIFEST >> 20);
                return Err(Error::new(ErrorCode::LimitExceeded, why));
            }
        }
        if !missing.is_empty() {
            return Ok(Err(missing));
        }

        let manifest = Manifest::decode(&encoded).ok_or_else(malformed)?;
        check(&manifest)?;
        // A file that a crash cut short has another size, and so is sent again.
        let is_missing = |row: &&FileRow| self.size_in_use(row.digest) != Some(row.size);
        missing.extend(manifest.rows().iter().filter(is_missing).map(|row| row.digest));
        Ok(if missing.is_empty() { Ok(manifest) } else { Err(missing) })
    }
}

/// Removes the files that are too old, unless that was done a short while ago. The time of the
/// folder says when.
pub(crate) fn sweep(store: &Path) -> Result<()> {
    let now = SystemTime::now();
    let Ok(folder) = File::open(store.join(UPLOADS)) else { return Ok(()) };
    let last = folder.metadata().and_then(|found| found.modified());
    if last.is_ok_and(|last| now.duration_since(last).is_ok_and(|since| since < BETWEEN_SWEEPS)) {
        return Ok(());
    }
    let _ = folder.set_modified(now);
    forget_before(store, now - KEPT_FOR)
}

/// Removes the files of all repositories that no upload has named since `time`.
pub(crate) fn forget_before(store: &Path, time: SystemTime) -> Result<()> {
    let children = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_digest = |it: &fs::DirEntry| it.file_name().to_string_lossy().parse::<Digest>().is_ok();
    let repositories = children(&store.join(UPLOADS)).filter(is_digest);
    for file in repositories.flat_map(|repository| children(&repository.path())) {
        if file.metadata().and_then(|found| found.modified()).is_ok_and(|used| used < time)
            && let Err(cause) = fs::remove_file(file.path())
            && cause.kind() != ErrorKind::NotFound
        {
            return Err(Error::file("remove", &file.path(), cause));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use assize_kernel::FileKind;

    use super::*;

    fn row(path: &str, bytes: &[u8]) -> FileRow {
        let size = bytes.len() as u64;
        FileRow { path: path.into(), kind: FileKind::File, size, digest: Digest::of(bytes) }
    }

    /// Sends the manifest of these rows and the file `x`, and asks for the tree.
    fn receive(rows: Vec<FileRow>) -> Result<Result<Manifest, BTreeSet<Digest>>> {
        let store = tempfile::tempdir().unwrap();
        let uploads = Uploads::of(store.path(), "shop");
        let pieces = pieces(&Manifest::new(rows));
        pieces.iter().for_each(|piece| uploads.put(piece).unwrap());
        uploads.put(b"x").unwrap();
        uploads.tree(Digest::of(pieces.last().unwrap()))
    }

    #[test]
    fn a_path_that_no_checkout_has_is_refused() {
        for paths in [&["../a"][..], &["/a"], &["a", "a"], &["a", "a/b"], &["b/.git/config"]] {
            let refused = receive(paths.iter().map(|path| row(path, b"x")).collect());
            assert_eq!(refused.unwrap_err().code(), ErrorCode::InvalidRequest, "{paths:?}");
        }
    }

    #[test]
    fn a_row_counts_only_with_bytes_of_its_digest_and_size() {
        assert!(receive(vec![row("a", b"x")]).unwrap().is_ok());
        assert_eq!(receive(vec![row("a", b"y")]).unwrap(), Err([Digest::of(b"y")].into()));
        assert!(receive(vec![FileRow { size: 0, ..row("a", b"x") }]).unwrap().is_err());
        let huge = receive(vec![FileRow { size: u64::MAX, ..row("a", b"x") }]);
        assert_eq!(huge.unwrap_err().code(), ErrorCode::LimitExceeded);
    }

    #[test]
    fn files_are_forgotten_once_nothing_names_them() {
        let store = tempfile::tempdir().unwrap();
        let uploads = Uploads::of(store.path(), "shop");
        uploads.put(b"x").unwrap();
        forget_before(store.path(), SystemTime::now() - KEPT_FOR).unwrap();
        assert!(uploads.get(Digest::of(b"x")).is_some());
        assert!(Uploads::of(store.path(), "other").get(Digest::of(b"x")).is_none());
        forget_before(store.path(), SystemTime::now() + KEPT_FOR).unwrap();
        assert!(uploads.get(Digest::of(b"x")).is_none());
    }
}
