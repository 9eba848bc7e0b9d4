//! The deep profile, against a scripted provider.

use serde_json::json;

use crate::support::{
    commands::{column, found, refused, words},
    evidence::bytes,
    mock::{Mock, Say},
    models::{DEEP, configure, in_parts, is, prompt, reply, request, says, wrapped},
    scene::{Scene, attempts},
    until,
};

#[test]
fn a_proved_flaw_fails_and_a_disproved_one_does_not_block() {
    for (api, conclusion, code, state) in [
        ("openai", "CONFIRMED", 1, "VALIDATED"),
        ("anthropic", "CONFIRMED", 1, "VALIDATED"),
        ("openai-compatible", "REFUTED", 0, "REJECTED"),
        ("openai", "UNSURE", 3, "UNRESOLVED"),
    ] {
        let scene = Scene::new(&[]);
        let mock = Mock::new(says(conclusion));
        configure(&scene, &mock, &format!("api = '{api}'"), "");
        let view = scene.exits(code, &words(DEEP));
        let finding = &scene.ok(&words("findings latest"))["findings"][0];
        assert_eq!(
            json!([finding["state"], finding["line"], finding["models_only"]]),
            json!([state, 1, true])
        );
        let charged = view["attempts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["usage"]["charged_tokens"].as_u64().unwrap());
        assert_eq!(view["budget"]["charged_tokens"], charged.sum::<u64>());
        let calls = mock.seen();
        assert_eq!(calls.len(), 5);
        assert!(
            calls
                .iter()
                .all(|it| it.body.contains("json_schema") && it.body.contains(r#"_tokens":1000"#))
        );
        // Only the challenger sees the other examiners' proofs.
        assert!(calls.iter().all(|it| it.body.contains("plain to see") == is(it, "challenge")));
        scene.ok(&words("export latest --format bundle -o out.bundle"));
        assert_eq!(scene.ok(&words("verify out.bundle"))["verdict"], view["verdict"]);
    }
}

#[test]
fn counter_evidence_leaves_a_candidate_unresolved() {
    let mock =
        Mock::new(|seen| says(if is(seen, "challenge") { "REFUTED" } else { "CONFIRMED" })(seen));
    let scene = Scene::new(&[]);
    configure(&scene, &mock, "", "");
    scene.exits(3, &words(DEEP));
    assert_eq!(found(&scene, "missing"), json!([["CONTESTED"]]));
}

#[test]
fn nothing_is_sent_that_the_operator_has_not_allowed() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(says("REFUTED"));
    let preflight = DEEP.replace("assess", "preflight");
    refused(&scene, &preflight, "NO_ELIGIBLE_ROLE_COMPOSITION", "no provider");
    for (provider, deep, naming) in [
        ("allow = []", "", "allow"),
        ("credential = 'UNSET'", "", "UNSET"),
        ("", "independence = 'model-family'", "another family"),
        ("", "budget_tokens = 0", "budget"),
    ] {
        configure(&scene, &mock, provider, deep);
        refused(&scene, DEEP, "NO_ELIGIBLE_ROLE_COMPOSITION", naming);
    }
    configure(&scene, &mock, "", "");
    scene.write("subject/.env", "MODE=unsent");
    scene.write("subject/wide.js", b"u\0n\0");
    let planned = scene.ok(&words(&preflight));
    assert_eq!(column(&planned["egress"]["files"], "path"), json!(["a.js"]));
    assert!(mock.seen().is_empty());

    mock.script(|seen| {
        let mut reply = reply(seen, "REFUTED");
        let reads = [".env", "../assize.toml", "a.js"].map(|path| request("read", path, ""));
        reply["ask"] = reads.into_iter().chain([request("search", "", "MODE")]).collect();
        Say::Json(wrapped(seen, &reply.to_string()))
    });
    let view = scene
        .exits(3, &words(&format!("{DEEP} --preflight {}", planned["digest"].as_str().unwrap())));
    let gap = view["coverage"][1]["reason"].as_str().unwrap();
    assert!(gap.contains(".env") && gap.contains("wide.js"), "{gap}");
    assert!(mock.seen().iter().all(|seen| !seen.body.contains("unsent")));
    assert_eq!(mock.seen().len(), 15);

    configure(&scene, &mock, "", "scanner = ['false']\nreuse = 'never'");
    assert_eq!(attempts(&scene.exits(4, &words(DEEP))), ["threat-modeler review"]);
    assert_eq!((mock.seen().len(), scene.entries("material_refused")), (15, 1));
    scene.ok(&["verify"]);
}

#[test]
fn a_kill_and_a_resume_repeat_no_completed_attempt() {
    let mock = Mock::new(|seen| {
        if seen.body.contains("file \\\"b3.js") { Say::Nothing } else { says("CONFIRMED")(seen) }
    });
    let scene = in_parts(3);
    configure(&scene, &mock, "", "");
    let run = scene.spawn(&words(DEEP));
    until("a call", || !mock.seen().is_empty());
    until("all but one part", || {
        scene.entries("contribution_admitted") == 13 && mock.seen().len() == 8
    });
    drop(run);
    let lost = scene.status()["budget"]["charged_tokens"].as_u64().unwrap();
    mock.script(says("CONFIRMED"));
    let view = scene.exits(1, &words("resume latest"));
    assert_eq!(mock.seen().len(), 9);
    assert!(view["budget"]["charged_tokens"].as_u64().unwrap() > lost);
    scene.ok(&["verify"]);
}

#[test]
fn a_cancellation_aborts_the_call_in_flight() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(|_| Say::Nothing);
    configure(&scene, &mock, "", "");
    let _run = scene.spawn(&words(DEEP));
    until("a call", || !mock.seen().is_empty());
    let view = scene.ok(&words("cancel latest"));
    until("the call to be dropped", || mock.seen()[0].abandoned);
    assert!(view["budget"]["charged_tokens"].as_u64().unwrap() > 1000);
}

#[test]
fn parallel_roles_stop_at_the_budget_and_go_on_when_it_is_raised() {
    // It costs all that it can.
    let mock = Mock::new(|seen| {
        let mut answer = wrapped(seen, &reply(seen, "REFUTED").to_string());
        answer["usage"] = json!({"prompt_tokens": seen.body.len(), "completion_tokens": 1000});
        Say::Json(answer)
    });
    let scene = in_parts(8);
    configure(&scene, &mock, "", "budget_tokens = 30000");
    let view = scene.exits(4, &words(&format!("{DEEP} --jobs 8")));
    let billed: usize = mock.seen().iter().map(|seen| seen.body.len() + 1000).sum();
    assert!(billed <= 30000 && view["budget"]["charged_tokens"] == billed, "{billed} {view}");
    let status = String::from_utf8(scene.run(&words("status latest"), "").stdout).unwrap();
    assert!(status.contains("--add-tokens N"), "{status}");
    scene.ok(&words("resume latest --add-tokens 200000"));

    scene.exits(4, &words(&format!("{DEEP} --no-reuse")));
    let skip = "resume latest --skip discovery-analyst --add-tokens 200000";
    assert_eq!(scene.exits(3, &words(skip))["coverage"][1]["status"], "GAP");
    scene.ok(&["verify"]);
}

#[test]
fn no_secret_or_credential_leaves_by_any_way() {
    const KEY: &str = "CANARY-credential";
    let mock = Mock::new(|seen| {
        Say::Raw(401, String::new(), json!({"error": {"message": seen.head}}).to_string())
    });
    let scene = Scene::new(&[]);
    let secrets = [
        "query(input) // postgres://me:CANARY1@db",
        r#"const config = {"apiKey": "CANARY2"};"#,
        "-----BEGIN RSA PRIVATE KEY-----\nCANARY3\n-----END RSA PRIVATE KEY-----",
        &format!("use('{KEY}', 'Bearer CANARY4q7Zr2LmX9vB4tKp1')"),
    ];
    scene.write("subject/a.js", secrets.join("\n"));
    scene.write("subject/.env", "DB_PASSWORD=CANARY5\n");
    configure(
        &scene,
        &mock,
        "credential = 'KEY'\nallow = ['PROTECTED_SOURCE', 'RESTRICTED_SOURCE', 'SECRET_BEARING_SOURCE']",
        "",
    );
    let mut told = String::new();
    let mut run = |line: &str, code| {
        let output = scene
            .command(&words(line))
            .env("KEY", KEY)
            .env("ASSIZE_LOG", "trace")
            .output()
            .unwrap();
        told += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
        assert_eq!(output.status.code(), Some(code), "{told}");
    };
    run(DEEP, 4);
    mock.script(|seen| {
        let text =
            reply(seen, "CONFIRMED").to_string().replace("plain to see", "password='CANARY6'");
        Say::Json(wrapped(seen, &text.replace("a query", KEY)))
    });
    run("resume latest", 1);
    for line in [
        "status latest",
        "log latest",
        "findings latest",
        "export latest --format bundle --with-text",
    ] {
        run(line, 0);
    }
    ["sarif", "markdown", "html", "in-toto"]
        .iter()
        .for_each(|it| run(&format!("export latest --format {it}"), 0));
    assert!(
        !told.contains("CANARY") && told.contains(r#"\"kind\":\"private_key\",\"line\":3"#),
        "{told}"
    );
    assert!(
        mock.seen().iter().all(|seen| !seen.body.contains("CANARY") && seen.head.contains(KEY))
    );
    assert!(prompt(&mock.seen()[2]).1.contains("DB_PASSWORD=[REDACTED:bare_secret]"));
    // The frozen source is the one place that has them.
    assert_eq!(
        String::from_utf8_lossy(&bytes(&scene, "store/assize.db")).matches("CANARY").count(),
        6
    );
}

#[test]
fn code_that_a_model_would_not_see_is_a_gap() {
    for source in ["// note\rquery(input)", "// -----BEGIN PRIVATE KEY-----\nquery(input)"] {
        let scene = Scene::new(&[]);
        let mock = Mock::new(says("REFUTED"));
        scene.write("subject/b.js", source);
        configure(&scene, &mock, "allow = ['PROTECTED_SOURCE', 'SECRET_BEARING_SOURCE']", "");
        assert!(scene.exits(3, &words(DEEP))["coverage"].to_string().contains("b.js"));
    }
}
