//! Exceptions and acceptances, by expiry.

use maud::{Markup, html};

use super::{
    layout,
    parts::{alert, check, link, query, select, when},
};
use crate::{
    ErrorCode, ListedWaiver, Permission,
    http::{Answer, Params, Permitted},
    ops::{Caller, repositories::waivers::ListWaivers},
    text::Escaped,
};

pub(super) async fn page(
    Permitted(caller, _): Permitted<ListWaivers>,
    Params(asked): Params<ListWaivers>,
) -> Answer {
    let found = match caller.call(asked.clone()).await {
        Err(error) if error.code() != ErrorCode::InvalidRequest => return Err(error.into()),
        found => found,
    };
    let names: Vec<_> = caller.assize.repositories().await?.into_iter().map(|it| it.name).collect();
    let none = if asked.repository.is_some() || asked.within.is_some() {
        "No exception or acceptance matches this filter."
    } else {
        "No registered repository has an exception in its last whole run, or an acceptance in force."
    };
    let content = html! {
        div.heading { h1 { "Waivers" } }
        form.filter {
            (select("Repository", "repository", &names, asked.repository.as_ref()))
            (select("Ending within", "within", &["24h", "7d", "30d"], asked.within.as_ref()))
            (check("Also acceptances that have ended", "ended", asked.ended == Some(true)))
            button { "Filter" }
        }
        (alert(found.as_ref().err()))
        @if let Ok(found) = &found {
            (rows(&caller, &found.waivers, none))
            nav.pages aria-label="Pages" {
                @if asked.cursor.is_some() { a.button href=(query(ListWaivers { cursor: None, ..asked.clone() })) { "First" } }
                @if found.cursor.is_some() { a.button href=(query(ListWaivers { cursor: found.cursor.clone(), ..asked.clone() })) { "Next" } }
            }
        }
    };
    Ok(layout::form_page("Waivers", found.as_ref().err(), content))
}

pub(super) fn rows(caller: &Caller, waivers: &[ListedWaiver], none: &str) -> Markup {
    html! {
        @if waivers.is_empty() {
            p.card.quiet { (none) }
        } @else {
            ul #waiver-rows.rows data-list {
                @for (index, waiver) in waivers.iter().enumerate() { (row(caller, index, waiver)) }
            }
        }
    }
}

fn row(caller: &Caller, index: usize, waiver: &ListedWaiver) -> Markup {
    let assessment = link(&waiver.assessment);
    let (id, address) = match &waiver.finding {
        Some(finding) => {
            (format!("{}-{finding}", waiver.assessment), format!("{assessment}/findings/{finding}"))
        }
        None => (format!("exception-{index}"), assessment.clone()),
    };
    let withdrawable =
        waiver.finding.as_ref().filter(|_| !waiver.ended && caller.assize.may(Permission::Risk));
    html! {
        li id=(id) {
            span.badge.GAP[waiver.ended] { (waiver.word()) }
            div {
                a.name href=(address) { (Escaped(&waiver.repository)) ": " (Escaped(waiver.subject())) }
                p {
                    "Until " (when(waiver.expires))
                    @if !waiver.by.is_empty() { ", by " (Escaped(waiver.by.join(" and "))) }
                    ": " (Escaped(&waiver.reason))
                }
                @for control in &waiver.controls { p.quiet { "Control: " (Escaped(control)) } }
                @if let Some(it) = &waiver.withdrawn { p.quiet { "Withdrawn by " (Escaped(&it.by)) ": " (Escaped(&it.reason)) } }
            }
            @if let Some(finding) = withdrawable { a.button href={ (assessment) "/withdraw/" (finding) } { "Withdraw…" } }
        }
    }
}
