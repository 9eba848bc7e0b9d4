-- A large manifest is stored in parts, which it shares with others. Its `bytes` are then empty, and
-- its `parts` are the digests of those parts, one after another.
ALTER TABLE blobs ADD COLUMN parts BLOB;
CREATE INDEX blobs_in_parts ON blobs (digest) WHERE parts IS NOT NULL;
CREATE TABLE parts (
    digest BLOB NOT NULL UNIQUE,
    bytes BLOB NOT NULL
);

-- An index that is ordered by stream costs a commit one page for each stream in it. The journal had
-- two, and can lose that of its UNIQUE constraint only by being written again.
DROP TRIGGER journal_insert;
DROP TRIGGER journal_update;
DROP TRIGGER journal_delete;
ALTER TABLE journal RENAME TO old_journal;
CREATE TABLE journal (
    stream TEXT NOT NULL,
    revision INTEGER NOT NULL,
    kind TEXT NOT NULL,
    key BLOB,
    digest BLOB NOT NULL,
    payload TEXT NOT NULL,
    body BLOB,
    fence BLOB
);
INSERT INTO journal (rowid, stream, revision, kind, key, digest, payload, body, fence)
SELECT rowid, stream, revision, kind, key, digest, payload, body, fence FROM old_journal ORDER BY rowid;
DROP TABLE old_journal;

-- A record is in none of these.
CREATE UNIQUE INDEX journal_streams ON journal (stream, revision) WHERE revision = 1;
CREATE INDEX journal_changes ON journal (stream, revision) WHERE kind <> 'recorded';
CREATE INDEX journal_asks ON journal (kind) WHERE kind = 'asked';
CREATE INDEX journal_fences ON journal (fence) WHERE fence IS NOT NULL;
CREATE INDEX journal_updates ON journal (stream) WHERE kind = 'updated';

-- These tables take the place of the two indexes. `place` is an entry's rowid, `origin` that of its
-- stream's first entry, and `prefix` the first four bytes of its key. A row begins in a `new_` table,
-- which fills only a few pages, and moves on in bulk.
CREATE TABLE places (
    origin INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    place INTEGER NOT NULL,
    PRIMARY KEY (origin, revision)
) WITHOUT ROWID;
CREATE TABLE new_places (
    origin INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    place INTEGER NOT NULL,
    PRIMARY KEY (origin, revision)
) WITHOUT ROWID;

-- Keys fall anywhere among those of their stream, so they gather once more on their way.
CREATE TABLE keys (
    origin INTEGER NOT NULL,
    prefix BLOB NOT NULL,
    place INTEGER NOT NULL,
    PRIMARY KEY (origin, prefix, place)
) WITHOUT ROWID;
CREATE TABLE recent_keys (
    origin INTEGER NOT NULL,
    prefix BLOB NOT NULL,
    place INTEGER NOT NULL,
    PRIMARY KEY (origin, prefix, place)
) WITHOUT ROWID;
CREATE TABLE new_keys (
    origin INTEGER NOT NULL,
    prefix BLOB NOT NULL,
    place INTEGER NOT NULL,
    PRIMARY KEY (origin, prefix, place)
) WITHOUT ROWID;

INSERT INTO places SELECT first.rowid, entry.revision, entry.rowid
FROM journal AS entry CROSS JOIN journal AS first ON first.stream = entry.stream AND first.revision = 1;
INSERT INTO keys SELECT first.rowid, substr(entry.key, 1, 4), entry.rowid
FROM journal AS entry CROSS JOIN journal AS first ON first.stream = entry.stream AND first.revision = 1
WHERE substr(entry.key, 1, 4) IS NOT NULL;

-- REPLACE fires no delete trigger, so inserts are guarded too.
CREATE TRIGGER journal_insert BEFORE INSERT ON journal
WHEN NEW.rowid <> -1 OR NEW.revision IS NOT 1 + coalesce((
    SELECT coalesce(
        (SELECT max(revision) FROM new_places WHERE origin = first.rowid),
        (SELECT max(revision) FROM places WHERE origin = first.rowid),
        1
    )
    FROM journal AS first INDEXED BY journal_streams WHERE stream = NEW.stream AND revision = 1
), 0)
BEGIN SELECT RAISE(ABORT, 'the journal takes only the next revision'); END;
CREATE TRIGGER journal_update BEFORE UPDATE ON journal
WHEN NEW.body IS NOT NULL OR OLD.body IS NULL
    OR (NEW.rowid, NEW.stream, NEW.revision, NEW.kind, NEW.key, NEW.digest, NEW.payload, NEW.fence)
    IS NOT (OLD.rowid, OLD.stream, OLD.revision, OLD.kind, OLD.key, OLD.digest, OLD.payload, OLD.fence)
BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;
CREATE TRIGGER journal_delete BEFORE DELETE ON journal
BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;

CREATE TRIGGER journal_index AFTER INSERT ON journal
BEGIN
    INSERT INTO new_places SELECT rowid, NEW.revision, NEW.rowid
    FROM journal INDEXED BY journal_streams WHERE stream = NEW.stream AND revision = 1;
    INSERT INTO new_keys SELECT rowid, substr(NEW.key, 1, 4), NEW.rowid
    FROM journal INDEXED BY journal_streams WHERE stream = NEW.stream AND revision = 1 AND NEW.key IS NOT NULL;
END;

-- The store's own stream moves nothing, since a prune must fit on a disk that is nearly full.
-- The columns are named, since a `SELECT *` into an empty table can end a trigger early.
CREATE TRIGGER journal_move_new AFTER INSERT ON journal
WHEN NEW.rowid % 2048 = 0 AND NEW.stream <> 'store'
BEGIN
    INSERT INTO places SELECT origin, revision, place FROM new_places;
    DELETE FROM new_places;
    INSERT INTO recent_keys SELECT origin, prefix, place FROM new_keys;
    DELETE FROM new_keys;
END;
CREATE TRIGGER journal_move_recent AFTER INSERT ON journal
WHEN NEW.rowid % 32768 = 0 AND NEW.stream <> 'store'
BEGIN
    INSERT INTO keys SELECT origin, prefix, place FROM recent_keys;
    DELETE FROM recent_keys;
END;
