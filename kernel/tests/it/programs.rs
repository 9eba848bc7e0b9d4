//! A role's program, and its update.

use assize_kernel::*;

use crate::fixture::*;

fn with_file(path: &str) -> Role {
    let program = Program { files: vec![row(path, FileKind::Executable)], ..Program::default() };
    Role { program: Some(program), ..local("scan", "") }
}

fn update(role: Role) -> Command {
    resume(|it| it.updates = vec![role])
}

#[test]
fn an_update_leaves_the_order_of_roles_and_reopens_the_role() {
    let mut case = Case::start(plan(vec![with_file("old.sh"), outside("other", "")]));
    case.fail("scan");
    case.run(update(Role { retries: 9, after: names("other"), ..with_file("../new.sh") })).unwrap();

    let state = case.state();
    assert_eq!(state.plan.roles[0], Role { retries: 9, ..with_file("../new.sh") });
    assert_eq!(state.progress[0].replaced[0].role, with_file("old.sh"));
    assert_eq!(case.stages()[0], Stage::Ready);
    assert!(!state.ran_current_program(&state.attempts[0]));
    case.claim("scan");
    assert!(case.state().ran_current_program(&case.state().attempts[1]));
}

#[test]
fn what_an_interrupted_attempt_finished_does_not_serve_another_program() {
    let mut case = Case::start(plan(vec![with_file("old.sh")]));
    case.claim("scan");
    case.owner_alive = false;
    case.run(update(with_file("old.sh"))).unwrap();
    assert_eq!(case.state().interrupted_attempts(0).count(), 1);
    assert_eq!(case.state().progress[0].replaced, []);
    case.run(update(with_file("new.sh"))).unwrap();
    assert_eq!(case.state().interrupted_attempts(0).count(), 0);
}

#[test]
fn only_an_unfinished_command_at_rest_is_updated() {
    let mut case = Case::start(plan(vec![with_file("old.sh"), outside("other", "")]));
    let unfit = [
        Role { id: "other".into(), ..with_file("new.sh") },
        Role { prints: Some(ReportKind::Sarif), ..with_file("new.sh") },
        outside("scan", ""),
        local("scan", ""),
        with_file("/etc/passwd"),
        with_file("a/../../b"),
    ];
    for role in unfit {
        assert!(matches!(case.refusal(update(role)), Refusal::Invalid(_)));
    }
    let fence = case.claim("scan");
    let at = |stage| Refusal::WrongStage("scan".into(), stage);
    assert_eq!(case.refusal(update(with_file("new.sh"))), at(Stage::Running));
    case.run(submit(fence, nothing())).unwrap();
    assert_eq!(case.refusal(update(with_file("new.sh"))), at(Stage::Completed));
}

#[test]
fn paths_are_found_in_words_and_tidied() {
    let words = ["./a", "--rules=../b", "-c=./c", "d", "x=./e", "-f./g", "."];
    let found = words.map(path_in);
    assert_eq!(found, [Some("./a"), Some("../b"), Some("./c"), None, None, None, None]);
    let paths = ["./a//b/", "./a/../../b", "../../a/./b", "./"];
    assert_eq!(paths.map(tidy), ["a/b", "../b", "../../a/b", ""]);
}
