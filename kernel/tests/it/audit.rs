//! Replay refuses what the kernel would not have decided.

use std::sync::Arc;

use assize_kernel::*;

use crate::fixture::*;

fn accepts(case: &Case, change: Change) -> bool {
    case.journal.audit(&Event::new(case.now, "test", change)).is_ok()
}

/// The change that `command` gives, which audit accepts as it is.
fn genuine(case: &Case, command: Command) -> Change {
    let change = case.decide(command).changes.remove(0);
    assert!(accepts(case, change.clone()));
    change
}

fn resumed(reopened: &str, skipped: &str) -> Change {
    let reopened = names(reopened);
    let skipped = names(skipped);
    Change::Resumed { reopened, skipped, timeouts_ms: [].into(), added_tokens: 0, reason: None }
}

#[test]
fn a_forged_seal_is_refused() {
    let case = Case::validated(pair(), candidate("x"));
    let Change::Sealed(seal) = genuine(&case, Command::Advance) else { panic!("no seal") };
    let table: [Edit<Seal>; 9] = [
        |s| s.verdict = Verdict::Satisfied,
        |s| s.rules += 1,
        |s| s.judged_at.0 -= 1,
        |s| s.subject.0[0] ^= 1,
        |s| s.plan.0[0] ^= 1,
        |s| s.coverage.0[0] ^= 1,
        |s| s.findings.0[0] ^= 1,
        |s| s.decisions.0[0] ^= 1,
        |s| s.head.0[0] ^= 1,
    ];
    for (row, edit) in table.into_iter().enumerate() {
        assert!(!accepts(&case, Change::Sealed(edited(seal.clone(), edit))), "row {row}");
    }
    assert!(!accepts(&Case::start(pair()), Change::Sealed(seal)));
}

#[test]
fn a_forged_resolution_or_outcome_is_refused() {
    let resolved = |to: &[usize]| Change::ContractsResolved {
        role: "find".into(),
        matches: [to.to_vec()].into(),
    };
    let derived = |outcomes: &[Outcome]| Change::OutcomesDerived {
        role: "find".into(),
        outcomes: outcomes.into(),
    };
    let mut case = Case::start(pair());
    let fence = case.claim("find");
    case.run(submit(fence, proposing(vec![candidate("x")]))).unwrap();
    assert_eq!([&[0][..], &[], &[1]].map(|to| accepts(&case, resolved(to))), [true, false, false]);
    case.advance();
    let fence = case.claim("check");
    assert!(!accepts(&case, derived(&[Outcome::Unresolved(vec![Missing::Proof])])));
    case.run(submit(fence, proving(vec![proof(FIRST, Purpose::ClaimValidation)]))).unwrap();
    let claims = [&[Outcome::Validated][..], &[Outcome::Rejected], &[]];
    assert_eq!(claims.map(|outcomes| accepts(&case, derived(outcomes))), [true, false, false]);
}

#[test]
fn a_forged_admission_is_refused() {
    let mut case = Case::start(pair());
    let fence = case.claim("find");
    let admitted = genuine(&case, submit(fence, proposing(vec![candidate("x")])));
    let table: [fn(&mut Candidate, &mut Vec<FileRow>); 5] = [
        |candidate, _| candidate.stated = stated(true),
        |candidate, _| candidate.evidence = vec![1],
        |candidate, files| (candidate.anchors[0].end, files[0].size) = (11, 11),
        |_, files| files[0].digest = digest("other"),
        |_, files| files.clear(),
    ];
    for (row, edit) in table.into_iter().enumerate() {
        let mut forged = admitted.clone();
        if let Change::ContributionAdmitted { contribution, files, .. } = &mut forged {
            edit(&mut Arc::make_mut(contribution).candidates[0], files);
        }
        assert!(!accepts(&case, forged), "row {row}");
    }
    for shut_out in [CANCEL, Command::Fail { fence, cause: Cause::Exit }, submit(fence, nothing())]
    {
        let mut case = case.clone();
        case.run(shut_out).unwrap();
        assert!(!accepts(&case, admitted.clone()));
    }
}

#[test]
fn an_event_out_of_turn_is_refused() {
    let mut case = Case::start(plan(vec![local("a", ""), outside("b", ""), outside("c", "b")]));
    case.claim("a");
    let attempt = AttemptId(0);
    let decision = RiskDecision { reason: "why".into(), accepted: None };
    let table = [
        Change::Created { plan: pair().into() },
        Change::Began {},
        Change::OwnerTaken { generation: 2 },
        Change::Recorded { attempt: AttemptId(9) },
        Change::StopAcknowledged { attempt },
        Change::Canceled {},
        Change::ReviewOpened {},
        Change::RiskDecided { finding: FIRST, decision },
        resumed("a", ""),
        resumed("", "a"),
        resumed("", "b"),
    ];
    for change in table {
        assert!(!accepts(&case, change.clone()), "{change:?}");
    }
    let newer = Event { format: EVENT_FORMAT + 1, ..Event::new(START, "", resumed("", "b c")) };
    assert!(case.journal.audit(&newer).is_err());
    assert!(accepts(&case, newer.change));
}

#[test]
fn a_resume_needs_an_assessment_and_a_role_that_can_be_reopened() {
    assert!(!accepts(&Case::default(), resumed("", "")));
    let mut case = Case::start(pair());
    case.fail("find");
    assert!(accepts(&case, resumed("find", "")));
    assert!(!accepts(&case, resumed("find", "find check")));
    for edit in [|_| {}, |r| r.skip = names("find")] as [Edit<Resume>; 2] {
        let mut case = case.clone();
        case.run(resume(edit)).unwrap();
        assert!(!accepts(&case, resumed("find", "")));
    }
}

#[test]
fn only_an_outside_worker_acknowledges_and_only_once() {
    let mut case = Case::start(plan(vec![local("a", ""), outside("b", "")]));
    case.claim("a");
    let fence = case.claim("b");
    case.run(CANCEL).unwrap();
    let acknowledged = |index| Change::StopAcknowledged { attempt: AttemptId(index) };
    assert_eq!([0, 1].map(|index| accepts(&case, acknowledged(index))), [false, true]);
    case.run(Command::Fail { fence, cause: Cause::GaveUp }).unwrap();
    assert!(!accepts(&case, acknowledged(1)));
}
