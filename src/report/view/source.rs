//! The frozen source that findings point into.

use std::{collections::HashMap, ops::Range};

use assize_analysis::{SourceText, secrets};
use assize_kernel::{Anchor, CandidateId, NotText, State, text_of};
use assize_recovery::Assessment;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Finding, Result};

/// The line of frozen source on which a finding begins.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Excerpt {
    /// The line, with `…` where a long one was cut, and `*` over a token or a key. Control
    /// characters are not escaped.
    pub text: String,
    /// The bytes of `text` that the finding is about.
    #[schemars(schema_with = "Range::<usize>::json_schema")]
    pub span: Range<usize>,
    /// In a page of findings, the lines just above it.
    pub before: Vec<String>,
    /// In a page of findings, the lines just below it.
    pub after: Vec<String>,
}

/// Gives each finding its line, with `context` lines on each side. Each file is decoded once.
pub(crate) fn add_source(
    reader: &Reader,
    loaded: &Assessment,
    findings: &mut [Finding],
    context: usize,
) -> Result<()> {
    let kept = reader.manifest(&loaded.state.plan.subject.kept)?;
    let mut by_file = HashMap::<_, Vec<_>>::new();
    for finding in findings {
        let anchor = finding.id.parse().ok().and_then(|id| shown_anchor(&loaded.state, id));
        if let Some((anchor, row)) = anchor.and_then(|a| Some((a, kept.get(&a.path)?))) {
            by_file.entry(row.digest).or_default().push((finding, anchor));
        }
    }
    for (digest, findings) in by_file {
        // It may have been pruned.
        if !reader.has_blob(&digest)? {
            continue;
        }
        let bytes = reader.blob(&digest)?;
        // A model's finding may be about a secret, which must not reach a log by way of its line.
        let has_secret = || {
            let text = text_of(&bytes).unwrap_or_else(NotText::into_lossy);
            !secrets::find(&text).is_empty() || !secrets::in_source("", &text).is_empty()
        };
        let guarded = findings.iter().any(|(finding, _)| finding.models_only) && has_secret();
        let source = SourceText::without_secrets(&bytes);
        for (finding, anchor) in findings.into_iter().filter(|(it, _)| !(guarded && it.models_only))
        {
            let (before, after) = source.around(anchor.start, context);
            let line = source.excerpt(anchor.start..anchor.end);
            finding.source = line.map(|at| Excerpt { text: at.text, span: at.span, before, after });
        }
    }
    Ok(())
}

fn shown_anchor(state: &State, id: CandidateId) -> Option<&Anchor> {
    let finding = state.finding(id)?;
    // A report's entry may be about a secret, so the line that it names is never shown.
    let may_quote =
        state.plan.roles[id.role].builtin().is_none_or(|builtin| builtin.report.is_none());
    finding.candidate.anchors.first().filter(|a| may_quote && Some(&*a.path) == finding.path())
}
