//! A baseline under the current rules.

use assize_kernel::*;

use crate::fixture::*;

fn plan_with_baseline() -> Plan {
    let mut plan = Plan { rules: Rules::CURRENT, ..pair() };
    plan.gate.baseline = Some(Baseline::new("earlier".into()));
    plan
}

fn known() -> Known {
    Known { severity: Severity::High, until: None, exceptions: vec![] }
}

fn compare(known: Known) -> Command {
    Command::Compare(Comparison { known: [(FIRST, known)].into(), ..Comparison::default() }.into())
}

#[test]
fn nothing_is_sealed_or_reviewed_before_the_comparison() {
    let plan = edited(plan_with_baseline(), |plan| plan.gate.review = true);
    assert!(matches!(Case::start(plan.clone()).refusal(compare(known())), Refusal::Invalid(_)));
    let mut case = Case::validated(plan, candidate("x"));
    assert_eq!((case.advance(), case.state().is_in_review()), (None, false));
    case.run(compare(known())).unwrap();
    assert_eq!(case.decide(Command::Compare(Default::default())).changes, []);
    assert_eq!(case.advance(), Some(Verdict::Satisfied));
    assert_eq!(case.state().seal().unwrap().rules, 2);
}

#[test]
fn a_comparison_cannot_excuse_a_higher_severity_or_cite_what_is_not_there() {
    let case = Case::validated(plan_with_baseline(), candidate("x"));
    let stranger = Comparison { gaps: [("other".into(), "why".into())].into(), known: [].into() };
    for command in [
        compare(Known { severity: Severity::Medium, ..known() }),
        compare(Known { exceptions: vec![0], ..known() }),
        Command::Compare(stranger.into()),
    ] {
        assert!(matches!(case.refusal(command), Refusal::Invalid(_)));
    }
}

#[test]
fn a_date_that_has_passed_outweighs_the_baseline() {
    let past = START;
    let future = START.plus(DAY);
    let direct = |expires| Exception { rule: Some("rule".into()), ..exception(expires) };
    let moved = |expires| Exception { path: Some("old.rs".into()), ..exception(expires) };
    for (exceptions, known, verdict) in [
        (vec![direct(past)], known(), Verdict::Failed),
        (vec![direct(past), direct(future)], known(), Verdict::Satisfied),
        (vec![moved(past)], known(), Verdict::Satisfied),
        (vec![moved(past)], Known { exceptions: vec![0], ..known() }, Verdict::Failed),
        (vec![], Known { until: Some(Known::DENIED), ..known() }, Verdict::Failed),
        (vec![], Known { until: Some(future), ..known() }, Verdict::Satisfied),
    ] {
        let plan =
            edited(plan_with_baseline(), |plan| plan.gate.exceptions.clone_from(&exceptions));
        let mut case = Case::validated(plan, candidate("x"));
        case.run(compare(known.clone())).unwrap();
        assert_eq!(case.advance(), Some(verdict), "{exceptions:?} {known:?}");
    }
}

#[test]
fn under_the_first_rules_a_baseline_outweighs_an_expired_exception() {
    let mut plan = pair();
    let findings = [(digest("x"), Severity::High)].into();
    plan.gate.baseline = Some(Baseline { findings, ..Baseline::new("earlier".into()) });
    plan.gate.exceptions.push(Exception { rule: Some("rule".into()), ..exception(START) });
    assert_eq!(Case::validated(plan, candidate("x")).advance(), Some(Verdict::Satisfied));
}

#[test]
fn a_missing_scanner_is_a_gap() {
    let mut case = Case::validated(plan_with_baseline(), candidate("x"));
    let gaps = [("find".into(), "why".into())].into();
    case.run(Command::Compare(Comparison { known: [(FIRST, known())].into(), gaps }.into()))
        .unwrap();
    assert_eq!(case.advance(), Some(Verdict::Indeterminate));
}
