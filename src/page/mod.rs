//! The parts of an assessment as HTML. maud escapes markup, and [`Plain`] what reorders text.

use maud::{Markup, html};

use crate::{Assessment, Finding, Plain, Verdict};

pub(crate) const STYLE: &str = include_str!("style.css");

/// A word in the colour that `style.css` gives it.
pub(crate) fn badge(word: &str) -> Markup {
    html! { span class={ "badge " (word) } { (word) } }
}

pub(crate) fn verdict(view: &Assessment) -> Markup {
    let word = view.verdict.map_or(view.state.name(), Verdict::name);
    html! {
        header class={ "verdict " (word) } {
            h1 { (Plain(&view.subject.name)) }
            p { strong { (word) } " " (view.reason()) }
            @for blocker in &view.blockers { p.quiet { (Plain(blocker)) } }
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
                        code { (Plain(&coverage.obligation)) }
                        @for gap in &coverage.gaps { p { (Plain(gap)) } }
                        @for note in &coverage.notes { p.quiet { (Plain(note)) } }
                    }
                }
            }
            @for (policy, why) in &view.not_applicable {
                li.quiet { span.badge { "NOT RUN" } div { code { (Plain(policy)) } p { (Plain(why)) } } }
            }
        }
    }
}

pub(crate) fn finding(finding: &Finding) -> Markup {
    html! {
        article.finding.blocking[finding.blocking] id=(finding.id) {
            h3 {
                @if let Some(severity) = finding.severity { (badge(severity.name())) " " }
                (Plain(finding.name()))
                " " span.quiet { (Plain(finding.standing())) }
            }
            @if let Some(place) = finding.place() { p { code { (Plain(place)) } } }
            p { (Plain(finding.text())) }
            @if let Some(why) = finding.why { p.quiet { (why) } }
            @if let Some(fix) = finding.fix { p.quiet { b { "Fix: " } (fix) } }
        }
    }
}

/// What ties the page to its journal and its subject.
pub(crate) fn record(view: &Assessment) -> Markup {
    let subject = &view.subject;
    let mut facts = vec![
        ("Assessment", view.id.clone()),
        ("Created", view.created_at.strftime("%F %T UTC").to_string()),
        ("Journal", format!("{} at revision {}", view.head, view.revision)),
        ("Subject", format!("{} ({} files)", subject.digest, subject.files)),
    ];
    let dirty = if subject.dirty { ", with uncommitted changes" } else { "" };
    facts.extend(subject.commit.iter().map(|commit| ("Commit", format!("{commit}{dirty}"))));
    facts.extend(subject.base.iter().map(|commit| ("Base", commit.clone())));
    facts.extend(subject.targets.iter().map(|path| ("Target", path.clone())));
    facts.extend(subject.exclude.iter().map(|glob| ("Excluded", glob.clone())));
    facts.extend(view.labels.iter().map(|(name, value)| ("Label", format!("{name}={value}"))));
    html! { dl { @for (name, value) in facts { dt { (name) } dd { code { (Plain(value)) } } } } }
}
