//! Annotations for a GitHub Actions job, as the workflow commands that a step prints.

use super::Findings;
use crate::{Assessment, Finding, FindingState, text::Escaped};

/// GitHub shows no more than this for one job.
const MOST: usize = 50;

/// The findings that block are errors. Those that are unresolved, and the gaps, are warnings.
/// `prefix` is the way to the subject from the root of its git repository.
pub(crate) fn annotations(view: &Assessment, prefix: &str, findings: &Findings) -> String {
    let matters = |it: &Finding| it.blocking || it.state == FindingState::Unresolved;
    let findings = findings.iter().filter(matters).map(|finding| of_finding(&finding, prefix));
    let gaps = view.coverage.iter().flat_map(|coverage| {
        let title = property(&format!("Not checked: {}", coverage.obligation));
        coverage.gaps.iter().map(move |gap| format!("::warning title={title}::{}\n", message(gap)))
    });
    findings.chain(gaps).take(MOST).collect()
}

fn of_finding(finding: &Finding, prefix: &str) -> String {
    let level = if finding.blocking { "error" } else { "warning" };
    let mut properties = vec![format!("title={}", property(finding.name()))];
    if let Some(path) = &finding.path {
        properties.push(format!("file={}", property(&format!("{prefix}{path}"))));
        properties.extend(finding.line.map(|line| format!("line={line}")));
        properties.extend(finding.end_line.map(|line| format!("endLine={line}")));
    }
    let fix = finding.fix.map(|fix| format!("%0A{}", message(fix))).unwrap_or_default();
    format!("::{level} {}::{}{fix}\n", properties.join(","), message(finding.text()))
}

/// It has no line break, so that a repository's text cannot begin a command of its own.
fn message(text: &str) -> String {
    Escaped(text).to_string().replace('%', "%25")
}

fn property(text: &str) -> String {
    message(text).replace(':', "%3A").replace(',', "%2C")
}
