//! The list of assessments.

use axum::response::Response;
use maud::{Markup, html};

use super::layout::{self, link, query, select, when};
use crate::{
    Listed, Permission, Plain, Result, Status, Verdict,
    page::badge,
    remote::{Caller, read::ListAssessments},
    server::incoming::Incoming,
    service::REPOSITORY_LABEL,
};

pub(super) async fn page(caller: Caller, incoming: Incoming) -> Result<Response> {
    let mut asked: ListAssessments = incoming.parameters()?;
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
                input type="checkbox" name="interrupted" value="true" checked[asked.interrupted == Some(true)];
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
                a href=(link(&row.id)) { (Plain(&row.name)) }
                @if let Some(commit) = &row.commit { " " code.quiet { (Plain(format!("{commit:.10}"))) } }
                @if row.interrupted { " " span.tag { "interrupted" } }
                @for (name, value) in row.labels.iter().filter(|(name, _)| *name != REPOSITORY_LABEL) {
                    " " span.tag { (Plain(name)) "=" (Plain(value)) }
                }
            }
            span.quiet { (when(row.created_at)) }
        }
    }
}
