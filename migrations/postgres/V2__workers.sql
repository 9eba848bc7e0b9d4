-- A payload may hold \u0000, which PostgreSQL's JSON types refuse, so it is searched as text.
CREATE INDEX journal_fences ON journal (left(split_part(payload, '"fence":"', 2), 64))
WHERE kind = 'attempt_started';

CREATE TABLE heartbeats (
    stream text COLLATE "C" NOT NULL,
    attempt bigint NOT NULL,
    at bigint NOT NULL,
    PRIMARY KEY (stream, attempt)
);

CREATE TABLE processes (
    stream text COLLATE "C" NOT NULL,
    attempt bigint NOT NULL,
    pid bigint NOT NULL,
    started bigint NOT NULL,
    boot text NOT NULL,
    PRIMARY KEY (stream, attempt)
);

-- In place of lock files. An owner is alive before `expires`, while the connection that is served
-- by the process `pid` holds the advisory lock `key`.
CREATE TABLE owners (
    stream text COLLATE "C" NOT NULL,
    generation bigint NOT NULL,
    key bigint NOT NULL,
    pid integer NOT NULL,
    expires timestamptz NOT NULL,
    PRIMARY KEY (stream, generation)
);
