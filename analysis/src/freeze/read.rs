//! Digests one file's bytes in a single pass.

use std::io::{self, Read};

use assize_kernel::Digest;
use sha1::digest::DynDigest;

use super::{FreezeError, Output, as_path};

const CHUNK: u64 = 1 << 16;

pub(super) struct Content {
    pub(super) size: u64,
    pub(super) digest: Digest,
    /// Present if they are to be kept.
    pub(super) bytes: Option<Vec<u8>>,
    /// Whether the bytes are those of the git blob that they were compared with.
    pub(super) is_blob: bool,
}

impl Content {
    /// Reads up to `size` bytes, and compares them with the git blob whose id is `blob`.
    pub(super) fn read(
        reader: &mut dyn Read,
        size: u64,
        keep: bool,
        blob: Option<&str>,
    ) -> io::Result<Self> {
        let mut ours = blake3::Hasher::new();
        let mut gits = blob.map(|id| git_hasher("blob", size, id));
        let mut reader = reader.take(size);
        // Kept bytes are read as one chunk, which is then the buffer to hand over.
        let chunk = if keep { size } else { size.min(CHUNK) };
        let mut buffer = Vec::with_capacity(chunk as usize);
        loop {
            buffer.clear();
            reader.by_ref().take(chunk).read_to_end(&mut buffer)?;
            ours.update(&buffer);
            if let Some(gits) = &mut gits {
                gits.update(&buffer);
            }
            if keep || buffer.is_empty() {
                break;
            }
        }
        let is_blob =
            gits.zip(blob).is_some_and(|(gits, id)| const_hex::encode(gits.finalize()) == id);
        let bytes = keep.then_some(buffer);
        Ok(Self { size: ours.count(), digest: ours.finalize().into(), bytes, is_blob })
    }

    /// The content of a row that is not a regular file.
    pub(super) fn of(
        mut bytes: &[u8],
        path: &[u8],
        output: &Output,
        blob: Option<&str>,
    ) -> Result<Self, FreezeError> {
        let size = bytes.len() as u64;
        Self::read(&mut bytes, size, output.wants(path, size)?, blob)
            .map_err(|cause| FreezeError::unreadable(as_path(path), cause))
    }
}

/// Git's hash of an object, up to its first byte. The length of any id, `like`, tells the
/// repository's algorithm.
pub(super) fn git_hasher(kind: &str, size: u64, like: &str) -> Box<dyn DynDigest> {
    let mut hasher: Box<dyn DynDigest> = match like.len() {
        40 => Box::new(sha1::Sha1::default()),
        _ => Box::new(sha2::Sha256::default()),
    };
    hasher.update(format!("{kind} {size}\0").as_bytes());
    hasher
}
