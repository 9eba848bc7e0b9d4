CREATE INDEX assessments_unfinished ON assessments (rowid) WHERE state NOT IN ('SEALED', 'CANCELED');
CREATE INDEX journal_asks ON journal (rowid) WHERE kind = 'asked';
