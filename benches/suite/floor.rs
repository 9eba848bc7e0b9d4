//! The least that SQLite must do for the same work: no state machine, and no other thread.

use std::{
    hint::black_box,
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::steps::{LENGTH, STEPS, random_key, record};

pub(crate) const ENTRIES: usize = 1_000_000;

/// About 600 bytes as JSON.
#[derive(Serialize, Deserialize)]
struct Event {
    stream: usize,
    revision: usize,
    key: String,
    actor: String,
    places: Vec<(String, String, u32, u32)>,
    text: String,
}

fn connect(folder: &Path) -> Connection {
    let connection = Connection::open(folder.join("floor.db")).unwrap();
    let schema = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE IF NOT EXISTS entries (stream INTEGER, revision INTEGER, digest BLOB, event BLOB);
        CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, entry INTEGER) WITHOUT ROWID;
        CREATE TABLE IF NOT EXISTS heads (stream INTEGER PRIMARY KEY, revision INTEGER, digest BLOB)";
    connection.execute_batch(schema).unwrap();
    connection
}

fn chain(digest: &mut [u8; 32], event: &[u8]) {
    *digest = blake3::Hasher::new().update(digest).update(event).finalize().into();
}

fn append(db: &Connection, stream: usize, revision: usize, key: &str, digest: &mut [u8; 32]) {
    let places = vec![("some-rule".into(), "src/some/folder/file.js".into(), 120, 8); 3];
    let key = key.into();
    let actor = "unauthenticated:someone".into();
    let text = "x".repeat(340);
    let event = serde_json::to_vec(&Event { stream, revision, key, actor, places, text }).unwrap();
    chain(digest, &event);
    let mut insert = db.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?)").unwrap();
    insert.execute(params![stream, revision, *digest, event]).unwrap();
}

/// Each transaction has one step of each client: check its key and head, then write three rows.
pub(crate) fn steps(folder: &Path, clients: usize) -> Value {
    let mut connection = connect(folder);
    let mut digest = [0; 32];
    let began = Instant::now();
    let mut round = 0;
    while began.elapsed() < LENGTH {
        let db = connection.transaction_with_behavior(TransactionBehavior::Immediate).unwrap();
        let sql = |text| db.prepare_cached(text).unwrap();
        for client in 0..clients {
            let stream = round / STEPS * clients + client;
            let done = round % STEPS;
            // A single client's keys ascend, which is the cheapest case for their index.
            let key = if clients == 1 { format!("{round:032}") } else { random_key() };
            assert!(!sql("SELECT 1 FROM keys WHERE key = ?").exists([&key]).unwrap());
            let mut head = sql("SELECT revision FROM heads WHERE stream = ?");
            let head = head.query_row([stream], |row| row.get(0)).optional().unwrap();
            assert_eq!(head.unwrap_or(0), done);
            append(&db, stream, done + 1, &key, &mut digest);
            sql("INSERT INTO keys VALUES (?, last_insert_rowid())").execute([key]).unwrap();
            let mut head = sql("INSERT INTO heads VALUES (?1, ?2, ?3)
                                ON CONFLICT DO UPDATE SET revision = ?2, digest = ?3");
            head.execute(params![stream, done + 1, digest]).unwrap();
        }
        db.commit().unwrap();
        round += 1;
    }
    json!({"rate": (round * clients) as f64 / began.elapsed().as_secs_f64()})
}

/// Each transaction has one row of 600 bytes for each client, in a table with no index.
pub(crate) fn inserts(folder: &Path, clients: usize, seconds: usize) -> Value {
    let mut connection = connect(folder);
    connection.execute_batch("CREATE TABLE rows (text TEXT)").unwrap();
    let text = record();
    let began = Instant::now();
    let mut rows = 0;
    while began.elapsed() < Duration::from_secs(seconds as u64) {
        let db = connection.transaction_with_behavior(TransactionBehavior::Immediate).unwrap();
        for _ in 0..clients {
            rows +=
                db.prepare_cached("INSERT INTO rows VALUES (?)").unwrap().execute([&text]).unwrap();
        }
        db.commit().unwrap();
    }
    json!({"rate": rows as f64 / began.elapsed().as_secs_f64()})
}

pub(crate) fn fill(folder: &Path) -> Value {
    let mut connection = connect(folder);
    let mut digest = [0; 32];
    let db = connection.transaction().unwrap();
    (0..ENTRIES).for_each(|n| append(&db, n / STEPS, n % STEPS + 1, &random_key(), &mut digest));
    db.commit().unwrap();
    Value::Null
}

/// Reads, hashes and parses every entry, on one thread.
pub(crate) fn replay(folder: &Path) -> Value {
    let connection = connect(folder);
    let mut digest = [0; 32];
    let mut entries = 0;
    let mut query = connection.prepare("SELECT digest, event FROM entries").unwrap();
    let mut rows = query.query([]).unwrap();
    while let Some(row) = rows.next().unwrap() {
        let [stored, event] = [0, 1].map(|column| row.get_ref_unwrap(column).as_blob().unwrap());
        chain(&mut digest, event);
        assert_eq!(digest, stored);
        black_box(serde_json::from_slice::<Event>(event).unwrap());
        entries += 1;
    }
    json!({"entries": entries})
}
