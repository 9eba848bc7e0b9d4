//! Where to find the latest result for a unit's key. It is only a guide: a reuse cites the
//! assessment that did the work, and `verify` checks it against that journal.

use std::collections::HashMap;

use assize_kernel::{Digest, Time};
use rusqlite::{ToSql, params};

use crate::{Error, Reader, Writer, transaction};

/// The schema version that brought the table.
const SINCE: u32 = 9;
/// Keys in one query. It always has so many, so that it is prepared once.
const KEYS: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct UnitResult {
    pub key: Digest,
    pub assessment: String,
    pub output: Digest,
    /// When the work was done.
    pub at: Time,
}

impl Reader<'_> {
    pub fn unit_results(&self, keys: &[Digest]) -> Result<HashMap<Digest, UnitResult>, Error> {
        let marks: Vec<_> = (1..=KEYS).map(|number| format!("${number}")).collect();
        let sql = format!(
            "SELECT key, stream, output, at FROM unit_results WHERE key IN ({})",
            marks.join(",")
        );
        let mut found = HashMap::new();
        for page in keys.chunks(KEYS).filter(|_| self.version() >= SINCE) {
            let padded = page.iter().cycle().take(KEYS);
            let params: Vec<_> = padded.map(|key| &key.0 as &dyn ToSql).collect();
            self.each(&sql, &params, |row| {
                let key = transaction::digest(row, 0)?;
                let output = transaction::digest(row, 2)?;
                let result =
                    UnitResult { key, assessment: row.get(1)?, output, at: Time(row.get(3)?) };
                found.insert(key, result);
                Ok(true)
            })?;
        }
        Ok(found)
    }
}

impl Writer<'_> {
    pub fn add_unit_results(
        &self,
        keys: &[Digest],
        stream: &str,
        output: &Digest,
        at: Time,
    ) -> Result<(), Error> {
        let sql = "INSERT INTO unit_results VALUES ($1, $2, $3, $4) ON CONFLICT (key)
            DO UPDATE SET stream = excluded.stream, output = excluded.output, at = excluded.at";
        keys.iter().try_for_each(|key| self.run(sql, params![key.0, stream, output.0, at.0]))
    }

    pub fn forget_unit_results(&self, stream: &str) -> Result<(), Error> {
        self.run("DELETE FROM unit_results WHERE stream = $1", params![stream])
    }
}
