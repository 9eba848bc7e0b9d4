//! A scanner's finding that repeats a built-in rule's, at the same place. The two are one finding.

use std::collections::{BTreeMap, BTreeSet};

use crate::{CandidateId, Digest, Severity, State};

/// What a scanner adds to the built-in finding that it repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Twin {
    pub id: CandidateId,
    pub rule: String,
    pub severity: Severity,
    pub fingerprint: Digest,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Twins {
    /// By the built-in finding.
    pub(crate) of: BTreeMap<CandidateId, Vec<Twin>>,
    pub(crate) all: BTreeSet<CandidateId>,
}

/// A built-in rule, a file and a line.
type Place<'a> = (Option<&'a str>, Option<&'a str>, Option<u32>);

impl Twins {
    /// Two findings are one only if each is alone on its line, since nothing shows which of
    /// several is which. A scanner's rule that the configuration sets is judged by itself.
    pub(crate) fn find(state: &State) -> Self {
        let mut twins = Self::default();
        let roles = || state.proposers();
        for scanner in roles() {
            let mut places = BTreeMap::<Place, (Vec<Twin>, Vec<CandidateId>)>::new();
            for finding in state.findings_of(scanner) {
                let counts = finding.is_validated() && finding.setting.is_none();
                let stated = finding.candidate.stated.as_ref().filter(|it| counts && !it.guessed);
                let Some(stated) = stated else { continue };
                for rule in &stated.same_as {
                    let place = (Some(&**rule), finding.path(), finding.candidate.line);
                    places.entry(place).or_default().0.push(Twin {
                        id: finding.id,
                        rule: stated.rule.clone(),
                        severity: stated.severity,
                        fingerprint: finding.candidate.fingerprint,
                    });
                }
            }
            if places.is_empty() {
                continue;
            }
            let reads_subject = |role: &usize| {
                state.plan.roles[*role].builtin().is_some_and(|it| it.report.is_none())
            };
            let built_in = roles().filter(reads_subject).flat_map(|role| state.findings_of(role));
            for finding in built_in.filter(|it| it.is_validated() && !it.is_off()) {
                let place = (finding.rule(), finding.path(), finding.candidate.line);
                places.entry(place).and_modify(|(_, ours)| ours.push(finding.id));
            }
            for (theirs, ours) in places.into_values() {
                if let ([twin], [own]) = (&theirs[..], &ours[..])
                    && twins.all.insert(twin.id)
                {
                    twins.of.entry(*own).or_default().push(twin.clone());
                }
            }
        }
        twins
    }
}
