//! Comparing the tables that index the journal with the journal, in one pass over each.
//!
//! Each row that a table should have is hashed and added to a sum, and each that it has is taken
//! away. The hash has a random key, so no edit can be made to cancel out.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use rusqlite::{Connection, Row, types::ValueRef};

use crate::{Error, IndexFault};

/// What is known of one stream.
#[derive(Default)]
struct Tally {
    last: i64,
    /// The first revision that did not come in its turn.
    gap: Option<i64>,
    places: u64,
    keys: u64,
}

#[derive(Default)]
struct Comparison {
    hasher: RandomState,
    /// Where each stream is in `tallies`, by its name and by its origin.
    by_name: HashMap<Vec<u8>, usize>,
    by_origin: HashMap<i64, usize>,
    tallies: Vec<Tally>,
    has_stray_row: bool,
}

pub(super) fn faults(connection: &Connection) -> Result<Vec<IndexFault>, Error> {
    let mut comparison = Comparison::default();
    let sql = "SELECT stream, revision, substr(key, 1, 4), rowid FROM journal ORDER BY rowid";
    each(connection, sql, |row| comparison.add_entry(row))?;
    for table in ["places", "new_places"] {
        let sql = format!("SELECT origin, revision, place FROM {table}");
        each(connection, &sql, |row| comparison.take_row(row, |tally| &mut tally.places))?;
    }
    for table in ["keys", "recent_keys", "new_keys"] {
        let sql = format!("SELECT origin, prefix, place FROM {table}");
        each(connection, &sql, |row| comparison.take_row(row, |tally| &mut tally.keys))?;
    }
    let mut faults = comparison.faults();
    // Appends and reads take it that a stream's new places follow all its others.
    let sql = "SELECT CAST(stream AS TEXT), new_places.revision FROM new_places
        CROSS JOIN journal ON journal.rowid = origin
        WHERE new_places.revision < (SELECT max(revision) FROM places WHERE origin = new_places.origin)";
    each(connection, sql, |row| {
        let stream = String::from_utf8_lossy(bytes(row.get_ref(0)?)).into();
        faults.push(IndexFault::Places(stream, row.get(1).unwrap_or(1)));
        Ok(())
    })?;
    Ok(faults)
}

fn each(
    connection: &Connection,
    sql: &str,
    mut take: impl FnMut(&Row) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let mut query = connection.prepare(sql)?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        take(row)?;
    }
    Ok(())
}

fn bytes(value: ValueRef<'_>) -> &[u8] {
    value.as_bytes().unwrap_or_default()
}

impl Comparison {
    fn hash(&self, value: ValueRef, place: i64) -> u64 {
        match value {
            ValueRef::Integer(number) => self.hasher.hash_one((number, place)),
            ValueRef::Blob(prefix) => self.hasher.hash_one((0u8, prefix, place)),
            other => self.hasher.hash_one((1u8, bytes(other), place)),
        }
    }

    fn add_entry(&mut self, row: &Row) -> rusqlite::Result<()> {
        let stream = row.get_ref(0)?;
        let revision = row.get_ref(1)?;
        let prefix = row.get_ref(2)?;
        let place = row.get(3)?;
        let slot = self.by_name.get(bytes(stream)).copied().unwrap_or_else(|| {
            let slot = self.tallies.len();
            self.tallies.push(Tally::default());
            self.by_name.insert(bytes(stream).into(), slot);
            self.by_origin.insert(place, slot);
            slot
        });
        let of_place = self.hash(revision, place);
        let of_key = if prefix == ValueRef::Null { 0 } else { self.hash(prefix, place) };
        let tally = &mut self.tallies[slot];
        tally.last += 1;
        if revision != ValueRef::Integer(tally.last) || !matches!(stream, ValueRef::Text(_)) {
            tally.gap.get_or_insert(tally.last);
        }
        tally.places = tally.places.wrapping_add(of_place);
        tally.keys = tally.keys.wrapping_add(of_key);
        Ok(())
    }

    fn take_row(&mut self, row: &Row, sum: fn(&mut Tally) -> &mut u64) -> rusqlite::Result<()> {
        let slot = row.get_ref(0)?.as_i64().ok().and_then(|origin| self.by_origin.get(&origin));
        match (slot, row.get_ref(2)?) {
            (Some(&slot), ValueRef::Integer(place)) => {
                let hash = self.hash(row.get_ref(1)?, place);
                let sum = sum(&mut self.tallies[slot]);
                *sum = sum.wrapping_sub(hash);
            }
            _ => self.has_stray_row = true,
        }
        Ok(())
    }

    fn faults(self) -> Vec<IndexFault> {
        let fault = |(name, slot): (&Vec<u8>, &usize)| {
            let stream = || String::from_utf8_lossy(name).into_owned();
            let tally = &self.tallies[*slot];
            let last = tally.last.cast_unsigned();
            match tally.gap {
                Some(revision) => Some(IndexFault::Gap(stream(), revision.cast_unsigned())),
                None if tally.places != 0 => Some(IndexFault::Places(stream(), last)),
                None if tally.keys != 0 => Some(IndexFault::Keys(stream(), last)),
                None => None,
            }
        };
        let mut faults: Vec<_> = self.by_name.iter().filter_map(fault).collect();
        faults.sort();
        if self.has_stray_row {
            faults.push(IndexFault::StrayRow);
        }
        faults
    }
}
