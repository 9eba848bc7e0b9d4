//! `security/npm-dependency-audit`: the JSON of the audits of npm, pnpm and Yarn.

#[cfg(test)]
mod tests;
mod totals;
mod yarn;

use std::{collections::BTreeSet, sync::Arc};

use assize_kernel::{Digest, Frame, ReportKind, Severity};

use super::{
    Format, at,
    details::{Advice, Details},
    entry::{About, ReportEntry},
    items_at, mistaken, number_at,
    reading::{Reading, message, severity},
    scrub::{Scrub, each_string},
    text_at, without_report,
};
use crate::{
    policy::{
        Policy, Rule, file_name,
        report::{digests, quoted},
    },
    syntax::{
        Malformed, Node,
        json::{self, Step},
        text::Text,
    },
};

const FILE: &str = "npm-audit.json";
/// Where a dependency is put right. The first that the subject has is a finding's file.
const PLACES: [&str; 4] =
    ["npm-shrinkwrap.json", "package-lock.json", "pnpm-lock.yaml", "package.json"];

pub(in crate::policy) const POLICY: Policy = Policy {
    id: "security/npm-dependency-audit",
    version: 2,
    summary: "An npm or pnpm audit lists no vulnerable dependency",
    rules: &[VULNERABLE_DEPENDENCY],
    honours_targets: false,
    reads: |_| false,
    applies: |view| FORMAT.applies(view),
    examine: without_report,
};

pub(super) const FORMAT: Format =
    Format { kind: ReportKind::NpmAudit, policy: POLICY.id, file: Some(FILE), read, scrub };

const VULNERABLE_DEPENDENCY: Rule = Rule {
    id: "vulnerable-dependency",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-1395",
    summary: "A dependency has a published vulnerability",
    why: "The flaw is public, and the dependency's code runs with your program's rights.",
    fix: "Update it, or the package that brings it in, to a version that the advisory calls fixed.",
};

const ENTRIES: &[Step] = &[Step::Keys(&["vulnerabilities", "advisories"])];
/// The bulk of many reports, which decides nothing.
const UNREAD: &[&str] = &["cvss", "findings", "resolves"];

/// The key of the report's entries, and the tool that writes that form.
fn form(text: &Text, root: &Node) -> Result<(&'static str, &'static str), Malformed> {
    let (key, tool) = match root.get("auditReportVersion") {
        _ if at(root, &["error"]).is_some() => {
            return Err(mistaken(text, root, "an npm audit report"));
        }
        None if root.get("advisories").is_some() => ("advisories", "npm 6 or pnpm audit"),
        None => return Err(mistaken(text, root, "an npm audit report")),
        Some(version) if number_at(version, &[]) == Some(2) => ("vulnerabilities", "npm audit v2"),
        Some(version) => {
            return Err(text.malformed(version.span.start, "`auditReportVersion` is not 2"));
        }
    };
    if root.get(key).and_then(Node::members).is_none() {
        return Err(text.malformed(root.span.start, format!("the report has no `{key}` object")));
    }
    Ok((key, tool))
}

/// An audit is about public advisories, but a link to a private registry may carry credentials.
fn scrub(scrub: &mut Scrub) -> Result<(), Malformed> {
    let text = scrub.text;
    let mut redact = |node: &Node| each_string(node, &mut |_, string| scrub.redact(string));
    if yarn::wrote(text) {
        return yarn::lines(text, &mut |line, _| redact(line));
    }
    let root = json::stream(text, ENTRIES, UNREAD, &mut |_, entry| redact(entry))?;
    redact(&root);
    form(text, &root).map(drop)
}

fn read(reading: &mut Reading) -> Result<(), Malformed> {
    let text = reading.text;
    if yarn::wrote(text) {
        return yarn::read(reading);
    }
    let root = json::stream(text, ENTRIES, UNREAD, &mut |key, node| {
        if let Some(key) = key {
            dependency(reading, key, node);
        }
    })?;
    let (key, tool) = form(text, &root)?;
    reading.notes.push(tool.into());
    if let Some(totals) = at(&root, &["metadata", "vulnerabilities"]) {
        totals::check_unlisted(reading, totals);
        // pnpm leaves the advisories that a project ignores in its totals.
        if key == "vulnerabilities" {
            totals::check_worst(reading, totals);
        }
    }
    show_at_first(reading, &PLACES);
    Ok(())
}

fn show_at_first(reading: &mut Reading, files: &[&str]) {
    let around = reading.around;
    let mut places = files.iter().map(|name| format!("{}{name}", around.folder));
    reading.default_path = places.find(|path| around.manifest.get(path).is_some());
}

/// What an audit says of one package.
struct Vulnerable<'a> {
    name: &'a str,
    /// Of its own advisories.
    ids: BTreeSet<String>,
    /// The vulnerable packages that it depends on.
    through: BTreeSet<&'a str>,
    title: Option<&'a str>,
    severity: Option<&'a str>,
    advice: Option<Arc<Advice>>,
}

/// An entry of `vulnerabilities` is a package, and one of `advisories` is an advisory.
fn dependency(reading: &mut Reading, key: &str, node: &Node) {
    if node.members().is_none() {
        return reading.gap(node, "the entry is not an object");
    }
    let via = items_at(node, &["via"]);
    let (name, advisories) = match text_at(node, &["module_name"]) {
        Some(name) => (name, vec![node]),
        None => (key, via.iter().filter(|cause| cause.members().is_some()).collect()),
    };
    let vulnerable = Vulnerable {
        name,
        ids: advisories.iter().map(|advisory| advisory_id(advisory, key)).collect(),
        // A package that is named here has an entry of its own, so cycles need no following.
        through: via.iter().filter_map(Node::text).collect(),
        title: if let [only] = advisories[..] { text_at(only, &["title"]) } else { None },
        severity: text_at(node, &["severity"]),
        advice: advice(&advisories),
    };
    add(reading, node, vulnerable);
}

fn add(reading: &mut Reading, node: &Node, vulnerable: Vulnerable) {
    if !reading.admits() {
        return;
    }
    let Vulnerable { name, ids, through, title, severity: word, advice } = vulnerable;
    let mut print = Frame::new("assize.npm-audit.v1");
    let mut said = format!("{} is vulnerable", quoted(name));
    print.field(name);
    for (index, id) in ids.iter().enumerate() {
        print.field(id);
        said.extend([if index == 0 { " to " } else { ", " }, id]);
    }
    // npm varies these between runs. A new advisory behind one is a new finding of that package.
    for (index, package) in through.iter().enumerate() {
        said.extend([if index == 0 { " through " } else { ", " }, &quoted(package)]);
    }
    if let Some(title) = title {
        said.extend([": ", title]);
    }

    let severity = word.and_then(severity);
    if severity.is_none() {
        reading.gap(node, "the entry has no known `severity`");
    }
    reading.entries.push(ReportEntry {
        at: node.span.start,
        rule: VULNERABLE_DEPENDENCY.id.into(),
        severity: severity.unwrap_or(VULNERABLE_DEPENDENCY.severity),
        message: message(&said),
        file: None,
        line: None,
        last_line: None,
        tool: 0,
        about: About::Elsewhere,
        says: Digest::of(name.as_bytes()),
        advisories: digests(ids.iter().map(String::as_str)),
        print: print.finish(),
        details: Details { advice, ..Details::default() },
    });
}

/// The link of the worst advisory, and the CWEs of them all.
fn advice(advisories: &[&Node]) -> Option<Arc<Advice>> {
    let worst = advisories.iter().max_by_key(|it| text_at(it, &["severity"]).and_then(severity))?;
    // npm 6 gives one CWE, and not a list.
    let cwes = advisories.iter().flat_map(|it| items_at(it, &["cwe"]).iter().chain(it.get("cwe")));
    let help = text_at(worst, &["recommendation"]).unwrap_or_default();
    Advice::new(help, text_at(worst, &["url"]), cwes.filter_map(Node::text))
}

/// The GHSA id where there is one, since the registry's own numbers change over time.
fn advisory_id(advisory: &Node, key: &str) -> String {
    let linked = text_at(advisory, &["url"]).and_then(linked_id);
    let number = || ["source", "id"].iter().find_map(|key| number_at::<u64>(advisory, &[key]));
    let named = || ["source", "title"].iter().find_map(|key| text_at(advisory, &[key]));
    match text_at(advisory, &["github_advisory_id"]).or(linked) {
        Some(id) => id.into(),
        None => number().map_or_else(|| named().unwrap_or(key).into(), |n| format!("advisory {n}")),
    }
}

fn linked_id(url: &str) -> Option<&str> {
    Some(file_name(url)).filter(|id| id.starts_with("GHSA-"))
}
