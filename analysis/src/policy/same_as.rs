//! The scanners' rules that find what a built-in rule finds.

const SAME_AS: &[(&str, &[&str])] = &[
    ("zizmor/template-injection", &["template-injection"]),
    ("zizmor/unpinned-uses", &["action-not-pinned"]),
];

/// The built-in rules of which a scanner's finding may be a repeat.
pub fn same_as(rule: &str) -> &'static [&'static str] {
    SAME_AS.iter().find(|(theirs, _)| *theirs == rule).map_or(&[], |(_, ours)| ours)
}
