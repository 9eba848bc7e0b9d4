//! The stores that earlier schema versions wrote, taken to this one and carried on.

use std::fs;

use assize_store::migrations::VERSION;
use serde_json::{Value, json};

use crate::{
    evidence::{bytes, database, reset, rows},
    scene::{COMPLETE, Scene},
    support::{project, until},
};

const RECORD: [&str; 2] = [
    "SELECT stream, revision, kind, key, digest, payload, body FROM journal ORDER BY rowid",
    "SELECT digest, bytes FROM blobs ORDER BY rowid",
];

/// Each assessment as the binary that wrote the store projected it.
fn projected(scene: &Scene) -> Vec<Value> {
    let database = database(scene);
    let sql = "SELECT json_object('id', stream, 'state', state, 'verdict', verdict,
                   'revision', revision, 'head', lower(hex(digest)), 'labels',
                   json((SELECT json_group_object(name, value) FROM labels
                         WHERE stream = heads.stream)))
               FROM assessments JOIN heads USING (stream)";
    let mut query = database.prepare(sql).unwrap();
    let texts = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    texts.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}

fn finish(scene: &Scene, id: &str, before: &Value) {
    if before["cancel_requested"] == true {
        assert_eq!(scene.ok(&["cancel", id])["state"], "CANCELED");
        return;
    }
    // An outside role's lease is short, and may run out on a busy machine.
    until("an old assessment to be sealed", || {
        scene.json(&["resume", id, "--force", "--no-run"], "");
        let (_, task) = scene.json(&["attempt", "claim", id, "--role", "agent"], "");
        match task["value"]["fence"].as_str() {
            Some(fence) => scene.json(&["attempt", "submit", "--fence", fence], COMPLETE),
            None => scene.json(&["run", id, "--deadline", "60s"], ""),
        };
        scene.ok(&["status", id])["state"] == "SEALED"
    });
    let verdict = if before["subject"]["name"] == "failing" { "FAILED" } else { "SATISFIED" };
    scene.ok(&["verify", id, "--require", verdict]);
}

#[test]
fn every_version_migrates_unchanged_and_its_unfinished_assessments_finish() {
    for version in 1..=VERSION {
        let scene = Scene::new(&[]);
        let old =
            fs::read(project(&format!("tests/fixtures/stores/v{version}/assize.db"))).unwrap();
        reset(&scene, &old);
        let record = || RECORD.map(|sql| rows(&database(&scene), sql).unwrap());
        let (written, assessments) = (record(), projected(&scene));

        let plan = json!({"from": version, "to": VERSION});
        assert_eq!(scene.ok(&["store", "migrate", "--dry-run"]), plan);
        assert!(bytes(&scene, "store/assize.db") == old);
        assert_eq!(scene.ok(&["store", "migrate"]), plan);
        let status = scene.ok(&["store", "status"]);
        assert_eq!(status["schema_version"], VERSION);
        for step in &status["migrations"].as_array().unwrap()[version as usize..] {
            assert!(scene.path("store/backups").join(step["backup"].as_str().unwrap()).exists());
        }
        assert_eq!(record(), written);
        assert_eq!(scene.ok(&["verify"])["entries"], written[0].len());
        scene.ok(&["checkpoint", "-o", "heads"]);

        let mut unfinished = 0;
        for assessment in assessments {
            let id = assessment["id"].as_str().unwrap();
            let view = scene.ok(&["status", id, "--at", &assessment["revision"].to_string()]);
            for (field, value) in assessment.as_object().unwrap() {
                assert_eq!(&view[field], value, "{field} of {id}");
            }
            if view["state"] != "SEALED" && view["state"] != "CANCELED" {
                finish(&scene, id, &view);
                unfinished += 1;
            }
        }
        assert!(unfinished > 0);
        assert_eq!(scene.ok(&["verify", "--checkpoint", "heads"])["anchored"], true);
    }
}

#[test]
fn a_backup_of_an_old_version_is_migrated_as_it_is_restored() {
    let scene = Scene::new(&[]);
    let old = fs::read(project("tests/fixtures/stores/v1/assize.db")).unwrap();
    scene.write("old.db", &old);
    scene.ok(&["store", "restore", "old.db"]);
    assert!(bytes(&scene, "old.db") == old);
    let status = scene.ok(&["store", "status"]);
    let backup = status["migrations"][1]["backup"].as_str().unwrap();
    assert!(scene.path("store/backups").join(backup).exists());
    scene.ok(&["verify"]);
}
