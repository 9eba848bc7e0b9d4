//! The rules of a run, each described by its findings.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::text::{message, paragraphs, score};
use crate::Finding;

/// GitHub keeps no more of a rule's tags.
const TAGS: usize = 10;

pub(super) struct Rules<'a>(BTreeMap<&'a str, Rule<'a>>);

struct Rule<'a> {
    /// A rule has one severity, so it is given that of this finding.
    worst: &'a Finding,
    /// Whether its findings' help, link and CWEs are the rule's. Those of a vulnerable dependency
    /// are its advisory's, and two scanners may have a rule of one name.
    holds_advice: bool,
}

impl<'a> Rules<'a> {
    pub(super) fn of(findings: &[&'a Finding]) -> Self {
        let mut rules = BTreeMap::new();
        for &finding in findings {
            let is_scanners = finding.why.is_none();
            let first = Rule { worst: finding, holds_advice: is_scanners };
            let rule = rules.entry(finding.name()).or_insert(first);
            let other = rule.worst;
            rule.holds_advice &= finding.help == other.help
                && finding.link == other.link
                && finding.cwes == other.cwes;
            if finding.severity > other.severity {
                rule.worst = finding;
            }
        }
        Self(rules)
    }

    pub(super) fn hold_advice_of(&self, finding: &Finding) -> bool {
        self.0.get(finding.name()).is_some_and(|rule| rule.holds_advice)
    }
}

impl Serialize for Rules<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.values().map(Rule::descriptor))
    }
}

impl Rule<'_> {
    fn descriptor(&self) -> Value {
        let finding = self.worst;
        let help = finding.help.as_deref().filter(|_| self.holds_advice);
        let link = finding.link.as_deref().filter(|_| self.holds_advice);
        let cwes = if self.holds_advice && !finding.cwes.is_empty() {
            &finding.cwes[..]
        } else {
            finding.weakness.as_slice()
        };

        let origin = format!("Reported by {}.", finding.policy);
        let summary = help.and_then(|help| help.split("\n\n").next());
        let summary = summary.map(|summary| summary.replace('\n', " "));
        let mut advice = help.or(finding.fix).unwrap_or(&origin).to_owned();
        // GitHub does not show a `helpUri`.
        if let Some(link) = link {
            advice = format!("{advice}\n\n{link}");
        }
        let mut rule = json!({
            "id": finding.name(),
            "shortDescription": message(finding.name()),
            "fullDescription": message(finding.why.or(summary.as_deref()).unwrap_or(&origin)),
            "help": paragraphs(&advice),
            "properties": {"tags": tags(cwes), "security-severity": score(finding.severity)},
        });
        if let Some(link) = link {
            rule["helpUri"] = link.into();
        }
        rule
    }
}

pub(super) fn tags(weaknesses: &[String]) -> Vec<String> {
    let cwes = weaknesses.iter().filter(|name| name.starts_with("CWE-"));
    let tags = cwes.map(|name| format!("external/cwe/{}", name.to_lowercase()));
    ["security".into()].into_iter().chain(tags).take(TAGS).collect()
}
