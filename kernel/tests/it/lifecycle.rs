//! Each way through an assessment's life, and the status that it shows.

use assize_kernel::*;

use crate::fixture::*;

/// A new process must find the same.
#[track_caller]
fn assert_at(case: &Case, lifecycle: Lifecycle, status: Status) {
    for state in [case.state(), &case.journal.refold()] {
        assert_eq!((&state.lifecycle, state.status()), (&lifecycle, status));
        assert_eq!(state.is_final(), status.is_final());
    }
}

fn in_review() -> Case {
    let plan = edited(pair(), |plan| plan.gate.review = true);
    let mut case = Case::validated(plan, candidate("x"));
    assert_eq!(case.advance(), None);
    case
}

#[test]
fn work_begins_with_the_second_entry_and_ends_in_a_seal() {
    let mut case = Case::start(plan(vec![outside("a", "")]));
    let mut created = State::default();
    apply(&mut created, 1, &serde_json::from_str(&case.journal.entries[0]).unwrap());
    assert_eq!((&created.lifecycle, created.status()), (&Lifecycle::Created, Status::Created));
    assert_at(&case, Lifecycle::Working, Status::Running);
    assert!(case.state().is_open());

    case.complete("a", nothing());
    let seal = case.state().seal().unwrap().clone();
    assert_at(&case, Lifecycle::Sealed(seal.into()), Status::Sealed);
    assert!(!case.state().is_open() && !case.state().is_cancel_requested());
}

#[test]
fn a_failed_role_changes_the_status_and_not_the_lifecycle() {
    let mut case = Case::start(plan(vec![outside("a", "")]));
    case.fail("a");
    assert_at(&case, Lifecycle::Working, Status::Blocked);
    case.run(resume(|_| {})).unwrap();
    assert_at(&case, Lifecycle::Working, Status::Running);
}

#[test]
fn a_review_blocks_until_it_is_decided() {
    let mut case = in_review();
    assert_at(&case, Lifecycle::InReview, Status::Blocked);
    assert!(case.state().is_open() && case.state().is_in_review());

    let decision = RiskDecision { reason: "why".into(), accepted: None };
    case.run(Command::DecideRisk { finding: FIRST, decision }).unwrap();
    assert_eq!(case.advance(), Some(Verdict::Failed));
    assert!(case.state().is_final() && !case.state().is_in_review());
}

#[test]
fn a_cancellation_closes_at_once_and_keeps_the_status_until_it_ends() {
    for (mut case, was_in_review, status) in
        [(Case::start(pair()), false, Status::Running), (in_review(), true, Status::Blocked)]
    {
        case.run(CANCEL).unwrap();
        assert_at(&case, Lifecycle::Canceling { was_in_review }, status);
        assert!(!case.state().is_open() && case.state().is_cancel_requested());

        case.run(Command::FinishCancel).unwrap();
        assert_at(&case, Lifecycle::Canceled, Status::Canceled);
        assert!(case.state().is_cancel_requested() && case.state().seal().is_none());
    }
}
