//! A subject on its way to a remote worker, as a tar archive: `manifest`, and then each of its rows
//! in order. Files are under `subject/`. A link's target and a submodule's commit are plain files
//! under `other/`, so that unpacking the archive makes no link.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::File,
    io::{self, ErrorKind, Seek},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
};

use assize_kernel::{Digest, FileKind, FileRow, Manifest, path_bytes};
use futures_util::{Stream, stream};

use crate::{Assize, Error, Result};

pub(crate) const MEDIA_TYPE: &str = "application/x-tar";

/// Small files are sent together, up to about this size.
const CHUNK: usize = 1 << 20;

/// The archive of these files.
pub(crate) fn pack(
    assize: Assize,
    manifest: &Manifest,
) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
    let members: Vec<_> = manifest.rows().iter().map(Member::of).collect();
    let mut archive = tar::Builder::new(Vec::new());
    let listing = Member { name: "manifest".into(), mode: 0o600, digest: Digest::default() };
    listing.append(&mut archive, &manifest.encode()).map_err(Error::internal)?;
    let start = Some((archive, members.into_iter()));
    Ok(stream::try_unfold(start, move |rest| {
        let assize = assize.clone();
        let next = move |assize: &Assize| {
            let Some((mut archive, mut members)) = rest else { return Ok(None) };
            while archive.get_ref().len() < CHUNK {
                let Some(member) = members.next() else {
                    return Ok(Some((archive.into_inner().map_err(Error::internal)?, None)));
                };
                let bytes = assize.store().read(|reader| reader.blob(&member.digest))?;
                member.append(&mut archive, &bytes).map_err(Error::internal)?;
            }
            let chunk = std::mem::take(archive.get_mut());
            Ok(Some((chunk, Some((archive, members)))))
        };
        async move { assize.blocking(next).await }
    }))
}

struct Member {
    name: PathBuf,
    mode: u32,
    digest: Digest,
}

impl Member {
    fn of(row: &FileRow) -> Self {
        let folder = Path::new(if row.kind.is_regular() { "subject" } else { "other" });
        let name = folder.join(OsStr::from_bytes(&path_bytes(&row.path)));
        let mode = if row.kind == FileKind::Executable { 0o700 } else { 0o600 };
        Self { name, mode, digest: row.digest }
    }

    fn append(&self, archive: &mut tar::Builder<Vec<u8>>, bytes: &[u8]) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(self.mode);
        archive.append_data(&mut header, &self.name, bytes)
    }
}

/// Writes out what was received into `spool`. It goes by the manifest, and not by the archive's
/// names, and checks every byte against that manifest's digest.
pub(crate) fn unpack(mut spool: &File, manifest: Digest, into: &Path) -> io::Result<()> {
    let changed = || io::Error::new(ErrorKind::InvalidData, "it is not what was frozen");
    let length = spool.metadata()?.len();
    spool.rewind()?;
    let mut archive = tar::Archive::new(spool);
    let spans = archive
        .entries_with_seek()?
        .map(|member| member.map(|it| (it.raw_file_position(), it.size())));
    let spans = spans.collect::<io::Result<Vec<_>>>()?;
    let read_span = |&(at, size): &(u64, u64), digest: &Digest| {
        if size > length {
            return Err(changed());
        }
        let mut bytes = vec![0; size as usize];
        spool.read_exact_at(&mut bytes, at)?;
        if Digest::of(&bytes) == *digest { Ok(bytes) } else { Err(changed()) }
    };
    let (listing, files) = spans.split_first().ok_or_else(changed)?;
    let manifest = Manifest::decode(&read_span(listing, &manifest)?).ok_or_else(changed)?;
    let places: HashMap<_, _> = manifest.rows().iter().map(|row| row.digest).zip(files).collect();
    let read = |digest: &Digest| read_span(places.get(digest).ok_or_else(changed)?, digest);
    assize_analysis::unpack(&manifest, &read, into)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_changed_or_missing_byte_is_unpacked() {
        let path = "long/".repeat(30) + "a";
        let row = FileRow {
            path: path.clone(),
            kind: FileKind::File,
            size: 2,
            digest: Digest::of(b"hi"),
        };
        let listing = Manifest::new(vec![row.clone()]).encode();
        let digest = Digest::of(&listing);
        let mut archive = tar::Builder::new(Vec::new());
        Member { name: "manifest".into(), mode: 0o600, digest }
            .append(&mut archive, &listing)
            .unwrap();
        Member::of(&row).append(&mut archive, b"hi").unwrap();
        let sound = archive.into_inner().unwrap();
        let unpacked = |bytes: &[u8]| {
            let mut spool = tempfile::tempfile().unwrap();
            spool.write_all(bytes).unwrap();
            let folder = tempfile::tempdir().unwrap();
            unpack(&spool, digest, folder.path())?;
            std::fs::read(folder.path().join(&path))
        };
        assert_eq!(unpacked(&sound).unwrap(), b"hi");
        let end = sound.windows(2).rposition(|pair| pair == b"hi").unwrap() + 2;
        for at in (0..end).rev().step_by(13) {
            assert!(unpacked(&sound[..at]).is_err(), "{at}");
            let mut changed = sound.clone();
            changed[at] ^= 0x81;
            // A change to padding, or to a name, does no harm.
            assert!(unpacked(&changed).ok().is_none_or(|bytes| bytes == b"hi"), "{at}");
        }
    }
}
