-- A list shows which assessments had a program updated. The version also keeps out an older Assize,
-- which could not read the entries for a frozen program, an update or a transfer.
CREATE INDEX journal_updates ON journal (stream) WHERE kind = 'updated';
