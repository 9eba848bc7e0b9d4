-- `fence` repeats the fence of an `attempt_started` payload, to be indexed, as `key` repeats its key.
ALTER TABLE journal ADD COLUMN fence bytea;
DROP INDEX journal_fences;

-- A payload may hold \u0000, which PostgreSQL's JSON types refuse, so it is read as text.
DROP TRIGGER journal_update ON journal;
UPDATE journal
SET fence = decode(substring(payload FROM '"fence"[[:space:]]*:[[:space:]]*"([0-9a-fA-F]{64})"'), 'hex')
WHERE kind = 'attempt_started';
CREATE TRIGGER journal_update BEFORE UPDATE ON journal FOR EACH ROW
WHEN (NEW.body IS NOT NULL OR OLD.body IS NULL
    OR (NEW.rowid, NEW.stream, NEW.revision, NEW.kind, NEW.key, NEW.digest, NEW.payload, NEW.fence)
    IS DISTINCT FROM (OLD.rowid, OLD.stream, OLD.revision, OLD.kind, OLD.key, OLD.digest, OLD.payload, OLD.fence))
EXECUTE FUNCTION journal_refuse();

CREATE INDEX journal_fences ON journal (fence) WHERE fence IS NOT NULL;
