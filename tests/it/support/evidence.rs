//! An assessment with every kind of text in it, and the means to edit its store from outside.

use std::fs;

use assize_store::Head;
use rusqlite::{Connection, config::DbConfig, params};
use serde_json::{Value, json};

use super::{
    Sandbox,
    scene::{Scene, outside, role},
};

pub(crate) const FENCE: &str = "a-fence-that-is-secret";
/// What workers wrote, which only `--with-text` hands on.
pub(crate) const TEXTS: [&str; 3] = ["secret-record", "secret-claim", "secret-evidence"];
pub(crate) const SOURCE: &str = "query(secret-source)";
pub(crate) const REPORT: &str = "secret-report";

const CONTRACT: &str = "[[contract]]\nid = 'sql/1'\nweakness = 'CWE-89'\ncontrol = 'input'\n\
                        severity = 'HIGH'\nvalidators = ['b']\nclaim = 'tainted'\n";

#[track_caller]
pub(crate) fn send(scene: &Sandbox, verb: &str, fence: &str, input: &str) {
    let (code, reply) = scene.json(&["attempt", verb, "--fence", fence], input);
    assert_eq!(code, 0, "{reply}");
}

/// A store with one assessment, sealed as FAILED, and that one's id.
pub(crate) fn failed() -> (Scene, String) {
    let scanner = role("scan", "cat report.sarif; exit", "output = 'sarif'");
    let roles = [outside("a", "lease = '1h'"), outside("b", "lease = '1h'\nafter = ['a']")];
    let scene = Scene::new(&[roles.concat(), scanner, CONTRACT.into()]);
    scene.write("subject/a.js", SOURCE);
    let run =
        json!({"tool": {"driver": {"name": "scan"}}, "results": [], "properties": {"x": REPORT}});
    scene.write("report.sarif", json!({"version": "2.1.0", "runs": [run]}).to_string());
    let start = ["start", "subject", "--config", "assize.toml", "--label", "a=b", "--key", "k"];
    let id = scene.ok(&start)["id"].as_str().unwrap().to_owned();

    scene.claim("a", FENCE);
    send(&scene, "record", FENCE, &json!(TEXTS[0]).to_string());
    let anchors = json!([{"path": "a.js", "start": 0, "end": 5}]);
    let candidate = json!({"id": "c", "weakness": "CWE-89", "control": "input", "claim": TEXTS[1], "anchors": anchors});
    let found = json!({"disposition": "COMPLETE", "candidates": [candidate]});
    send(&scene, "submit", FENCE, &found.to_string());
    let second = format!("{FENCE}-too");
    let proof = json!({"candidate": scene.claim("b", &second)["candidates"][0]["id"],
        "purpose": "CLAIM_VALIDATION", "condition": "tainted", "result": "PROVED", "evidence": TEXTS[2]});
    let proved = json!({"disposition": "COMPLETE", "proofs": [proof]});
    send(&scene, "submit", &second, &proved.to_string());
    assert_eq!(scene.exits(1, &["run", &id])["verdict"], "FAILED");
    (scene, id)
}

pub(crate) fn bytes(scene: &Sandbox, name: &str) -> Vec<u8> {
    fs::read(scene.path(name)).unwrap()
}

pub(crate) fn holds(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

/// Puts a database in the store's place, with no log left of the one before.
pub(crate) fn reset(scene: &Sandbox, database: &[u8]) {
    for log in ["store/assize.db-wal", "store/assize.db-shm"] {
        let _ = fs::remove_file(scene.path(log));
    }
    scene.write("store/assize.db", database);
}

/// A connection that the triggers do not stop, and that leaves them in the schema.
pub(crate) fn database(scene: &Sandbox) -> Connection {
    let connection = Connection::open(scene.path("store/assize.db")).unwrap();
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
    connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
    connection
}

/// Every row that a query gives, as text.
pub(crate) fn rows(database: &Connection, sql: &str) -> rusqlite::Result<Vec<String>> {
    let mut query = database.prepare(sql)?;
    let columns = query.column_count();
    let text =
        |row: &rusqlite::Row| Ok((0..columns).map(|n| format!("{:?}", row.get_ref(n))).collect());
    query.query_map([], text)?.collect()
}

/// Edits each payload of a stream, and makes the chain, the seal's head and `heads` agree again.
pub(crate) fn forge(scene: &Sandbox, id: &str, edit: impl Fn(String) -> String) {
    let database = database(scene);
    let mut head = Head::default();
    let sql = "SELECT payload FROM journal WHERE stream = ? AND revision = ?";
    while let Ok(payload) = database.query_row(sql, params![id, head.revision + 1], |r| r.get(0)) {
        let mut event: Value = serde_json::from_str(&edit(payload)).unwrap();
        if let Some(seal) = event["change"].get_mut("sealed") {
            let sql = "SELECT lower(hex(digest)) FROM journal WHERE stream = ? AND revision = 1";
            let plan: String = database.query_row(sql, [id], |row| row.get(0)).unwrap();
            seal["plan"] = json!(plan);
            seal["head"] = json!(head.digest);
        }
        let payload = event.to_string();
        head = head.next(id, payload.as_bytes());
        let values = params![head.digest.0, head.revision, id, payload];
        let sql =
            "UPDATE journal SET digest = ?1, payload = ?4 WHERE revision = ?2 AND stream = ?3";
        database.execute(sql, values).unwrap();
        let sql = "UPDATE heads SET digest = ?, revision = ? WHERE stream = ?";
        database.execute(sql, &values[..3]).unwrap();
    }
}

/// The message of the first fault of a verification that must fail.
#[track_caller]
pub(crate) fn fault(scene: &Sandbox, args: &[&str]) -> String {
    let result = scene.exits(1, &[&["verify"], args].concat());
    assert_eq!(result["valid"], false);
    result["faults"][0]["message"].as_str().unwrap().into()
}

pub(crate) const PRUNE: &[&str] = &["store", "prune", "--before", "2999-01-01"];

/// Whether any file in the store's folder has the text.
pub(crate) fn on_disk(scene: &Scene, text: &str) -> bool {
    let mut paths = vec![scene.path("store")];
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(folder) => paths.extend(folder.map(|entry| entry.unwrap().path())),
            Err(_) if holds(&fs::read(path).unwrap(), text) => return true,
            Err(_) => {}
        }
    }
    false
}
