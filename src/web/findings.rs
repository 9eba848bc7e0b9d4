//! Findings beside their source, a page at a time.

use maud::{Markup, html};

use super::parts::{check, encoded, hidden, link, query, select};
use crate::{
    Assessment, Finding, FindingState, Permission, Result, Severity,
    ops::{
        Caller,
        assessments::finding_page::{FindingPage, ListFindings},
    },
    report::page,
};

const USUAL_LIMIT: usize = 50;

/// Decisions can shorten a list, so a page past its end becomes its last one.
pub(super) async fn page_of(caller: &Caller, asked: &mut ListFindings) -> Result<FindingPage> {
    let found = caller.call(asked.clone()).await?;
    if !found.findings.is_empty() || found.total == 0 {
        return Ok(found);
    }
    let limit = asked.limit.unwrap_or(USUAL_LIMIT);
    asked.cursor = Some(((found.total - 1) / limit * limit).to_string());
    caller.call(asked.clone()).await
}

pub(super) fn filter(view: &Assessment, asked: &ListFindings) -> Markup {
    let checks: Vec<_> = view.coverage.iter().map(|check| &check.obligation).collect();
    let is_on = |flag| flag == Some(true);
    html! {
        form.filter action="#findings" role="search" {
            label.grow { "Search" input type="search" name="text" value=[&asked.text] placeholder="Id, rule, path:line or message"; }
            (select("Least severity", "severity", Severity::ALL, asked.severity))
            (select("State", "state", FindingState::ALL, asked.state))
            (select("Found by", "policy", &checks, asked.policy.as_ref()))
            (check("Blocking", "blocking", is_on(asked.blocking)))
            @if view.gate.review || is_on(asked.undecided) { (check("Undecided", "undecided", is_on(asked.undecided))) }
            @if view.scope.repository.is_some() || is_on(asked.new) { (check("New", "new", is_on(asked.new))) }
            @if let Some(at) = asked.at { (hidden("at", at)) }
            button { "Filter" }
        }
    }
}

pub(super) fn list(
    caller: &Caller,
    view: &Assessment,
    asked: &ListFindings,
    found: &FindingPage,
) -> Markup {
    let is_present = asked.at.is_none();
    let decides = is_present && caller.assize.may(Permission::Risk);
    let waits = |finding: &Finding| decides && view.under_review.contains(&finding.id);
    let here = ListFindings { id: String::new(), ..asked.clone() };
    let address = link(&view.id);
    let footer = |finding: &Finding| {
        let id = &finding.id;
        html! {
            footer.actions {
                @if waits(finding) {
                    label.check id={ "choose-" (id) } { input type="checkbox" name="finding" value=(id); "Select " (id) }
                    a.button.primary id={ "decide-" (id) } href={ (address) "/decide" (query([("finding", id), ("back", &encoded(&here))])) } { "Decide…" }
                }
                a.last id={ "history-" (id) } href={ (address) "/findings/" (id) } { "History" }
            }
        }
    };
    let first = asked.cursor.as_ref().and_then(|at| at.parse::<usize>().ok()).unwrap_or(0);
    let to = |cursor| query(ListFindings { cursor, ..here.clone() }) + "#findings";
    let before = first.saturating_sub(asked.limit.unwrap_or(USUAL_LIMIT));
    html! {
        @if found.findings.is_empty() {
            p #none.card.quiet { (none(view, asked)) }
        } @else {
            // A browser restores ticks by their place, and after Back another finding may have it.
            form #chosen action={ (address) "/decide" } autocomplete="off" {
                (hidden("back", encoded(&here)))
                div #cards data-list {
                    @for finding in &found.findings { (page::finding(finding, is_present.then(|| footer(finding)))) }
                }
                @if found.findings.iter().any(waits) {
                    div #together.actions.together {
                        button.primary { "Decide the selected…" }
                        button #select-all type="button" { "Select all on this page" }
                    }
                }
            }
            nav #pages.pages aria-label="Pages" {
                span.quiet { (first + 1) " to " (first + found.findings.len()) " of " (found.total) }
                @if first > 0 { a #previous.button href=(to(Some(before.to_string()))) { "Previous" } }
                @if found.cursor.is_some() { a #next.button href=(to(found.cursor.clone())) { "Next" } }
            }
        }
    }
}

fn none(view: &Assessment, asked: &ListFindings) -> Markup {
    let all = query(ListFindings { at: asked.at, ..ListFindings::default() });
    html! {
        @if !asked.filter().is_empty() { "No finding matches this filter. " }
        @match view.tally.total() {
            0 => (view.without_findings()),
            total => a href={ (all) "#findings" } { "Show all " (total) },
        }
    }
}
