//! The chained record of the migrations that a store has been through.

use rusqlite::params;

use crate::{Db, Error, Schema, VerifiedBackup, steps};

pub(crate) const COLUMNS: &str = "version, store, applied_at, sql_digest, backup, backup_digest, \
    state_before, state_after, previous, digest";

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
        let (from, to) = (self.version.saturating_sub(1).to_string(), self.version.to_string());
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

/// Reads the history of a store at `version`, and checks it against this build's SQL. A step may
/// have been taken on the other engine, before the store was copied.
pub(crate) fn read(db: Db, version: u32) -> Result<Vec<Migration>, Error> {
    let sql = format!("SELECT {COLUMNS} FROM migrations ORDER BY version LIMIT $1");
    let history = db.all(&sql, params![version + 1], |row| {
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
    let sql = "SELECT version, name, applied_on, checksum FROM refinery_schema_history
        ORDER BY version LIMIT $1";
    let refinery: Vec<(u32, String, String, String)> =
        db.all(sql, params![version + 1], |row| {
            Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
        })?;
    if history.len() != version as usize || refinery.len() != version as usize {
        let fault = format!("its migration history does not end at version {version}");
        return Err(Error::Corrupt(fault));
    }
    let mut previous = None;
    for (((number, step), row), theirs) in
        (1..).zip(steps::up_to(db, version)?).zip(&history).zip(refinery)
    {
        let ours =
            (number, step.name().into(), row.applied_at.clone(), step.checksum().to_string());
        let sound = row.version == number
            && row.previous.as_ref() == previous
            && steps::digests(number).contains(&row.sql_digest)
            && row.digest == row.compute_digest()
            && theirs == ours;
        if !sound {
            return Err(Error::Corrupt(format!(
                "row {number} of its migration history was changed"
            )));
        }
        previous = Some(&row.digest);
    }
    Ok(history)
}

/// Appends the row of a step that refinery has just applied.
pub(crate) fn append(
    db: Db,
    schema: &mut Schema,
    backup: Option<&VerifiedBackup>,
    state_after: String,
) -> Result<(), Error> {
    let (version, previous) = (schema.version() + 1, schema.history.last());
    let applied_at =
        db.value("SELECT applied_on FROM refinery_schema_history ORDER BY version DESC LIMIT 1")?;
    let new_id = db.value(db.pick(
        "SELECT lower(hex(randomblob(16)))",
        "SELECT replace(gen_random_uuid()::text, '-', '')",
    ))?;
    let [sqlite, postgres] = steps::digests(version);
    let name = backup.and_then(|backup| backup.path().file_name());
    let mut row = Migration {
        version,
        store: previous.map_or(new_id, |row| row.store.clone()),
        applied_at,
        sql_digest: db.pick(sqlite, postgres),
        backup: name.map(|name| name.to_string_lossy().into()),
        backup_digest: backup.map(|backup| backup.digest().into()),
        state_before: backup.map(|backup| backup.state().into()),
        state_after,
        previous: previous.map(|row| row.digest.clone()),
        digest: String::new(),
    };
    row.digest = row.compute_digest();
    db.run(
        "INSERT INTO migrations VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        &[params![
            row.version,
            row.store,
            row.applied_at,
            row.sql_digest,
            row.backup,
            row.backup_digest,
            row.state_before,
            row.state_after,
            row.previous,
            row.digest
        ]
        .to_vec()],
    )?;
    schema.history.push(row);
    Ok(())
}
