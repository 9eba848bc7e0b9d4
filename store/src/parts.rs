//! Large manifests, stored in parts. Two trees that differ in a few files share all the other parts.

use std::collections::BTreeSet;

use assize_kernel::{Digest, Manifest};
use rusqlite::params;

use crate::{Error, Reader, Writer, transaction};

/// The schema version that brought parts.
const SINCE: u32 = 8;
/// A smaller manifest is stored whole.
const SMALLEST_MANIFEST: usize = 32 << 10;
/// A change costs one part, and 32 bytes for each of the others. Parts of about 16 kB balance
/// the two in a tree of 100,000 files.
const SMALLEST_PART: usize = 8 << 10;
const LARGEST_PART: usize = 32 << 10;
/// One row in this many may end a part.
const ROWS_TO_AN_END: u8 = 64;

/// The parts of a large manifest, and `None` for any other blob. A row's path says whether it ends
/// a part, so the ends stay where they are when files elsewhere change, come or go.
pub(crate) fn split(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    if bytes.len() < SMALLEST_MANIFEST || bytes.last() != Some(&0) {
        return None;
    }
    let rows = || bytes.split_inclusive(|&byte| byte == 0);
    Manifest::decode(rows().next()?)?;
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for row in rows() {
        end += row.len();
        let size = end - start;
        if end == bytes.len() || size >= LARGEST_PART || (size >= SMALLEST_PART && may_end(row)) {
            parts.push(&bytes[start..end]);
            start = end;
        }
    }
    Some(parts)
}

fn may_end(row: &[u8]) -> bool {
    let path = row.splitn(4, |&byte| byte == b' ').last().unwrap_or_default();
    Digest::of(path).0[0].is_multiple_of(ROWS_TO_AN_END)
}

impl Reader<'_> {
    /// A blob's parts, put together. One that is missing is left out, which the blob's digest shows.
    pub(crate) fn joined(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        if self.version() >= SINCE {
            self.each(self.statements().parts, params![digest.0], |row| {
                bytes.extend(transaction::bytes(row, 0)?.unwrap_or_default());
                Ok(true)
            })?;
        }
        Ok(bytes)
    }

    /// The blobs that have bytes of their own, and also name parts, which no read would look at.
    pub fn blobs_with_needless_parts(&self) -> Result<Vec<Digest>, Error> {
        if self.version() < SINCE {
            return Ok(vec![]);
        }
        let sql = "SELECT digest FROM blobs WHERE parts IS NOT NULL
            AND (length(bytes) > 0 OR length(parts) % 32 > 0 OR digest = $1)";
        self.all(sql, params![Digest::of(&[]).0], |row| transaction::digest(row, 0))
    }

    /// Like [`blobs`](Self::blobs), for parts, with whether each still has its digest.
    pub fn checked_parts(
        &self,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(i64, Digest, bool)>, Error> {
        if self.version() < SINCE {
            return Ok(vec![]);
        }
        let sql = "SELECT rowid, digest, bytes FROM parts WHERE rowid > $1 ORDER BY rowid LIMIT $2";
        self.all(sql, params![after, limit], |row| {
            let digest = transaction::digest(row, 1)?;
            let is_sound = transaction::bytes(row, 2)?.is_some_and(|it| Digest::of(&it) == digest);
            Ok((row.get(0)?, digest, is_sound))
        })
    }
}

impl Writer<'_> {
    /// Stores the parts that are not there yet, and gives the list of all their digests.
    pub(crate) fn put_parts(&self, parts: &[&[u8]]) -> Result<Vec<u8>, Error> {
        let mut list = Vec::new();
        for part in parts {
            let digest = Digest::of(part).0;
            let sql = "INSERT INTO parts VALUES ($1, $2) ON CONFLICT DO NOTHING";
            self.run(sql, params![digest, part])?;
            list.extend(digest);
        }
        Ok(list)
    }

    /// The parts of none of the blobs that `stays` is true of, each with its size. Like
    /// [`erase_part`](Self::erase_part), it is for a write whose scope is the store.
    pub fn loose_parts(
        &self,
        stays: impl Fn(&Digest) -> bool,
    ) -> Result<Vec<(Digest, u64)>, Error> {
        self.without_limit(|| {
            let mut listed = BTreeSet::new();
            self.each("SELECT digest, parts FROM blobs WHERE parts IS NOT NULL", &[], |row| {
                if stays(&transaction::digest(row, 0)?) {
                    let list = transaction::bytes(row, 1)?.unwrap_or_default();
                    listed.extend(list.as_chunks().0.iter().copied().map(Digest));
                }
                Ok(true)
            })?;
            let mut loose = Vec::new();
            self.each("SELECT digest, length(bytes) FROM parts", &[], |row| {
                let digest = transaction::digest(row, 0)?;
                if !listed.contains(&digest) {
                    loose.push((digest, row.get(1)?));
                }
                Ok(true)
            })?;
            Ok(loose)
        })
    }

    /// Only for one that this transaction has found loose: any other write may list it again.
    pub fn erase_part(&self, digest: &Digest) -> Result<(), Error> {
        self.run("DELETE FROM parts WHERE digest = $1", params![digest.0])
    }
}
