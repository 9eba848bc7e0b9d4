//! What is due for an assessment that no runner owns.

use assize_kernel::*;

use crate::fixture::*;

fn due(case: &Case) -> Option<Due> {
    case.state().due(&case.context())
}

/// Its runner died in the attempt of `a`, and `b` could start.
fn orphaned() -> Case {
    let mut case = Case::start(plan(vec![local("a", ""), local("b", "")]));
    case.claim("a");
    case.owner_alive = false;
    case
}

#[test]
fn local_work_is_due_unless_it_has_an_owner_or_awaits_its_base() {
    let mut case = Case::start(plan(vec![local("a", "")]));
    assert_eq!(due(&case), Some(Due::Run));
    assert_eq!(case.state().due(&Context { awaits_base: true, ..case.context() }), None);
    case.run(Command::Own).unwrap();
    assert_eq!(due(&case), None);
}

#[test]
fn an_outside_role_needs_nothing_until_its_worker_falls_silent() {
    let mut case = Case::start(plan(vec![outside("a", "")]));
    assert_eq!(due(&case), None);
    case.claim("a");
    case.wait(LEASE - 1);
    assert_eq!(due(&case), None);
    case.wait(1);
    assert_eq!(due(&case), Some(Due::Reconcile));
}

#[test]
fn a_crash_is_recorded_then_resumed_then_run() {
    let mut case = orphaned();
    assert_eq!(due(&case), Some(Due::Reconcile));
    case.run(Command::Reconcile).unwrap();
    assert_eq!(case.causes(), [Some(Cause::Interrupted)]);
    assert_eq!(due(&case), Some(Due::ResumeInterrupted));
    case.run(resume(|request| request.interrupted_only = true)).unwrap();
    assert_eq!(due(&case), Some(Due::Run));
}

#[test]
fn what_a_restore_ended_waits_for_the_operator() {
    let mut case = Case::start(plan(vec![local("a", ""), local("b", "")]));
    case.claim("a");
    case.run(Command::Revoke).unwrap();
    case.owner_alive = false;
    assert_eq!(case.causes(), [Some(Cause::Restored)]);
    assert_eq!(due(&case), None);
    case.run(resume(|_| {})).unwrap();
    assert_eq!(due(&case), Some(Due::Run));
}

#[test]
fn a_role_that_failed_by_itself_is_not_resumed() {
    let mut case = Case::start(plan(vec![local("a", "")]));
    case.fail("a");
    case.owner_alive = false;
    assert_eq!(due(&case), None);
}

#[test]
fn a_cancellation_comes_first_even_with_an_owner() {
    let mut case = orphaned();
    case.owner_alive = true;
    case.run(CANCEL).unwrap();
    assert_eq!(due(&case), Some(Due::FinishCancel));
    case.owner_alive = false;
    assert_eq!(due(&case), Some(Due::FinishCancel));
    case.run(Command::FinishCancel).unwrap();
    assert_eq!(due(&case), None);
}

#[test]
fn a_seal_or_a_comparison_is_due_once() {
    let mut case = Case::validated(pair(), candidate("x"));
    assert_eq!(due(&case), Some(Due::Reconcile));
    assert_eq!(case.advance(), Some(Verdict::Failed));
    assert_eq!(due(&case), None);

    let mut plan = Plan { rules: Rules::CURRENT, ..pair() };
    plan.gate.baseline = Some(Baseline::new("earlier".into()));
    let mut case = Case::validated(plan, candidate("x"));
    assert_eq!(case.advance(), None);
    assert_eq!(due(&case), Some(Due::Reconcile));
}
