//! Task leases: all of them, and one with every decision.

use maud::html;

use super::{
    layout,
    parts::{check, query, when},
};
use crate::{
    authority::{LeaseQuery, Ruling},
    effects::{Lease, LeaseEntry},
    http::{Answer, Params, Permitted},
    ops::leases::{log::LeaseLog, show::GetLease},
    report::page,
    text::Escaped,
};

pub(super) async fn all(
    Permitted(caller, _): Permitted<LeaseQuery>,
    Params(asked): Params<LeaseQuery>,
) -> Answer {
    let found = caller.call(asked.clone()).await?;
    let content = html! {
        div.heading { h1 { "Leases" } }
        form.filter {
            label.grow { "Agent" input name="agent" value=[&asked.agent]; }
            (check("Only those that have not ended", "active", asked.active))
            button { "Filter" }
        }
        @if found.leases.is_empty() {
            p.card.quiet {
                @if asked.active || asked.agent.is_some() { "No lease matches this filter." }
                @else { "There is no lease. " code { "assize lease create FILE" } " makes one." }
            }
        } @else {
            ul.rows {
                @for lease in &found.leases {
                    li {
                        span.badge.SATISFIED[lease.ended.is_none()] { (lease.word()) }
                        div {
                            a.name href={ "/leases/" (lease.id) } { (Escaped(&lease.agent)) ": " (Escaped(&lease.mission)) }
                            p { (Escaped(&lease.objective)) }
                            @if lease.pending > 0 { p { a href="/approvals" { (lease.pending) " waiting for approval" } } }
                        }
                        span.quiet { (when(lease.created_at)) }
                    }
                }
            }
        }
        nav.pages aria-label="Pages" {
            @if found.cursor.is_some() { a.button href=(query(LeaseQuery { cursor: found.cursor, ..asked })) { "Older" } }
        }
    };
    Ok(layout::page("Leases", content))
}

pub(super) async fn one(
    Permitted(caller, _): Permitted<LeaseLog>,
    Params(asked): Params<LeaseLog>,
) -> Answer {
    let lease = caller.call(GetLease { lease: asked.lease.clone() }).await?;
    let log = caller.call(asked).await?;
    let text =
        |pointer| lease.terms.pointer(pointer).and_then(|it| it.as_str()).unwrap_or_default();
    let mut facts = vec![
        ("State", Lease::word(lease.ended).to_owned()),
        ("Task", text("/mission/objective").into()),
        ("Reserved", lease.spent.clone()),
    ];
    facts.extend(
        lease.facts.iter().map(|fact| ("Fact", format!("{} is {}", fact.fact_id, fact.value))),
    );
    let content = html! {
        div.heading { h1 { "The lease of " (Escaped(text("/mission/agent/id"))) } code { (lease.id) } }
        (page::facts(facts))
        h2 { "Journal" }
        ul.rows {
            @for LeaseEntry { entry, decision } in &log.entries {
                @let ruling = decision.as_ref().map(|it| it.decision);
                li {
                    span.badge.SATISFIED[ruling == Some(Ruling::Allow)].FAILED[ruling == Some(Ruling::Deny)]
                        .GAP[ruling == Some(Ruling::RequireApproval)] { (entry.kind.replace('_', " ")) }
                    div {
                        p { (Escaped(&entry.summary)) }
                        @if let Some(decision) = decision {
                            @if let Some(context) = &decision.context { p { code { (Escaped(context)) } } }
                            @if let Some(reason) = &decision.reason { p.quiet { (page::prose(reason)) } }
                        }
                    }
                    span.quiet { (Escaped(&entry.actor)) ", " (when(entry.at)) }
                }
            }
        }
        nav.pages aria-label="Pages" {
            @if let Some(cursor) = &log.cursor { a.button href={ "?cursor=" (cursor) } { "Later entries" } }
        }
    };
    Ok(layout::page("Lease", content))
}
