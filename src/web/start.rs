//! Starting an assessment: its options, a preflight, and the start that cites it.

use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout,
    parts::{alert, check, hidden, instant, lines, link, once},
};
use crate::{
    Listed, Permission, Preflight, Profile, Query, Result, Status, Verdict,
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

/// Which button sent the form.
#[derive(Deserialize)]
pub(super) struct Step {
    #[serde(default)]
    start: bool,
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
    let mut repositories = caller.assize.repositories().await?;
    repositories.retain(|repository| repository.enabled);
    if repositories.iter().any(|repository| repository.name == options.repository) {
        return show(&caller, &options, None).await;
    }
    // The baselines to choose from depend on the repository, so that comes first.
    let content = html! {
        div.heading { h1 { "Start an assessment" } }
        @if repositories.is_empty() {
            p.card { "No repository is registered. On the server, run " code { "assize repo add NAME PATH" } "." }
        } @else {
            form.card.filter {
                label.grow { "Repository" select name="repository" { @for it in &repositories { option { (it.name) } } } }
                button.primary { "Continue" }
            }
        }
    };
    Ok(layout::page("Start", content))
}

pub(super) async fn submit(
    Permitted(caller, _): Permitted<StartAssessment>,
    Params(step): Params<Step>,
    Form(mut options): Form<StartAssessment>,
) -> Answer {
    options.targets = lines(&options.targets.join("\n"));
    for revision in [&mut options.commit, &mut options.base] {
        *revision =
            revision.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(String::from);
    }
    let result = if step.start {
        match caller.call(options.clone()).await {
            Ok(view) => {
                let notice = format!("You started this assessment of {}.", view.subject.name);
                return Ok(layout::done(notice, link(&view.id)));
            }
            Err(error) => Err(error),
        }
    } else {
        caller.call(RunPreflight(options.clone())).await
    };
    let result = match result {
        Err(error) => Err(caller.explain(error).await.about("it cannot start")),
        preflight => preflight,
    };
    show(&caller, &options, Some(result)).await
}

async fn show(
    caller: &Caller,
    options: &StartAssessment,
    result: Option<Result<Preflight>>,
) -> Answer {
    let name = &options.repository;
    let sealed =
        Query { repository: Some(name.clone()), state: Some(Status::Sealed), ..Query::default() };
    let sealed = caller.call(sealed).await?.assessments;
    let fetches = caller.assize.repositories().await?.iter().any(|it| it.name == *name && it.fetch);
    let text = |label: &str, name: &str, value: &Option<String>, unset: &str| {
        html! { label { (label) input name=(name) value=[value] placeholder=(unset); } }
    };
    let address = format!("/start{}", super::parts::query([("repository", name)]));
    let error = result.as_ref().and_then(|result| result.as_ref().err());
    let content = html! {
        div.heading { h1 { "Start an assessment of " (Escaped(name)) } a href="/start" { "Choose another repository" } }
        form method="post" action=(address) {
            (hidden("repository", name))
            div.card.fields {
                (text("Commit", "commit", &options.commit, if fetches { "The tip of its branch" } else { "The files on disk" }))
                (text("Base of the change", "base", &options.base, "None"))
                @if caller.assize.may(Permission::Risk) { (baselines(&sealed, options.baseline.as_deref())) }
                label.wide { "Targets, one on a line"
                    textarea name="targets" rows="2" placeholder="All files" { (options.targets.join("\n")) }
                }
                fieldset.wide {
                    legend { "Policies. With none ticked, it runs those of its configuration." }
                    @for policy in assize_analysis::POLICIES {
                        label.check title=(policy.summary) {
                            input type="checkbox" name="policies" value=(policy.id) checked[options.policies.iter().any(|id| id == policy.id)];
                            (policy.id.trim_start_matches("security/"))
                        }
                    }
                }
                (check("Wait for a risk decision on each blocking finding", "review", options.review))
                label.check {
                    input type="checkbox" name="profile" value="deep" checked[options.profile == Profile::Deep];
                    "Deep: have models review the source"
                }
                div.wide { button.primary[result.is_none()] { "Preflight" } }
            }
            (alert(error))
            @if let Some(Ok(preflight)) = &result {
                (plan(preflight, &sealed))
                (hidden("preflight", &preflight.digest))
                (once())
                button.primary formaction={ (address) "&start=true" } autofocus { "Start" }
            }
        }
    };
    Ok(layout::form_page("Start", error, content))
}

fn described(run: &Listed) -> String {
    let verdict = run.verdict.map_or("", Verdict::name);
    let words = [instant(run.created_at), verdict.into()].into_iter().chain(run.scope.tags(None));
    words.collect::<Vec<_>>().join(", ")
}

fn baselines(sealed: &[Listed], chosen: Option<&str>) -> Markup {
    let mut choices = vec![("latest", "The latest that can be one".into())];
    choices.extend(sealed.iter().map(|run| (&*run.id, described(run))));
    if let Some(id) = chosen.filter(|id| choices.iter().all(|(offered, _)| offered != id)) {
        choices.push((id, id.into()));
    }
    html! {
        label { "Baseline, whose findings do not block"
            select name="baseline" {
                option value="" { "None" }
                @for (id, words) in choices { option value=(id) selected[chosen == Some(id)] { (Escaped(words)) } }
            }
        }
    }
}

fn plan(preflight: &Preflight, sealed: &[Listed]) -> Markup {
    html! {
        h2 { "What would run" }
        div.card {
            p { (page::tags(preflight.scope.tags(None))) }
            @match &preflight.scope.baseline {
                Some(id) => p {
                    "The baseline is " a href=(link(id)) { (id) }
                    @if let Some(run) = sealed.iter().find(|run| run.id == *id) { " (" (Escaped(described(run))) ")" }
                    ". What that had already does not block."
                },
                None => p { "It has no baseline." },
            }
            @if let Some(caveat) = preflight.scope.caveat() { p.quiet { (Escaped(caveat)) } }
        }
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
    }
}
