-- A large manifest is stored in parts, which it shares with others. Its `bytes` are then empty, and
-- its `parts` are the digests of those parts, one after another.
ALTER TABLE blobs ADD COLUMN parts bytea;
CREATE INDEX blobs_in_parts ON blobs (digest) WHERE parts IS NOT NULL;
CREATE TABLE parts (
    digest bytea NOT NULL UNIQUE,
    bytes bytea NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);

-- The journal keeps its indexes: a commit here logs rows, and not the pages that they lie in.
