//! Finding entries through the tables that index the journal. Triggers fill them, as the migration
//! `V8__layout` describes. Each query checks the entry that a row of theirs points to.

use crate::journal::ByStream;

/// The schema version that brought these tables.
pub(super) const SINCE: u32 = 8;

/// The rows of an index table that are of the stream `$1`.
macro_rules! of_stream {
    ($table:literal) => {
        concat!(
            " FROM ",
            $table,
            " WHERE origin = (SELECT rowid FROM journal INDEXED BY journal_streams",
            " WHERE stream = $1 AND revision = 1)"
        )
    };
}

/// The place of the first row of the stream `$1` that `$rest` selects.
macro_rules! place {
    ($rest:literal) => {
        concat!(
            concat!("coalesce((SELECT place", of_stream!("new_places"), $rest, "), "),
            concat!("(SELECT place", of_stream!("places"), $rest, "))")
        )
    };
}

macro_rules! keyed_in {
    ($table:literal) => {
        concat!(
            "SELECT revision, digest, kind, key, payload, NULL, NULL FROM (SELECT place",
            of_stream!($table),
            " AND prefix = substr($2, 1, 4))
            CROSS JOIN journal ON journal.rowid = place WHERE stream = $1 AND key = $2"
        )
    };
}

pub(super) const BY_STREAM: ByStream = ByStream {
    at: concat!("stream = $1 AND revision = $2 AND rowid = ", place!(" AND revision = $2")),
    last: concat!("stream = $1 AND rowid = ", place!(" ORDER BY revision DESC LIMIT 1")),
    all: concat!(
        "stream = $1 AND rowid IN (SELECT place",
        of_stream!("places"),
        " UNION ALL SELECT place",
        of_stream!("new_places"),
        ")"
    ),
    names: "revision = 1",
};

pub(super) const KEYED: &str = concat!(
    keyed_in!("keys"),
    " UNION ALL ",
    keyed_in!("recent_keys"),
    " UNION ALL ",
    keyed_in!("new_keys")
);

/// The revisions of the stream `$1` that a load would read, and a replay would not.
pub(super) const UNPLACED_CHANGES: &str = concat!(
    "SELECT revision FROM journal AS entry WHERE stream = $1 AND kind <> 'recorded' AND rowid IS NOT ",
    place!(" AND revision = entry.revision")
);

pub(super) fn page(fence: &str) -> String {
    let from = |table| {
        format!(
            "SELECT {table}.revision, digest, kind, key, payload, body, {fence}
            FROM {table} CROSS JOIN journal ON journal.rowid = place
            WHERE origin = (SELECT rowid FROM journal INDEXED BY journal_streams WHERE stream = $1 AND revision = 1)
                AND {table}.revision > $2 AND stream = $1 AND +journal.revision = {table}.revision AND $3"
        )
    };
    format!("{} UNION ALL {} ORDER BY 1 LIMIT $4", from("places"), from("new_places"))
}

/// Makes all of them again from the journal.
pub(super) const REINDEX: [&str; 7] = [
    "DELETE FROM places",
    "DELETE FROM new_places",
    "DELETE FROM keys",
    "DELETE FROM recent_keys",
    "DELETE FROM new_keys",
    "INSERT INTO places SELECT first.rowid, entry.revision, entry.rowid FROM journal AS entry
    CROSS JOIN journal AS first ON first.stream = entry.stream AND first.revision = 1",
    "INSERT INTO keys SELECT first.rowid, substr(entry.key, 1, 4), entry.rowid FROM journal AS entry
    CROSS JOIN journal AS first ON first.stream = entry.stream AND first.revision = 1
    WHERE substr(entry.key, 1, 4) IS NOT NULL",
];
