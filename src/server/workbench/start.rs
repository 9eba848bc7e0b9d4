//! Starting an assessment: its options, a preflight, and the start that cites it.

use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{self, once, see};
use crate::{
    Permission, Plain, Preflight, Profile, Result,
    page::{self, badge},
    remote::{
        Caller,
        control::{RunPreflight, StartAssessment},
    },
    server::incoming::Incoming,
};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Options {
    repository: String,
    commit: Option<String>,
    base: Option<String>,
    baseline: Option<String>,
    review: bool,
    profile: Profile,
    preflight: Option<String>,
    idempotency_key: Option<String>,
}

impl From<Options> for StartAssessment {
    fn from(options: Options) -> Self {
        let Options {
            repository,
            commit,
            base,
            baseline,
            review,
            profile,
            preflight,
            idempotency_key,
        } = options;
        Self {
            repository,
            commit,
            base,
            baseline,
            review,
            profile,
            preflight,
            idempotency_key,
            ..Self::default()
        }
    }
}

pub(super) async fn options(caller: Caller, incoming: Incoming) -> Result<Response> {
    show(&caller, &incoming.parameters()?, None).await
}

pub(super) async fn preflight(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    let options: Options = incoming.form().await?;
    let result = caller.call(RunPreflight(options.clone().into())).await;
    show(&caller, &options, Some(result)).await
}

pub(super) async fn start(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    let options: Options = incoming.form().await?;
    match caller.call(StartAssessment::from(options.clone())).await {
        Ok(view) => Ok(see(&view.id)),
        Err(error) => show(&caller, &options, Some(Err(error))).await,
    }
}

async fn show(
    caller: &Caller,
    options: &Options,
    result: Option<Result<Preflight>>,
) -> Result<Response> {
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
                        p { b { "It cannot start: " } (Plain(error)) }
                        @if let Some(hint) = error.hint() { p.quiet { (Plain(hint)) } }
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
                        code { (Plain(&check.obligation)) }
                        @if check.outside { p.quiet { "It waits for an outside worker." } }
                        @for why in check.gap.iter().chain(&check.blocker) { p { (Plain(why)) } }
                    }
                }
            }
            (page::not_run(&preflight.not_applicable))
        }
        @if preflight.checks.is_empty() { p { "Nothing applies, so the verdict would be INDETERMINATE." } }
        @if let Some(egress) = &preflight.egress {
            div.card {
                @for line in egress.lines() { p { (Plain(line)) } }
                details {
                    summary { "The files" }
                    @for file in &egress.files { p { code { (Plain(&file.path)) } " " span.quiet { (file.sensitivity) } } }
                }
            }
        }
        (page::facts(page::subject_facts(&preflight.subject)))
        input type="hidden" name="preflight" value=(preflight.digest);
        (once())
        button.primary formaction="/start" autofocus { "Start" }
    }
}
