-- The tables are those of the SQLite schema. `rowid` stands for SQLite's own, and names sort by bytes.
CREATE TABLE journal (
    stream text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    kind text NOT NULL,
    key bytea,
    digest bytea NOT NULL,
    payload text NOT NULL,
    body bytea,
    rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    UNIQUE (stream, revision)
);
CREATE INDEX journal_keys ON journal (key) WHERE key IS NOT NULL;
CREATE INDEX journal_changes ON journal (stream, revision) WHERE kind <> 'recorded';

CREATE FUNCTION journal_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = 'the journal is append-only';
END $$;
CREATE TRIGGER journal_update BEFORE UPDATE ON journal FOR EACH ROW
WHEN (NEW.body IS NOT NULL OR OLD.body IS NULL
    OR (NEW.rowid, NEW.stream, NEW.revision, NEW.kind, NEW.key, NEW.digest, NEW.payload)
    IS DISTINCT FROM (OLD.rowid, OLD.stream, OLD.revision, OLD.kind, OLD.key, OLD.digest, OLD.payload))
EXECUTE FUNCTION journal_refuse();
CREATE TRIGGER journal_delete BEFORE DELETE OR TRUNCATE ON journal EXECUTE FUNCTION journal_refuse();

CREATE FUNCTION journal_follow() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM added WHERE revision <> 1 AND (
            SELECT true FROM journal WHERE stream = added.stream AND revision = added.revision - 1
        ) IS NULL
    ) THEN
        RAISE check_violation USING MESSAGE = 'the journal takes only the next revision';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER journal_insert AFTER INSERT ON journal REFERENCING NEW TABLE AS added
EXECUTE FUNCTION journal_follow();

CREATE TABLE blobs (
    digest bytea NOT NULL UNIQUE,
    bytes bytea NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);

CREATE TABLE migrations (
    version bigint PRIMARY KEY,
    store text NOT NULL,
    applied_at text NOT NULL,
    sql_digest text NOT NULL,
    backup text,
    backup_digest text,
    state_before text,
    state_after text NOT NULL,
    previous text,
    digest text NOT NULL
);
-- It tells this table from another program's of the same name.
COMMENT ON TABLE migrations IS 'Assize';

-- Each append rewrites a row here, which needs no index entry if its page has room.
CREATE TABLE heads (
    stream text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    digest bytea NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE assessments (
    stream text COLLATE "C" NOT NULL UNIQUE,
    created_at bigint NOT NULL,
    subject text NOT NULL,
    commit_id text,
    start_key bytea,
    state text NOT NULL,
    verdict text,
    rowid bigint PRIMARY KEY
);
CREATE INDEX assessment_keys ON assessments (start_key) WHERE start_key IS NOT NULL;

-- Hosts start assessments at once, so only the journal can give them one order.
CREATE FUNCTION assessments_place() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.rowid := coalesce(
        (SELECT rowid FROM journal WHERE stream = NEW.stream AND revision = 1),
        nextval('journal_rowid_seq')
    );
    RETURN NEW;
END $$;
CREATE TRIGGER assessments_insert BEFORE INSERT ON assessments FOR EACH ROW
EXECUTE FUNCTION assessments_place();

CREATE TABLE labels (
    stream text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (stream, name)
);
