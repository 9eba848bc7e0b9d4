//! The list of assessments.

use maud::{Markup, html};

use super::{
    layout,
    parts::{check, encoded, link, query, select, when},
};
use crate::{
    Listed, Permission, Query, Status, Verdict,
    http::{Answer, Params, Permitted},
    report::{
        page::{badge, tags},
        view::REPOSITORY_LABEL,
    },
    text::Escaped,
};

pub(super) async fn page(
    Permitted(caller, _): Permitted<Query>,
    Params(asked): Params<Query>,
) -> Answer {
    let listing = caller.call(asked.clone()).await?;
    let names: Vec<_> = caller.assize.repositories().await?.into_iter().map(|it| it.name).collect();
    let is_filtered = !encoded(&asked).is_empty();
    let none = if is_filtered {
        "No assessment matches this filter."
    } else {
        "Nothing has been assessed yet."
    };
    let content = html! {
        div.heading {
            h1 { "Assessments" }
            @if caller.assize.may(Permission::Start) { a.button.primary href="/start" { "Start an assessment" } }
        }
        form.filter {
            (select("Repository", "repository", &names, asked.repository.as_ref()))
            (select("Verdict", "verdict", Verdict::ALL, asked.verdict))
            (select("State", "state", &Status::ALL[1..], asked.state))
            (check("Interrupted", "interrupted", asked.interrupted))
            button { "Filter" }
        }
        section #list data-live data-poll {
            (rows(&listing.assessments, none))
            nav #pages.pages aria-label="Pages" {
                @if asked.cursor.is_some() { a #newest.button href=(query(Query { cursor: None, ..asked.clone() })) { "Newest" } }
                @if listing.cursor.is_some() { a #older.button href=(query(Query { cursor: listing.cursor, ..asked })) { "Older" } }
            }
        }
    };
    Ok(layout::page("Assessments", content))
}

pub(super) fn rows(assessments: &[Listed], none: &str) -> Markup {
    html! {
        @if assessments.is_empty() {
            p.card.quiet { (none) }
        } @else {
            ul #rows.rows.assessments data-list { @for row in assessments { (line(row)) } }
        }
    }
}

fn line(row: &Listed) -> Markup {
    let mut words = row.scope.tags(row.waits_for);
    if row.interrupted {
        words.push("interrupted".into());
    }
    if row.updated {
        words.push("program updated".into());
    }
    let labels = row.labels.iter().filter(|(name, _)| *name != REPOSITORY_LABEL);
    words.extend(labels.map(|(name, value)| format!("{name}={value}")));
    html! {
        li id={ "assessment-" (row.id) } {
            (badge(row.verdict.map_or(row.state.name(), Verdict::name)))
            div {
                a.name href=(link(&row.id)) { (Escaped(&row.name)) }
                @if let Some(commit) = &row.commit { " " code.quiet { (Escaped(format!("{commit:.10}"))) } }
                " " (tags(words))
            }
            span.quiet { (when(row.created_at)) }
        }
    }
}
