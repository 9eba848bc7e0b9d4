//! Which validated findings block.

use assize_kernel::*;

use crate::fixture::*;

fn baseline(gate: &mut Gate, id: &str, severity: Severity) {
    let findings = [(digest(id), severity)].into();
    gate.baseline = Some(Baseline { findings, ..Baseline::new("earlier".into()) });
}

fn except(gate: &mut Gate, rule: &str, path: &str, id: &str) {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let rule = given(rule);
    let path = given(path);
    let fingerprint = given(id).map(|id| digest(&id));
    gate.exceptions.push(Exception { rule, path, fingerprint, ..exception(START.plus(1)) });
}

#[test]
fn a_high_finding_blocks_unless_it_is_waived() {
    let excepted = Some(Waiver::Exception);
    let table: [(Edit<Gate>, _); 16] = [
        (|_| {}, None),
        (|g| g.fail_on = Some(Severity::High), None),
        (|g| g.fail_on = Some(Severity::Critical), Some(Waiver::BelowThreshold)),
        (|g| baseline(g, "x", Severity::High), Some(Waiver::Baseline)),
        (|g| baseline(g, "x", Severity::Critical), Some(Waiver::Baseline)),
        (|g| baseline(g, "x", Severity::Medium), None),
        (|g| baseline(g, "y", Severity::High), None),
        (|g| except(g, "rule", "", ""), excepted),
        (|g| except(g, "", "", "x"), excepted),
        (|g| except(g, "", "**/*.rs", ""), excepted),
        (|g| except(g, "rule", "src/*", "x"), excepted),
        (|g| except(g, "", "*.rs", ""), None),
        (|g| except(g, "other", "src/*", "x"), None),
        (|g| except(g, "rule", "lib/*", "x"), None),
        (|g| except(g, "rule", "src/*", "y"), None),
        (|g| g.exceptions.push(Exception { rule: Some("rule".into()), ..exception(START) }), None),
    ];
    for (row, (edit, waiver)) in table.into_iter().enumerate() {
        let mut case = Case::validated(edited(pair(), |p| edit(&mut p.gate)), candidate("x"));
        let verdict = if waiver.is_some() { Verdict::Satisfied } else { Verdict::Failed };
        assert_eq!(case.advance(), Some(verdict), "row {row}");
        // Once sealed, expiries stay as they were judged.
        let state = case.state();
        let later = START.plus(DAY);
        assert_eq!(state.gate(later).waiver(&state.finding(FIRST).unwrap()), waiver, "row {row}");
    }
}

#[test]
fn an_exception_that_expires_before_the_seal_waives_nothing() {
    let plan = edited(pair(), |plan| except(&mut plan.gate, "rule", "", ""));
    let mut case = Case::validated(plan, candidate("x"));
    case.wait(1);
    assert_eq!(case.advance(), Some(Verdict::Failed));
}

#[test]
fn an_exception_that_an_entry_saw_expire_stays_expired_when_the_clock_steps_back() {
    let mut case = Case::start(edited(pair(), |plan| except(&mut plan.gate, "rule", "", "")));
    let before = START.minus(DAY);
    let expiry = case.state().plan.gate.exceptions[0].expires;
    assert_eq!(case.state().clock(before), before);
    case.wait(DAY);
    case.claim("find");
    assert_eq!(case.state().clock(before), expiry);
    assert_eq!(case.state().clock(expiry.plus(1)), expiry.plus(1));
}

#[test]
fn a_waiver_does_not_settle_an_unresolved_candidate() {
    let mut case = Case::start(edited(pair(), |plan| except(&mut plan.gate, "rule", "", "")));
    case.complete("find", proposing(vec![candidate("x")]));
    case.complete("check", nothing());
    assert_eq!(case.advance(), Some(Verdict::Indeterminate));
}

#[test]
fn an_advisory_rule_never_blocks() {
    for (advisory, verdict) in [(true, Verdict::Satisfied), (false, Verdict::Failed)] {
        let mut plan = pair();
        plan.roles[0].worker = builtin(None);
        plan.contracts[0].severity = None;
        let found = Candidate { stated: stated(advisory), ..candidate("x") };
        assert_eq!(Case::validated(plan, found).advance(), Some(verdict));
    }
}

#[test]
fn only_a_few_of_many_exceptions_are_tried_and_none_that_names_a_finding_is_missed() {
    let plan = edited(pair(), |plan| {
        for number in 0..2000 {
            except(&mut plan.gate, "rule", &format!("src/p{number}/**/*.rs"), "");
        }
        for path in ["", "**", "src/**", "s*/*", "{src,lib}/*.rs", "**/*.r[s]", "lib/*", "*.rs"] {
            for (rule, id) in [("", ""), ("rule", ""), ("other", ""), ("", "x"), ("rule", "y")] {
                except(&mut plan.gate, rule, path, id);
            }
        }
    });
    let case = Case::validated(plan, candidate("x"));
    let state = case.state();
    let gate = state.gate(START);
    let finding = state.finding(FIRST).unwrap();
    assert!(gate.shortlist(&finding).len() <= 40);
    let naming: Vec<_> = (0..2040).filter(|&index| gate.names(index, &finding)).collect();
    assert_eq!(naming.len(), 18);
    assert_eq!(gate.exceptions(&finding).map(|(index, _)| index).collect::<Vec<_>>(), naming);
}
