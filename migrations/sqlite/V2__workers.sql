-- A worker names its attempt by its fence alone.
CREATE INDEX journal_fences ON journal (
    CASE WHEN json_valid(payload) THEN json_extract(payload, '$.change.attempt_started.fence') END
) WHERE kind = 'attempt_started';

-- These two are operational: they are no part of the record, and replay does not check them.

-- The last sign of life of each running outside attempt.
CREATE TABLE heartbeats (
    stream TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (stream, attempt)
) WITHOUT ROWID;

-- The process group of each command that may still be running. A pid means that process only
-- together with its start time and the boot in which it started.
CREATE TABLE processes (
    stream TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    started INTEGER NOT NULL,
    boot TEXT NOT NULL,
    PRIMARY KEY (stream, attempt)
) WITHOUT ROWID;
