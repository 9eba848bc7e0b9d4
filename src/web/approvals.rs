//! Agents' requests that wait for approval.

use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout,
    parts::{alert, once, when},
};
use crate::{
    Error, Permission,
    authority::Code,
    effects::Pending,
    http::{Answer, Form, Params, Permitted},
    ops::{
        Caller,
        leases::{approvals::ListApprovals, approve::Approve, deny::Deny, show::GetLease},
    },
    report::page::prose,
    text::Escaped,
};

pub(super) async fn page(Permitted(caller, _): Permitted<ListApprovals>) -> Answer {
    let pending = caller.call(ListApprovals {}).await?.pending;
    let answers = caller.assize.may(Permission::Risk);
    let content = html! {
        div.heading { h1 { "Approvals" } }
        section #requests data-live data-poll data-list {
            @for request in &pending {
                @let receipt = &request.receipt;
                (card(request, answers.then(|| html! {
                    a.button.primary.last href={ "/approvals/" (receipt.lease) "/" (receipt.id) } { "Answer…" }
                })))
            }
            @if pending.is_empty() { p #none.card.quiet { "No request waits for approval." } }
        }
    };
    Ok(layout::page("Approvals", content))
}

fn asks(Pending { receipt, .. }: &Pending) -> String {
    format!("{} to do {} on {}", receipt.agent, receipt.action, receipt.service)
}

fn card(request: &Pending, action: Option<Markup>) -> Markup {
    let Pending { receipt, objective, reason, allows, context, at, .. } = request;
    let fields: Vec<_> =
        context.iter().filter_map(|context| context.as_object()).flatten().collect();
    let why = match receipt.code {
        Code::AuthorityDeltaRequired => "This goes beyond what its lease ties the action to",
        _ => "Its lease wants a person to approve this",
    };
    html! {
        article.finding id={ "request-" (receipt.id) } {
            h3.actions {
                span {
                    "Agent " (Escaped(&receipt.agent)) " asks to do " code { (Escaped(&receipt.action)) } " on "
                    code { (Escaped(&receipt.service)) } " " span.quiet { (when(*at)) }
                }
                @if let Some(action) = action { (action) }
            }
            div.account {
                @if context.is_none() { p.quiet { "The details are shown only to those who may answer." } }
                @else if !fields.is_empty() { p { "With these details, which the agent wrote:" } }
                @for (name, value) in fields { p { code { b { (Escaped(name)) ": " } (Escaped(value)) } } }
                p { (why) @if let Some(reason) = reason { ": " (prose(reason)) } @else { "." } }
            }
            div.place.quiet {
                p { "Its task: " (Escaped(objective)) }
                @for sentence in allows { p { (prose(sentence)) } }
                p { "Mission " (Escaped(&receipt.mission)) ", lease " a href={ "/leases/" (receipt.lease) } { code { (receipt.lease) } } }
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Typed {
    lease: String,
    receipt: String,
    #[serde(default)]
    approve: bool,
    reason: Option<String>,
    idempotency_key: Option<String>,
}

impl Typed {
    async fn request(&self, caller: &Caller) -> crate::Result<Option<Pending>> {
        let lease = caller.call(GetLease { lease: self.lease.clone() }).await?;
        Ok(lease.pending.into_iter().find(|request| request.receipt.id == self.receipt))
    }
}

pub(super) async fn ask(
    Permitted(caller, _): Permitted<Approve>,
    Params(typed): Params<Typed>,
) -> Answer {
    form(&caller, &typed, None).await
}

pub(super) async fn answer(
    Permitted(caller, _): Permitted<Approve>,
    Form(typed): Form<Typed>,
) -> Answer {
    // Someone else has answered, or this form has been sent before.
    let Some(request) = typed.request(&caller).await? else {
        let notice = "That request has been answered already, or has ended. Nothing more was done.";
        return Ok(layout::done(notice.into(), "/approvals".into()));
    };
    let (lease, receipt) = (typed.lease.clone(), typed.receipt.clone());
    let idempotency_key = typed.idempotency_key.clone();
    let (answered, notice) = if typed.approve {
        let approve = Approve { lease, receipt, expires: None, idempotency_key };
        (
            caller.call(approve).await,
            format!("You allowed {} once, within 15 minutes.", asks(&request)),
        )
    } else {
        let deny = Deny { lease, receipt, reason: typed.reason.clone(), idempotency_key };
        (caller.call(deny).await, format!("You turned down the request of {}.", asks(&request)))
    };
    match answered {
        Ok(_) => Ok(layout::done(notice, "/approvals".into())),
        Err(error) => form(&caller, &typed, Some(caller.explain(error).await)).await,
    }
}

async fn form(caller: &Caller, typed: &Typed, error: Option<Error>) -> Answer {
    let back = html! { a.button href="/approvals" { "Back to the requests" } };
    let content = html! {
        div.heading { h1 { "Answer a request" } }
        (alert(error.as_ref()))
        @if let Some(request) = typed.request(caller).await? {
            (card(&request, None))
            form.card.stack method="post" autocomplete="off" {
                p { b { "Both answers are final." } " An approval lets exactly this request through once, within 15 minutes. A request that is turned down is denied for as long as the lease lasts." }
                label { "If you turn it down, what the agent is told" input name="reason" maxlength="200" value=[&typed.reason]; }
                (once())
                // Enter in the field presses the first button.
                button disabled hidden {}
                div.actions {
                    button.primary name="approve" value="true" { "Approve one use" }
                    button.danger { "Turn it down" }
                    (back)
                }
            }
        } @else {
            div.card.stack { p { "This request has been answered, or has ended." } div.actions { (back) } }
        }
    };
    Ok(layout::form_page("Answer a request", error.as_ref(), content))
}
