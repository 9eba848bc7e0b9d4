-- The record. `kind` and `key` repeat parts of `payload`, to be indexed. `body` is the text that
-- the payload cites by digest, and is the only part of an entry that may be erased.
CREATE TABLE journal (
    stream TEXT NOT NULL,
    revision INTEGER NOT NULL,
    kind TEXT NOT NULL,
    key BLOB,
    digest BLOB NOT NULL,
    payload TEXT NOT NULL,
    body BLOB,
    UNIQUE (stream, revision)
);
CREATE INDEX journal_keys ON journal (stream, key) WHERE key IS NOT NULL;
-- Records change no state, so a load skips them, however many there are.
CREATE INDEX journal_changes ON journal (stream, revision) WHERE kind <> 'recorded';

-- REPLACE fires no delete trigger, so inserts are guarded too.
CREATE TRIGGER journal_insert BEFORE INSERT ON journal
WHEN NEW.revision IS NOT 1 + (SELECT coalesce(max(revision), 0) FROM journal WHERE stream = NEW.stream)
    OR NEW.rowid <> -1
BEGIN SELECT RAISE(ABORT, 'the journal takes only the next revision'); END;
CREATE TRIGGER journal_update BEFORE UPDATE ON journal
WHEN NEW.body IS NOT NULL OR OLD.body IS NULL
    OR (NEW.rowid, NEW.stream, NEW.revision, NEW.kind, NEW.key, NEW.digest, NEW.payload)
    IS NOT (OLD.rowid, OLD.stream, OLD.revision, OLD.kind, OLD.key, OLD.digest, OLD.payload)
BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;
CREATE TRIGGER journal_delete BEFORE DELETE ON journal
BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;

-- Manifests, source files and reports, once for each content.
CREATE TABLE blobs (
    digest BLOB NOT NULL UNIQUE,
    bytes BLOB NOT NULL
);

-- One row for each schema version, chained by digest.
CREATE TABLE migrations (
    version INTEGER PRIMARY KEY,
    store TEXT NOT NULL,
    applied_at TEXT NOT NULL,
    sql_digest TEXT NOT NULL,
    backup TEXT,
    backup_digest TEXT,
    state_before TEXT,
    state_after TEXT NOT NULL,
    previous TEXT,
    digest TEXT NOT NULL
);

-- The rest are projections, which replay can rebuild.
CREATE TABLE heads (
    stream TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    digest BLOB NOT NULL
) WITHOUT ROWID;

-- Rows stand in the order in which the assessments came into the store.
CREATE TABLE assessments (
    stream TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL,
    subject TEXT NOT NULL,
    commit_id TEXT,
    start_key BLOB,
    state TEXT NOT NULL,
    verdict TEXT
);
CREATE INDEX assessment_keys ON assessments (start_key) WHERE start_key IS NOT NULL;

CREATE TABLE labels (
    stream TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (stream, name)
) WITHOUT ROWID;
