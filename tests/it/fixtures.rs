//! The stores that earlier schema versions wrote, taken to this one and carried on.

use std::fs;

use assize_store::migrations::VERSION;
use serde_json::{Value, json};

use crate::support::{
    evidence::{bytes, database, reset, rows},
    mock::Mock,
    models::{is, says},
    project,
    scene::{COMPLETE, Scene},
    until,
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

fn stored(version: u32) -> (Scene, Vec<u8>) {
    let scene = Scene::new(&[]);
    let old = fs::read(project(&format!("tests/fixtures/stores/v{version}/assize.db"))).unwrap();
    reset(&scene, &old);
    (scene, old)
}

/// Has a scripted model answer for the provider that the stored plans name.
fn provide(scene: &mut Scene) -> Mock {
    let mock = Mock::new(says("REFUTED"));
    scene.set("http_proxy", &mock.url);
    mock
}

/// The id of the newest assessment whose subject has this name.
fn named(scene: &Scene, name: &str) -> String {
    let listing = scene.ok(&["list"]);
    let found = listing["assessments"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap()["id"].as_str().unwrap().into()
}

fn summaries(scene: &Scene, id: &str, kind: &str) -> Vec<String> {
    let log = scene.ok(&["log", id]);
    let entries = log["entries"].as_array().unwrap().iter().filter(|it| it["kind"] == kind);
    entries.map(|it| it["summary"].as_str().unwrap().into()).collect()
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
        let (mut scene, old) = stored(version);
        provide(&mut scene);
        let record = || RECORD.map(|sql| rows(&database(&scene), sql).unwrap());
        let written = record();
        let assessments = projected(&scene);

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
fn an_older_store_is_verified_exported_and_backed_up_as_it_is() {
    for version in 1..VERSION {
        let (scene, old) = stored(version);
        assert_eq!(scene.ok(&["store", "status"])["schema_version"], version);
        assert_eq!(scene.ok(&["verify"])["valid"], true);
        let sealed = projected(&scene).into_iter().find(|it| it["state"] == "SEALED").unwrap();
        scene.ok(&["export", sealed["id"].as_str().unwrap(), "--format", "html", "-o", "page"]);
        scene.ok(&["store", "backup", "-o", "assize.db"]);
        assert!(bytes(&scene, "store/assize.db") == old && !scene.path("store/backups").exists());
        assert_eq!(scene.ok(&["--store", ".", "store", "status"])["schema_version"], version);
    }
}

#[test]
fn an_unfinished_policy_of_an_older_version_is_done_again() {
    let (scene, _) = stored(3);
    let id = named(&scene, "failing");
    scene.exits(1, &["resume", &id]);
    let moves = summaries(&scene, &id, "upgraded");
    assert!(
        matches!(&moves[..], [only] if only.starts_with("security/github-actions-supply-chain"))
    );
    scene.ok(&["verify"]);
}

#[test]
fn a_model_role_of_an_older_version_keeps_its_finished_parts_and_moves_the_rest() {
    let (mut scene, _) = stored(5);
    let mock = provide(&mut scene);
    let id = named(&scene, "older-models");
    assert_eq!(scene.ok(&["resume", &id])["verdict"], "SATISFIED");
    assert_eq!(summaries(&scene, &id, "model_upgraded").len(), 4);
    assert!(mock.seen().len() == 4 && !mock.seen().iter().any(|seen| is(seen, "threat")));
    scene.ok(&["verify"]);
}

#[test]
fn a_baseline_under_the_first_rules_knows_its_write_scopes_and_no_others() {
    let scene = Scene::new(&[]);
    scene.write("baseline", fs::read(project("tests/fixtures/files/v1/baseline")).unwrap());
    let signer = scene.ok(&["verify", "baseline"])["signer"].take();
    let assess =
        ["assess", "repo", "--baseline", "baseline", "--public-key", signer.as_str().unwrap()];
    for (scopes, code) in [("issues: write", 0), ("issues: write, contents: write", 1)] {
        let jobs = "jobs: {a: {runs-on: x, steps: [{run: make}]}}";
        let workflow = format!("on: push\npermissions: {{{scopes}}}\n{jobs}\n");
        scene.write("repo/.github/workflows/ci.yml", workflow);
        scene.exits(code, &assess);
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
