//! The list of assessments.

use maud::{Markup, html};

use super::layout::{self, link, query, select, when};
use crate::{
    Listed, Permission, Query, Status, Verdict,
    http::{Answer, Params, Permitted},
    report::{page::badge, view::REPOSITORY_LABEL},
    text::Escaped,
};

pub(super) async fn page(
    Permitted(caller, _): Permitted<Query>,
    Params(mut asked): Params<Query>,
) -> Answer {
    let listing = caller.call(asked.clone()).await?;
    let names: Vec<_> = caller.assize.repositories().await?.into_iter().map(|it| it.name).collect();
    asked.cursor = listing.cursor;
    let content = html! {
        div.heading {
            h1 { "Assessments" }
            @if caller.assize.may(Permission::Start) { a.button.primary href="/start" { "Start an assessment" } }
        }
        form.filter {
            (select("Repository", "repository", &names, asked.repository.as_ref()))
            (select("State", "state", &Status::ALL[1..], asked.state))
            label.check {
                input type="checkbox" name="interrupted" value="true" checked[asked.interrupted];
                "Interrupted"
            }
            button { "Filter" }
        }
        section #list data-live data-poll {
            @if listing.assessments.is_empty() {
                p.card.quiet { "There are none." }
            } @else {
                ul.rows.assessments { @for row in &listing.assessments { (line(row)) } }
            }
            @if asked.cursor.is_some() { a.button href=(query(&asked)) { "Older" } }
        }
    };
    Ok(layout::page(Some(&caller), "Assessments", content))
}

fn line(row: &Listed) -> Markup {
    html! {
        li {
            (badge(row.verdict.map_or(row.state.name(), Verdict::name)))
            div {
                a href=(link(&row.id)) { (Escaped(&row.name)) }
                @if let Some(commit) = &row.commit { " " code.quiet { (Escaped(format!("{commit:.10}"))) } }
                @if row.interrupted { " " span.tag { "interrupted" } }
                @if row.updated { " " span.tag { "program updated" } }
                @for (name, value) in row.labels.iter().filter(|(name, _)| *name != REPOSITORY_LABEL) {
                    " " span.tag { (Escaped(name)) "=" (Escaped(value)) }
                }
            }
            span.quiet { (when(row.created_at)) }
        }
    }
}
