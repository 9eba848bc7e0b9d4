//! An assessment's journal, its state at any revision, and its verification.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    layout::{self, query, when},
    timeline,
};
use crate::{
    Timestamp, Verification,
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
    at: Option<u64>,
    verify: Option<bool>,
}

pub(super) async fn page(
    Permitted(caller, _): Permitted<ListEntries>,
    Params(mut asked): Params<Asked>,
) -> Answer {
    let view = caller.call(GetAssessment { id: asked.id.clone(), at: asked.at }).await?;
    let id = view.id.clone();
    let before = asked.at.map(|at| at.saturating_sub(1).to_string());
    let log = caller
        .call(ListEntries { id: id.clone(), cursor: asked.cursor.clone(), limit: None })
        .await?;
    let chosen =
        caller.call(ListEntries { id: id.clone(), cursor: before, limit: Some(1) }).await?;
    let then = asked.at.and(chosen.entries.first()).map_or_else(Timestamp::now, |entry| entry.at);
    let verified = match asked.verify.take() {
        Some(true) => Some(caller.call(VerifyAssessment { id }).await?),
        _ => None,
    };
    let content = html! {
        (layout::tabs(&view, "Journal"))
        form.filter {
            label { "State at revision" input type="number" name="at" min="1" value=(view.revision); }
            button { "Show" }
            a.button href=(query(Asked { verify: Some(true), ..asked.clone() })) { "Verify the journal" }
        }
        @if let Some(result) = &verified { (verification(result)) }
        (page::verdict(&view))
        @if asked.at.is_some() { (timeline::picture(&view, then)) (page::coverage(&view)) }
        div.card.scroll { table {
            thead { tr { @for name in ["Revision", "Time", "Entry", "Actor", "Digest"] { th { (name) } } } }
            tbody {
                @for entry in &log.entries {
                    tr aria-current=[(asked.at == Some(entry.revision)).then_some("true")] {
                        td { a href=(query(Asked { at: Some(entry.revision), ..asked.clone() })) { (entry.revision) } }
                        td { (when(entry.at)) }
                        td { b { (entry.kind) } " " span.quiet { (Escaped(&entry.summary)) } }
                        td.whole { (Escaped(&entry.actor)) }
                        td.whole { code.quiet title=(entry.digest) { (format!("{:.10}", entry.digest)) } }
                    }
                }
            }
        } }
        nav.pages aria-label="Pages" {
            @if asked.cursor.is_some() { a.button href=(query(Asked { cursor: None, ..asked.clone() })) { "First" } }
            @if log.cursor.is_some() { a.button href=(query(Asked { cursor: log.cursor, ..asked })) { "Next" } }
        }
    };
    Ok(layout::page(Some(&caller), "Journal", content))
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
