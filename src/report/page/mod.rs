//! The parts of an assessment as HTML. maud escapes markup, and [`Escaped`] what reorders text.

use std::collections::BTreeMap;

use assize_kernel::counted;
use maud::{Markup, html};

use crate::{Assessment, Excerpt, Finding, Subject, text::Escaped};

pub(crate) const STYLE: &str = include_str!("style.css");

/// The gaps of one check that a page spells out.
const GAPS_SHOWN: usize = 50;

/// A word in the colour that `style.css` gives it.
pub(crate) fn badge(word: &str) -> Markup {
    html! { span class={ "badge " (word) } { (word) } }
}

pub(crate) fn tags(tags: Vec<String>) -> Markup {
    html! { @for tag in tags { span.tag { (Escaped(tag)) } " " } }
}

pub(crate) fn verdict(view: &Assessment) -> Markup {
    html! {
        header class={ "verdict " (view.word()) } {
            h1 {
                (Escaped(&view.subject.name))
                @if let Some(commit) = &view.subject.commit { " " code.quiet { (Escaped(format!("{commit:.10}"))) } }
            }
            p { (tags(view.scope.tags(view.waits_for))) }
            p { strong { (view.word()) } " " (view.reason()) }
            @if let Some(caveat) = view.scope.caveat() { p.quiet { (Escaped(caveat)) } }
            @if let Some(budget) = view.budget { p.quiet { (budget.charged_tokens) " of " (budget.tokens) " tokens are charged." } }
            @for blocker in &view.blockers { p.quiet { (Escaped(blocker)) } }
        }
    }
}

pub(crate) fn coverage(view: &Assessment) -> Markup {
    html! {
        ul.coverage {
            @for coverage in &view.coverage {
                li {
                    (badge(coverage.status.name()))
                    div {
                        code { (Escaped(&coverage.obligation)) }
                        @for gap in coverage.gaps.iter().take(GAPS_SHOWN) { p { (Escaped(gap)) } }
                        @if coverage.gaps.len() > GAPS_SHOWN { p { "And " (coverage.gaps.len() - GAPS_SHOWN) " more." } }
                        @for note in coverage.notes.iter().take(GAPS_SHOWN) { p.quiet { (Escaped(note)) } }
                    }
                }
            }
            (not_run(&view.not_applicable))
        }
    }
}

/// An item of the coverage, for the policies that did not apply.
pub(crate) fn not_run(reasons: &BTreeMap<String, String>) -> Markup {
    html! {
        @if !reasons.is_empty() {
            li.quiet {
                span.badge { "NOT RUN" }
                details #not-run {
                    summary { "Policies that do not apply (" (reasons.len()) ")" }
                    @for (policy, why) in reasons { p { code { (Escaped(policy)) } ": " (Escaped(why)) } }
                }
            }
        }
    }
}

pub(crate) fn finding(finding: &Finding, action: Option<Markup>) -> Markup {
    html! {
        article.finding.blocking[finding.blocking] id=(finding.id) {
            h3 {
                @if let Some(severity) = finding.severity { (badge(severity.name())) " " }
                (Escaped(finding.name())) " "
                code.quiet { (finding.id) } " "
                span.quiet { (Escaped(finding.standing())) }
            }
            div.account {
                p { (prose(finding.text())) }
                @if let Some(why) = finding.why { p.quiet { (prose(why)) } }
                @if let Some(fix) = finding.fix { p.quiet { b { "Fix: " } (prose(fix)) } }
                (scanners_advice(finding))
                @if finding.models_only { p.quiet { "Only models have judged this." } }
                @if let Some(first) = &finding.first_seen { p.quiet { "First seen on " (first.at.strftime("%F")) "." } }
            }
            div.place {
                @if let Some(place) = finding.place() { p { code { (Escaped(place)) } } }
                @if let Some((source, line)) = finding.source.as_ref().zip(finding.line) { (excerpt(source, line)) }
                @if !finding.flow.is_empty() {
                    ol.flow.quiet aria-label="Code flow" { @for step in &finding.flow { li { code { (Escaped(step)) } } } }
                }
            }
            @if let Some(action) = action { (action) }
        }
    }
}

fn scanners_advice(finding: &Finding) -> Markup {
    html! {
        @if let Some(help) = finding.further_help() {
            p.help.quiet { @for line in help.lines() { (Escaped(line)) "\n" } }
        }
        @if !finding.cwes.is_empty() { p.quiet { (finding.cwes.join(", ")) } }
        @if let Some(link) = &finding.link { p { a href=(link) rel="noreferrer" { (link) } } }
    }
}

/// What stands between backticks is set as code.
pub(crate) fn prose(text: &str) -> Markup {
    let paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in text.split(|letter| paired && letter == '`').enumerate() {
            @if index % 2 == 1 { code { (Escaped(part)) } } @else { (Escaped(part)) }
        }
    }
}

fn excerpt(source: &Excerpt, line: u32) -> Markup {
    let part =
        |range| Escaped(source.text.get::<std::ops::Range<usize>>(range).unwrap_or_default());
    let line = line as usize;
    let span = &source.span;
    let others = |first: usize, lines: &[String]| {
        html! { @for (number, text) in (first..).zip(lines) { span data-line=(number) { (Escaped(text)) } } }
    };
    html! {
        pre {
            (others(line.saturating_sub(source.before.len()), &source.before))
            span.own data-line=(line) {
                (part(0..span.start)) mark { (part(span.clone())) } (part(span.end..source.text.len()))
            }
            (others(line + 1, &source.after))
        }
    }
}

/// What ties the page to its journal and its subject.
pub(crate) fn record(view: &Assessment) -> Markup {
    let mut all = vec![
        ("Assessment", view.id.clone()),
        ("Created", view.created_at.strftime("%F %T UTC").to_string()),
        ("Journal", format!("{} at revision {}", view.head, view.revision)),
    ];
    all.extend(subject_facts(&view.subject));
    all.extend(view.programs.iter().map(|it| ("Role", format!("{}: {}", it.role, it.summary()))));
    all.extend(view.gate.baseline.iter().map(|id| ("Baseline", id.clone())));
    all.extend(view.labels.iter().map(|(name, value)| ("Label", format!("{name}={value}"))));
    facts(all)
}

pub(crate) fn subject_facts(subject: &Subject) -> Vec<(&'static str, String)> {
    let mut facts =
        vec![("Subject", format!("{} ({})", subject.digest, counted(subject.files, "file")))];
    let dirty = if subject.dirty { ", with uncommitted changes" } else { "" };
    facts.extend(subject.commit.iter().map(|commit| ("Commit", format!("{commit}{dirty}"))));
    facts.extend(subject.base.iter().map(|commit| ("Base", commit.clone())));
    facts.extend(subject.targets.iter().map(|path| ("Target", path.clone())));
    facts.extend(subject.exclude.iter().map(|glob| ("Excluded", glob.clone())));
    facts
}

pub(crate) fn facts(facts: Vec<(&str, String)>) -> Markup {
    html! { dl { @for (name, value) in facts { dt { (name) } dd { code { (Escaped(value)) } } } } }
}
