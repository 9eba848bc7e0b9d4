//! Where the repositories stand: all of them, and one.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    chart::Chart,
    layout, list,
    parts::{link, query, select},
    waivers,
};
use crate::{
    Permission, Query, Standing, Verdict,
    http::{Answer, Params, Permitted},
    ops::repositories::{status::AllStandings, waivers::ListWaivers},
    report::page::{badge, prose},
    text::Escaped,
};

const PAGE: usize = 100;
/// The assessments that one repository's page lists.
const RECENT: usize = 10;

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Asked {
    text: Option<String>,
    verdict: Option<Verdict>,
    from: Option<usize>,
}

pub(super) async fn all(
    Permitted(caller, _): Permitted<AllStandings>,
    Params(asked): Params<Asked>,
) -> Answer {
    let standings = caller.call(AllStandings(vec![])).await?;
    let wanted = asked.text.as_deref().unwrap_or_default().trim().to_lowercase();
    let mut shown: Vec<_> = (standings.iter())
        .filter(|it| it.name.to_lowercase().contains(&wanted))
        .filter(|it| asked.verdict.is_none() || it.verdict == asked.verdict)
        .collect();
    let urgency =
        [Some(Verdict::Failed), Some(Verdict::Indeterminate), None, Some(Verdict::Satisfied)];
    shown
        .sort_by_key(|it| (!it.enabled, urgency.iter().position(|verdict| *verdict == it.verdict)));
    let from = asked.from.filter(|from| *from < shown.len()).unwrap_or(0);
    let page_at = |from| query(Asked { from: Some(from), ..asked.clone() });
    let content = html! {
        div.heading { h1 { "Repositories" } }
        section #summary.summary data-live data-poll {
            (figures(&standings))
            @if let Some(chart) = Chart::new(&standings) { (chart.card()) }
        }
        form.filter role="search" {
            label.grow { "Search" input type="search" name="text" value=[&asked.text] placeholder="Name"; }
            (select("Verdict", "verdict", Verdict::ALL, asked.verdict))
            button { "Filter" }
        }
        section #list data-live {
            @if standings.is_empty() {
                p.card { "No repository is registered. On the server, run " code { "assize repo add NAME PATH" } "." }
            } @else if shown.is_empty() {
                p.card.quiet { "No repository matches this filter. " a href="/" { "Show all" } }
            } @else {
                ul #rows.rows.repositories data-list { @for standing in shown.iter().skip(from).take(PAGE) { (row(standing)) } }
            }
            nav #pages.pages aria-label="Pages" {
                @if from > 0 { a.button href=(page_at(from.saturating_sub(PAGE))) { "Previous" } }
                @if from + PAGE < shown.len() { a.button href=(page_at(from + PAGE)) { "Next" } }
            }
        }
    };
    Ok(layout::page("Repositories", content))
}

fn figures(standings: &[Standing]) -> Markup {
    let enabled = || standings.iter().filter(|standing| standing.enabled);
    let count = |verdict| enabled().filter(|standing| standing.verdict == verdict).count();
    let figures = [
        ("FAILED", count(Some(Verdict::Failed)), "fail", "/?verdict=FAILED"),
        ("GAP", count(Some(Verdict::Indeterminate)), "in doubt", "/?verdict=INDETERMINATE"),
        ("SATISFIED", count(Some(Verdict::Satisfied)), "pass", "/?verdict=SATISFIED"),
        ("GAP", enabled().map(|it| it.expiring).sum(), "waivers end soon", "/waivers?within=7d"),
    ];
    html! {
        div.figures {
            @for (tone, count, words, address) in figures {
                a class={ "card " @if count > 0 { (tone) } } href=(address) { strong { (count) } (words) }
            }
        }
    }
}

fn row(standing: &Standing) -> Markup {
    let name = &standing.name;
    html! {
        li id={ "repository-" (name) } {
            (badge(standing.word()))
            div {
                a.name href={ "/repositories/" (name) } { (Escaped(name)) }
                @if !standing.enabled { " " span.tag { "disabled" } }
                (facts(standing))
            }
            @if let Some(chart) = Chart::new(std::slice::from_ref(standing)) { (chart.line()) }
        }
    }
}

fn facts(standing: &Standing) -> Markup {
    html! {
        p.quiet {
            @if let Some((id, since)) = standing.assessment.as_ref().zip(standing.since) {
                "since " time datetime=(since) { (since.strftime("%F %R UTC")) } " · "
                a href=(link(id)) { (standing.open) " open" } " · "
                a href={ (link(id)) "?blocking=true#findings" } { (standing.blocking) " blocking" } " · "
                a href={ (link(id)) "?new=true#findings" } { (standing.new) " new" }
            } @else {
                "It has had no whole run."
            }
            @if standing.expiring > 0 {
                " · " a href={ "/waivers?within=7d&repository=" (standing.name) } { (standing.expiring) " expiring" }
            }
            @if let Some(id) = &standing.running { " · " a href=(link(id)) { "an unfinished run" } }
        }
        @for problem in &standing.problems {
            p.problem { b { (problem.kind) ": " } (prose(&problem.message)) }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Named {
    name: String,
}

pub(super) async fn one(
    Permitted(caller, _): Permitted<AllStandings>,
    Params(Named { name }): Params<Named>,
) -> Answer {
    let standings = caller.call(AllStandings(vec![name.clone()])).await?;
    let repository = Some(name.clone());
    let waived = caller
        .call(ListWaivers { repository: repository.clone(), ..ListWaivers::default() })
        .await?;
    let recent = caller.call(Query { repository, limit: Some(RECENT), ..Query::default() }).await?;
    let may_start = caller.assize.may(Permission::Start) && standings.iter().all(|it| it.enabled);
    let content = html! {
        div.heading {
            h1 { (Escaped(&name)) }
            @if may_start { a.button.primary href={ "/start?repository=" (name) } { "Start an assessment" } }
        }
        section #summary.summary data-live data-poll {
            @for standing in &standings {
                div class={ "verdict " (standing.word()) } {
                    p { strong { (standing.word()) } @if !standing.enabled { " It is disabled." } }
                    (facts(standing))
                }
            }
            @if let Some(chart) = Chart::new(&standings) { (chart.card()) }
        }
        h2 { "Assessments" }
        section #list data-live {
            (list::rows(&recent.assessments, "It has not been assessed."))
            @if recent.cursor.is_some() { a.button href={ "/assessments?repository=" (name) } { "All of them" } }
        }
        h2 { "Exceptions and acceptances" }
        section #waivers data-live {
            (waivers::rows(&caller, &waived.waivers, "It has no exception, and no acceptance in force."))
            @if waived.cursor.is_some() { a.button href={ "/waivers?repository=" (name) } { "All of them" } }
        }
    };
    Ok(layout::page(&name, content))
}
