//! What must be true of an assessment that has ended, judged from its raw journal.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use assize_recovery::fence_digest;
use serde_json::Value;

use super::Call;
use crate::support::scene::Scene;

#[derive(Debug)]
struct JournalRow {
    kind: String,
    change: Value,
    digest: String,
    body: String,
}

struct Journal(Vec<JournalRow>);

impl Journal {
    fn read(scene: &Scene, id: &str) -> Self {
        let page = scene.store().read(|reader| reader.page(id, 0)).unwrap();
        assert!(!page.more);
        let entry = |assize_store::JournalEntry { kind, head, payload, body, .. }| JournalRow {
            change: serde_json::from_slice::<Value>(&payload).unwrap()["change"][&kind].take(),
            digest: head.digest.to_string(),
            body: String::from_utf8(body.unwrap_or_default()).unwrap(),
            kind,
        };
        Self(page.entries.into_iter().map(entry).collect())
    }

    fn at(&self, answer: &Value) -> &JournalRow {
        &self.0[answer["revision"].as_u64().unwrap() as usize - 1]
    }

    fn of(&self, kind: &str) -> impl Iterator<Item = &JournalRow> {
        self.0.iter().filter(move |entry| entry.kind == kind)
    }

    fn attempt(&self, fence: &str) -> Option<&Value> {
        let digest = fence_digest(fence).to_string();
        let started = self.of("attempt_started").find(|entry| entry.change["fence"] == *digest);
        started.map(|entry| &entry.change["attempt"])
    }

    fn copies(&self, record: &str) -> usize {
        self.of("recorded").filter(|entry| entry.body == record).count()
    }
}

/// Gives the verdict, or `CANCELED`.
pub(super) fn check(scene: &Scene, id: &str, calls: &[Call]) -> &'static str {
    let journal = Journal::read(scene, id);
    calls.iter().for_each(|call| answers_survive(&journal, call));
    let completed = only_live_attempts_write(&journal);
    workers_ran_once_and_are_gone(scene, &journal);

    let head = &journal.0.last().unwrap().digest;
    for call in calls.iter().filter(|call| call.line.contains("claim") && !call.answers.is_empty())
    {
        scene.refusal(&["attempt", "record", "--fence", &call.fence], "\"late\"");
    }
    let view = scene.ok(&["status", id]);
    assert_eq!(view["head"], **head);

    // Promise 4: each view that was shown is the fold of the journal up to its revision.
    let answers = calls.iter().flat_map(|call| &call.answers);
    let views = answers.filter(|answer| answer["head"].is_string());
    for (revision, shown) in BTreeMap::from_iter(views.map(|v| (v["revision"].to_string(), v))) {
        let replayed = scene.ok(&["status", id, "--at", &revision]);
        for field in ["state", "verdict", "coverage", "roles"] {
            assert_eq!(replayed[field], shown[field], "{field} at {revision}");
        }
    }
    assert_eq!(scene.ok(&["verify", id])["verdict"], view["verdict"]);

    // Promise 5.
    let checked = completed.values().filter(|disposition| **disposition == "COMPLETE").count();
    let expected = match journal.of("cancel_requested").next() {
        Some(_) => "CANCELED",
        None if checked == view["roles"].as_array().unwrap().len() => "SATISFIED",
        None => "INDETERMINATE",
    };
    assert_eq!(view["verdict"].as_str().or(view["state"].as_str()), Some(expected));
    expected
}

/// Promise 1: what was answered is there once, and anything else is whole or absent.
fn answers_survive(journal: &Journal, call: &Call) {
    let words: Vec<_> = call.line.split(' ').collect();
    let verb = words[usize::from(words[0] == "attempt")];
    let attempt = journal.attempt(&call.fence);
    let answered = usize::from(!call.answers.is_empty());
    if verb == "record" {
        let copies: Vec<_> = call.input.lines().map(|line| journal.copies(line)).collect();
        assert!(copies[0] == copies[1] && (answered..=1).contains(&copies[0]), "{call:?}");
    } else if let ["resume", _, "--key", key, ..] = words[..] {
        let copies = journal.of("resumed").filter(|entry| entry.change["reason"] == key).count();
        assert!((answered..=1).contains(&copies), "{call:?}");
    }
    for answer in &call.answers {
        let is = |kind: &str| {
            let entry = journal.at(answer);
            entry.kind == kind && Some(&entry.change["attempt"]) == attempt
        };
        let holds = match verb {
            "claim" => attempt == Some(&answer["attempt"]),
            "heartbeat" => attempt.is_some(),
            "record" => {
                is("recorded") && call.input.lines().last() == Some(&journal.at(answer).body)
            }
            "submit" => is("contribution_admitted"),
            "fail" => is("attempt_failed") || journal.of("cancel_requested").count() == 1,
            "cancel" => journal.at(answer).kind == "canceled",
            _ => answer["head"] == *journal.at(answer).digest,
        };
        assert!(holds, "{answer} to {call:?}");
    }
}

/// Promises 2 and 3. Gives the disposition of each role that completed.
fn only_live_attempts_write(journal: &Journal) -> BTreeMap<String, &Value> {
    let mut running = BTreeMap::new();
    let mut completed = BTreeMap::new();
    let mut generation = &Value::Null;
    let mut open = true;
    for entry @ JournalRow { kind, change, body, .. } in &journal.0 {
        let attempt = change["attempt"].to_string();
        match kind.as_str() {
            "owner_taken" => generation = &change["generation"],
            "cancel_requested" | "sealed" => {
                assert!(open, "{entry:?}");
                open = false;
            }
            "attempt_started" => {
                let role = change["role"].to_string();
                let free = !completed.contains_key(&role) && !running.values().any(|r| *r == role);
                let owner = change["generation"].is_null() || change["generation"] == *generation;
                assert!(open && free && owner, "{entry:?}");
                running.insert(attempt, role);
            }
            "recorded" => {
                let author = journal.attempt(body.split('"').nth(1).unwrap());
                assert!(open && running.contains_key(&attempt), "{entry:?}");
                assert_eq!(author, Some(&change["attempt"]));
            }
            "attempt_failed" | "contribution_admitted" => {
                let role = running.remove(&attempt).filter(|_| open);
                let role = role.unwrap_or_else(|| panic!("{entry:?}"));
                if kind == "contribution_admitted" {
                    completed.insert(role, &change["contribution"]["disposition"]);
                }
            }
            _ => {}
        }
    }
    completed
}

/// Each command ran under an attempt of its own, and has lost no record.
fn workers_ran_once_and_are_gone(scene: &Scene, journal: &Journal) {
    let started = scene.read("started");
    let mut attempts = BTreeSet::new();
    for (pid, fence) in started.lines().map(|line| line.split_once(' ').unwrap()) {
        assert!(attempts.insert(journal.attempt(fence).unwrap().to_string()), "{fence} ran twice");
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&environment).contains(fence), "{pid} still runs");
    }
    for fence in scene.read("saved").lines() {
        assert_eq!(journal.copies(&format!("[\"{fence}\"]")), 1);
    }
    scene.write("started", "");
    scene.write("saved", "");
}
