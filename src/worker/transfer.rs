//! A subject on its way to a remote worker: the manifest, and then each file's bytes in its
//! order. Each part follows its length, as 8 big-endian bytes.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
    path::Path,
};

use assize_kernel::{Digest, Manifest, Refusal};
use assize_recovery::fence_digest;
use futures_util::{Stream, stream};

use crate::{Assize, Error, ErrorCode, Result};

/// Small files are sent together, up to about this size.
const CHUNK: usize = 1 << 20;

/// The subject of the running attempt that has this fence.
pub(crate) async fn send(
    assize: Assize,
    fence: &str,
) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
    let fence = fence_digest(fence);
    let digests = assize.blocking(move |assize| {
        let state = &assize.ledger.fenced(&fence)?.state;
        if !state.attempt_with(&fence).is_some_and(|attempt| attempt.is_running()) {
            return Err(Error::new(ErrorCode::StaleFence, Refusal::StaleFence));
        }
        let kept = state.plan.subject.kept;
        let manifest = assize.store().read(|reader| reader.manifest(&kept))?;
        let files = manifest.rows().iter().map(|row| row.digest);
        Ok([kept].into_iter().chain(files).collect::<Vec<_>>())
    });
    Ok(stream::try_unfold(digests.await?.into_iter(), move |mut digests| {
        let assize = assize.clone();
        let next = move |assize: &Assize| {
            let mut chunk = Vec::new();
            while chunk.len() < CHUNK
                && let Some(digest) = digests.next()
            {
                let bytes = assize.store().read(|reader| reader.blob(&digest))?;
                chunk.extend((bytes.len() as u64).to_be_bytes());
                chunk.extend(bytes);
            }
            Ok((!chunk.is_empty()).then_some((chunk, digests)))
        };
        async move { assize.blocking(next).await }
    }))
}

/// Writes out what was received into `spool`. Every byte is checked against `manifest`'s digest.
pub(super) fn unpack(spool: &File, manifest: Digest, into: &Path) -> io::Result<()> {
    let changed = || io::Error::new(ErrorKind::InvalidData, "it is not what was frozen");
    let size = spool.metadata()?.len();
    let part = |at: u64, digest: &Digest| {
        let mut length = [0; 8];
        spool.read_exact_at(&mut length, at)?;
        let length = Some(u64::from_be_bytes(length)).filter(|&length| length <= size);
        let mut bytes = vec![0; length.ok_or_else(changed)? as usize];
        spool.read_exact_at(&mut bytes, at + 8)?;
        if Digest::of(&bytes) == *digest { Ok(bytes) } else { Err(changed()) }
    };
    let listing = part(0, &manifest)?;
    let manifest = Manifest::decode(&listing).ok_or_else(changed)?;
    let (mut places, mut at) = (HashMap::new(), 8 + listing.len() as u64);
    for row in manifest.rows() {
        places.insert(row.digest, at);
        at = at.saturating_add(row.size).saturating_add(8);
    }
    let read = |digest: &Digest| part(*places.get(digest).ok_or_else(changed)?, digest);
    assize_analysis::unpack(&manifest, &read, into)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use assize_kernel::{FileKind, FileRow};

    use super::*;

    #[test]
    fn no_changed_or_missing_byte_is_unpacked() {
        let row =
            FileRow { path: "a".into(), kind: FileKind::File, size: 2, digest: Digest::of(b"hi") };
        let listing = Manifest::new(vec![row]).encode();
        let framed = |part: &[u8]| [&(part.len() as u64).to_be_bytes()[..], part].concat();
        let sound = [framed(&listing), framed(b"hi")].concat();
        let unpacked = |bytes: &[u8]| {
            let (mut spool, folder) = (tempfile::tempfile().unwrap(), tempfile::tempdir().unwrap());
            spool.write_all(bytes).unwrap();
            unpack(&spool, Digest::of(&listing), folder.path())?;
            std::fs::read(folder.path().join("a"))
        };
        assert_eq!(unpacked(&sound).unwrap(), b"hi");
        for at in 0..sound.len() {
            let mut changed = sound.clone();
            changed[at] ^= 0x81;
            assert!(unpacked(&changed).is_err() && unpacked(&sound[..at]).is_err(), "{at}");
        }
    }
}
