//! What the configuration makes of a rule, and a scanner that repeats a built-in one.

use assize_kernel::*;

use crate::fixture::*;

fn found(id: &str, rule: &str, severity: Severity, line: u32) -> Candidate {
    let same_as = if rule == "theirs" { names("ours") } else { vec![] };
    let stated = stated(false).map(|it| Stated { rule: rule.into(), severity, same_as, ..it });
    Candidate { stated, line: Some(line), ..candidate(id) }
}

/// A built-in rule finds lines 1 and 2 LOW. A scanner finds line 1 HIGH, and line 2 twice over.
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
    case.complete(
        "own",
        proposing(vec![found("a", "ours", Severity::Low, 1), found("e", "ours", Severity::Low, 2)]),
    );
    let theirs = [("b", 1), ("c", 2), ("d", 2)];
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

const SECOND_LINE: &str = "c+0 HIGH blocks, d+0 HIGH blocks";

#[test]
fn a_finding_that_is_alone_on_its_line_and_repeated_is_one_with_the_higher_severity() {
    let expected = format!("a+1 HIGH blocks, e+0 LOW below_threshold, {SECOND_LINE}");
    assert_eq!(judged(|gate| gate.fail_on = Some(Severity::High)), expected);
}

#[test]
fn only_the_built_in_rules_exception_covers_both_sources() {
    for (rule, expected) in [("ours", "a+1 HIGH exception"), ("theirs", "a+1 HIGH blocks")] {
        let exception = Exception { rule: Some(rule.into()), ..exception(START.plus(DAY)) };
        assert!(judged(|gate| gate.exceptions = vec![exception]).starts_with(expected));
    }
}

#[test]
fn a_rule_can_be_advisory_off_or_of_another_severity() {
    let info = RuleSetting::Severity(Severity::Info);
    for (rule, setting, expected) in [
        (
            "ours",
            RuleSetting::Advisory,
            format!("a+1 HIGH advisory, e+0 LOW advisory, {SECOND_LINE}"),
        ),
        ("ours", RuleSetting::Off, format!("b+0 HIGH blocks, {SECOND_LINE}")),
        ("ours", info, format!("a+1 INFO blocks, e+0 INFO blocks, {SECOND_LINE}")),
        ("theirs", RuleSetting::Off, "a+0 LOW blocks, e+0 LOW blocks".into()),
    ] {
        assert_eq!(judged(|gate| gate.rules = [(rule.into(), setting)].into()), expected);
    }
}
