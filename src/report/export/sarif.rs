//! SARIF 2.1.0, shaped for GitHub code scanning and kept within its limits.

mod results;
mod rules;
mod text;

use assize_kernel::counted;
use miniz_oxide::deflate::compress_to_vec;
use serde::Serialize;
use serde_json::{Value, json};

use self::{results::Results, rules::Rules, text::message};
use super::Findings;
use crate::{Assessment, CoverageStatus, Error, Finding, Result, Waiver, report::view::Rank};

/// GitHub refuses a run with more results, or with more rules.
const RESULTS: usize = 25_000;
/// GitHub keeps no more than this, and chooses by severity alone. So findings that do not block
/// only fill a run up to here, and never displace one that does.
const RESULTS_KEPT: usize = 5000;
/// GitHub takes 10 MB gzipped. The rest is room for the fingerprints that its action adds.
const COMPRESSED_BYTES: usize = 9_000_000;
const GAPS: usize = 1000;

#[derive(Serialize)]
struct Log<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
struct Run<'a> {
    tool: Tool<'a>,
    invocations: [Value; 1],
    results: Results<'a>,
    properties: Value,
}

#[derive(Serialize)]
struct Tool<'a> {
    driver: Driver<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Driver<'a> {
    name: &'static str,
    semantic_version: &'static str,
    rules: &'a Rules<'a>,
}

pub(crate) struct Sarif<'a> {
    pub(crate) view: &'a Assessment,
    /// The way to the subject from the root of its repository: empty, or ending in `/`.
    pub(crate) prefix: &'a str,
    pub(crate) with_waived: bool,
}

impl Sarif<'_> {
    pub(crate) fn document(&self, findings: &Findings) -> Result<String> {
        let mut wanted = findings.ranks.clone();
        wanted.retain(|rank| self.with_waived || !is_waived(rank.waiver));
        let blocking = wanted.iter().filter(|finding| finding.blocking).count();
        let mut count = blocking.clamp(RESULTS_KEPT, RESULTS).min(wanted.len());
        let most: Vec<_> = findings.at(&wanted[..count]).collect();
        let waived = findings.ranks.len() - wanted.len();
        loop {
            let kept: Vec<_> = most[..count].iter().collect();
            let text = self.write(&kept, &wanted[count..], waived)?;
            if text.len() <= COMPRESSED_BYTES || count == 0 {
                return Ok(text);
            }
            // The fastest level, so that any other compresses at least as well.
            let compressed = compress_to_vec(text.as_bytes(), 1).len();
            if compressed <= COMPRESSED_BYTES {
                return Ok(text);
            }
            count = (count as f64 * 0.95 * COMPRESSED_BYTES as f64 / compressed as f64) as usize;
        }
    }

    fn write(&self, kept: &[&Finding], cut: &[Rank], waived: usize) -> Result<String> {
        let rules = Rules::of(kept);
        let driver =
            Driver { name: "Assize", semantic_version: env!("CARGO_PKG_VERSION"), rules: &rules };
        let run = Run {
            tool: Tool { driver },
            invocations: [self.invocation(cut, waived)],
            results: Results { findings: kept, rules: &rules, prefix: self.prefix },
            properties: json!({
                "assessment": self.view.id,
                "verdict": self.view.verdict,
                "programs": self.view.programs,
                "unexamined": self.view.unexamined,
                "rules": self.view.gate.rules,
                "head": self.view.head,
                "subject": self.view.subject.digest,
            }),
        };
        let schema = "https://json.schemastore.org/sarif-2.1.0.json";
        let log = Log { schema, version: "2.1.0", runs: [run] };
        Ok(serde_json::to_string(&log).map_err(Error::internal)? + "\n")
    }

    /// It tells of all that the results leave out.
    fn invocation(&self, cut: &[Rank], waived: usize) -> Value {
        let notice = |level, text: String| json!({"level": level, "message": message(text)});
        let mut notices = Vec::new();
        if !cut.is_empty() {
            let blocking = cut.iter().filter(|finding| finding.blocking).count();
            let text = format!(
                "Cut to fit GitHub's limits: {} ({blocking} blocking). `assize findings` lists all.",
                counted(cut.len(), "finding")
            );
            notices.push(notice("warning", text));
        }

        let checks = self.view.coverage.iter().filter(|check| check.status == CoverageStatus::Gap);
        let mut gaps = checks
            .flat_map(|check| check.gaps.iter().map(|gap| format!("{}: {gap}", check.obligation)));
        notices.extend(gaps.by_ref().take(GAPS).map(|gap| notice("error", gap)));
        let unlisted = gaps.count();
        if unlisted > 0 {
            notices.push(notice("error", counted(unlisted, "more gap")));
        }

        let complete = notices.is_empty()
            && self.view.tally.unresolved == 0
            && self.view.coverage.iter().any(|check| check.counts);
        notices.push(notice("note", self.view.checks().join(". ")));
        if waived > 0 {
            let waived = counted(waived, "finding");
            let text = format!("Left out as excepted, accepted or in the baseline: {waived}.");
            notices.push(notice("note", text));
        }
        json!({"executionSuccessful": complete, "toolExecutionNotifications": notices})
    }
}

/// What SARIF calls suppressed. GitHub ignores that, and would open an alert.
fn is_waived(waiver: Option<Waiver>) -> bool {
    matches!(waiver, Some(Waiver::Baseline | Waiver::Exception | Waiver::Accepted))
}
