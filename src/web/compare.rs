//! Two assessments, compared.

use maud::{Markup, html};
use serde::Deserialize;

use super::layout;
use crate::{
    Diff, Query, Verdict,
    http::{Answer, Params, Permitted},
    ops::assessments::{diff::Compare, status::GetAssessment},
    report::{page, view::REPOSITORY_LABEL},
    text::Escaped,
};

const MOST_LISTED: usize = 100;

#[derive(Deserialize)]
pub(super) struct Asked {
    id: String,
    old: Option<String>,
}

pub(super) async fn page(
    Permitted(caller, _): Permitted<Compare>,
    Params(Asked { id, old }): Params<Asked>,
) -> Answer {
    let view = caller.call(GetAssessment { id, at: None }).await?;
    let repository = view.labels.get(REPOSITORY_LABEL).cloned();
    let earlier = Query { repository, cursor: Some(view.id.clone()), ..Query::default() };
    let mut others = caller.call(earlier).await?.assessments;
    others.retain(|other| other.name == view.subject.name);
    let old =
        old.or_else(|| others.iter().find(|other| other.verdict.is_some()).map(|it| it.id.clone()));
    let diff = match old {
        Some(old) => Some(caller.call(Compare { id: view.id.clone(), old }).await?),
        None => None,
    };
    let chosen = diff.as_ref().map(|diff| &diff.old_id);
    let content = html! {
        (layout::tabs(&view, "Compare"))
        (page::verdict(&view))
        form.filter {
            label.grow { "Compared with the older assessment"
                input name="old" list="earlier" value=[chosen] placeholder="Its id" required;
            }
            datalist #earlier {
                @for other in &others {
                    option value=(other.id) {
                        (other.created_at.strftime("%F %T")) " " (other.verdict.map_or(other.state.name(), Verdict::name))
                    }
                }
            }
            button { "Compare" }
        }
        @match &diff {
            Some(diff) => (groups(diff)),
            None => p.card.quiet { "There is no older sealed assessment of " (Escaped(&view.subject.name)) "." },
        }
    };
    Ok(layout::page(Some(&caller), "Compare", content))
}

fn groups(diff: &Diff) -> Markup {
    let groups = [
        ("New", "FAILED", &diff.new),
        ("Fixed", "SATISFIED", &diff.fixed),
        ("Not checked again", "GAP", &diff.unchecked),
        ("Unchanged", "", &diff.unchanged),
    ];
    html! {
        div.figures {
            @for (name, tone, findings) in groups {
                div class={ "card " @if !findings.is_empty() { (tone) } } { strong { (findings.len()) } (name) }
            }
        }
        @for (name, _, findings) in groups.into_iter().filter(|group| !group.2.is_empty()) {
            h2 { (name) }
            @for finding in findings.iter().take(MOST_LISTED) { (page::finding(finding, None)) }
            @if findings.len() > MOST_LISTED {
                p.quiet { "And " (findings.len() - MOST_LISTED) " more, which " code { "assize diff" } " shows." }
            }
        }
    }
}
