//! The attempts as a picture over time.

use assize_kernel::counted;
use jiff::{SignedDuration, Unit};
use maud::{Markup, html};

use super::parts::when;
use crate::{
    Assessment, Attempt, Role, Stage, Timestamp, ops::assessments::activity::Activities,
    report::page::badge, text::Escaped,
};

/// The narrowest bar, in percent, so that even an instant can be seen.
const NARROWEST: f64 = 0.7;

/// A lane is as far behind as the first of these that any of its roles is at.
const STAGES: [Stage; 5] =
    [Stage::Failed, Stage::Running, Stage::Ready, Stage::Waiting, Stage::Skipped];

/// The parts of one check, such as a policy's finder and validator, share a lane.
fn lane(role: &str) -> &str {
    role.split(':').next().unwrap_or(role)
}

fn length(from: Timestamp, to: Timestamp) -> String {
    let exact = to.duration_since(from).max(SignedDuration::ZERO);
    let unit = if exact.as_secs() < 10 { Unit::Millisecond } else { Unit::Second };
    format!("{:#}", exact.round(unit).unwrap_or(exact))
}

/// `now` is where running attempts end.
pub(super) fn picture(view: &Assessment, activities: &Activities, now: Timestamp) -> Markup {
    let end_of = |attempt: &Attempt| attempt.ended_at.unwrap_or(now);
    let start = view.attempts.iter().map(|attempt| attempt.started_at).min().unwrap_or(now);
    let end = view.attempts.iter().map(end_of).max().unwrap_or(now);
    let span = end.duration_since(start).as_secs_f64().max(0.001);
    let percent =
        |at: Timestamp| at.duration_since(start).as_secs_f64() / span * (100.0 - NARROWEST);
    let mut lanes: Vec<Vec<&Role>> = Vec::new();
    for role in &view.roles {
        match lanes.iter_mut().find(|roles| lane(&roles[0].id) == lane(&role.id)) {
            Some(roles) => roles.push(role),
            None => lanes.push(vec![role]),
        }
    }
    let bar = |attempt: &Attempt| {
        let left = percent(attempt.started_at);
        let right = percent(end_of(attempt));
        let x = format!("{left:.2}%");
        let width = format!("{:.2}%", (right - left).max(NARROWEST));
        html! {
            rect class=(tone(attempt)) x=(x) width=(width) y="3" height="16" rx="3" {
                title { (attempt.id) ": " (Escaped(outcome(attempt))) ", " (length(attempt.started_at, end_of(attempt))) }
            }
        }
    };
    html! {
        div #timeline.card {
            div.timeline {
                @for roles in &lanes {
                    @let name = lane(&roles[0].id);
                    @let stage = STAGES.into_iter().find(|stage| roles.iter().any(|role| role.state == *stage));
                    @let own: Vec<_> = view.attempts.iter().filter(|attempt| lane(&attempt.role) == name).collect();
                    code { (Escaped(name.strip_prefix("security/").unwrap_or(name))) }
                    svg height="22" role="img" aria-label={ (own.len()) " attempts" } { @for attempt in own { (bar(attempt)) } }
                    @match stage.unwrap_or(Stage::Completed) {
                        Stage::Ready | Stage::Waiting if view.is_final() => (badge("CANCELED")),
                        stage => (badge(stage.name())),
                    }
                    @for units in roles.iter().filter_map(|role| role.units.summary(role.seconds_left)) {
                        span.units.quiet { (units) }
                    }
                    @for activity in roles.iter().filter_map(|role| activities.0.get(&role.id)) {
                        span.units.quiet {
                            (counted(activity.records, "record")) ", last active at " (when(activity.last_at))
                        }
                    }
                }
                @if !view.attempts.is_empty() {
                    div.axis.quiet { (when(start)) span { "+" (length(start, end)) } }
                }
            }
            @if lanes.is_empty() { p.quiet { "The plan has no role." } }
            @if !view.attempts.is_empty() { (table(view, now)) }
        }
    }
}

/// An attempt that has lapsed is not shown as running, though no entry has failed it yet.
fn tone(attempt: &Attempt) -> &'static str {
    if attempt.cause.is_some() { "FAILED" } else { attempt.state.name() }
}

pub(super) fn outcome(attempt: &Attempt) -> String {
    let mut parts =
        vec![attempt.cause.map_or(attempt.state.name(), |cause| cause.name()).to_lowercase()];
    parts.extend(attempt.reason.clone());
    parts.extend(attempt.usage.map(|usage| usage.to_string()));
    parts.extend(attempt.parent.iter().map(|parent| format!("retries {parent}")));
    parts.join("; ")
}

fn table(view: &Assessment, now: Timestamp) -> Markup {
    html! {
        details #all-attempts {
            summary.quiet { "Each attempt (" (view.attempts.len()) ")" }
            div.scroll { table {
                thead { tr { th { "Attempt" } th { "Role" } th { "Took" } th { "Outcome" } } }
                tbody {
                    @for attempt in &view.attempts {
                        tr {
                            td { (attempt.id) }
                            td { code { (Escaped(&attempt.role)) } }
                            td { (length(attempt.started_at, attempt.ended_at.unwrap_or(now))) }
                            td { (Escaped(outcome(attempt))) }
                        }
                    }
                }
            } }
        }
    }
}
