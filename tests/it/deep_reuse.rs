//! A reply is paid for once, and serves only a call that is the same.

use serde_json::json;

use crate::support::{
    commands::{found, words},
    evidence::{fault, forge},
    mock::{Mock, Say, Seen},
    models::{DEEP, configure, in_parts, is, messages, reply, replying, request, says, wrapped},
    scene::Scene,
};

/// The finder of `b3.js` looks for a word first.
fn searching(seen: &Seen) -> Say {
    let mut reply = reply(seen, "CONFIRMED");
    if is(seen, "discovery") && matches!(&messages(seen)[..], [only] if only.contains("\"b3.js")) {
        reply["ask"] = json!([request("search", "", "needle")]);
    }
    replying(seen, &reply)
}

/// The calls of a run. Its preflight must have known whether it would make any.
fn calls(scene: &Scene, mock: &Mock, options: &str) -> usize {
    let before = mock.seen().len();
    let planned = scene.ok(&words(&(DEEP.replace("assess", "preflight") + options)));
    scene.exits(1, &words(&format!("{DEEP}{options}")));
    let calls = mock.seen().len() - before;
    assert_eq!(planned["egress"]["recipients"][0]["most_tokens"] == 0, calls == 0, "{planned}");
    calls
}

#[test]
fn a_change_costs_the_parts_that_saw_it() {
    let scene = in_parts(4);
    let mock = Mock::new(searching);
    configure(&scene, &mock, "", "");
    let calls = |options| calls(&scene, &mock, options);
    let all = calls("");
    assert_eq!(calls(""), 0);
    assert_eq!(scene.status()["budget"]["charged_tokens"], 0);
    assert_eq!(found(&scene, "state"), json!(["VALIDATED"]));

    scene.write("subject/b4.js", "other();\n".repeat(240));
    assert_eq!(calls(""), 1);
    // The search of another part now has a hit, so that part's second step is new too.
    scene.write("subject/b4.js", "other();\n".repeat(240) + "needle();\n");
    assert_eq!(calls(""), 2);
    // A new part before the finding's own gives the finding another id.
    scene.write("subject/0/first.js", "step();\n".repeat(250));
    assert_eq!(calls(""), 2);

    assert_eq!(calls(" --no-reuse"), all + 1);
    for (provider, deep) in
        [("json_schema = false", ""), ("", "reuse = '1ms'"), ("", "reuse = 'never'")]
    {
        configure(&scene, &mock, provider, deep);
        assert_eq!(calls(""), all + 1, "{provider}{deep}");
    }
    scene.write(
        "assize.toml",
        scene.read("assize.toml").replace("reuse = 'never'", "").replace("'m'", "'n'"),
    );
    assert_eq!(calls(""), all + 1);
    scene.ok(&["verify"]);
}

#[test]
fn a_reply_outlives_a_prune_of_its_assessment_but_serves_no_later_one() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(says("CONFIRMED"));
    configure(&scene, &mock, "", "");
    assert_eq!(calls(&scene, &mock, ""), 5);
    let between = jiff::Timestamp::now();
    assert_eq!(calls(&scene, &mock, ""), 0);
    scene.ok(&words(&format!("store prune --before {between}")));
    scene.ok(&["verify"]);
    assert_eq!(calls(&scene, &mock, ""), 5);
}

#[test]
fn a_reply_that_could_not_be_used_is_not_used_again() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(|seen| {
        Say::Json(wrapped(
            seen,
            &reply(seen, "CONFIRMED").to_string().replace("query(input)", "invented"),
        ))
    });
    configure(&scene, &mock, "", "");
    scene.exits(4, &words(DEEP));
    mock.script(says("CONFIRMED"));
    assert_eq!(calls(&scene, &mock, ""), 4);

    scene.write("subject/a.js", "query(input) // changed\n");
    mock.script(|seen| {
        Say::Json(wrapped(seen, &reply(seen, "REFUTED").to_string().replace("true", "false")))
    });
    scene.exits(3, &words(DEEP));
    let before = mock.seen().len();
    mock.script(says("REFUTED"));
    scene.ok(&words(DEEP));
    assert_eq!(mock.seen().len(), before + 1);
}

#[test]
fn verify_finds_a_reuse_of_a_reply_to_another_text_on_sqlite() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(says("CONFIRMED"));
    configure(&scene, &mock, "", "");
    let [first, second] =
        [(); 2].map(|()| scene.exits(1, &words(DEEP))["id"].as_str().unwrap().to_owned());
    forge(&scene, &first, |payload| payload.replace(r#""model":"m""#, r#""model":"n""#));
    assert!(fault(&scene, &[&second]).contains("got no such reply"));
}
