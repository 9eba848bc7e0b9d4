-- The latest result that may be reused for each key of a unit.
CREATE TABLE unit_results (
    key bytea NOT NULL PRIMARY KEY,
    stream text COLLATE "C" NOT NULL,
    output bytea NOT NULL,
    at bigint NOT NULL
);
CREATE INDEX unit_results_by_stream ON unit_results (stream);
