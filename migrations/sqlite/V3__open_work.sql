-- A server finds what is open without reading all that has ended.
CREATE INDEX assessments_unfinished ON assessments (state) WHERE state NOT IN ('SEALED', 'CANCELED');

-- The requests that agents have made for approval, in the order in which they were made.
CREATE INDEX journal_asks ON journal (kind) WHERE kind = 'asked';
