//! Steps that fail part-way. Temporary objects and limits on the connection make them fail.

use std::fs;

use tempfile::TempDir;

use super::*;

fn old_store() -> (TempDir, Connection) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(DATABASE);
    fs::write(&path, include_bytes!("../../../../tests/fixtures/stores/v1/assize.db")).unwrap();
    (folder, connect(&path).unwrap())
}

fn fail_on_insert(table: &str) -> String {
    format!(
        "CREATE TEMP TRIGGER fail BEFORE INSERT ON main.{table}
         BEGIN SELECT RAISE(ABORT, 'injected'); END"
    )
}

/// Gives the error of a sabotaged step, after which the old version must be whole and migrate.
fn failed_step(sabotage: &str) -> Error {
    let (folder, mut connection) = old_store();
    let before = check::state_digest(&connection).unwrap();
    connection.execute_batch(sabotage).unwrap();
    let error = migrate(&mut connection, folder.path(), &|_, _, _| ()).unwrap_err();

    let old = connect(&folder.path().join(DATABASE)).unwrap();
    assert_eq!(check::require_sound(&old).unwrap().version(), 1);
    assert_eq!(check::state_digest(&old).unwrap(), before);
    old.execute("INSERT INTO journal VALUES ('s', 1, 'note', NULL, x'00', '{}', NULL)", [])
        .unwrap();
    assert_eq!(open(folder.path(), &|_, _, _| ()).unwrap().1.version(), VERSION);
    error
}

#[test]
fn a_step_whose_sql_fails_leaves_the_old_version() {
    let error = failed_step("CREATE TEMP VIEW journal AS SELECT rowid, * FROM main.journal");
    assert!(error.to_string().contains("views may not be indexed"), "{error}");
}

#[test]
fn a_step_and_its_history_rows_commit_together() {
    let (_folder, naive) = old_store();
    naive.execute_batch(&fail_on_insert("refinery_schema_history")).unwrap();
    migrations::apply(&Sqlite(&naive), 2).unwrap_err();
    assert!(naive.table_exists(None, "heartbeats").unwrap(), "refinery alone leaves half a step");

    for table in ["refinery_schema_history", "migrations"] {
        assert!(failed_step(&fail_on_insert(table)).to_string().contains("injected"));
    }
}

#[test]
fn a_full_disk_leaves_the_old_version() {
    // The store has 24 pages, and the step needs three more.
    for pages in 24..27 {
        let error = failed_step(&format!("PRAGMA max_page_count = {pages}"));
        assert!(matches!(error, Error::Full(_)), "{error}");
    }
}

#[test]
fn a_step_that_changes_the_journal_is_undone() {
    let error = failed_step(
        "CREATE TEMP TRIGGER invent AFTER INSERT ON main.migrations
         BEGIN INSERT INTO journal VALUES ('new', 1, 'note', NULL, x'00', '{}', NULL); END",
    );
    assert!(error.to_string().contains("would change the journal"), "{error}");
}

#[test]
fn a_full_disk_while_creating_leaves_a_store_that_is_still_new() {
    let folder = TempDir::new().unwrap();
    let mut connection = connect(&folder.path().join(DATABASE)).unwrap();
    connection.execute_batch("PRAGMA max_page_count = 8").unwrap();
    assert!(matches!(create(&mut connection, folder.path()), Err(Error::Full(_))));
    assert_eq!(crate::sqlite::peek(folder.path()).unwrap().version(), 0);
    assert_eq!(open(folder.path(), &|_, _, _| ()).unwrap().1.version(), VERSION);
}
