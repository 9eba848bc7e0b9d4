//! The examples do what the README and the manual say.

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
    let text = String::from_utf8(output.stdout).unwrap();
    let readme = include_str!("../../README.md");
    let first = text.split("\n\n").next().unwrap();
    assert!(first.starts_with("error[") && readme.contains(first), "{first}");
}

#[test]
fn the_long_example_is_killed_and_resumed_without_repeating_work() {
    let sandbox = Sandbox::new();
    let subject = project("examples/long/subject");
    let config = project("examples/long/assize.toml");
    let assess = ["assess", subject.to_str().unwrap(), "--config", config.to_str().unwrap(), "-j1"];
    let runner = sandbox.spawn(&assess);
    let entries = |kind: &str| {
        let (_, log) = sandbox.json(&["log", "latest"], "");
        let entries = log["value"]["entries"].as_array().cloned().unwrap_or_default();
        entries.iter().filter(|entry| entry["kind"] == kind).count()
    };
    until("the third file", || entries("attempt_started") >= 3);
    drop(runner);

    sandbox.exits(1, &["resume", "latest"]);
    let files = std::fs::read_dir(&subject).unwrap().count();
    assert_eq!(entries("units_finished"), files + 1);
    sandbox.exits(1, &assess);
    assert_eq!(entries("units_finished"), 0);
    let findings = sandbox.ok(&["findings", "latest"]);
    assert_eq!(findings["findings"][0]["path"], "search.js");
    assert_eq!(sandbox.ok(&["verify", "latest"])["verdict"], "FAILED");
}

/// Each `sh` block is run. The lines of the `text` block after it must be in its output.
#[test]
fn the_tutorial_prints_what_it_shows() {
    let page = std::fs::read_to_string(project("docs/tutorial.md")).unwrap();
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    let commands = blocks.iter().filter_map(|block| block.strip_prefix("sh\n"));
    let script: String = commands.map(|block| format!("{block}echo NEXT\n")).collect();
    let sandbox = Sandbox::new();
    let mut shell = std::process::Command::new("sh");
    shell
        .env_clear()
        .envs(sandbox.command(&[]).get_envs().filter_map(|(name, it)| Some((name, it?))));
    for name in ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"] {
        shell.env(format!("GIT_{name}"), "test");
    }
    shell.env("TMPDIR", sandbox.path("")).current_dir(project(""));
    let output = shell.args(["-c", &format!("exec 2>&1\n{script}")]).output().unwrap();

    let printed = String::from_utf8(output.stdout).unwrap();
    let mut outputs = printed.split("NEXT\n");
    let mut output = "";
    for block in blocks {
        let Some(shown) = block.strip_prefix("text\n") else {
            output = outputs.next().unwrap();
            continue;
        };
        for part in shown.lines().flat_map(|line| line.split('…')) {
            assert!(output.contains(part.trim()), "`{part}` is not in:\n{output}");
        }
    }
}

#[test]
fn the_manuals_lease_example_gives_the_codes_that_it_shows() {
    let page = std::fs::read_to_string(project("docs/leases.md")).unwrap();
    let script = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let sandbox = Sandbox::new();
    let mut shell = std::process::Command::new("sh");
    shell
        .envs(sandbox.command(&[]).get_envs().filter_map(|(name, value)| name.to_str().zip(value)));
    let output = shell.args(["-c", script]).current_dir(project("")).output().unwrap();
    let answers = output.stdout.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice);
    let codes: Vec<_> = answers.map(|it: serde_json::Value| it["value"]["code"].clone()).collect();
    assert_eq!(
        codes,
        Vec::from_iter(script.lines().filter_map(|line| Some(line.split_once("# ")?.1)))
    );
}
