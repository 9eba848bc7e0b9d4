//! A scanner's finding that repeats a built-in rule's, at the same place. The two are one finding.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{CandidateId, Digest, Finding, RuleSetting, Severity, State};

/// What a scanner adds to the built-in finding that it repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Twin {
    pub id: CandidateId,
    pub rule: String,
    pub severity: Severity,
    pub advisory: bool,
    pub fingerprint: Digest,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Twins {
    /// By the built-in finding.
    pub(crate) of: BTreeMap<CandidateId, Vec<Twin>>,
    pub(crate) all: BTreeSet<CandidateId>,
}

impl Twins {
    pub(crate) fn find(state: &State) -> Self {
        let mut twins = Self::default();
        let roles = || 0..state.progress.len();
        let counts = |finding: &Finding| finding.is_validated() && !finding.is_off();
        for scanner in roles() {
            // Each of its findings can repeat one built-in finding, so they wait in line.
            let mut waiting = BTreeMap::<_, VecDeque<Twin>>::new();
            for finding in state.findings_of(scanner).filter(counts) {
                let Some(stated) = finding.candidate.stated.as_ref().filter(|it| !it.guessed)
                else {
                    continue;
                };
                // What the configuration made advisory must not raise another rule's severity.
                let severity = match finding.setting {
                    Some(RuleSetting::Severity(severity)) => severity,
                    Some(_) => Severity::Info,
                    None => stated.severity,
                };
                for rule in &stated.same_as {
                    let twin = Twin {
                        id: finding.id,
                        rule: stated.rule.clone(),
                        severity,
                        advisory: finding.setting == Some(RuleSetting::Advisory),
                        fingerprint: finding.candidate.fingerprint,
                    };
                    let place = (Some(&**rule), finding.path(), finding.candidate.line);
                    waiting.entry(place).or_default().push_back(twin);
                }
            }
            if waiting.is_empty() {
                continue;
            }
            let reads_subject = |role: &usize| {
                state.plan.roles[*role].builtin().is_some_and(|it| it.report.is_none())
            };
            let built_in = roles().filter(reads_subject).flat_map(|role| state.findings_of(role));
            for finding in built_in.filter(counts) {
                let place = (finding.rule(), finding.path(), finding.candidate.line);
                let Some(line) = waiting.get_mut(&place) else { continue };
                if let Some(twin) =
                    std::iter::from_fn(|| line.pop_front()).find(|it| twins.all.insert(it.id))
                {
                    twins.of.entry(finding.id).or_default().push(twin);
                }
            }
        }
        twins
    }
}
