//! An assessment's journal, and its verification.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    layout,
    parts::{link, query, tabs, when},
};
use crate::{
    Verification,
    http::{Answer, Params, Permitted},
    ops::{
        assessments::{log::ListEntries, status::GetAssessment},
        audit::verify::VerifyAssessment,
    },
    report::page,
    text::Escaped,
};

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Asked {
    #[serde(skip_serializing)]
    id: String,
    cursor: Option<String>,
    verify: Option<bool>,
}

pub(super) async fn page(
    Permitted(caller, _): Permitted<ListEntries>,
    Params(mut asked): Params<Asked>,
) -> Answer {
    let view = caller.call(GetAssessment { id: asked.id.clone(), at: None }).await?;
    let id = view.id.clone();
    let log = caller
        .call(ListEntries { id: id.clone(), cursor: asked.cursor.clone(), limit: None })
        .await?;
    let verified = match asked.verify.take() {
        Some(true) => Some(caller.call(VerifyAssessment { id, require: None }).await?),
        _ => None,
    };
    let address = link(&view.id);
    let content = html! {
        (tabs(&view, "Journal"))
        (page::verdict(&view))
        form.filter action=(address) {
            label { "State at revision" input type="number" name="at" min="1" max=(view.revision) value=(view.revision); }
            button { "Show" }
            a.button href=(query(Asked { verify: Some(true), ..asked.clone() })) { "Verify the journal" }
        }
        @if let Some(result) = &verified { (verification(result)) }
        ol.rows.journal aria-label="Entries" {
            @for entry in &log.entries {
                li {
                    a href={ (address) "?at=" (entry.revision) } aria-label={ "Revision " (entry.revision) } { (entry.revision) }
                    div { b { (entry.kind) } " " (Escaped(&entry.summary)) }
                    span.quiet {
                        (Escaped(&entry.actor)) " " (when(entry.at)) " "
                        code title=(entry.digest) { (format!("{:.10}", entry.digest)) }
                    }
                }
            }
        }
        nav.pages aria-label="Pages" {
            @if asked.cursor.is_some() { a.button href=(query(Asked { cursor: None, ..asked.clone() })) { "First" } }
            @if log.cursor.is_some() { a.button href=(query(Asked { cursor: log.cursor, ..asked })) { "Next" } }
        }
    };
    Ok(layout::page("Journal", content))
}

fn verification(result: &Verification) -> Markup {
    html! {
        section.verdict.SATISFIED[result.valid].FAILED[!result.valid] role="status" {
            p {
                strong { @if result.valid { "VALID" } @else { "NOT VALID" } }
                " Replay found " (result.entries) " sound entries"
                @if let Some(verdict) = result.verdict { ", and they give the verdict " (verdict) }
                "."
            }
            @for fault in &result.faults {
                p { @if let Some(revision) = fault.revision { "Entry " (revision) ": " } (Escaped(&fault.message)) }
            }
            p.quiet { "Only a checkpoint that is kept elsewhere shows a cut tail or a history rewritten whole." }
        }
    }
}
