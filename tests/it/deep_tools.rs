//! What a model can ask for, and which files it is shown at all.

use serde_json::{Value, json};

use crate::support::{
    commands::{column, found, words},
    mock::{Mock, Say, Seen},
    models::{DEEP, configure, in_parts, is, messages, prompt, reply, replying, request, says},
    scene::Scene,
    subjects::{commit, git},
    until,
};

fn reads_first(seen: &Seen, file: &str) -> bool {
    is(seen, "discovery") && messages(seen)[0].contains(&format!("# file \"{file}\""))
}

/// The finder of `a.js` makes these requests, a list at each step, and is then content.
fn asking(steps: Vec<Value>) -> impl Fn(&Seen) -> Say {
    move |seen| {
        let mut reply = reply(seen, "REFUTED");
        if let Some(step) =
            steps.get(messages(seen).len() - 1).filter(|_| reads_first(seen, "a.js"))
        {
            reply["ask"] = step.clone();
        }
        replying(seen, &reply)
    }
}

/// What that finder was told after its first message.
fn answers(mock: &Mock) -> Vec<String> {
    messages(mock.seen().iter().rfind(|seen| reads_first(seen, "a.js")).unwrap()).split_off(1)
}

#[test]
fn a_finder_follows_a_flaw_into_another_part_and_its_examiners_see_that_place() {
    let scene = in_parts(2);
    scene.write(
        "subject/db/sink.js",
        "step();\n".repeat(200) + "exports.query = (sql) => run(sql);\n",
    );
    let lines =
        json!([{"file": "db/sink.js", "first_line": 201, "last_line": 201, "quote": "run(sql)"}]);
    let mock = Mock::new(move |seen| {
        let mut reply = reply(seen, "CONFIRMED");
        match messages(seen).len() {
            1 if reads_first(seen, "a.js") => {
                reply["candidates"] = json!([]);
                reply["ask"] =
                    json!([request("list", "db", ""), request("search", "", "EXPORTS.query")]);
            }
            2 => reply["candidates"][0]["lines"] = lines.clone(),
            _ if reply["judgements"].is_array() => reply["judgements"][0]["lines"] = lines.clone(),
            _ => {}
        }
        replying(seen, &reply)
    });
    configure(&scene, &mock, "", "");
    scene.exits(1, &words(DEEP));
    assert_eq!(
        (found(&scene, "path"), found(&scene, "line")),
        (json!(["db/sink.js"]), json!([201]))
    );
    let expected = "# you asked to list \"db\"\n\"db/sink.js\"\n# you asked to search \"\" for \"EXPORTS.query\"\n\
        # file \"db/sink.js\", of 201 lines\n201| exports.query = (sql) => run(sql);\n";
    assert_eq!(answers(&mock), [expected]);
    scene.ok(&words("export latest --format bundle -o out.bundle"));
    scene.ok(&words("verify out.bundle"));
    scene.ok(&["verify"]);
}

#[test]
fn no_tool_shows_a_secret_or_anything_of_a_file_that_is_not_in_the_review() {
    let scene = Scene::new(&[]);
    for path in [".env", "hidden/a.js", "vendor/a.js", "other/a.js"] {
        scene.write(&format!("subject/{path}"), "marker = UNSENT\n");
    }
    scene.write("subject/b.js", "const password = 'UNSENT1';\n");
    let mut step = Vec::from(
        [".env", "hidden/a.js", "vendor/a.js", "other/a.js"].map(|it| request("read", it, "")),
    );
    step.extend([
        request("search", "", "marker"),
        request("search", "", "unsent1"),
        request("list", "", ""),
    ]);
    let mock = Mock::new(asking(vec![step.into()]));
    configure(
        &scene,
        &mock,
        "allow = ['PROTECTED_SOURCE', 'SECRET_BEARING_SOURCE']",
        "exclude = ['hidden/**']",
    );
    let targets =
        ["a.js", "b.js", ".env", "hidden", "vendor"].map(|it| format!(" --target {it}")).concat();
    let view = scene.exits(3, &words(&format!("{DEEP}{targets}")));
    assert!(mock.seen().iter().all(|seen| !seen.body.contains("UNSENT")));
    let answer = &answers(&mock)[0];
    assert_eq!(
        (answer.matches("It is refused").count(), answer.matches("No line has it").count()),
        (4, 2)
    );
    assert!(answer.ends_with("list \"\"\n\"a.js\"\n\"b.js\"\n"), "{answer}");
    assert!(view["coverage"][1]["notes"].to_string().contains("in vain to read \\\"hidden/a.js"));
}

#[test]
fn a_refusal_is_a_gap_only_if_the_model_still_needs_it() {
    let vendored = json!([request("read", "vendor/a.js", "")]);
    let endless =
        Vec::from_iter((0..20).map(|step| json!([request("search", "", &format!("word{step}"))])));
    for (steps, code, calls) in
        [(vec![vendored.clone()], 0, 2), (vec![vendored; 20], 3, 3), (endless, 3, 12)]
    {
        let scene = Scene::new(&[]);
        scene.write("subject/vendor/a.js", "lib();\n");
        let mock = Mock::new(asking(steps));
        configure(&scene, &mock, "", "");
        let view = scene.exits(code, &words(DEEP));
        assert_eq!(view["coverage"][1]["gaps"].to_string().contains("still needed to"), code == 3);
        assert_eq!(answers(&mock).len() + 1, calls);
    }
}

#[test]
fn a_candidate_of_an_earlier_step_is_examined_though_the_last_reply_lacks_it() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(|seen| {
        let mut reply = reply(seen, "CONFIRMED");
        match messages(seen).len() {
            step @ 1..=2 if is(seen, "discovery") => {
                reply["ask"] = json!([request("search", "", &step.to_string())])
            }
            3 => reply["candidates"] = json!([]),
            _ => {}
        }
        replying(seen, &reply)
    });
    configure(&scene, &mock, "", "");
    scene.exits(1, &words(DEEP));
    assert_eq!(found(&scene, "state"), json!(["VALIDATED"]));
}

#[test]
fn what_does_not_fit_is_cut_and_says_where_to_go_on() {
    let scene = in_parts(6);
    let reads = (1..=6).map(|part| {
        json!([request("read", &format!("b{part}.js"), ""), request("search", "", "step")])
    });
    let mock = Mock::new(asking(reads.collect()));
    configure(&scene, &mock, "", "");
    let view = scene.json(&words(DEEP), "").1;
    assert!(view["value"]["verdict"].is_string(), "{view}");
    assert!(answers(&mock).concat().contains("To go on, ask again with `start` "));
    assert_eq!(scene.entries("material_refused"), 0);
}

#[test]
fn after_a_kill_a_conversation_goes_on_from_its_last_settled_call() {
    let steps =
        || Vec::from(["one", "two", "three"].map(|word| json!([request("search", "", word)])));
    let scene = Scene::new(&[]);
    let mock =
        Mock::new(
            move |seen| {
                if messages(seen).len() == 3 { Say::Nothing } else { asking(steps())(seen) }
            },
        );
    configure(&scene, &mock, "", "reuse = 'never'");
    let run = scene.spawn(&words(DEEP));
    until("the third step", || mock.seen().len() == 4);
    drop(run);
    // The journal alone must do, as it would on another host.
    std::fs::remove_dir_all(scene.path("store/work")).unwrap();
    mock.script(asking(steps()));
    let view = scene.ok(&words("resume latest"));
    assert_eq!(mock.seen()[4].body, mock.seen()[3].body);
    let usage = &view["attempts"][2]["usage"];
    assert_eq!(json!([usage["reused_calls"], usage["calls"]]), json!([2, 2]));
    scene.ok(&["verify"]);
}

#[test]
fn a_preflight_warns_of_a_budget_that_one_reading_would_pass() {
    let scene = in_parts(100);
    let mock = Mock::new(says("REFUTED"));
    let warns = |budget: u32| {
        configure(&scene, &mock, "", &format!("budget_tokens = {budget}"));
        let printed = scene.run(&words(&DEEP.replace("assess", "preflight")), "");
        assert!(printed.status.success(), "{printed:?}");
        String::from_utf8(printed.stdout).unwrap().contains("the budget is likely to run out")
    };
    assert!(warns(40_000) && !warns(1_000_000));
}

#[test]
fn files_that_are_not_the_projects_own_are_left_out_unless_a_change_touches_them() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(says("REFUTED"));
    scene.write("subject/web/vendor/a.js", "lib();\n");
    scene.write("subject/web/vendor/b.js", "lib();\n");
    scene.write("subject/api.go", "// Code generated by a tool. DO NOT EDIT.\n");
    scene.write("subject/app.min.js", "lib();\n");
    scene.write("subject/.gitattributes", "a.js linguist-vendored\n");
    let sent = |deep: &str, options: &str| {
        configure(&scene, &mock, "", deep);
        let planned = scene.ok(&words(&(DEEP.replace("assess", "preflight") + options)));
        column(&planned["egress"]["files"], "path").as_array().unwrap()[2..].to_vec()
    };
    assert_eq!(sent("leave_out = ['vendored']", ""), ["api.go", "app.min.js"]);
    assert_eq!(sent("include = ['**/b.js']", ""), ["web/vendor/b.js"]);
    assert!(sent("", "").is_empty());
    let notes = json!([
        "it leaves out 2 vendored files: web/vendor/",
        "it leaves out 1 generated file: api.go",
        "it leaves out 1 minified file: app.min.js",
    ]);
    let whole = scene.ok(&words(DEEP));
    assert_eq!(whole["coverage"][1]["notes"], notes);
    assert!(mock.seen().iter().all(|seen| !prompt(seen).1.contains("lib()")));

    std::fs::rename(scene.path("subject"), scene.path("repo")).unwrap();
    git(&scene, "init");
    commit(&scene);
    std::fs::rename(scene.path("repo"), scene.path("subject")).unwrap();
    scene.write("subject/web/vendor/a.js", "changed();\n");
    scene.write("subject/web/vendor/new.js", "added();\n");
    for options in [" --base HEAD", &format!(" --baseline {}", whole["id"].as_str().unwrap())] {
        assert_eq!(sent("", options), ["web/vendor/a.js", "web/vendor/new.js"]);
    }
    let change = scene.ok(&words(&format!("{DEEP} --baseline {}", whole["id"].as_str().unwrap())));
    let after_it = format!(" --baseline {}", change["id"].as_str().unwrap());
    assert_eq!(sent("", &after_it), ["web/vendor/a.js", "web/vendor/new.js"]);
}
