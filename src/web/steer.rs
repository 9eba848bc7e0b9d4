//! Resuming and cancelling. Each form carries the revision that it showed.

use maud::{Markup, html};
use serde::Deserialize;

use super::{
    assessment::failures,
    layout,
    parts::{alert, hidden, link, once, tabs},
};
use crate::{
    Assessment, Attempt, Awaited, Error, ErrorCode, Permission, Result, Resume, Stage, Status,
    http::{Answer, Form, Params, Permitted},
    ops::{
        Caller,
        assessments::{cancel::CancelAssessment, status::GetAssessment},
    },
    report::page,
    text::Escaped,
};

/// Both forms, as they were filled in.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Typed {
    id: String,
    seen_revision: u64,
    reason: Option<String>,
    skip: Option<String>,
    /// The box that says what giving a role up means.
    understood: bool,
    add_tokens: Option<String>,
    idempotency_key: Option<String>,
}

/// The last attempt of each role that has failed, and has not been given up.
pub(super) fn stuck(view: &Assessment) -> Vec<&Attempt> {
    let open =
        view.roles.iter().filter(|it| !matches!(it.state, Stage::Skipped | Stage::Completed));
    let last_failure = |role: &crate::Role| {
        let mut own = view.attempts.iter().rev().filter(|attempt| attempt.role == role.id);
        // Other units of a role may have finished since.
        let last = own.find(|attempt| attempt.cause.is_some() || role.state != Stage::Failed);
        last.filter(|attempt| attempt.cause.is_some())
    };
    open.filter_map(last_failure).collect()
}

pub(super) fn can_cancel(view: &Assessment) -> bool {
    !view.is_final() && !view.cancel_requested
}

pub(super) fn can_resume(view: &Assessment) -> bool {
    let is_held_up = view.waits_for == Some(Awaited::Person) && view.under_review.is_empty();
    can_cancel(view) && !view.handed_over && (is_held_up || !stuck(view).is_empty())
}

pub(super) async fn ask_resume(
    Permitted(caller, _): Permitted<Resume>,
    Params(Typed { id, .. }): Params<Typed>,
) -> Answer {
    resume_form(&caller, Typed { id, ..Typed::default() }, None).await
}

pub(super) async fn resume(
    Permitted(caller, _): Permitted<Resume>,
    Form(typed): Form<Typed>,
) -> Answer {
    let resumed = async { caller.call(typed.as_resume()?).await };
    match resumed.await {
        Ok(view) => {
            let given_up = typed.skip.map(|role| format!(", and gave up the role {role} as a gap"));
            let notice =
                format!("You resumed {}{}.", view.subject.name, given_up.unwrap_or_default());
            Ok(layout::done(notice, link(&view.id)))
        }
        Err(error) => resume_form(&caller, typed, Some(caller.explain(error).await)).await,
    }
}

impl Typed {
    fn as_resume(&self) -> Result<Resume> {
        if self.skip.is_some() && !self.understood {
            return Err(Error::invalid("giving a role up is final, so tick the box to confirm it"));
        }
        let tokens = self.add_tokens.as_deref().map_or(Ok(0), |text| text.trim().parse());
        let mut resume = Resume::default();
        resume.id = self.id.clone();
        resume.skip = self.skip.iter().cloned().collect();
        resume.add_tokens =
            tokens.map_err(|_| Error::invalid("the tokens to add are no number"))?;
        resume.reason = self.reason.clone();
        resume.seen_revision = Some(self.seen_revision);
        resume.idempotency_key = self.idempotency_key.clone();
        Ok(resume)
    }
}

async fn resume_form(caller: &Caller, mut typed: Typed, error: Option<Error>) -> Answer {
    let view = caller.call(GetAssessment { id: typed.id.clone(), at: None }).await?;
    // A choice that was made on another state must be made again.
    if error.as_ref().is_some_and(|error| error.code() == ErrorCode::Conflict) {
        typed.skip = None;
    }
    let stuck = stuck(&view);
    let fields = html! {
        p { "Finished work is kept. Only what failed runs again." }
        @if !stuck.is_empty() {
            label { "Give up a role"
                select name="skip" {
                    option value="" { "None: try them all again" }
                    @for Attempt { role, id, .. } in &stuck {
                        option value=(role) selected[typed.skip.as_ref() == Some(role)] { (Escaped(role)) ", which failed in attempt " (id) }
                    }
                }
            }
            label.check {
                input type="checkbox" name="understood" value="true";
                "A role that I give up becomes a gap for good, so the verdict cannot be SATISFIED."
            }
        }
        @if view.budget.is_some() && caller.assize.may(Permission::Admin) {
            label { "Tokens to add" input name="add_tokens" inputmode="numeric" value=[&typed.add_tokens]; }
        }
    };
    let button = html! { button.primary { "Resume" } };
    let offer = can_resume(&view).then_some((fields, button));
    let content = html! {
        (heading(&view, "Resume", error.as_ref()))
        (failures(caller, &view))
        (form(&view, "resume", &typed, offer, "As it stands now, it has nothing to resume."))
    };
    Ok(layout::form_page("Resume", error.as_ref(), content))
}

pub(super) async fn ask_cancel(
    Permitted(caller, _): Permitted<CancelAssessment>,
    Params(Typed { id, .. }): Params<Typed>,
) -> Answer {
    cancel_form(&caller, Typed { id, ..Typed::default() }, None).await
}

pub(super) async fn cancel(
    Permitted(caller, _): Permitted<CancelAssessment>,
    Form(typed): Form<Typed>,
) -> Answer {
    let request = CancelAssessment {
        id: typed.id.clone(),
        reason: typed.reason.clone(),
        seen_revision: Some(typed.seen_revision),
        expect_revision: None,
        idempotency_key: typed.idempotency_key.clone(),
    };
    match caller.call(request).await {
        Ok(view) => {
            let rest = if view.state == Status::Canceled {
                ""
            } else {
                " It ends once its workers have stopped."
            };
            let notice = format!("You canceled this assessment of {}.{rest}", view.subject.name);
            Ok(layout::done(notice, link(&view.id)))
        }
        Err(error) => cancel_form(&caller, typed, Some(caller.explain(error).await)).await,
    }
}

async fn cancel_form(caller: &Caller, typed: Typed, error: Option<Error>) -> Answer {
    let view = caller.call(GetAssessment { id: typed.id.clone(), at: None }).await?;
    let fields =
        html! { p { b { "This is final:" } " it will have no verdict, and cannot be resumed." } };
    let button = html! { button.danger { "Cancel the assessment" } };
    let offer = can_cancel(&view).then_some((fields, button));
    let content = html! {
        (heading(&view, "Cancel", error.as_ref()))
        (form(&view, "cancel", &typed, offer, "It has ended, or is being canceled already."))
    };
    Ok(layout::form_page("Cancel", error.as_ref(), content))
}

fn heading(view: &Assessment, deed: &str, error: Option<&Error>) -> Markup {
    html! {
        (tabs(view, ""))
        div.heading { h1 { (deed) " this assessment of " (Escaped(&view.subject.name)) "?" } }
        (alert(error))
        (page::verdict(view))
    }
}

/// `offer` is its own fields and its button. Without one, it says `otherwise`.
fn form(
    view: &Assessment,
    deed: &str,
    typed: &Typed,
    offer: Option<(Markup, Markup)>,
    otherwise: &str,
) -> Markup {
    let back = html! { a.button href=(link(&view.id)) { "Back to the assessment" } };
    html! {
        @if let Some((fields, button)) = offer {
            form.card.stack method="post" action={ (link(&view.id)) "/" (deed) } autocomplete="off" {
                (fields)
                label { "Reason" input name="reason" value=[&typed.reason]; }
                (hidden("seen_revision", view.revision))
                (once())
                div.actions { (button) (back) }
            }
        } @else {
            div.card.stack {
                p { (otherwise) }
                @if let Some(reason) = &typed.reason { p.quiet { "Your reason was: " (Escaped(reason)) } }
                div.actions { (back) }
            }
        }
    }
}
