//! Resuming, cancelling, deciding and exporting: the forms, and what answers them.

use maud::{Markup, html};

use super::layout::{link, once, see};
use crate::{
    Assessment, Finding, Format, Permission, Resume, Stage,
    http::{Answer, Form, Permitted},
    ops::{
        Caller,
        assessments::{cancel::CancelAssessment, decide_risk::DecideRisk},
    },
    text::Escaped,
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
                                @for role in stuck { option value=(role.id) { (Escaped(&role.id)) } }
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
                @for format in Format::ALL.iter().filter(|format| **format != Format::Transfer) {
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

pub(super) async fn resume(
    Permitted(caller, _): Permitted<Resume>,
    Form(request): Form<Resume>,
) -> Answer {
    Ok(see(&caller.call(request).await?.id))
}

pub(super) async fn cancel(
    Permitted(caller, _): Permitted<CancelAssessment>,
    Form(request): Form<CancelAssessment>,
) -> Answer {
    Ok(see(&caller.call(request).await?.id))
}

pub(super) async fn decide(
    Permitted(caller, _): Permitted<DecideRisk>,
    Form(mut request): Form<DecideRisk>,
) -> Answer {
    // The form has them all in one field.
    let lines = request.controls.iter().flat_map(|text| text.lines());
    request.controls = lines.filter(|line| !line.trim().is_empty()).map(String::from).collect();
    Ok(see(&caller.call(request).await?.id))
}
