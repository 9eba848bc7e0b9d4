//! How what a role contributed differs from what it gives when it is run again.

use std::collections::{BTreeMap, BTreeSet};

use assize_kernel::{Candidate, Contribution, Role, counted};

use crate::{
    stored::prose::{Prose, Submission},
    text::display_path,
};

/// The findings, proofs or gaps that one difference names.
const NAMED: usize = 5;

/// `text` is what the journal has beside `first`, if that was kept.
pub(super) fn difference(
    role: &Role,
    first: &Contribution,
    text: Option<&Prose>,
    again: &Submission,
) -> Option<String> {
    let second = &again.contribution;
    let reads_report = role.builtin().is_some_and(|builtin| builtin.report.is_some());
    // A worker's own ids and records are not repeated, and neither is the layout of a report.
    let essence = |candidate: &Candidate| Candidate {
        id: String::new(),
        evidence: vec![],
        anchors: if reads_report { vec![] } else { candidate.anchors.clone() },
        ..candidate.clone()
    };
    let findings_only_in = |one: &Contribution, other: &Contribution| {
        let others: BTreeMap<_, _> =
            other.candidates.iter().map(|it| (it.fingerprint, it)).collect();
        let is_shared =
            |it: &Candidate| others.get(&it.fingerprint).map(|it| essence(it)) == Some(essence(it));
        one.candidates.iter().filter(|it| !is_shared(it)).map(title).collect::<Vec<_>>()
    };
    let proofs = |contribution: &Contribution| -> BTreeSet<_> {
        let proofs = contribution.proofs.iter();
        proofs
            .map(|it| format!("{} {} of {}: {}", it.purpose, it.condition, it.candidate, it.result))
            .collect()
    };
    let only_in = |one: &BTreeSet<String>, other| one.difference(other).cloned().collect();

    let mut parts = Vec::new();
    let mut compare = |noun, lacking: Vec<String>, surplus: Vec<String>| {
        parts.extend(listed("the journal lacks", noun, &lacking));
        parts.extend(listed("only the journal has", noun, &surplus));
    };
    compare("finding", findings_only_in(second, first), findings_only_in(first, second));
    let proved = [proofs(first), proofs(second)];
    compare("proof", only_in(&proved[1], &proved[0]), only_in(&proved[0], &proved[1]));
    // Any other worker words its limitations as it likes.
    if let Some(text) = text.filter(|_| role.builtin().is_some() || role.preset.is_some()) {
        let gaps = [text, &again.prose].map(|it| it.gaps.iter().cloned().collect::<BTreeSet<_>>());
        compare("gap", only_in(&gaps[1], &gaps[0]), only_in(&gaps[0], &gaps[1]));
    }
    if first.disposition != second.disposition {
        parts.push(format!("it was {}, and is now {}", first.disposition, second.disposition));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn listed(beginning: &str, noun: &str, all: &[String]) -> Option<String> {
    let more = if all.len() > NAMED { ", …" } else { "" };
    let named = all[..all.len().min(NAMED)].join(", ");
    (!all.is_empty()).then(|| format!("{beginning} {} ({named}{more})", counted(all.len(), noun)))
}

fn title(candidate: &Candidate) -> String {
    let (name, path) = match &candidate.stated {
        Some(stated) => (&stated.rule, stated.path.as_ref()),
        None => (&candidate.weakness, candidate.anchors.first().map(|anchor| &anchor.path)),
    };
    let place = path.map(|path| format!(" in {}", display_path(path))).unwrap_or_default();
    let line = candidate.line.map(|line| format!(":{line}")).unwrap_or_default();
    format!("{name}{place}{line}")
}
