//! Content-addressed bytes, shared between assessments.

use assize_kernel::{Digest, Manifest};
use rusqlite::params;

use crate::{Error, Reader, Writer, parts, transaction};

impl Reader<'_> {
    pub fn has_blob(&self, digest: &Digest) -> Result<bool, Error> {
        Ok(self
            .one("SELECT 1 FROM blobs WHERE digest = $1", params![digest.0], |_| Ok(()))?
            .is_some())
    }

    /// Those of the digests that it has no blob for.
    pub fn missing_blobs(&self, digests: &[Digest]) -> Result<Vec<Digest>, Error> {
        if digests.is_empty() { Ok(vec![]) } else { self.transaction.missing_blobs(digests) }
    }

    /// The bytes with this digest, checked against it.
    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let mut bytes = self.transaction.blob(digest)?.ok_or(Error::MissingBlob(*digest))?;
        if bytes.is_empty() && Digest::of(&bytes) != *digest {
            bytes = self.joined(digest)?;
        }
        if Digest::of(&bytes) != *digest {
            return Err(Error::corrupt(format!("blob {digest} was changed")));
        }
        Ok(bytes)
    }

    pub fn manifest(&self, digest: &Digest) -> Result<Manifest, Error> {
        Manifest::decode(&self.blob(digest)?)
            .ok_or_else(|| Error::corrupt(format!("blob {digest} is no manifest")))
    }

    /// The digests of the next blobs in the order in which they were stored, each with the
    /// cursor that continues after it. The first cursor is `i64::MIN`.
    pub fn blobs(&self, after: i64, limit: usize) -> Result<Vec<(i64, Digest)>, Error> {
        let sql = "SELECT rowid, digest FROM blobs WHERE rowid > $1 ORDER BY rowid LIMIT $2";
        self.all(sql, params![after, limit], |row| Ok((row.get(0)?, transaction::digest(row, 1)?)))
    }
}

impl Writer<'_> {
    /// Stores bytes under their digest, unless they are there already.
    pub fn put_blob(&self, digest: &Digest, bytes: &[u8]) -> Result<(), Error> {
        debug_assert_eq!(Digest::of(bytes), *digest);
        match parts::split(bytes) {
            None => self.transaction.put_blob(digest, bytes, None),
            Some(_) if self.has_blob(digest)? => Ok(()),
            Some(parts) => self.transaction.put_blob(digest, &[], Some(&self.put_parts(&parts)?)),
        }
    }

    /// For a write whose scope is the store. Its parts stay, since others may share them.
    pub fn erase_blob(&self, digest: &Digest) -> Result<(), Error> {
        self.transaction.erase_blob(digest)
    }
}
