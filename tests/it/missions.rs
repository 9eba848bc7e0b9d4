//! What the leases of one mission share: a budget and a revocation.

use serde_json::{Value, json};

use crate::support::{
    commands::words,
    evidence::{database, fault, forge, reset},
    leases::{code, create, mission, under},
    project,
    scene::{Scene, outside},
    served::{Served, token},
};

fn pay(scene: &Scene, lease: &str, amount: u32) -> Value {
    code(scene, lease, json!({"amount": amount, "currency": "USD"}))
}

const SPENT: &str = "cumulative_budget_exceeded";

#[test]
fn a_lease_is_shown_with_its_missions_expiry_if_that_comes_first() {
    let scene = Scene::new(&[]);
    let mut terms = mission("m", 100);
    terms["expires_at"] = "2999-02-01T00:00:00Z".into();
    terms["mission"]["constraints"]["expires_at"] = "2999-01-01T01:00:00+01:00".into();
    let shown = scene.run(&["lease", "show", &create(&scene, &terms)], "").stdout;
    assert!(String::from_utf8(shown).unwrap().contains("valid until 2999-01-01 00:00:00Z"));
}

#[test]
fn a_lease_is_valid_no_longer_than_its_parent() {
    let scene = Scene::new(&[]);
    let mut terms = mission("m", 100);
    terms["expires_at"] = "2098-01-01T00:00:00Z".into();
    let parent = create(&scene, &terms);
    let child = create(&scene, &under(&parent, mission("part", 40)));
    let valid_until = || scene.ok(&["lease", "show", &child])["valid_until"].take();
    assert_eq!(valid_until(), "2098-01-01T00:00:00.000Z");
    scene.ok(&["lease", "complete", &parent]);
    assert_eq!(valid_until(), Value::Null);
}

#[test]
fn no_later_lease_renews_raises_or_escapes_the_budget() {
    let scene = Scene::new(&[]);
    let [first, same, larger, smaller, none] = [Some(100), Some(100), Some(1000), Some(50), None]
        .map(|it| create(&scene, &mission("m", it)));
    assert_eq!(pay(&scene, &first, 60), "allowed");
    scene.ok(&["lease", "complete", &first]);
    for lease in [&same, &larger, &none] {
        assert_eq!(pay(&scene, lease, 41), SPENT);
    }
    assert_eq!(pay(&scene, &smaller, 1), SPENT);

    let mut terms = mission("m", 100);
    terms["mission"]["constraints"]["budget"]["currency"] = "EUR".into();
    let euros = create(&scene, &terms);
    for currency in ["EUR", "USD"] {
        let context = json!({"amount": 1, "currency": currency});
        assert_eq!(code(&scene, &euros, context), "budget_currency_mismatch");
    }
    for hidden in [
        json!({"currency": "USD"}),
        json!({"Amount": 500}),
        json!({"amount": 1, "AMOUNT": 500, "currency": "USD"}),
    ] {
        assert_eq!(code(&scene, &none, hidden), "invalid_amount");
    }
    assert_eq!([pay(&scene, &none, 40), pay(&scene, &same, 1)], ["allowed", SPENT]);
    assert_eq!(code(&scene, &same, json!({})), "allowed");

    let mut foreign = mission("m", 100);
    foreign["mission"]["principal"]["id"] = "q".into();
    for other in [foreign, mission("n", 100)] {
        assert_eq!(pay(&scene, &create(&scene, &other), 100), "allowed");
    }
    scene.ok(&["verify"]);
}

#[test]
fn a_line_of_delegation_charges_each_of_its_missions_once() {
    let scene = Scene::new(&[]);
    let root = create(&scene, &mission("m", 100));
    let part = create(&scene, &under(&root, mission("part", 40)));
    let leaf = create(&scene, &under(&part, mission("m", 30)));
    assert_eq!(pay(&scene, &root, 50), "allowed");
    assert_eq!([pay(&scene, &leaf, 30), pay(&scene, &leaf, 1)], ["allowed", SPENT]);
    let second_part = create(&scene, &under(&root, mission("part", 40)));
    assert_eq!([pay(&scene, &second_part, 11), pay(&scene, &second_part, 10)], [SPENT, "allowed"]);
    let second_root = create(&scene, &mission("m", 100));
    assert_eq!([pay(&scene, &second_root, 11), pay(&scene, &second_root, 10)], [SPENT, "allowed"]);
    scene.ok(&["verify"]);
}

#[test]
fn racing_leases_of_one_mission_stay_within_its_budget() {
    let scene = Scene::new(&[]);
    let root = create(&scene, &mission("m", None::<u32>));
    let allowed = std::thread::scope(|scope| {
        let terms = [mission("m", 100), under(&root, mission("m", 100))];
        let racers: Vec<_> = (terms.iter().cycle().take(8).cloned())
            .map(|terms| {
                let scene = &scene;
                scope.spawn(move || pay(scene, &create(scene, &terms), 30))
            })
            .collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect::<Vec<_>>()
    });
    let count = |code: &str| allowed.iter().filter(|it| **it == code).count();
    assert_eq!((count("allowed"), count(SPENT)), (3, 5));
    scene.ok(&["verify"]);
}

#[test]
fn roles_share_a_mission_within_their_assessment_alone() {
    let settings = "mission = 'lease.json'\nlease = '1h'\nretries = 1";
    let scene = Scene::new(&[outside("one", settings), outside("two", settings)]);
    scene.write("lease.json", mission("m", 100).to_string());
    let claim = |role: &str, fence: &str| {
        let task = scene.claim(role, &format!("a fence that is long: {fence}"));
        task["task_lease"].as_str().unwrap().to_owned()
    };
    let outsider = create(&scene, &mission("m", 100));
    for round in ["first", "second"] {
        scene.ok(&words("start subject --config assize.toml"));
        let one = claim("one", round);
        let two = claim("two", &format!("{round} too"));
        let child = create(&scene, &under(&one, mission("m", 100)));
        assert_eq!(pay(&scene, &child, 60), "allowed");
        assert_eq!([pay(&scene, &two, 41), pay(&scene, &two, 40)], [SPENT, "allowed"]);
        scene.ok(&["lease", "revoke", &one, "--mission"]);
        assert_eq!(pay(&scene, &two, 0), "mission_revoked");
    }
    assert_eq!(pay(&scene, &outsider, 100), "allowed");
    scene.ok(&["verify"]);
}

#[test]
fn revoking_a_mission_ends_its_leases_and_those_under_them_for_good() {
    let scene = Scene::new(&[]);
    let [one, two, three, other] = ["m", "m", "m", "n"].map(|id| create(&scene, &mission(id, 9)));
    let child = create(&scene, &under(&two, mission("part", 9)));
    scene.ok(&["lease", "revoke", &three]);
    assert_eq!(code(&scene, &one, json!({})), "allowed");

    let worker = token(&scene, "a", "work");
    let revoke = ["lease", "revoke", &one, "--mission", "--key", "k"];
    assert_eq!(scene.refusal(&[&revoke[..], &["--token", &worker]].concat(), ""), "UNAUTHORIZED");
    for _ in 0..2 {
        assert_eq!(scene.ok(&revoke)["ended"], "mission_revoked");
    }
    for lease in [&one, &two, &child] {
        assert_eq!(code(&scene, lease, json!({})), "mission_revoked");
        assert_eq!(scene.ok(&["lease", "show", lease])["ended"], "mission_revoked");
    }
    assert_eq!(scene.refusal(&words("lease create -"), &mission("m", 9).to_string()), "CONFLICT");
    assert_eq!(scene.refusal(&words("lease revoke nothing --mission"), ""), "NOT_FOUND");

    let delegate = create(&scene, &under(&other, mission("small", 9)));
    let twin = create(&scene, &mission("small", 9));
    let server = Served::new(&scene, "");
    server.post(&format!("leases/{delegate}/revoke"), json!({"mission": true})).value();
    assert_eq!([pay(&scene, &twin, 1), pay(&scene, &other, 1)], ["mission_revoked", "allowed"]);
    scene.ok(&["verify"]);
}

#[test]
fn what_the_leases_of_an_older_store_spent_counts_once_on_sqlite() {
    let scene = Scene::new(&[]);
    // There a child has reserved 1.5 of 10 USD. Its parent of the same mission was charged too.
    reset(&scene, &std::fs::read(project("tests/fixtures/stores/v3/assize.db")).unwrap());
    let mut terms = mission("triage-crash", 1000);
    terms["mission"]["principal"]["id"] = "release-team".into();
    let lease = create(&scene, &terms);
    assert_eq!([pay(&scene, &lease, 9), pay(&scene, &lease, 8)], [SPENT, "allowed"]);
    scene.ok(&["verify"]);
}

#[test]
fn verify_finds_a_forged_account_on_sqlite() {
    let scene = Scene::new(&[]);
    assert_eq!(pay(&scene, &create(&scene, &mission("m", 100)), 60), "allowed");
    let sql = "SELECT stream FROM heads WHERE stream LIKE 'mission/%'";
    let account: String = database(&scene).query_row(sql, [], |row| row.get(0)).unwrap();
    forge(&scene, &account, |payload| payload.replace(r#""spent":"60""#, r#""spent":"6""#));
    assert!(fault(&scene, &[]).contains("does not allow"));
    forge(&scene, &account, |payload| payload.replace(r#""amount":"60""#, r#""amount":"6""#));
    assert!(fault(&scene, &[]).contains("more than it was charged"));
}
