//! The chained record of the migrations that a store has been through.

use std::{io, path::Path};

use rusqlite::{params, types::Value};

use crate::{
    Database, Error, IoContext, Queries, VERSION, VerifiedBackup, refinery_adapter, steps::Step,
};

pub(crate) const COLUMNS: &str = "version, store, applied_at, sql_digest, backup, backup_digest, \
    state_before, state_after, previous, digest";

/// The checked history of a store. A new store has none.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub history: Vec<Migration>,
}

impl Schema {
    /// Reads the history of a store that says it is at `version`, and checks it against this
    /// build's SQL.
    pub fn read(database: &dyn Database, version: i64) -> Result<Self, Error> {
        match u32::try_from(version) {
            Ok(version @ 1..=VERSION) => Ok(Self { history: read(database, version)? }),
            _ => Err(Error::Unsupported(format!(
                "the store has schema version {version}, and this build of Assize knows 1 to {VERSION}"
            ))),
        }
    }

    pub fn version(&self) -> u32 {
        self.history.last().map_or(0, |row| row.version)
    }

    pub fn store_id(&self) -> &str {
        self.history.first().map_or("", |row| &row.store)
    }
}

/// One step, from `version - 1` to `version`. Digests are BLAKE3, in hex.
#[derive(Clone, Debug, PartialEq)]
pub struct Migration {
    pub version: u32,
    /// The store's random id, the same in every row.
    pub store: String,
    pub applied_at: String,
    pub sql_digest: String,
    /// The name of its backup. A store that was created at this version had none.
    pub backup: Option<String>,
    pub backup_digest: Option<String>,
    pub state_before: Option<String>,
    pub state_after: String,
    pub previous: Option<String>,
    pub digest: String,
}

impl Migration {
    fn compute_digest(&self) -> String {
        let from = self.version.saturating_sub(1).to_string();
        let to = self.version.to_string();
        let required = [&from, &to, &self.store, &self.applied_at, &self.sql_digest];
        let optional = [&self.backup, &self.backup_digest, &self.state_before];
        let fields = (required.into_iter().map(Some).chain(optional.map(Option::as_ref)))
            .chain([Some(&self.state_after), self.previous.as_ref()]);
        let mut hasher = blake3::Hasher::new();
        hasher.update(b"assize.migration.v1");
        for field in fields {
            let length = field.map_or(u64::MAX, |text| text.len() as u64);
            hasher.update(&length.to_be_bytes()).update(field.map_or(&[], String::as_bytes));
        }
        hasher.finalize().to_string()
    }
}

fn read(database: &dyn Database, version: u32) -> Result<Vec<Migration>, Error> {
    let sql = format!("SELECT {COLUMNS} FROM migrations ORDER BY version LIMIT $1");
    let history = database.all(&sql, params![version + 1], |row| {
        Ok(Migration {
            version: row.get(0)?,
            store: row.get(1)?,
            applied_at: row.get(2)?,
            sql_digest: row.get(3)?,
            backup: row.get(4)?,
            backup_digest: row.get(5)?,
            state_before: row.get(6)?,
            state_after: row.get(7)?,
            previous: row.get(8)?,
            digest: row.get(9)?,
        })
    })?;
    let sql = "SELECT applied_on FROM refinery_schema_history ORDER BY version LIMIT $1";
    let times: Vec<String> = database.all(sql, params![version + 1], |row| row.get(0))?;
    if history.len() != version as usize || times.len() != version as usize {
        return Err(wrong_end(version));
    }
    let mut previous = None;
    for ((number, row), applied_on) in (1..).zip(&history).zip(times) {
        let is_sound = row.version == number
            && row.previous.as_ref() == previous
            && Step::to(number).has_digest(&row.sql_digest)
            && row.digest == row.compute_digest()
            && row.applied_at == applied_on;
        if !is_sound {
            return Err(changed_row(number));
        }
        previous = Some(&row.digest);
    }
    refinery_adapter::verify(database, version)?;
    Ok(history)
}

pub(crate) fn wrong_end(version: u32) -> Error {
    Error::Corrupt(format!("its migration history does not end at version {version}").into())
}

pub(crate) fn changed_row(number: impl std::fmt::Display) -> Error {
    Error::Corrupt(format!("row {number} of its migration history was changed").into())
}

/// Appends the row of a step that refinery has just applied.
pub(crate) fn append(
    database: &dyn Database,
    schema: &mut Schema,
    backup: Option<&VerifiedBackup>,
    state_after: String,
) -> Result<(), Error> {
    let version = schema.version() + 1;
    let previous = schema.history.last();
    let store = match previous {
        Some(row) => row.store.clone(),
        None => new_store_id()?,
    };
    let applied_at = database
        .value("SELECT applied_on FROM refinery_schema_history ORDER BY version DESC LIMIT 1")?;
    let name = backup.and_then(|backup| backup.path().file_name());
    let mut row = Migration {
        version,
        store,
        applied_at,
        sql_digest: Step::to(version).digest(database.dialect()),
        backup: name.map(|name| name.to_string_lossy().into()),
        backup_digest: backup.map(|backup| backup.digest().into()),
        state_before: backup.map(|backup| backup.state.clone()),
        state_after,
        previous: previous.map(|row| row.digest.clone()),
        digest: String::new(),
    };
    row.digest = row.compute_digest();
    let insert = "INSERT INTO migrations VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
    database.run_for_each(insert, &[values(row.clone())])?;
    schema.history.push(row);
    Ok(())
}

/// In the order of [`COLUMNS`].
fn values(row: Migration) -> Vec<Value> {
    vec![
        row.version.into(),
        row.store.into(),
        row.applied_at.into(),
        row.sql_digest.into(),
        row.backup.into(),
        row.backup_digest.into(),
        row.state_before.into(),
        row.state_after.into(),
        row.previous.into(),
        row.digest.into(),
    ]
}

fn new_store_id() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| io::Error::other(cause.to_string()))
        .at(Path::new("/dev/urandom"))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}
