//! The script of the GitHub action, in a checkout like the one that a pull request gets.

use std::{os::unix::fs::symlink, process::Command};

use crate::support::{
    Sandbox, project,
    subjects::{CLEAN, SCRIPT, UNPINNED, commit, git, repository},
};

/// Checks out the merge of a branch that has these files, and gives that branch's commit.
fn pull_request(sandbox: &Sandbox, files: &[(&str, &str)]) -> String {
    git(sandbox, "checkout -B change main");
    files.iter().for_each(|(path, text)| sandbox.write(&format!("repo/{path}"), text));
    let head = commit(sandbox);
    git(sandbox, "checkout --detach main");
    git(sandbox, "merge --no-ff -m merge change");
    head
}

/// The exit code, and the lines that the runner would take for commands.
fn gate(sandbox: &Sandbox, head: &str) -> (i32, Vec<String>) {
    gate_of(sandbox, head, ".")
}

fn gate_of(sandbox: &Sandbox, head: &str, subject: &str) -> (i32, Vec<String>) {
    let binary = sandbox.path("temp/assize/bin/assize");
    std::fs::create_dir_all(binary.parent().unwrap()).unwrap();
    let _ = symlink(env!("CARGO_BIN_EXE_assize"), binary);
    sandbox.write("outputs", "");
    let mut script = Command::new(project("action/gate"));
    script.envs(sandbox.command(&[]).get_envs().filter_map(|(name, it)| Some((name, it?))));
    script.current_dir(sandbox.path("repo")).env("PULL_REQUEST_HEAD", head).env("SUBJECT", subject);
    script.env("RUNNER_TEMP", sandbox.path("temp")).env("GITHUB_OUTPUT", sandbox.path("outputs"));
    let output = script.env("GITHUB_STEP_SUMMARY", sandbox.path("summary")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let pause = text.lines().find_map(|line| line.strip_prefix("::stop-commands::"));
    let heard = pause.map_or(&*text, |word| text.split_once(&format!("\n::{word}::\n")).unwrap().1);
    (output.status.code().unwrap(), heard.lines().map(String::from).collect())
}

#[test]
fn only_what_a_pull_request_adds_blocks_it_and_is_annotated() {
    let sandbox = repository(UNPINNED);
    assert_eq!(gate(&sandbox, &pull_request(&sandbox, &[("a", "")])), (0, vec![]));
    assert!(sandbox.read("outputs").starts_with("verdict=SATISFIED\n"));

    let files = [("package.json", SCRIPT), ("assize.toml", "policies = []")];
    let (code, commands) = gate(&sandbox, &pull_request(&sandbox, &files));
    let [annotation] = &commands[..] else { panic!("{commands:?}") };
    assert!(
        code == 1
            && annotation.starts_with("::error ")
            && annotation.contains(",file=package.json,line=1"),
        "{annotation}"
    );
    assert!(sandbox.read("summary").contains("## Assize: FAILED"));
    let outputs = sandbox.read("outputs");
    let sarif = std::fs::read_to_string(outputs.split_once("sarif=").unwrap().1.trim()).unwrap();
    assert!(sarif.contains("package.json"));
}

#[test]
fn a_files_name_cannot_give_the_runner_a_command() {
    let sandbox = repository(CLEAN);
    let head = pull_request(&sandbox, &[(".github/workflows/a,b\n::notice::%0A.yml", UNPINNED)]);
    let (code, commands) = gate(&sandbox, &head);
    assert_eq!((code, commands.len()), (1, 1), "{commands:?}");
    assert!(
        commands[0].contains("a%2Cb") && commands[0].contains("%3A%3Anotice%3A%3A%250A.yml"),
        "{commands:?}"
    );
}

#[test]
fn a_pull_request_cannot_put_something_else_in_its_folders_place() {
    let sandbox = repository(CLEAN);
    sandbox.write("repo/app/package.json", "{}");
    sandbox.write("repo/clean/package.json", "{}");
    commit(&sandbox);

    git(&sandbox, "clone --bare . ../copy");
    for part in ["HEAD", "objects", "refs", "packed-refs"] {
        std::fs::rename(sandbox.path("copy").join(part), sandbox.path("repo/app").join(part))
            .unwrap();
    }
    let head = pull_request(&sandbox, &[("app/package.json", SCRIPT), ("app/refs/kept", "")]);
    assert_eq!(gate_of(&sandbox, &head, "app").0, 1);

    git(&sandbox, "checkout main");
    git(&sandbox, "mv app moved");
    symlink("clean", sandbox.path("repo/app")).unwrap();
    let head = pull_request(&sandbox, &[("moved/package.json", SCRIPT)]);
    assert_eq!(gate_of(&sandbox, &head, "app").0, 2);
}

#[test]
fn a_sparse_checkout_still_gets_the_configuration_of_its_base() {
    let sandbox = repository(CLEAN);
    sandbox.write("repo/assize.toml", "[[role]]\nid = 'scan'\ncommand = ['false']");
    sandbox.write("repo/app/package.json", "{}");
    commit(&sandbox);
    let head = pull_request(&sandbox, &[("app/a", "")]);
    git(&sandbox, "sparse-checkout set --no-cone /app/");
    assert_eq!(gate_of(&sandbox, &head, "app").0, 4);
}

#[test]
fn a_checkout_whose_parent_is_the_authors_own_is_refused() {
    let sandbox = repository(CLEAN);
    let head = pull_request(&sandbox, &[("package.json", SCRIPT)]);
    git(&sandbox, "checkout change");
    let (code, commands) = gate(&sandbox, &head);
    assert!(code == 2 && commands[0].contains("fetch-depth: 2"), "{commands:?}");
    // A push has no base, so all of it is assessed.
    assert_eq!(gate(&sandbox, "").0, 1);
}
