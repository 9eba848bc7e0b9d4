//! One assessment, live.

use maud::html;

use super::{actions, findings, layout, timeline};
use crate::{
    Timestamp,
    http::{Answer, Params, Permitted},
    ops::assessments::{finding_page::ListFindings, status::GetAssessment},
    report::page,
    text::Escaped,
};

pub(super) async fn page(
    Permitted(caller, _): Permitted<GetAssessment>,
    Params(mut filter): Params<ListFindings>,
) -> Answer {
    let view = caller.call(GetAssessment { id: filter.id, at: None }).await?;
    filter.id = view.id.clone();
    let found = caller.call(filter.clone()).await?;
    let events = format!("/v1/assessments/{}/events?after={}", view.id, view.revision);
    let content = html! {
        (layout::tabs(&view, "Overview"))
        section #verdict data-live aria-live="polite" data-events=[(!view.is_final()).then_some(events)] {
            (page::verdict(&view))
        }
        section #actions data-live { (actions::offered(&caller, &view)) }
        h2 { "Attempts" }
        section #attempts data-live {
            (timeline::picture(&view, Timestamp::now()))
            @for attempt in &view.attempts {
                @if let Some(stderr) = &attempt.stderr {
                    details {
                        summary { "Standard error of " (attempt.id) ", " (Escaped(&attempt.role)) }
                        pre { @for line in stderr.lines() { (Escaped(line)) "\n" } }
                    }
                }
            }
        }
        h2 #findings { "Findings" }
        (findings::filter(&view, &filter))
        section #found data-live { (findings::list(&caller, &view, filter, found)) }
        h2 { "Coverage" }
        section #coverage data-live { (page::coverage(&view)) }
        h2 { "Record" }
        section #record data-live { (page::record(&view)) }
    };
    Ok(layout::page(Some(&caller), &format!("{} {}", view.word(), view.subject.name), content))
}
