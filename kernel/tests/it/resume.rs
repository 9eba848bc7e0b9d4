//! Resume, skip and force.

use assize_kernel::{Stage::*, *};

use crate::fixture::*;

/// A role that completed, one that failed, one whose runner died, one at work, and a follower.
fn crashed() -> Case {
    let roles = ["done", "failed", "orphan"].map(|id| local(id, "")).into_iter();
    let mut case =
        Case::start(plan(roles.chain([outside("busy", ""), outside("next", "busy")]).collect()));
    case.complete("done", nothing());
    case.fail("failed");
    case.claim("orphan");
    case.claim("busy");
    case.owner_alive = false;
    case
}

#[test]
fn resume_keeps_finished_work_and_reopens_the_rest() {
    let table: [(Edit<Resume>, _); 5] = [
        (|_| {}, [Completed, Ready, Ready, Running, Waiting]),
        (|r| r.interrupted_only = true, [Completed, Failed, Ready, Running, Waiting]),
        (|r| r.force = true, [Completed, Ready, Ready, Ready, Waiting]),
        (|r| r.skip = names("failed"), [Completed, Skipped, Ready, Running, Waiting]),
        (|r| r.skip = names("busy"), [Completed, Ready, Ready, Skipped, Skipped]),
    ];
    for (row, (edit, stages)) in table.into_iter().enumerate() {
        let mut case = crashed();
        case.run(resume(edit)).unwrap();
        assert_eq!(case.stages(), stages, "row {row}");
    }
}

#[test]
fn only_a_role_with_work_left_is_skipped_or_extended() {
    let done = Refusal::WrongStage("done".into(), Completed);
    for (role, refusal) in [("done", done), ("nobody", Refusal::UnknownRole("nobody".into()))] {
        assert_eq!(crashed().refusal(resume(|r| r.skip = names(role))), refusal);
        let extend = resume(|r| r.timeouts_ms = [(role.into(), 1)].into());
        assert_eq!(crashed().refusal(extend), refusal);
    }
}

#[test]
fn a_resume_with_nothing_to_do_is_refused() {
    let mut case = Case::start(pair());
    case.claim("find");
    assert_eq!(case.refusal(resume(|_| {})), Refusal::NothingToResume);
    let mut case = Case::start(plan(vec![local("a", "")]));
    case.claim("a");
    assert_eq!(case.refusal(resume(|_| {})), Refusal::Owned);
}

#[test]
fn force_deposes_a_live_owner_and_ends_every_fence() {
    let mut case = Case::start(plan(vec![local("a", ""), outside("b", "")]));
    let fences = [case.claim("a"), case.claim("b")];
    case.run(resume(|r| r.force = true)).unwrap();
    assert_eq!(case.causes(), [Some(Cause::TakenOver); 2]);
    assert_eq!(case.run_as(Some(1), Command::Advance), Err(Refusal::Deposed));
    for (role, old) in ["a", "b"].into_iter().zip(fences) {
        case.claim(role);
        assert_eq!(case.refusal(submit(old, nothing())), Refusal::StaleFence);
    }
}

#[test]
fn a_skipped_role_is_a_gap() {
    let mut case = Case::start(pair());
    case.complete("find", nothing());
    let fence = case.claim("check");
    case.run(resume(|r| r.skip = names("check"))).unwrap();
    assert_eq!(case.refusal(submit(fence, nothing())), Refusal::StaleFence);
    assert_eq!(case.advance(), Some(Verdict::Indeterminate));
}

#[test]
fn a_longer_timeout_saves_a_running_attempt() {
    let mut case = Case::start(plan(vec![Role { timeout_ms: Some(10), ..outside("a", "") }]));
    let fence = case.claim("a");
    let zero = resume(|r| r.timeouts_ms = [("a".into(), 0)].into());
    assert!(matches!(case.refusal(zero), Refusal::Invalid(_)));
    case.run(resume(|r| r.timeouts_ms = [("a".into(), 20)].into())).unwrap();
    case.wait(19);
    case.run(Command::Record { fence }).unwrap();
    case.wait(1);
    assert_eq!(case.run(Command::Record { fence }), Err(Refusal::StaleFence));
}

#[test]
fn an_upgrade_begins_an_unfinished_policy_again() {
    let half = |id: &str, validates: Option<&str>| {
        let validates = validates.map(String::from);
        let builtin =
            Builtin { policy: "p".into(), version: 1, validates: validates.clone(), report: None };
        Role::new(id.into(), Worker::Builtin(builtin), validates.into_iter().collect())
    };
    let upgrade = |version| Command::Upgrade { role: "find".into(), version };
    let mut case = Case::start(plan(vec![half("find", None), half("check", Some("find"))]));
    case.complete("find", nothing());
    assert!(matches!(case.refusal(upgrade(1)), Refusal::Invalid(_)));
    case.run(upgrade(2)).unwrap();
    assert_eq!(case.stages(), [Stage::Ready, Stage::Waiting]);
    assert_eq!([0, 1].map(|role| case.state().version_of(role)), [Some(2); 2]);

    case.complete("find", nothing());
    case.complete("check", nothing());
    assert!(!case.state().can_upgrade(0, 3));
}
