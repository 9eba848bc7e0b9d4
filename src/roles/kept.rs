//! Finished work, kept on this host's disk until the journal has it. If the runner dies first, the
//! role's next attempt takes it from there, and does not do it again.
//!
//! A file is a digest of the rest, a line of JSON, and the work's bytes. It is not synced: after a
//! power cut the digest shows whether it is whole.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use assize_kernel::{Digest, Frame};
use assize_recovery::Assessment;
use assize_store::files::private_folder;
use serde::{Serialize, de::DeserializeOwned};

use super::attempt::Local;
use crate::Assize;

/// The journal needs room for it twice, in its log and in its file, and comes first.
const ROOM_A_BYTE: u64 = 4;

fn digest(facts: &[u8], bytes: &[u8]) -> Digest {
    Frame::new("assize.kept.v1").field(facts).field(bytes).finish()
}

/// Keeps a piece of an attempt's work under `name`, and says whether the disk allowed it. It blocks.
pub(crate) fn keep(local: &Local, name: &str, facts: &impl Serialize, bytes: &[u8]) -> bool {
    let path = local.assize.ledger.kept_file(&local.assessment.id, local.attempt(), name);
    if let Err(error) = write(&path, facts, bytes) {
        let _ = fs::remove_file(&path);
        tracing::info!(%error, role = local.role().id, "a result is held only in memory");
        return false;
    }
    true
}

fn write(path: &Path, facts: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    private_folder(folder).map_err(io::Error::other)?;
    let disk = rustix::fs::statvfs(folder)?;
    if disk.f_bavail.saturating_mul(disk.f_frsize) < ROOM_A_BYTE * bytes.len() as u64 {
        return Err(io::ErrorKind::StorageFull.into());
    }
    let facts = serde_json::to_vec(facts)?;
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(&[&digest(&facts, bytes).0[..], &facts, b"\n"].concat())?;
    file.write_all(bytes)
}

/// What an interrupted attempt of a role kept under `name`. It blocks.
pub(crate) fn find<T: DeserializeOwned>(
    assize: &Assize,
    assessment: &Assessment,
    role: usize,
    name: &str,
) -> Option<(T, Vec<u8>)> {
    let mut attempts = assessment.state.interrupted_attempts(role);
    attempts.find_map(|attempt| read(&assize.ledger.kept_file(&assessment.id, attempt, name)))
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<(T, Vec<u8>)> {
    let file = fs::read(path).ok()?;
    let (stated, rest) = file.split_first_chunk()?;
    let end = rest.iter().position(|&byte| byte == b'\n')?;
    let facts = &rest[..end];
    let bytes = &rest[end + 1..];
    if digest(facts, bytes).0 != *stated {
        return None;
    }
    Some((serde_json::from_slice(facts).ok()?, bytes.to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_cut_short_or_changed_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a1.kept");
        write(&path, &"two\nlines", b"the\noutput").unwrap();
        assert_eq!(read(&path), Some(("two\nlines".to_owned(), b"the\noutput".to_vec())));
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&whole[..at], &changed] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(read::<String>(&path), None);
            }
        }
    }
}
