//! The audits of Yarn 1 and Yarn 4, which have one JSON object on each line. Yarn 2 and 3 write
//! the form of npm 6.

use std::collections::{BTreeSet, HashSet};

use assize_kernel::counted;

use super::{
    Advice, UNREAD, Vulnerable, add, advice, advisory_id, linked_id, show_at_first, totals,
};
use crate::{
    policy::scanners::{at, number_at, reading::Reading, text_at},
    syntax::{Malformed, Node, json, text::Text},
};

/// Yarn 1 always gives a total for each.
const LEVELS: [&str; 5] = ["info", "low", "moderate", "high", "critical"];

pub(super) enum Line<'a> {
    Advisory(Vulnerable<'a>),
    /// The end of an audit by Yarn 1.
    Totals(&'a Node),
    /// Yarn 4 lists deprecated packages among the advisories.
    Deprecation,
    /// Progress or a warning.
    Other,
}

/// Each version begins every line with the same key.
pub(super) fn wrote(text: &Text) -> bool {
    let members = text.as_str().trim_start().strip_prefix('{').unwrap_or_default().trim_start();
    members.starts_with(r#""type""#) || members.starts_with(r#""value""#)
}

/// Fails unless the lines are those of an audit that ran to its end.
pub(super) fn lines(text: &Text, each: &mut dyn FnMut(&Node, Line)) -> Result<(), Malformed> {
    let mut awaits_totals = false;
    let mut has_totals = false;
    json::values(text, UNREAD, &mut |node| {
        let kind = text_at(node, &["type"]);
        let line = kind.map_or_else(|| of_yarn_4(node), |kind| of_yarn_1(kind, node));
        let line = line.map_err(|cause| text.malformed(node.span.start, cause))?;
        match line {
            Line::Totals(_) => {
                has_totals = true;
                awaits_totals = false;
            }
            Line::Advisory(_) => awaits_totals |= kind.is_some(),
            Line::Other => awaits_totals |= !has_totals,
            Line::Deprecation => {}
        }
        each(node, line);
        Ok(())
    })?;
    if awaits_totals {
        let end = text.as_str().trim_end().len();
        return Err(text.malformed(end, "Yarn's audit ends without its summary"));
    }
    Ok(())
}

fn of_yarn_1<'a>(kind: &str, node: &'a Node) -> Result<Line<'a>, &'static str> {
    match kind {
        "auditAdvisory" => {
            let advisory = at(node, &["data", "advisory"]).unwrap_or(node);
            let name = text_at(advisory, &["module_name"]).ok_or("Yarn names no package")?;
            Ok(Line::Advisory(Vulnerable {
                name,
                ids: [advisory_id(advisory, name)].into(),
                through: BTreeSet::new(),
                title: text_at(advisory, &["title"]),
                severity: text_at(advisory, &["severity"]),
                advice: advice(&[advisory]),
            }))
        }
        "auditSummary" => at(node, &["data", "vulnerabilities"])
            .filter(|totals| LEVELS.iter().all(|level| totals.get(level).is_some()))
            .map(Line::Totals)
            .ok_or("the summary of Yarn's audit lacks the total of a severity"),
        "error" => Err("Yarn reports an error"),
        _ => Ok(Line::Other),
    }
}

fn of_yarn_4(node: &Node) -> Result<Line<'_>, &'static str> {
    let entry = text_at(node, &["value"]).zip(at(node, &["children"]));
    let (name, advisory) = entry.ok_or("expected a line of Yarn's audit")?;
    let written = text_at(advisory, &["ID"]);
    if written.and_then(|id| id.strip_prefix(name)) == Some(" (deprecation)") {
        return Ok(Line::Deprecation);
    }
    let linked = text_at(advisory, &["URL"]).and_then(linked_id).map(String::from);
    let number = number_at::<u64>(advisory, &["ID"]).map(|number| format!("advisory {number}"));
    Ok(Line::Advisory(Vulnerable {
        name,
        ids: linked.or(number).or(written.map(String::from)).into_iter().collect(),
        through: BTreeSet::new(),
        title: text_at(advisory, &["Issue"]),
        severity: text_at(advisory, &["Severity"]),
        advice: Advice::new("", text_at(advisory, &["URL"]), std::iter::empty()),
    }))
}

pub(super) fn read(reading: &mut Reading) -> Result<(), Malformed> {
    reading.notes.push("Yarn audit".into());
    let mut seen = HashSet::new();
    let mut summary = None;
    let mut deprecated = 0;
    lines(reading.text, &mut |node, line| match line {
        // Yarn 1 repeats an advisory for each path to its package.
        Line::Advisory(it) => {
            if seen.insert((it.name.to_owned(), it.ids.clone(), it.severity.map(String::from))) {
                add(reading, node, it);
            }
        }
        Line::Totals(totals) if summary.is_none() => summary = Some(totals.clone()),
        Line::Totals(_) => reading.gap(node, "Yarn's audit has a second summary"),
        Line::Deprecation => deprecated += 1,
        Line::Other => {}
    })?;
    if let Some(totals) = &summary {
        totals::check_unlisted(reading, totals);
        totals::check_worst(reading, totals);
    }
    if deprecated > 0 {
        reading.notes.push(format!("set aside {}", counted(deprecated, "deprecation")));
    }
    show_at_first(reading, &["yarn.lock", "package.json"]);
    Ok(())
}
