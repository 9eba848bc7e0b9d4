//! `security/sarif-report`: the failing results of any scanner that writes SARIF 2.1.0.

mod flow;
mod notices;
mod result;
mod run;
mod scrub;
mod template;
mod wording;

use assize_kernel::{ReportKind, Severity, counted, limits};

pub use self::wording::speaks_of_secrets;
use self::{result::Failure, run::Run};
use super::{
    Format, at, items_at, mistaken,
    reading::{Reading, one_line, severity},
    text_at, without_report,
};
use crate::{
    drained,
    policy::Policy,
    syntax::{
        Malformed, Node, Value,
        json::{self, Step},
        text::Text,
    },
};

pub(in crate::policy) const POLICY: Policy = Policy {
    id: "security/sarif-report",
    version: 2,
    summary: "A SARIF report has no failing result, by its scanner's own rules",
    rules: &[],
    honours_targets: false,
    reads: |_| false,
    applies: |view| FORMAT.applies(view),
    examine: without_report,
};

pub(super) const FORMAT: Format =
    Format { kind: ReportKind::Sarif, policy: POLICY.id, file: None, read, scrub: scrub::scrub };

const RESULTS: &[Step] = &[Step::Keys(&["runs"]), Step::Items, Step::Keys(&["results"])];
/// The bulk of many reports, which decides nothing.
const UNREAD: &[&str] = &["logicalLocations", "relatedLocations", "fixes", "stacks"];
/// Tools that coverage names.
const TOOLS: usize = 10;
/// Tools that one report may have.
const MOST_TOOLS: usize = 1000;

fn read(reading: &mut Reading) -> Result<(), Malformed> {
    let text = reading.text;
    let mut failures = Vec::new();
    let mut suppressed = 0;
    let mut other = 0;
    let mut room_for_steps = flow::STEPS_IN_REPORT;
    // A run's rules may come after its results, so the two are joined afterwards.
    let root = json::stream(text, RESULTS, UNREAD, &mut |_, result| match fails(result) {
        Err(cause) => reading.gap(result, cause),
        Ok(false) => other += 1,
        Ok(true) if is_suppressed(result) => suppressed += 1,
        Ok(true) if reading.admits() => {
            failures.push(Failure::new(reading, result, &mut room_for_steps));
        }
        Ok(true) => {}
    })?;
    check_root(text, &root)?;

    let mut failures = drained(failures).peekable();
    for (node, end) in runs_with_ends(&root) {
        let run = Run::new(node);
        notices::check_run(reading, node, &run);
        let name = analysis_name(node, &run);
        let known = reading.tools.iter().position(|tool| *tool == name);
        let tool = known.unwrap_or(reading.tools.len());
        if tool == MOST_TOOLS {
            let cause = format!("the report is past the limit of {MOST_TOOLS} tools");
            return Err(text.malformed(node.span.start, cause));
        }
        if known.is_none() {
            reading.tools.push(name);
        }
        while let Some(failure) = failures.next_if(|failure| failure.at < end) {
            reading.entries.push(failure.into_entry(&run, tool, reading.around.manifest));
        }
        let version = |key| text_at(node, &["tool", "driver", key]);
        let version = version("semanticVersion").or(version("version")).unwrap_or_default();
        let tool = one_line(&format!("{} {version}", run.tool), 100);
        if reading.notes.len() < TOOLS && !reading.notes.contains(&tool) {
            reading.notes.push(tool);
        }
    }
    let warnings = items_at(&root, &["runs"]).iter().map(notices::warnings).sum();
    for (count, noun) in [
        (suppressed, "suppressed result"),
        (other, "non-failing result"),
        (warnings, "tool warning"),
    ] {
        if count > 0 {
            reading.notes.push(counted(count, noun));
        }
    }
    Ok(())
}

/// The tool, and the category by which SARIF tells apart its runs, such as one for each language.
fn analysis_name(node: &Node, run: &Run) -> String {
    let id = text_at(node, &["automationDetails", "id"]).unwrap_or_default();
    match id.rsplit_once('/') {
        Some((category, _)) if !category.is_empty() => {
            one_line(&format!("{} {category}", run.tool), limits::NAME)
        }
        _ => run.tool.clone(),
    }
}

fn check_root(text: &Text, root: &Node) -> Result<(), Malformed> {
    let refuse = |cause| Err(text.malformed(root.span.start, cause));
    match (text_at(root, &["version"]), root.get("runs")) {
        (Some("2.1.0"), _) if items_at(root, &["runs"]).is_empty() => {
            refuse("the report has no `runs`")
        }
        (Some("2.1.0"), _) => Ok(()),
        (_, Some(_)) => refuse("the SARIF `version` is not 2.1.0"),
        (_, None) => Err(mistaken(text, root, "SARIF 2.1.0")),
    }
}

/// Each run, with the offset before which its results begin.
fn runs_with_ends(root: &Node) -> impl Iterator<Item = (&Node, usize)> {
    let runs = items_at(root, &["runs"]);
    runs.iter().zip(runs.iter().skip(1).map(|next| next.span.start).chain([usize::MAX]))
}

/// Whether the result is a failure that the scan still found, or why that cannot be told.
fn fails(result: &Node) -> Result<bool, &'static str> {
    result.members().ok_or("the result is not an object")?;
    match at(result, &["kind"]).map_or(Some("fail"), Node::text) {
        Some("fail") => Ok(text_at(result, &["baselineState"]) != Some("absent")),
        Some("pass" | "notApplicable" | "informational" | "review" | "open") => Ok(false),
        _ => Err("the result has an unknown `kind`"),
    }
}

/// A suppression that is rejected, or still under review, leaves the result standing.
fn is_suppressed(result: &Node) -> bool {
    let holds = |suppression: &Node| {
        // Drafts of SARIF 2.1.0 called the status `state`.
        let mut said =
            ["status", "state"].into_iter().filter_map(|key| at(suppression, &[key])).peekable();
        (said.peek().is_some() || text_at(suppression, &["kind"]).is_some())
            && said.all(|status| status.text() == Some("accepted"))
    };
    let suppressions = items_at(result, &["suppressions"]);
    !suppressions.is_empty() && suppressions.iter().all(holds)
}

/// The `security-severity` of a result or a rule. A score of 0 means that none is known.
fn score(node: &Node) -> Option<Severity> {
    let score = match &at(node, &["properties", "security-severity"])?.value {
        Value::Number(number) => number.as_f64()?,
        Value::Text(text) => match text.trim().parse() {
            Ok(score) => score,
            // A score that is written in some other way could be the highest.
            Err(_) if text.contains(char::is_numeric) => return Some(Severity::Critical),
            Err(_) => return severity(text.trim()),
        },
        _ => return None,
    };
    let floors = [(9.0, Severity::Critical), (7.0, Severity::High), (4.0, Severity::Medium)];
    let band = floors.into_iter().find(|(floor, _)| score >= *floor).map(|(_, band)| band);
    band.or((score > 0.0).then_some(Severity::Low))
}

fn level(word: &str) -> Option<Severity> {
    Some(match word {
        "error" => Severity::High,
        "warning" => Severity::Medium,
        "note" => Severity::Low,
        "none" => Severity::Info,
        _ => return None,
    })
}
