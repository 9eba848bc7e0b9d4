//! The manual's page of rules says what the catalog does.

use crate::support::project;

#[test]
fn the_page_has_each_policy_and_rule_and_no_other() {
    let page = std::fs::read_to_string(project("docs/rules.md")).unwrap();
    let mut written = Vec::new();
    for section in page.split("\n## `").skip(1) {
        let (id, body) = section.split_once('`').unwrap();
        let table = body.lines().skip_while(|line| !line.starts_with("| Rule |")).skip(2);
        let rows = table.take_while(|line| line.starts_with('|')).map(String::from);
        written.push((id, rows.collect::<Vec<_>>()));
    }
    let row = |rule: &assize::Rule| {
        let advisory = if rule.advisory { ", advisory" } else { "" };
        format!("| `{}` | {}{advisory} | {} |", rule.id, rule.severity, rule.summary)
    };
    let policies = assize::catalog().policies;
    let mut built: Vec<_> =
        policies.iter().map(|p| (p.id, p.rules.iter().map(row).collect())).collect();
    written.sort();
    built.sort();
    assert_eq!(written, built);
}
