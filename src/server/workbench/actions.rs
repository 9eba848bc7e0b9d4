//! Resuming, cancelling, deciding and exporting: the forms, and what answers them.

use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{link, once, see};
use crate::{
    Assessment, Finding, Format, Permission, Plain, Result, Stage,
    remote::{
        Caller,
        control::{CancelAssessment, Choice, DecideRisk, ResumeAssessment},
    },
    server::incoming::Incoming,
};

/// What this caller can do about the assessment as it stands.
pub(super) fn offered(caller: &Caller, view: &Assessment) -> Markup {
    let may = |permission| caller.assize.may(permission);
    let open = !view.is_final() && !view.cancel_requested;
    let last_failed = |role: &str| {
        view.attempts
            .iter()
            .rfind(|attempt| attempt.role == role)
            .is_some_and(|last| last.cause.is_some())
    };
    let stuck =
        view.roles.iter().filter(|role| role.state != Stage::Skipped && last_failed(&role.id));
    let stuck: Vec<_> = stuck.collect();
    html! {
        div.actions {
            @if open && may(Permission::Resume) && !stuck.is_empty() {
                details #resume {
                    summary.button.primary { "Resume…" }
                    form.card method="post" action={ (link(&view.id)) "/resume" } {
                        p { "Finished work is kept. Only what failed runs again." }
                        label { "Give up a role, as a gap"
                            select name="skip" {
                                option value="" { "None" }
                                @for role in stuck { option value=(role.id) { (Plain(&role.id)) } }
                            }
                        }
                        @if view.budget.is_some() && may(Permission::Admin) {
                            label { "Tokens to add" input type="number" name="add_tokens" min="0"; }
                        }
                        label { "Reason" input name="reason"; }
                        (once())
                        button.primary { "Resume" }
                    }
                }
            }
            @if open && may(Permission::Cancel) {
                details #cancel {
                    summary.button { "Cancel…" }
                    form.card method="post" action={ (link(&view.id)) "/cancel" } {
                        p { "This is final: it will have no verdict, and cannot be resumed." }
                        label { "Reason" input name="reason"; }
                        (once())
                        button.danger { "Cancel the assessment" }
                    }
                }
            }
            @if view.verdict.is_some() && may(Permission::Export) {
                span.quiet { "Export" }
                @for format in Format::ALL {
                    a.button href={ "/v1" (link(&view.id)) "/export?format=" (format) } download { (format) }
                }
            }
        }
    }
}

/// A second approver finds the first one's terms filled in.
pub(super) fn decision(id: &str, finding: &Finding) -> Markup {
    let first = finding.approval.as_ref();
    html! {
        details {
            summary.button.primary { "Decide…" }
            form.fields method="post" action={ (link(id)) "/decisions" } {
                input type="hidden" name="finding" value=(finding.id);
                label { "Reason" input name="reason" required; }
                label { "If accepted, until"
                    input name="expires" value=[first.map(|terms| terms.expires)] placeholder="7d, or a date";
                }
                label.wide { "If accepted, the compensating controls, one on a line"
                    textarea name="controls" rows="2" { @if let Some(terms) = first { (terms.controls.join("\n")) } }
                }
                (once())
                // Enter in a field presses the first button, and either decision is final.
                button disabled hidden {}
                div.wide.actions {
                    button name="decision" value="deny" { "Deny" }
                    button.danger name="decision" value="accept" { "Accept the risk" }
                }
            }
        }
    }
}

pub(super) async fn resume(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    #[derive(Deserialize)]
    struct Form {
        id: String,
        skip: Option<String>,
        #[serde(default)]
        add_tokens: u64,
        reason: Option<String>,
        idempotency_key: Option<String>,
    }
    let Form { id, skip, add_tokens, reason, idempotency_key } = incoming.form().await?;
    let skip = skip.into_iter().collect();
    let resume =
        ResumeAssessment { id, skip, add_tokens, reason, idempotency_key, ..Default::default() };
    Ok(see(&caller.call(resume).await?.id))
}

pub(super) async fn cancel(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    Ok(see(&caller.call(incoming.form::<CancelAssessment>().await?).await?.id))
}

pub(super) async fn decide(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    #[derive(Deserialize)]
    struct Form {
        id: String,
        finding: String,
        decision: Choice,
        reason: String,
        expires: Option<String>,
        #[serde(default)]
        controls: String,
        idempotency_key: Option<String>,
    }
    let Form { id, finding, decision, reason, expires, controls, idempotency_key } =
        incoming.form().await?;
    let controls =
        controls.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect();
    let expect_revision = None;
    let decide = DecideRisk {
        id,
        finding,
        decision,
        reason,
        expires,
        controls,
        expect_revision,
        idempotency_key,
    };
    Ok(see(&caller.call(decide).await?.id))
}
