//! The scanners' rules that find what a built-in rule finds.

const SAME_AS: &[(&str, &[&str])] = &[
    ("zizmor/template-injection", &["template-injection"]),
    (
        "zizmor/unpinned-uses",
        &["action-not-pinned", "local-action-not-pinned", "container-action-not-pinned"],
    ),
    ("zizmor/unpinned-images", &["job-image-not-pinned", "container-action-not-pinned"]),
    ("zizmor/excessive-permissions", &["workflow-permissions-write", "job-permissions-write"]),
];

/// The built-in rules of which a scanner's finding may be a repeat.
pub fn same_as(rule: &str) -> &'static [&'static str] {
    SAME_AS.iter().find(|(theirs, _)| *theirs == rule).map_or(&[], |(_, ours)| ours)
}
