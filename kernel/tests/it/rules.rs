//! What the configuration makes of a rule, and a scanner that repeats a built-in one.

use assize_kernel::*;

use crate::fixture::*;

fn found(id: &str, rule: &str, severity: Severity, line: u32) -> Candidate {
    let same_as = if rule == "theirs" { names("ours") } else { vec![] };
    let stated = stated(false).map(|it| Stated { rule: rule.into(), severity, same_as, ..it });
    Candidate { stated, line: Some(line), ..candidate(id) }
}

/// A built-in rule finds line 1 LOW, and a scanner finds it HIGH, twice over, and line 2 too.
fn judged(edit: impl FnOnce(&mut Gate)) -> String {
    let reader = builtin(Some(Report::Given(row("src/a.rs", FileKind::File))));
    let mut plan = plan(vec![
        Role::new("own".into(), builtin(None), vec![]),
        Role::new("scan".into(), reader, vec![]),
        outside("check", "own scan"),
    ]);
    plan.contracts = vec![Contract { severity: None, validators: names("check"), ..contract() }];
    edit(&mut plan.gate);
    let mut case = Case::start(plan);
    case.complete("own", proposing(vec![found("a", "ours", Severity::Low, 1)]));
    let theirs = [("b", 1), ("c", 1), ("d", 2)];
    let theirs = theirs.map(|(id, line)| found(id, "theirs", Severity::High, line));
    case.complete("scan", proposing(theirs.into()));
    case.advance();
    let all = case.state().findings().map(|it| it.id).collect::<Vec<_>>();
    let proofs = all.into_iter().map(|id| proof(id, Purpose::ClaimValidation));
    case.complete("check", proving(proofs.collect()));
    case.advance().unwrap();

    let gate = case.state().gate(START);
    let shown = case.state().findings().map(|it| {
        let standing = gate.waiver(&it).map_or("blocks", Waiver::name);
        format!("{}+{} {} {standing}", it.candidate.id, it.twins.len(), it.severity().unwrap())
    });
    shown.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_repeated_finding_is_one_with_the_higher_severity() {
    let all = "a+1 HIGH blocks, c+0 HIGH blocks, d+0 HIGH blocks";
    assert_eq!(judged(|gate| gate.fail_on = Some(Severity::High)), all);
    let exception =
        Exception { rule: Some("theirs".into()), path: None, ..exception(START.plus(DAY)) };
    assert_eq!(
        judged(|gate| gate.exceptions = vec![exception]),
        all.replace("blocks", "exception")
    );
}

#[test]
fn a_rule_can_be_advisory_off_or_of_another_severity() {
    let others = "c+0 HIGH blocks, d+0 HIGH blocks";
    for (rule, setting, expected) in [
        ("ours", RuleSetting::Advisory, format!("a+1 HIGH advisory, {others}")),
        ("ours", RuleSetting::Off, format!("b+0 HIGH blocks, {others}")),
        ("ours", RuleSetting::Severity(Severity::Info), format!("a+1 INFO blocks, {others}")),
        ("theirs", RuleSetting::Off, "a+0 LOW blocks".into()),
    ] {
        assert_eq!(judged(|gate| gate.rules = [(rule.into(), setting)].into()), expected);
    }
}
