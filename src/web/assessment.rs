//! One assessment: live, or as it was at a past revision.

use maud::{Markup, html};

use super::{
    findings, layout,
    parts::{link, tabs, when},
    steer, timeline,
};
use crate::{
    Assessment, Format, Permission, Result, Timestamp,
    http::{Answer, Params, Permitted},
    ops::{
        Caller,
        assessments::{
            activity::{Activities, GetActivity},
            finding_page::ListFindings,
            log::ListEntries,
            status::GetAssessment,
        },
    },
    report::page,
    text::Escaped,
};

pub(super) async fn page(
    Permitted(caller, _): Permitted<GetAssessment>,
    Params(mut filter): Params<ListFindings>,
) -> Answer {
    let view = caller.call(GetAssessment { id: filter.id, at: filter.at }).await?;
    filter.id = view.id.clone();
    let found = findings::page_of(&caller, &mut filter).await?;
    let (then, activities) = match filter.at {
        Some(_) => (Some(time_of(&caller, &view).await?), Activities(Default::default())),
        None => (None, caller.call(GetActivity(view.id.clone())).await?),
    };
    let is_live = !view.is_final() && then.is_none();
    let events = format!("/v1/assessments/{}/events?after={}", view.id, view.revision);
    let content = html! {
        (tabs(&view, "Overview"))
        @if let Some(then) = then {
            p.card.past role="status" {
                b { "This is the past." } " It shows revision " (view.revision) ", as it was at " (when(then)) ". "
                a href=(link(&view.id)) { "Show the present" }
            }
        }
        section #verdict data-live aria-live="polite" data-events=[is_live.then_some(events)] { (page::verdict(&view)) }
        @if then.is_none() { section #actions.actions data-live { (actions(&caller, &view)) } }
        h2 { "Attempts" }
        section #attempts data-live {
            (timeline::picture(&view, &activities, then.unwrap_or_else(Timestamp::now)))
            (failures(&caller, &view))
        }
        h2 #findings { "Findings" }
        (findings::filter(&view, &filter))
        section #found data-live { (findings::list(&caller, &view, &filter, &found)) }
        h2 { "Coverage" }
        section #coverage data-live { (page::coverage(&view)) }
        h2 { "Record" }
        section #record data-live { (page::record(&view)) }
    };
    let past =
        if then.is_some() { format!(" at revision {}", view.revision) } else { String::new() };
    Ok(layout::page(&format!("{} {}{past}", view.word(), view.subject.name), content))
}

async fn time_of(caller: &Caller, view: &Assessment) -> Result<Timestamp> {
    let cursor = Some(view.revision.saturating_sub(1).to_string());
    let log = caller.call(ListEntries { id: view.id.clone(), cursor, limit: Some(1) }).await?;
    Ok(log.entries.first().map_or(view.created_at, |entry| entry.at))
}

/// What this caller can do about the assessment as it stands.
fn actions(caller: &Caller, view: &Assessment) -> Markup {
    let may = |permission| caller.assize.may(permission);
    let address = link(&view.id);
    let has_failed = view.verdict == Some(crate::Verdict::Failed);
    html! {
        @if may(Permission::Resume) && steer::can_resume(view) {
            a #resume.button.primary href={ (address) "/resume" } { "Resume…" }
        }
        @if !view.under_review.is_empty() {
            a #undecided.button href={ (address) "?undecided=true#findings" } { "Show the undecided findings" }
        }
        @if let Some(name) = view.scope.repository.as_ref().filter(|_| has_failed && may(Permission::Start)) {
            a #review.button href={ "/start?review=true&repository=" (name) } { "Start a review, to accept risks…" }
        }
        @if view.verdict.is_some() && may(Permission::Export) {
            span #exports.exports {
                span.quiet { "Export " }
                @for format in Format::ALL.iter().filter(|format| !matches!(format, Format::Transfer | Format::Github)) {
                    a.button href={ "/v1" (address) "/export?format=" (format) } { (format) } " "
                }
            }
        }
        @if may(Permission::Cancel) && steer::can_cancel(view) {
            a #cancel.button.last href={ (address) "/cancel" } { "Cancel…" }
        }
    }
}

/// The error output of each attempt that failed. That of a role which has not got over it is open.
pub(super) fn failures(caller: &Caller, view: &Assessment) -> Markup {
    let stuck = steer::stuck(view);
    html! {
        @for attempt in view.attempts.iter().filter(|attempt| attempt.cause.is_some()) {
            @let is_stuck = stuck.iter().any(|it| it.id == attempt.id);
            @if is_stuck || attempt.stderr.is_some() {
                details.card id={ "failure-" (attempt.id) } open[is_stuck] {
                    summary { "Attempt " (attempt.id) " of " code { (Escaped(&attempt.role)) } ": " (Escaped(timeline::outcome(attempt))) }
                    @match &attempt.stderr {
                        Some(stderr) => pre.output { @for line in stderr.lines() { (Escaped(line)) "\n" } },
                        None if caller.discloses => p.quiet { "It left no error output." },
                        None => p.quiet { "Its error output is shown only with the permission " code { "disclose" } "." },
                    }
                }
            }
        }
    }
}
