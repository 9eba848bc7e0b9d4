//! Risk review.

use assize_kernel::{Severity::*, *};

use crate::fixture::*;

fn under_review(severity: Severity) -> Case {
    let mut plan = pair();
    plan.gate.review = true;
    plan.contracts[0].severity = Some(severity);
    let mut case = Case::validated(plan, candidate("x"));
    assert_eq!((case.advance(), case.state().status()), (None, Status::Blocked));
    case
}

fn accept(millis: u64, edit: impl FnOnce(&mut Vec<String>)) -> Command {
    let terms = Acceptance {
        expires: START.plus(millis),
        controls: edited(names("waf"), edit),
        approver: None,
    };
    let decision = RiskDecision { reason: "why".into(), accepted: Some(terms) };
    Command::DecideRisk { finding: FIRST, decision }
}

fn deny(finding: CandidateId, reason: &str) -> Command {
    Command::DecideRisk {
        finding,
        decision: RiskDecision { reason: reason.into(), accepted: None },
    }
}

#[test]
fn severity_limits_how_long_a_risk_is_accepted() {
    for (severity, days) in [(Info, 30), (Low, 30), (Medium, 30), (High, 7)] {
        let mut case = under_review(severity);
        for millis in [0, days * DAY + 1] {
            assert!(matches!(case.refusal(accept(millis, |_| {})), Refusal::Invalid(_)));
        }
        case.run(accept(days * DAY, |_| {})).unwrap();
        assert_eq!(case.advance(), Some(Verdict::Satisfied));
        assert!(case.state().finding(FIRST).unwrap().is_validated());
    }
}

#[test]
fn one_person_can_deny_a_critical_risk_but_not_accept_it() {
    let mut case = under_review(Critical);
    assert!(matches!(case.refusal(accept(1, |c| *c = names("a b"))), Refusal::Invalid(_)));
    case.run(deny(FIRST, "no")).unwrap();
    assert_eq!(case.advance(), Some(Verdict::Failed));
}

/// Gives the kind of the entry that it adds. Replay must agree with it.
fn approve(
    case: &mut Case,
    by: &str,
    millis: u64,
    controls: &str,
) -> Result<&'static str, Refusal> {
    let terms = Acceptance {
        expires: START.plus(millis),
        controls: names(controls),
        approver: Some(by.into()),
    };
    let decision = RiskDecision { reason: "why".into(), accepted: Some(terms) };
    let mut decided = case.decide(Command::DecideRisk { finding: FIRST, decision });
    let change = decided.result.map(|_| decided.changes.remove(0))?;
    let forged = Event::new(case.now, "someone else", change.clone());
    assert!(audit(case.state(), &forged, case.context()).is_err());
    case.journal.append(&Event::new(case.now, by, change.clone())).unwrap();
    Ok(change.kind())
}

#[test]
fn a_critical_risk_takes_two_approvers_on_identical_terms() {
    let mut case = under_review(Critical);
    for (millis, controls) in [(DAY + 1, "a b"), (DAY, "a"), (DAY, "a a")] {
        assert!(approve(&mut case, "one", millis, controls).is_err());
    }
    for millis in [5, DAY, DAY] {
        assert_eq!(approve(&mut case, "one", millis, "a b"), Ok("risk_approved"));
        assert_eq!(case.advance(), None);
    }
    for (millis, controls) in [(5, "a b"), (DAY, "a c")] {
        assert!(approve(&mut case, "two", millis, controls).is_err());
    }
    assert_eq!(approve(&mut case, "two", DAY, "a b"), Ok("risk_decided"));
    assert_eq!(case.advance(), Some(Verdict::Satisfied));
}

#[test]
fn a_first_approval_that_has_expired_counts_for_nothing() {
    let mut case = under_review(Critical);
    approve(&mut case, "one", 5, "a b").unwrap();
    case.wait(5);
    assert_eq!(approve(&mut case, "two", DAY, "a b"), Ok("risk_approved"));
}

#[test]
fn a_decision_needs_a_reason_and_an_acceptance_needs_controls() {
    let case = under_review(High);
    for command in [deny(FIRST, " "), accept(1, Vec::clear), accept(1, |c| c.push(" ".into()))] {
        assert!(matches!(case.refusal(command), Refusal::Invalid(_)));
    }
    let long = "x".repeat(limits::REASON + 1);
    let many = accept(1, |controls| controls.resize(33, "waf".into()));
    for command in [deny(FIRST, &long), accept(1, |c| c.push(long.clone())), many] {
        assert!(matches!(case.refusal(command), Refusal::Limit(_)));
    }
}

#[test]
fn only_a_finding_under_review_is_decided_and_only_once() {
    let unplanned = Case::validated(pair(), candidate("x"));
    assert_eq!(unplanned.refusal(deny(FIRST, "no")), Refusal::NotUnderReview(FIRST));
    let mut case = under_review(High);
    let unknown = CandidateId { role: 0, index: 1 };
    assert_eq!(case.refusal(deny(unknown, "no")), Refusal::UnknownFinding(unknown));
    case.run(deny(FIRST, "no")).unwrap();
    assert_eq!(case.refusal(accept(1, |_| {})), Refusal::NotUnderReview(FIRST));
}

#[test]
fn an_acceptance_that_expires_before_the_seal_waives_nothing() {
    let mut case = under_review(High);
    case.run(accept(1, |_| {})).unwrap();
    case.wait(1);
    assert_eq!(case.advance(), Some(Verdict::Failed));
}

#[test]
fn a_risk_that_is_accepted_after_the_clock_was_set_right_holds() {
    let mut case = Case::validated(edited(pair(), |plan| plan.gate.review = true), candidate("x"));
    case.wait(365 * DAY);
    assert_eq!(case.advance(), None);

    case.now = START;
    let terms = Acceptance { expires: START.plus(DAY), controls: names("waf"), approver: None };
    let decision = RiskDecision { reason: "why".into(), accepted: Some(terms) };
    case.run(Command::DecideRisk { finding: FIRST, decision }).unwrap();
    case.now = case.state().clock(START);
    assert_eq!(case.advance(), Some(Verdict::Satisfied));
}
