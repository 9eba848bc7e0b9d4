//! Findings in the manner of rustc's diagnostics.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use assize::{Finding, FindingState, Waiver};

use crate::output::{Page, Plain};

pub(crate) fn finding(page: &mut Page, finding: &Finding) {
    let level = match finding.state {
        _ if finding.blocking => Level::ERROR,
        FindingState::Rejected => Level::NOTE,
        _ => Level::WARNING,
    };
    let message =
        if finding.message.is_empty() { "(its text is not stored)" } else { &finding.message };
    let rule = finding.rule.as_ref().or(finding.weakness.as_ref()).unwrap_or(&finding.policy);
    let title = level.primary_title(Plain(message).to_string()).id(Plain(rule).to_string());
    let mut group = annotate_snippets::Group::with_title(title);

    if let Some(path) = finding.path.as_ref().map(|path| Plain(path).to_string()) {
        let line = finding.line.map(|line| line as usize);
        group = match (&finding.source, line) {
            (Some(source), Some(line)) => {
                let escaped = |end: usize| Plain(source.text.get(..end).unwrap_or("")).to_string();
                let span = escaped(source.span.start).len()..escaped(source.span.end).len();
                let snippet =
                    Snippet::source(escaped(source.text.len())).line_start(line).path(path);
                group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            (None, Some(line)) => group.element(Origin::path(path).line(line)),
            (_, None) => group.element(Origin::path(path)),
        };
    }
    // A message is rendered as it is given, escape sequences included.
    group = group.element(Level::NOTE.message(Plain(standing(finding)).to_string()));
    group = group.elements(finding.why.map(|why| Level::NOTE.with_name("why").message(why)));
    group = group.elements(finding.fix.map(|fix| Level::HELP.with_name("fix").message(fix)));
    page.line(Renderer::styled().render(&[group]));
    page.line("");
}

/// Its id, its severity, and why it does or does not block.
fn standing(finding: &Finding) -> String {
    let reason = finding.justification.as_deref().unwrap_or_default();
    let until = finding.expires.map(|at| at.strftime("%F %R UTC").to_string()).unwrap_or_default();
    let standing = match (finding.state, finding.waiver) {
        (FindingState::Validated, None) if finding.expires.is_some() => {
            format!("blocking; it was let through only until {until}")
        }
        (FindingState::Validated, None) if !reason.is_empty() => {
            format!("blocking; denied: {reason}")
        }
        (FindingState::Validated, None) => "blocking".into(),
        (_, Some(Waiver::BelowThreshold)) => "below `fail_on`".into(),
        (_, Some(Waiver::Baseline)) => "in the baseline".into(),
        (_, Some(Waiver::Exception)) => format!("excepted until {until}: {reason}"),
        (_, Some(Waiver::Accepted)) => format!("accepted until {until}: {reason}"),
        (_, Some(waiver)) => waiver.to_string(),
        (FindingState::Unresolved, None) => {
            let missing: Vec<_> = finding.missing.iter().map(|missing| missing.name()).collect();
            format!("unresolved ({})", missing.join(", "))
        }
        (state, None) => state.name().to_lowercase(),
    };
    let severity = finding.severity.map(|severity| format!("{severity}, ")).unwrap_or_default();
    let changed = if finding.changed == Some(true) { ", in a changed file" } else { "" };
    format!("{}: {severity}{standing}{changed}", finding.id)
}
