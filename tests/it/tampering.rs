//! Edits of the database behind Assize's back: `verify` names each, and `rebuild` mends only some.

use rusqlite::Connection;
use serde_json::json;

use crate::support::{
    evidence::{bytes, database, failed, fault, forge, reset, rows},
    scene::{ASSESS, Scene},
};

/// They hold no part of the record.
const OPERATIONAL: [&str; 3] = ["heartbeats", "processes", "unit_results"];
const PROJECTIONS: [&str; 3] = ["assessments", "heads", "labels"];
/// They index the journal, and are rebuilt too.
const INDEXES: [&str; 5] = ["places", "new_places", "keys", "recent_keys", "new_keys"];
/// A small store has no row in it. The tests of the store damage it.
const OF_LARGE_STORES: &str = "recent_keys";
/// Their damage is found on opening.
const HISTORY: [&str; 2] = ["migrations", "refinery_schema_history"];

/// A sealed assessment, a begun one and the store's own stream, under the checkpoint `heads`.
fn anchored() -> (Scene, String) {
    let (scene, id) = failed();
    scene.ok(&["store", "rebuild"]);
    // Enough files for a manifest in parts.
    (0..130).for_each(|number| scene.write(&format!("subject/{number:0200}"), ""));
    let start = ["start", "subject", "--config", "assize.toml", "--label", "c=d"];
    scene.ok(&[&start[..], &["--key", "other"]].concat());
    scene.ok(&["checkpoint", "-o", "heads"]);
    (scene, id)
}

fn names(database: &Connection, sql: &str) -> Vec<String> {
    let mut query = database.prepare(sql).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn tables(database: &Connection) -> Vec<String> {
    let mut all = names(database, "SELECT name FROM sqlite_schema WHERE type = 'table'");
    all.retain(|table| !OPERATIONAL.contains(&&**table));
    all
}

fn dump(database: &Connection) -> rusqlite::Result<Vec<Vec<String>>> {
    tables(database).iter().map(|table| rows(database, &format!("SELECT * FROM {table}"))).collect()
}

/// For each row: change each column, drop it, add a copy, and swap its key with the next row's.
fn edits(database: &Connection, table: &str) -> Vec<String> {
    let columns = names(database, &format!("SELECT name FROM pragma_table_info('{table}')"));
    let first = &columns[0];
    let second = &columns[1];
    let other = |column: &str| {
        format!(
            "CASE typeof({column}) WHEN 'integer' THEN {column} + 100 WHEN 'text' THEN {column} || ' '
             WHEN 'blob' THEN unhex(substr(hex({column}), 3) || 'a5') ELSE zeroblob(32) END"
        )
    };
    let key = if table == "journal" || INDEXES.contains(&table) { second } else { first };
    let keys = names(database, &format!("SELECT quote({key}) FROM {table} NOT INDEXED"));
    let place =
        format!("SELECT '{first} = ' || quote({first}) || ' AND {second} = ' || quote({second})");
    let places = names(database, &format!("{place} FROM {table} NOT INDEXED"));
    let mut edits = Vec::new();
    for (index, row) in places.iter().enumerate() {
        let change = |column: &String| {
            format!("UPDATE {table} SET {column} = {} WHERE {row}", other(column))
        };
        edits.extend(columns.iter().map(change));
        edits.push(format!("DELETE FROM {table} WHERE {row}"));
        let copy = columns.iter().map(|c| if c == key { other(c) } else { c.clone() });
        let copy = copy.collect::<Vec<_>>().join(", ");
        edits.push(format!("INSERT INTO {table} SELECT {copy} FROM {table} WHERE {row}"));
        if let Some(next) = places.get(index + 1).filter(|_| keys[index] != keys[index + 1]) {
            let mine = &keys[index];
            let theirs = &keys[index + 1];
            edits.push(format!(
                "UPDATE {table} SET {key} = -7 WHERE {row};
                 UPDATE OR REPLACE {table} SET {key} = {mine} WHERE {next};
                 UPDATE OR REPLACE {table} SET {key} = {theirs} WHERE {key} = -7"
            ));
        }
    }
    edits
}

#[test]
fn any_edit_of_any_row_is_named_and_only_projections_are_rebuilt() {
    let (scene, _) = anchored();
    let sound = bytes(&scene, "store/assize.db");
    let listed = scene.ok(&["list"]);
    let plan = |database: Connection| -> Vec<_> {
        tables(&database).into_iter().map(|table| (edits(&database, &table), table)).collect()
    };
    for (edits, table) in plan(database(&scene)) {
        assert!(!edits.is_empty() || table == OF_LARGE_STORES, "the scene has no row in {table}");
        for (index, edit) in edits.iter().enumerate() {
            reset(&scene, &sound);
            database(&scene).execute_batch(edit).unwrap();
            if HISTORY.contains(&&*table) {
                assert_eq!(scene.refusal(&["verify"], ""), "CORRUPT_STORE", "{edit}");
                continue;
            }
            let (code, reply) = scene.json(&["verify", "--checkpoint", "heads"], "");
            assert_eq!((code, &reply["value"]["anchored"]), (1, &json!(false)), "{edit}: {reply}");
            let faults = reply["value"]["faults"].as_array().unwrap();
            let is_index = INDEXES.contains(&&*table);
            let placed = faults.iter().any(|f| f["stream"].is_string() && f["revision"].is_u64());
            assert!(placed || is_index || table == "blobs" || table == "parts", "{edit}: {reply}");

            if is_index || PROJECTIONS.contains(&&*table) {
                assert_ne!(scene.ok(&["store", "rebuild"])["repaired"], json!([]), "{edit}");
                scene.ok(&["verify", "--checkpoint", "heads"]);
                assert_eq!(scene.ok(&["list"]), listed, "{edit}");
            } else if index % 7 == 0 && !edit.starts_with("DELETE FROM journal") {
                let before = dump(&database(&scene)).unwrap();
                assert_eq!(scene.refusal(&["store", "rebuild"], ""), "CORRUPT_STORE", "{edit}");
                assert_eq!(dump(&database(&scene)).unwrap(), before, "{edit}");
            }
        }
    }
}

#[test]
fn a_flipped_bit_is_found_unless_it_changes_no_row() {
    let (scene, _) = anchored();
    let sound = bytes(&scene, "store/assize.db");
    let content = dump(&database(&scene)).unwrap();
    let used: Vec<_> = (0..sound.len()).filter(|&at| sound[at] != 0).collect();
    let mut rng = fastrand::Rng::with_seed(4);
    let mut found = 0;
    for _ in 0..100 {
        let mut damaged = sound.clone();
        let at = used[rng.usize(..used.len())];
        let bit = rng.u8(..8);
        damaged[at] ^= 1 << bit;
        reset(&scene, &damaged);
        let (code, reply) = scene.json(&["verify", "--checkpoint", "heads"], "");
        assert_ne!(reply["error"]["code"], "INTERNAL", "byte {at}, bit {bit}: {reply}");
        match code {
            0 => assert_eq!(dump(&database(&scene)).unwrap(), content, "byte {at}, bit {bit}"),
            _ => found += 1,
        }
    }
    assert!(found > 50, "only {found} flips did any harm");
}

#[test]
fn a_changed_schema_is_named() {
    let (scene, _) = failed();
    database(&scene).execute_batch("DROP TRIGGER journal_delete").unwrap();
    assert!(fault(&scene, &[]).contains("journal_delete"));
}

#[test]
fn replay_catches_a_forged_conclusion_on_a_sound_chain() {
    let (scene, id) = anchored();
    let sound = bytes(&scene, "store/assize.db");
    for (from, to, kind) in [
        (r#"["VALIDATED"]"#, r#"["REJECTED"]"#, "outcomes_derived"),
        (r#""PROVED""#, r#""NOT_PROVED""#, "outcomes_derived"),
        (r#""matches":[[1]]"#, r#""matches":[[]]"#, "contracts_resolved"),
        (r#""end":5"#, r#""end":500"#, "contribution_admitted"),
        (r#""verdict":"FAILED""#, r#""verdict":"SATISFIED""#, "sealed"),
        (r#""HIGH""#, r#""LOW""#, "sealed"),
    ] {
        reset(&scene, &sound);
        forge(&scene, &id, |payload| payload.replace(from, to));
        let message = fault(&scene, &[&id]);
        assert!(message.starts_with(&format!("`{kind}` is not valid")), "{to}: {message}");
        let export = ["export", &id, "--format", "bundle", "-o", "bundle"];
        assert_eq!(scene.refusal(&export, ""), "CORRUPT_STORE");
        assert!(!scene.path("bundle").exists());
    }
}

#[test]
fn only_a_checkpoint_catches_a_history_that_agrees_with_itself() {
    let (scene, id) = anchored();
    let sound = bytes(&scene, "store/assize.db");
    let run = |sql: &str| database(&scene).execute_batch(&sql.replace("ID", &id)).unwrap();
    let forgeries: [&dyn Fn(); 3] = [
        &|| forge(&scene, &id, |payload| payload.replace("unauthenticated:", "someone:")),
        &|| {
            run("DELETE FROM journal WHERE stream = 'ID' AND revision > 2;
                 UPDATE assessments SET state = 'RUNNING', verdict = NULL;
                 REPLACE INTO heads SELECT stream, revision, digest FROM journal
                 WHERE stream = 'ID' AND revision = 2")
        },
        &|| {
            for table in ["journal", "heads", "assessments", "labels"] {
                run(&format!("DELETE FROM {table} WHERE stream = 'ID'"));
            }
        },
    ];
    for forgery in forgeries {
        reset(&scene, &sound);
        forgery();
        for table in INDEXES {
            run(&format!("DELETE FROM {table} WHERE place NOT IN (SELECT rowid FROM journal)"));
        }
        assert_eq!(scene.ok(&["verify"])["anchored"], false);
        assert_eq!(scene.exits(1, &["verify", "--checkpoint", "heads"])["faults"][0]["stream"], id);
    }
}

#[test]
fn a_checkpoint_vouches_for_its_own_store_as_that_grows() {
    let (scene, id) = anchored();
    let key = scene.ok(&["key", "show"])["public_key"].as_str().unwrap().to_owned();
    scene.ok(&["cancel", "latest"]);
    let whole = scene.ok(&["verify", "--checkpoint", "heads", "--public-key", &key]);
    assert_eq!((&whole["anchored"], &whole["signer_checked"]), (&json!(true), &json!(true)));
    assert_eq!(scene.ok(&["verify", &id, "--checkpoint", "heads"])["anchored"], true);
    assert_eq!(scene.ok(&["verify", "latest", "--checkpoint", "heads"])["anchored"], false);

    let other = Scene::new(&[]);
    other.exits(3, ASSESS);
    other.write("heads", bytes(&scene, "heads"));
    assert!(fault(&other, &["--checkpoint", "heads"]).contains("another store"));
    other.ok(&["checkpoint", "-o", "heads"]);
    assert!(fault(&other, &["--checkpoint", "heads", "--public-key", &key]).contains("signed by"));
}

#[test]
fn a_folder_that_is_no_store_does_not_verify() {
    let scene = Scene::new(&[]);
    assert_eq!(scene.refusal(&["verify", "--store", "subject"], ""), "NOT_FOUND");
    assert!(!scene.path("subject/assize.db").exists());
}
