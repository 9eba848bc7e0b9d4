//! Findings as a run's results.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{
    is_waived,
    rules::{Rules, tags},
    text::{message, score},
};
use crate::{Finding, FindingState, FlowStep, text::Escaped};

const IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// They are written one by one: as one tree of values, they would take too much memory.
pub(super) struct Results<'a> {
    pub(super) findings: &'a [&'a Finding],
    pub(super) rules: &'a Rules<'a>,
    pub(super) prefix: &'a str,
}

impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.findings.iter().map(|finding| self.result(finding)))
    }
}

impl Results<'_> {
    fn result(&self, finding: &Finding) -> Value {
        let (kind, level) = match finding.state {
            FindingState::Validated if finding.blocking => ("fail", "error"),
            FindingState::Validated => ("fail", "note"),
            _ => ("review", "none"),
        };
        let region = [
            ("startColumn", finding.column),
            ("endLine", finding.end_line),
            ("endColumn", finding.end_column),
        ];
        let mut result = json!({
            "ruleId": finding.name(),
            "kind": kind,
            "level": level,
            "message": message(finding.text()),
            "locations": [self.location(finding.path.as_deref(), finding.line, &region)],
            // GitHub's action computes `primaryLocationLineHash`, unless one is there already.
            "partialFingerprints": {"assize/v1": finding.fingerprint},
            "properties": {
                "id": finding.id,
                "policy": finding.policy,
                "blocking": finding.blocking,
                "security-severity": score(finding.severity),
            },
        });
        if !finding.also_found_by.is_empty() {
            result["properties"]["also_found_by"] = json!(finding.also_found_by);
        }
        if let Some(decided) = &finding.decision {
            result["properties"]["decision"] = json!(decided);
        }
        if let Some(first) = &finding.first_seen {
            result["provenance"] = json!({"firstDetectionTimeUtc": format!("{:.3}", first.at)});
        }
        if !self.rules.hold_advice_of(finding) {
            add_advice(&mut result, finding);
        }
        if !finding.flow.is_empty() {
            let steps: Vec<_> = finding.flow.iter().map(|step| self.step(step)).collect();
            result["codeFlows"] = json!([{"threadFlows": [{"locations": steps}]}]);
        }
        if is_waived(finding.waiver) {
            let why = Escaped(finding.standing()).to_string();
            result["suppressions"] =
                json!([{"kind": "external", "status": "accepted", "justification": why}]);
        }
        result
    }

    fn step(&self, step: &FlowStep) -> Value {
        let mut location =
            self.location(Some(&step.path), step.line, &[("startColumn", step.column)]);
        if let Some(text) = &step.message {
            location["message"] = message(text);
        }
        json!({"location": location})
    }

    /// GitHub wants a file and a line of every result, even of one about a whole subject.
    fn location(
        &self,
        path: Option<&str>,
        line: Option<u32>,
        rest: &[(&str, Option<u32>)],
    ) -> Value {
        let mut region = json!({"startLine": line.unwrap_or(1).max(1)});
        for (key, number) in rest {
            if let Some(number) = number {
                region[key] = json!(number);
            }
        }
        let path = from_root(self.prefix, path.unwrap_or_default());
        let uri = utf8_percent_encode(&path, IN_URI).to_string();
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
    }
}

/// For a finding whose rule cannot hold it. Of a result, GitHub shows only the message.
fn add_advice(result: &mut Value, finding: &Finding) {
    if let Some(link) = &finding.link {
        result["message"] = message(format!("{} ({link})", finding.text()));
        result["properties"]["helpUri"] = json!(link);
    }
    if let Some(help) = &finding.help {
        result["properties"]["help"] = Escaped(help.replace('\n', " ")).to_string().into();
    }
    if !finding.cwes.is_empty() {
        result["properties"]["tags"] = tags(&finding.cwes).into();
    }
}

/// A subject's path from the root of its repository. One that lies outside is only made relative.
fn from_root(prefix: &str, mut path: &str) -> String {
    if path.starts_with('/')
        || path.starts_with("…/")
        || matches!(path.as_bytes(), [_, b':', b'/', ..])
    {
        return path.trim_start_matches('/').into();
    }
    let mut parts: Vec<_> = prefix.split_terminator('/').collect();
    while let Some(rest) = path.strip_prefix("../")
        && parts.pop().is_some()
    {
        path = rest;
    }
    if !path.is_empty() {
        parts.push(path);
    }
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

#[cfg(test)]
mod tests {
    use super::from_root;

    #[test]
    fn a_path_starts_at_the_repositorys_root() {
        for (prefix, path, expected) in [
            ("", "a.js", "a.js"),
            ("", "", "."),
            ("apps/web/", "a.js", "apps/web/a.js"),
            ("apps/web/", "", "apps/web"),
            ("apps/web/", "../lib/a.js", "apps/lib/a.js"),
            ("apps/web/", "/etc/key", "etc/key"),
        ] {
            assert_eq!(from_root(prefix, path), expected);
        }
    }
}
