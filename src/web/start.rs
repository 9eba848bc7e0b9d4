//! Starting an assessment: its options, a preflight, and the start that cites it.

use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{self, once, see};
use crate::{
    Permission, Preflight, Profile, Result,
    http::{Answer, Form, Params, Permitted},
    ops::{
        Caller,
        assessments::{preflight::RunPreflight, start::StartAssessment},
    },
    report::page::{self, badge},
    text::Escaped,
};

/// What a link may fill the form in with.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Suggested {
    repository: String,
    commit: Option<String>,
    base: Option<String>,
    baseline: Option<String>,
    review: bool,
    profile: Profile,
}

pub(super) async fn options(
    Permitted(caller, _): Permitted<StartAssessment>,
    Params(suggested): Params<Suggested>,
) -> Answer {
    let Suggested { repository, commit, base, baseline, review, profile } = suggested;
    let options = StartAssessment {
        repository,
        commit,
        base,
        baseline,
        review,
        profile,
        ..Default::default()
    };
    show(&caller, &options, None).await
}

pub(super) async fn preflight(
    Permitted(caller, _): Permitted<RunPreflight>,
    Form(options): Form<StartAssessment>,
) -> Answer {
    let result = match caller.call(RunPreflight(options.clone())).await {
        Err(error) => Err(caller.explain(error).await),
        preflight => preflight,
    };
    show(&caller, &options, Some(result)).await
}

pub(super) async fn start(
    Permitted(caller, _): Permitted<StartAssessment>,
    Form(options): Form<StartAssessment>,
) -> Answer {
    match caller.call(options.clone()).await {
        Ok(view) => Ok(see(&view.id)),
        Err(error) => show(&caller, &options, Some(Err(caller.explain(error).await))).await,
    }
}

async fn show(
    caller: &Caller,
    options: &StartAssessment,
    result: Option<Result<Preflight>>,
) -> Answer {
    let mut repositories = caller.assize.repositories().await?;
    repositories.retain(|repository| repository.enabled);
    let text = |label: &str, name: &str, value: &Option<String>, unset: &str| {
        html! { label { (label) input name=(name) value=[value] placeholder=(unset); } }
    };
    let content = html! {
        div.heading { h1 { "Start an assessment" } }
        @if repositories.is_empty() {
            p.card { "No repository is registered. On the server, run " code { "assize repo add NAME PATH" } "." }
        } @else {
            form method="post" action="/preflight" {
                div.card.fields {
                    label { "Repository"
                        select name="repository" {
                            @for it in &repositories { option selected[it.name == options.repository] { (it.name) } }
                        }
                    }
                    (text("Commit", "commit", &options.commit, "The files on disk"))
                    (text("Base of the change", "base", &options.base, "None"))
                    @if caller.assize.may(Permission::Risk) {
                        (text("Baseline assessment", "baseline", &options.baseline, "None"))
                    }
                    label.check {
                        input type="checkbox" name="review" value="true" checked[options.review];
                        "Wait for a risk decision on each blocking finding"
                    }
                    label.check {
                        input type="checkbox" name="profile" value="deep" checked[options.profile == Profile::Deep];
                        "Deep: have models review the source"
                    }
                    div.wide { button.primary[result.is_none()] { "Preflight" } }
                }
                @match &result {
                    Some(Ok(preflight)) => (plan(preflight)),
                    Some(Err(error)) => section.verdict.FAILED role="alert" {
                        p { b { "It cannot start: " } (Escaped(error)) }
                        @if let Some(hint) = error.hint() { p.quiet { (Escaped(hint)) } }
                    },
                    None => {}
                }
            }
        }
    };
    Ok(layout::page(Some(caller), "Start", content))
}

fn plan(preflight: &Preflight) -> Markup {
    html! {
        h2 { "What would run" }
        ul.coverage {
            @for check in &preflight.checks {
                li {
                    (badge(match (&check.gap, &check.blocker) {
                        (Some(_), _) => "GAP",
                        (_, Some(_)) => "BLOCKED",
                        _ => "READY",
                    }))
                    div {
                        code { (Escaped(&check.obligation)) }
                        @if check.outside { p.quiet { "It waits for an outside worker." } }
                        @for why in check.gap.iter().chain(&check.blocker) { p { (Escaped(why)) } }
                    }
                }
            }
            (page::not_run(&preflight.not_applicable))
        }
        @if preflight.checks.is_empty() { p { "Nothing applies, so the verdict would be INDETERMINATE." } }
        @if let Some(egress) = &preflight.egress {
            div.card {
                @for line in egress.lines() { p { (Escaped(line)) } }
                details {
                    summary { "The files" }
                    @for file in &egress.files { p { code { (Escaped(&file.path)) } " " span.quiet { (file.sensitivity) } } }
                }
            }
        }
        (page::facts(page::subject_facts(&preflight.subject)))
        input type="hidden" name="preflight" value=(preflight.digest);
        (once())
        button.primary formaction="/start" autofocus { "Start" }
    }
}
