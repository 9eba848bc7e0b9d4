//! Agents' requests that wait for approval.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use super::layout::{self, once, when};
use crate::{
    Permission, Plain, Result,
    authority::Pending,
    remote::{
        Caller,
        leases::{Approve, ListApprovals},
    },
    server::incoming::Incoming,
};

pub(super) async fn page(caller: Caller, _: Incoming) -> Result<Response> {
    let pending = caller.call(ListApprovals {}).await?.pending;
    // It is not live, so that no button moves under someone who is about to press it.
    let content = html! {
        div.heading { h1 { "Approvals" } a.button href="/approvals" { "Refresh" } }
        @for request in &pending { (card(request, caller.assize.may(Permission::Risk))) }
        @if pending.is_empty() { p.card.quiet { "No request waits for approval." } }
    };
    Ok(layout::page(Some(&caller), "Approvals", content))
}

fn card(Pending { receipt, objective, reason, context, at }: &Pending, decides: bool) -> Markup {
    let fields = context.iter().filter_map(|context| context.as_object()).flatten();
    html! {
        article.finding {
            h3 {
                (Plain(&receipt.agent)) " asks for " code { (Plain(&receipt.service)) " " (Plain(&receipt.action)) }
                " " span.quiet { (when(*at)) }
            }
            div.account {
                p { code { (receipt.code) } @if let Some(reason) = reason { ": " (Plain(reason)) } }
                p.quiet { "Mission " (Plain(&receipt.mission)) ": " (Plain(objective)) }
                p.quiet { "Lease " code { (receipt.lease) } }
                @if decides {
                    form method="post" action="/approvals" {
                        input type="hidden" name="lease" value=(receipt.lease);
                        input type="hidden" name="receipt" value=(receipt.id);
                        (once())
                        button.primary { "Approve one use" } " " span.quiet { "within 15 minutes" }
                    }
                }
            }
            div.place { @for (name, value) in fields { p { code { b { (Plain(name)) ": " } (Plain(value)) } } } }
        }
    }
}

pub(super) async fn approve(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    caller.call(incoming.form::<Approve>().await?).await?;
    Ok(Redirect::to("/approvals").into_response())
}
