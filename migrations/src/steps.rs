//! The numbered SQL. A file that has been released is never edited: every store holds its digest.

use crate::Dialect;

/// One version. It has the same tables and columns on both engines, so that a store can move.
pub(crate) struct Step {
    pub(crate) name: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

macro_rules! step {
    ($name:literal) => {
        Step {
            name: $name,
            sqlite: include_str!(concat!("../sqlite/", $name, ".sql")),
            postgres: include_str!(concat!("../postgres/", $name, ".sql")),
        }
    };
}

const STEPS: &[Step] = &[
    step!("V1__journal"),
    step!("V2__workers"),
    step!("V3__open_work"),
    step!("V4__comparisons"),
    step!("V5__uptime"),
    step!("V6__fence"),
    step!("V7__programs"),
    step!("V8__layout"),
    step!("V9__units"),
    step!("V10__repositories"),
    step!("V11__uploads"),
];

/// The schema version that this build writes.
pub const VERSION: u32 = STEPS.len() as u32;

impl Step {
    /// `version` is 1 to [`VERSION`].
    pub(crate) fn to(version: u32) -> &'static Self {
        &STEPS[version as usize - 1]
    }

    pub(crate) fn up_to(version: u32) -> impl Iterator<Item = &'static Self> {
        STEPS.iter().take(version as usize)
    }

    pub(crate) fn sql(&self, dialect: Dialect) -> &'static str {
        match dialect {
            Dialect::Sqlite => self.sqlite,
            Dialect::Postgres => self.postgres,
        }
    }

    pub(crate) fn digest(&self, dialect: Dialect) -> String {
        blake3::hash(self.sql(dialect).as_bytes()).to_string()
    }

    /// A store may have taken the step on another engine, before it was copied.
    pub(crate) fn has_digest(&self, digest: &str) -> bool {
        [Dialect::Sqlite, Dialect::Postgres].into_iter().any(|it| self.digest(it) == digest)
    }
}

/// The SQL of every step up to and including `version`.
pub fn sql_up_to(dialect: Dialect, version: u32) -> String {
    Step::up_to(version).map(|step| step.sql(dialect)).collect()
}
