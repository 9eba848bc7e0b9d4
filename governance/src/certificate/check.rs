//! Checking evidence before it is sealed, and a record afterwards.

use serde_json::Value;

use super::{
    Code, Disclosure, Issue, Outcome, Report, causal, confidential, limits, read,
    record::{CONTRACT, HASH, Kind, hash, members, step_schema, unknown},
    schema::{self, EVIDENCE, items},
    topology,
};

impl Report {
    /// Takes the issue of a limit, if there is one.
    fn bound(&mut self, past: Option<Issue>) -> bool {
        self.checks.resource_safety = self.add(past);
        self.checks.canonical_form =
            if self.valid { Outcome::Valid } else { Outcome::NotPerformed };
        self.valid
    }

    /// Checks the graph of evidence that fits the schema.
    fn follow(&mut self, evidence: &Value, at: &str) {
        let bundle = &evidence["bundle"];
        let path = format!("{at}/bundle/terminalPath");
        let steps = items(&bundle["steps"]);
        let mut terminal = schema::text(&bundle["terminalPath"]);
        self.checks.causality = self.add(causal::issues(steps, &format!("{at}/bundle/steps")));
        self.checks.topology = Outcome::NotSupplied;
        if let Some(graph) = evidence.get("topology") {
            self.checks.topology = self.add(topology::issues(steps, graph, at));
            terminal = topology::terminal_path(steps, graph);
        }
        if self.valid && bundle["terminalPath"] != terminal {
            let why = format!("the steps give `{terminal}`");
            self.checks.topology = self.add([Issue::new(Code::TerminalPathMismatch, &path, why)]);
        }
        if terminal == "unknown" {
            let why = "no rule says how the run ended";
            self.warnings.push(Issue::new(Code::TerminalPathUnknown, path, why));
        }
    }
}

/// The evidence in a bundle, or in `{bundle, topology?, schema?}`, and its report.
pub(super) fn examine(bytes: &[u8]) -> (Value, Report) {
    let mut report = Report::new();
    let (mut evidence, is_bare) = match read(bytes) {
        Ok(document) if document.get("bundle").is_some() => (document, false),
        Ok(bundle) => (Value::from_iter([("bundle", bundle)]), true),
        Err(issue) => return (Value::Null, report.unread(issue)),
    };
    // It may stand beside the bundle or in it. The profile says the same, so it is not kept.
    let mut take_schema = |at| evidence.pointer_mut(at)?.as_object_mut()?.remove("schema");
    let mut named = [take_schema(""), take_schema("/bundle")].into_iter().flatten();
    let schema = named.find(|it| *it != CONTRACT && *it != step_schema());
    let schema = schema.map(|_| unknown(Code::UnknownSchema, "schema"));
    if report.bound(limits::check(&evidence, "").err()) {
        report.checks.schema = report.add(schema.into_iter().chain(EVIDENCE.issues(&evidence, "")));
    }
    if report.valid {
        report.follow(&evidence, "");
    }
    if is_bare {
        for issue in report.issues.iter_mut().chain(&mut report.warnings) {
            issue.path = issue.path.strip_prefix("/bundle").unwrap_or_default().into();
        }
    }
    (evidence, report)
}

/// Checks a bundle, or `{bundle, topology?, schema?}`, as sealing would.
pub fn check(bytes: &[u8]) -> Report {
    examine(bytes).1
}

/// Checks a certificate or a step's record, and any openings against it.
pub fn verify(bytes: &[u8], openings: Option<&[u8]>) -> Report {
    let mut report = Report { disclosure: Some(Disclosure::Invalid), ..Report::new() };
    let record = match read(bytes) {
        Ok(record) => record,
        Err(issue) => return report.unread(issue),
    };
    let members = members(&record);
    if report.bound(members.as_ref().err().cloned()) {
        let issues = Kind::of(&record).map_or_else(|it| vec![it], |kind| kind.issues(&record));
        report.checks.schema = report.add(issues);
    }
    if !report.valid {
        return report;
    }
    match record.get("evidence") {
        Some(evidence) => report.follow(evidence, "/evidence"),
        None => {
            let faults = causal::own_faults(&record["step"]);
            let issue = |(code, n, why)| Issue::new(code, format!("/step/parentStepIds/{n}"), why);
            // One step can show that the graph is unsound, and never that it is sound.
            if report.add(faults.map(issue)) == Outcome::Invalid {
                report.checks.causality = Outcome::Invalid;
            }
        }
    }
    let mut mismatch = None;
    if record[HASH] != hash(&members.unwrap_or_default()) {
        let why = "it was changed after it was sealed";
        mismatch = Some(Issue::new(Code::CertificateHashMismatch, format!("/{HASH}"), why));
    }
    report.checks.integrity = report.add(mismatch);
    if report.valid {
        let disclosure = match openings.map(|it| confidential::open(&record, it)) {
            Some(Ok(values)) if !values.is_empty() => {
                report.disclosed = values;
                Disclosure::Verified
            }
            Some(Err(issue)) => {
                let wrong = issue.code == Code::OpeningMismatch;
                report.add([issue]);
                if wrong { Disclosure::Invalid } else { Disclosure::Unverifiable }
            }
            _ => Disclosure::Authentic,
        };
        report.disclosure = Some(disclosure);
    }
    report
}
