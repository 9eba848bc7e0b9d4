//! Findings in the manner of rustc's diagnostics.

use annotate_snippets::{AnnotationKind, Level, Message, Origin, Renderer, Snippet};

use super::output::Page;
use crate::{Finding, FindingState, text::Escaped};

pub(crate) fn finding(page: &mut Page, finding: &Finding) {
    let level = match finding.state {
        _ if finding.blocking => Level::ERROR,
        FindingState::Rejected => Level::NOTE,
        _ => Level::WARNING,
    };
    let title = level.primary_title(Escaped(finding.text()).to_string());
    let title = title.id(Escaped(finding.name()).to_string());
    let mut group = annotate_snippets::Group::with_title(title);

    if let Some(path) = finding.path.as_ref().map(|path| Escaped(path).to_string()) {
        let line = finding.line.map(|line| line as usize);
        group = match (&finding.source, line) {
            (Some(source), Some(line)) => {
                let escaped =
                    |end: usize| Escaped(source.text.get(..end).unwrap_or("")).to_string();
                let span = escaped(source.span.start).len()..escaped(source.span.end).len();
                let snippet =
                    Snippet::source(escaped(source.text.len())).line_start(line).path(path);
                group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            (None, Some(line)) => {
                let origin = Origin::path(path).line(line);
                group.element(match finding.column {
                    Some(column) => origin.char_column(column as usize),
                    None => origin,
                })
            }
            (_, None) => group.element(Origin::path(path)),
        };
    }
    let severity = finding.severity.map(|severity| format!("{severity}, ")).unwrap_or_default();
    // A message is rendered as it is given, escape sequences included.
    let standing = format!("{}: {severity}{}", finding.id, Escaped(finding.standing()));
    group = group.element(Level::NOTE.message(standing));
    let first_seen = finding.first_seen.as_ref().map(|first| first.at.strftime("%F").to_string());
    group =
        group.elements(first_seen.map(|date| Level::NOTE.with_name("first seen").message(date)));
    group = group.elements(finding.why.map(|why| Level::NOTE.with_name("why").message(why)));
    group = group.elements(finding.fix.map(|fix| Level::HELP.with_name("fix").message(fix)));
    group = group.elements(from_scanner(finding));
    page.line(Renderer::styled().render(&[group]));
    page.line("");
}

fn from_scanner(finding: &Finding) -> impl Iterator<Item = Message<'static>> {
    let help = finding.further_help().unwrap_or_default().lines();
    let parts = [
        ("flow", lines(&finding.flow)),
        ("weakness", Escaped(finding.cwes.join(", ")).to_string()),
        ("help", lines(help.filter(|line| !line.trim().is_empty()))),
        ("see", lines(&finding.link)),
    ];
    let given = parts.into_iter().filter(|(_, text)| !text.is_empty());
    given.map(|(name, text)| Level::NOTE.with_name(name).message(text))
}

fn lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines.into_iter().map(|line| Escaped(line).to_string()).collect::<Vec<_>>().join("\n")
}
