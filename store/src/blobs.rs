//! Content-addressed bytes, shared between assessments.

use assize_kernel::{Digest, Manifest};
use assize_migrations::postgres::Call;
use rusqlite::{MAIN_DB, params};

use crate::{
    Error, Reader, Writer,
    postgres::Reads,
    sql::{self, Engine},
};

/// A larger blob is read and written in place. A statement would hold up to two more copies of it.
const IN_STATEMENT: usize = 1 << 20;

impl Reader<'_> {
    pub fn has_blob(&self, digest: &Digest) -> Result<bool, Error> {
        Ok(self
            .one("SELECT 1 FROM blobs WHERE digest = $1", params![digest.0], |_| Ok(()))?
            .is_some())
    }

    /// Those of the digests that it has no blob for.
    pub fn missing_blobs(&self, digests: &[Digest]) -> Result<Vec<Digest>, Error> {
        if let Engine::Postgres(transaction) = self.0
            && !digests.is_empty()
        {
            let sql = "SELECT wanted FROM unnest($1::bytea[]) AS wanted
                WHERE (SELECT true FROM blobs WHERE digest = wanted) IS NULL";
            let call = Call::new(sql).and(Vec::from_iter(digests.iter().map(|it| it.0)));
            let rows = transaction.query(Reads::Blobs, [call])?;
            return Ok(rows.iter().map(|row| sql::digest(&row, 0)).collect::<Result<_, _>>()?);
        }
        let missing = |it: &Digest| self.has_blob(it).map(|has| (!has).then_some(*it)).transpose();
        digests.iter().filter_map(missing).collect()
    }

    /// The bytes with this digest, checked against it.
    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let sql = "SELECT rowid, CASE WHEN octet_length(bytes) <= CAST($1 AS BIGINT) THEN bytes END
            FROM blobs WHERE digest = $2";
        let largest = self.db().pick(IN_STATEMENT, u32::MAX as usize);
        let bytes =
            self.one(sql, params![largest, digest.0], |row| match (sql::bytes(row, 1)?, self.0) {
                (None, Engine::Sqlite(connection)) => {
                    let blob =
                        connection.blob_open(MAIN_DB, "blobs", "bytes", row.get(0)?, true)?;
                    let mut bytes = vec![0; blob.len()];
                    Ok(blob.read_at_exact(&mut bytes, 0).map(|()| bytes)?)
                }
                (bytes, _) => Ok(bytes.unwrap_or_default()),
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
        let sql = "SELECT rowid, digest FROM blobs WHERE rowid > $1 ORDER BY rowid LIMIT $2";
        self.all(sql, params![after, limit], |row| Ok((row.get(0)?, sql::digest(row, 1)?)))
    }
}

impl Writer<'_> {
    /// Stores bytes under their digest, unless they are there already.
    pub fn put_blob(&self, digest: &Digest, bytes: &[u8]) -> Result<(), Error> {
        debug_assert_eq!(Digest::of(bytes), *digest);
        let insert = "INSERT INTO blobs VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let connection = match self.0.0 {
            Engine::Sqlite(_) if self.has_blob(digest)? => return Ok(()),
            Engine::Sqlite(connection) if bytes.len() > IN_STATEMENT => connection,
            Engine::Sqlite(_) => return self.run(insert, params![digest.0, bytes]),
            Engine::Postgres(it) => return it.defer_blob(insert, params![digest.0, bytes]),
        };
        self.run("INSERT INTO blobs VALUES ($1, zeroblob($2))", params![digest.0, bytes.len()])?;
        let row = connection.last_insert_rowid();
        let mut blob = connection.blob_open(MAIN_DB, "blobs", "bytes", row, false)?;
        blob.write_at(bytes, 0)?;
        Ok(blob.close()?)
    }

    /// For a write whose scope is the store.
    pub fn erase_blob(&self, digest: &Digest) -> Result<(), Error> {
        let delete = "DELETE FROM blobs WHERE digest = $1";
        match self.0.0 {
            Engine::Sqlite(_) => self.run(delete, params![digest.0]),
            Engine::Postgres(it) => it.defer_blob(delete, params![digest.0]),
        }
    }
}
