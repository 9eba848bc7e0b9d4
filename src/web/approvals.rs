//! Agents' requests that wait for approval.

use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};

use super::layout::{self, once, when};
use crate::{
    Permission,
    effects::Pending,
    http::{Answer, Form, Permitted},
    ops::leases::{approvals::ListApprovals, approve::Approve},
    text::Escaped,
};

pub(super) async fn page(Permitted(caller, _): Permitted<ListApprovals>) -> Answer {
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
                (Escaped(&receipt.agent)) " asks for " code { (Escaped(&receipt.service)) " " (Escaped(&receipt.action)) }
                " " span.quiet { (when(*at)) }
            }
            div.account {
                p { code { (receipt.code) } @if let Some(reason) = reason { ": " (Escaped(reason)) } }
                p.quiet { "Mission " (Escaped(&receipt.mission)) ": " (Escaped(objective)) }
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
            div.place { @for (name, value) in fields { p { code { b { (Escaped(name)) ": " } (Escaped(value)) } } } }
        }
    }
}

pub(super) async fn approve(
    Permitted(caller, _): Permitted<Approve>,
    Form(request): Form<Approve>,
) -> Answer {
    caller.call(request).await?;
    Ok(Redirect::to("/approvals").into_response())
}
