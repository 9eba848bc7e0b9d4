//! The small parts that pages share.

use maud::{Markup, html};
use serde::Serialize;

use crate::{Assessment, Error, Timestamp, report::page::prose, system::new_id, text::Escaped};

pub(super) fn link(id: &str) -> String {
    format!("/assessments/{id}")
}

pub(super) fn encoded(parameters: impl Serialize) -> String {
    serde_html_form::to_string(parameters).unwrap_or_default()
}

/// A link to the same page, with other parameters.
pub(super) fn query(parameters: impl Serialize) -> String {
    format!("?{}", encoded(parameters))
}

pub(super) fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

/// Makes a form apply once, however often it is sent.
pub(super) fn once() -> Markup {
    hidden("idempotency_key", new_id())
}

/// What was typed into a field with one item on each line.
pub(super) fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect()
}

pub(super) fn instant(at: Timestamp) -> String {
    at.strftime("%F %T UTC").to_string()
}

pub(super) fn when(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (instant(at)) } }
}

pub(super) fn alert(error: Option<&Error>) -> Markup {
    html! {
        @if let Some(error) = error {
            section.verdict.FAILED role="alert" {
                p { (prose(&error.to_string())) }
                @if let Some(hint) = error.hint() { p.quiet { (prose(hint)) } }
            }
        }
    }
}

/// A choice among `words`, or of none.
pub(super) fn select(
    label: &str,
    name: &str,
    words: &[impl ToString],
    chosen: Option<impl ToString>,
) -> Markup {
    let chosen = chosen.map(|word| word.to_string());
    let mut words: Vec<_> = words.iter().map(ToString::to_string).collect();
    // A filter that is in force must show, even if the address has one that is not offered.
    words.extend(chosen.clone().filter(|word| !words.contains(word)));
    html! {
        label { (label)
            select name=(name) {
                option value="" { "Any" }
                @for word in &words {
                    option value=(word) selected[chosen.as_ref() == Some(word)] { (Escaped(word)) }
                }
            }
        }
    }
}

pub(super) fn check(label: &str, name: &str, is_checked: bool) -> Markup {
    html! { label.check { input type="checkbox" name=(name) value="true" checked[is_checked]; (label) } }
}

/// The links between the pages of one assessment.
pub(super) fn tabs(view: &Assessment, current: &str) -> Markup {
    html! {
        nav.tabs aria-label="Assessment" {
            @for (name, path) in [("Overview", ""), ("Journal", "/journal"), ("Compare", "/compare")] {
                a href={ (link(&view.id)) (path) } aria-current=[(name == current).then_some("page")] { (name) }
            }
            @if let Some(name) = &view.scope.repository { a href={ "/repositories/" (name) } { "Repository" } }
            code.quiet { (view.id) }
        }
    }
}
