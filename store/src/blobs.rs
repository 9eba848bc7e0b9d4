//! Content-addressed bytes, shared between assessments.

use assize_kernel::{Digest, Manifest};
use rusqlite::{MAIN_DB, params};

use crate::{Error, Reader, Writer, sql};

/// A larger blob is read and written in place. A statement would hold up to two more copies of it.
const IN_STATEMENT: usize = 1 << 20;

impl Reader<'_> {
    pub fn has_blob(&self, digest: &Digest) -> Result<bool, Error> {
        Ok(self.one("SELECT 1 FROM blobs WHERE digest = ?", [digest.0], |_| Ok(()))?.is_some())
    }

    /// The bytes with this digest, checked against it.
    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let sql = "SELECT rowid, CASE WHEN octet_length(bytes) <= ? THEN bytes END
                   FROM blobs WHERE digest = ?";
        let bytes = self.one(sql, params![IN_STATEMENT, digest.0], |row| {
            if let Some(bytes) = sql::bytes(row, 1)? {
                return Ok(bytes.into());
            }
            let blob = self.0.blob_open(MAIN_DB, "blobs", "bytes", row.get(0)?, true)?;
            let mut bytes = vec![0; blob.len()];
            blob.read_at_exact(&mut bytes, 0).map(|()| bytes)
        })?;
        match bytes {
            Some(bytes) if Digest::of(&bytes) == *digest => Ok(bytes),
            Some(_) => Err(Error::corrupt(format!("blob {digest} was changed"))),
            None => Err(Error::MissingBlob(*digest)),
        }
    }

    pub fn manifest(&self, digest: &Digest) -> Result<Manifest, Error> {
        Manifest::decode(&self.blob(digest)?)
            .ok_or_else(|| Error::corrupt(format!("blob {digest} is no manifest")))
    }

    /// The digests of the next blobs in the order in which they were stored, each with the
    /// cursor that continues after it. The first cursor is `i64::MIN`.
    pub fn blobs(&self, after: i64, limit: usize) -> Result<Vec<(i64, Digest)>, Error> {
        let sql = "SELECT rowid, digest FROM blobs WHERE rowid > ? ORDER BY rowid LIMIT ?";
        self.all(sql, params![after, limit], |row| Ok((row.get(0)?, sql::digest(row, 1)?)))
    }
}

impl Writer<'_> {
    /// Stores bytes under their digest, unless they are there already.
    pub fn put_blob(&self, digest: &Digest, bytes: &[u8]) -> Result<(), Error> {
        debug_assert_eq!(Digest::of(bytes), *digest);
        if self.has_blob(digest)? {
            return Ok(());
        }
        if bytes.len() <= IN_STATEMENT {
            return self.run("INSERT INTO blobs VALUES (?, ?)", params![digest.0, bytes]).map(drop);
        }
        self.run("INSERT INTO blobs VALUES (?, zeroblob(?))", params![digest.0, bytes.len()])?;
        let connection = self.0.0;
        let row = connection.last_insert_rowid();
        let mut blob = connection.blob_open(MAIN_DB, "blobs", "bytes", row, false)?;
        blob.write_at(bytes, 0)?;
        Ok(blob.close()?)
    }
}
