//! The examples do what the README says.

use crate::support::{Sandbox, project, until};

#[test]
fn the_passing_example_passes() {
    let view = Sandbox::new().ok(&["assess", project("examples/passing").to_str().unwrap()]);
    assert_eq!(view["verdict"], "SATISFIED");
}

#[test]
fn the_failing_example_prints_what_the_readme_shows() {
    let output = Sandbox::new().run(&["assess", project("examples/failing").to_str().unwrap()], "");
    assert_eq!(output.status.code(), Some(1));
    let (text, readme) =
        (String::from_utf8(output.stdout).unwrap(), include_str!("../../README.md"));
    let first = text.split("\n\n").next().unwrap();
    assert!(first.starts_with("error[") && readme.contains(first), "{first}");
}

#[test]
fn the_long_example_is_killed_and_resumed_without_repeating_work() {
    let sandbox = Sandbox::new();
    let (subject, config) =
        (project("examples/long/subject"), project("examples/long/assize.toml"));
    let runner =
        sandbox.spawn(&["assess", subject.to_str().unwrap(), "--config", config.to_str().unwrap()]);
    let records = || {
        let (_, log) = sandbox.json(&["log", "latest"], "");
        let entries = log["value"]["entries"].as_array().cloned().unwrap_or_default();
        entries.iter().filter(|entry| entry["kind"] == "recorded").count()
    };
    until("two files to be read", || records() >= 2);
    drop(runner);
    assert_eq!(sandbox.ok(&["status", "latest"])["interrupted"], true);

    let view = sandbox.exits(1, &["resume", "latest"]);
    assert_eq!(
        (&view["attempts"][0]["cause"], &view["attempts"][1]["parent"]),
        (&"interrupted".into(), &"a1".into())
    );
    assert_eq!(records(), std::fs::read_dir(subject).unwrap().count());
    let findings = sandbox.ok(&["findings", "latest"]);
    assert_eq!(findings["findings"][0]["path"], "search.js");
    assert_eq!(sandbox.ok(&["verify", "latest"])["verdict"], "FAILED");
}
