-- `fence` repeats the fence of an `attempt_started` payload, to be indexed, as `key` repeats its key.
ALTER TABLE journal ADD COLUMN fence BLOB;

DROP TRIGGER journal_update;
UPDATE journal SET fence = unhex(json_extract(payload, '$.change.attempt_started.fence'))
WHERE kind = 'attempt_started' AND json_valid(payload);
CREATE TRIGGER journal_update BEFORE UPDATE ON journal
WHEN NEW.body IS NOT NULL OR OLD.body IS NULL
    OR (NEW.rowid, NEW.stream, NEW.revision, NEW.kind, NEW.key, NEW.digest, NEW.payload, NEW.fence)
    IS NOT (OLD.rowid, OLD.stream, OLD.revision, OLD.kind, OLD.key, OLD.digest, OLD.payload, OLD.fence)
BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;

DROP INDEX journal_fences;
CREATE INDEX journal_fences ON journal (fence) WHERE fence IS NOT NULL;
