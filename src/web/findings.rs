//! Findings beside their source, a page at a time.

use maud::{Markup, html};

use super::{
    actions,
    layout::{query, select},
};
use crate::{
    Assessment, FindingState, Permission, Severity,
    ops::{
        Caller,
        assessments::finding_page::{FindingPage, ListFindings},
    },
    report::page,
};

pub(super) fn filter(view: &Assessment, asked: &ListFindings) -> Markup {
    let checks: Vec<_> = view.coverage.iter().map(|check| &check.obligation).collect();
    html! {
        form.filter action="#findings" role="search" {
            label.grow { "Search" input type="search" name="text" value=[&asked.text] placeholder="Rule, path or message"; }
            (select("Least severity", "severity", Severity::ALL, asked.severity))
            (select("State", "state", FindingState::ALL, asked.state))
            (select("Found by", "policy", &checks, asked.policy.as_ref()))
            label.check { input type="checkbox" name="blocking" value="true" checked[asked.blocking == Some(true)]; "Blocking" }
            button { "Filter" }
        }
    }
}

pub(super) fn list(
    caller: &Caller,
    view: &Assessment,
    asked: ListFindings,
    found: FindingPage,
) -> Markup {
    let decides = caller.assize.may(Permission::Risk);
    let first = asked.cursor.as_ref().and_then(|at| at.parse::<usize>().ok()).unwrap_or(0);
    let to =
        |cursor| query(ListFindings { id: String::new(), cursor, ..asked.clone() }) + "#findings";
    html! {
        @for finding in &found.findings {
            @let open = decides && view.under_review.contains(&finding.id);
            (page::finding(finding, open.then(|| actions::decision(&view.id, finding))))
        }
        @if found.findings.is_empty() {
            p.card.quiet { @if view.is_final() { "There are none." } @else { "There are none so far." } }
        } @else {
            nav.pages aria-label="Pages" {
                span.quiet { (first + 1) " to " (first + found.findings.len()) " of " (found.total) }
                @if first > 0 {
                    a.button href=(to(Some(first.saturating_sub(asked.limit.unwrap_or(50)).to_string()))) { "Previous" }
                }
                @if found.cursor.is_some() { a.button href=(to(found.cursor)) { "Next" } }
            }
        }
    }
}
