//! One finding: its history, and the withdrawal of its acceptance.

use maud::html;
use serde::Deserialize;

use super::{
    layout,
    parts::{alert, link, once, tabs, when},
};
use crate::{
    Decided, Error, History, Permission, Timestamp,
    http::{Answer, Form, Params, Permitted},
    ops::{
        Caller,
        assessments::{history::GetHistory, status::GetAssessment},
        repositories::withdraw::WithdrawRisk,
    },
    report::page,
    text::Escaped,
};

/// The finding's acceptance, if that is still in force. A sealed assessment does not know.
fn in_force(History { finding, history }: &History) -> Option<&Decided> {
    let shown = finding.decision.as_ref()?;
    let mut decisions = history.iter().filter_map(|milestone| milestone.decision.as_ref());
    let current =
        decisions.find(|it| (&it.assessment, &it.finding) == (&shown.assessment, &shown.finding));
    current.filter(|it| it.withdrawn.is_none() && it.expires > Some(Timestamp::now()))
}

pub(super) async fn page(
    Permitted(caller, _): Permitted<GetHistory>,
    Params(asked): Params<GetHistory>,
) -> Answer {
    let view = caller.call(GetAssessment { id: asked.id.clone(), at: None }).await?;
    let found = caller.call(asked).await?;
    let History { finding, history } = &found;
    let address = link(&view.id);
    let decides = caller.assize.may(Permission::Risk);
    let is_registered = view.scope.repository.is_some();
    let content = html! {
        (tabs(&view, ""))
        (page::verdict(&view))
        (page::finding(finding, None))
        div.actions {
            @if decides && view.under_review.contains(&finding.id) {
                a.button.primary href={ (address) "/decide?finding=" (finding.id) } { "Decide…" }
            }
            @if decides && is_registered && in_force(&found).is_some() {
                a.button href={ (address) "/withdraw/" (finding.id) } { "Withdraw the acceptance…" }
            }
        }
        h2 { "History" }
        @if finding.first_seen.is_none() {
            p.card.quiet {
                @if is_registered { "Its history is traced once all roles have finished." }
                @else { "Only a finding of a registered repository is followed from run to run." }
            }
        }
        @if !history.is_empty() {
            ul.rows.history {
                @for milestone in history {
                    li { span.quiet { (when(milestone.at)) } div { (Escaped(milestone.words())) } a href=(link(&milestone.assessment)) { "Assessment" } }
                }
            }
        }
    };
    Ok(layout::page(&format!("{} {}", finding.id, finding.name()), content))
}

#[derive(Deserialize)]
pub(super) struct Typed {
    id: String,
    finding: String,
    #[serde(default)]
    reason: String,
    idempotency_key: Option<String>,
}

pub(super) async fn ask(
    Permitted(caller, _): Permitted<WithdrawRisk>,
    Params(typed): Params<Typed>,
) -> Answer {
    form(&caller, typed, None).await
}

pub(super) async fn withdraw(
    Permitted(caller, _): Permitted<WithdrawRisk>,
    Form(typed): Form<Typed>,
) -> Answer {
    let request = WithdrawRisk {
        id: typed.id.clone(),
        finding: typed.finding.clone(),
        reason: typed.reason.clone(),
        idempotency_key: typed.idempotency_key.clone(),
    };
    match caller.call(request).await {
        Ok(waiver) => {
            let notice = format!(
                "You withdrew the acceptance of {} of {}.",
                waiver.subject(),
                waiver.repository
            );
            Ok(layout::done(notice, format!("/repositories/{}", waiver.repository)))
        }
        Err(error) => form(&caller, typed, Some(caller.explain(error).await)).await,
    }
}

async fn form(caller: &Caller, typed: Typed, error: Option<Error>) -> Answer {
    let view = caller.call(GetAssessment { id: typed.id.clone(), at: None }).await?;
    let found = caller.call(GetHistory { id: typed.id, finding: typed.finding }).await?;
    let id = &found.finding.id;
    let content = html! {
        (tabs(&view, ""))
        div.heading { h1 { "Withdraw the acceptance of " (id) " in " (Escaped(&view.subject.name)) "?" } }
        (alert(error.as_ref()))
        (page::finding(&found.finding, None))
        form.card.stack method="post" action={ (link(&view.id)) "/withdraw/" (id) } {
            @if in_force(&found).is_some() {
                p { b { "This is final:" } " the finding blocks in every later run, until a review accepts it again. Sealed verdicts stay as they are." }
            } @else {
                p { "It has no acceptance that is in force." }
            }
            label { "Reason" input name="reason" value=(typed.reason) required; }
            (once())
            div.actions {
                button.danger disabled[in_force(&found).is_none()] { "Withdraw the acceptance" }
                a.button href={ (link(&view.id)) "/findings/" (id) } { "Back to the finding" }
            }
        }
    };
    Ok(layout::form_page("Withdraw", error.as_ref(), content))
}
