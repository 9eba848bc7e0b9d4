-- The latest result that may be reused for each key of a unit.
CREATE TABLE unit_results (
    key BLOB NOT NULL PRIMARY KEY,
    stream TEXT NOT NULL,
    output BLOB NOT NULL,
    at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX unit_results_by_stream ON unit_results (stream);
