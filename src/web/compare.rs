//! Two assessments, compared.

use assize_kernel::Plan;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    layout,
    parts::{alert, link, tabs, when},
};
use crate::{
    Assessment, Diff, Error, Query, Result, Verdict,
    http::{Answer, Params, Permitted},
    ops::{
        Caller,
        assessments::{diff::Compare, status::GetAssessment},
    },
    report::{
        page::{self, badge, tags},
        view::REPOSITORY_LABEL,
    },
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
    let mut sealed = others.iter().filter(|other| other.verdict.is_some());
    let usual = sealed.clone().find(|other| other.scope.whole).or(sealed.next());
    let other = old.map(|id| id.trim().to_owned()).or(usual.map(|it| it.id.clone()));
    let compared = match &other {
        Some(other) => match compare(&caller, &view, other).await {
            Err(error) => Some(Err(caller.explain(error).await)),
            compared => Some(compared),
        },
        None => None,
    };
    let error = compared.as_ref().and_then(|compared| compared.as_ref().err());
    let content = html! {
        (tabs(&view, "Compare"))
        (page::verdict(&view))
        form.filter {
            label.grow { "Compared with the assessment"
                input name="old" list="earlier" value=[&other] placeholder="Its id" required;
            }
            datalist #earlier {
                @for other in &others {
                    option value=(other.id) {
                        (other.created_at.strftime("%F %T")) " " (other.verdict.map_or(other.state.name(), Verdict::name))
                        " " (Escaped(other.scope.tags(None).join(", ")))
                    }
                }
            }
            button { "Compare" }
        }
        (alert(error))
        @match &compared {
            Some(Ok((pair, diff))) => { (sides(pair)) (groups(diff)) },
            Some(Err(_)) => {},
            None => p.card.quiet { "There is no older sealed assessment of " (Escaped(&view.subject.name)) "." },
        }
    };
    Ok(layout::form_page("Compare", error, content))
}

/// Whichever of the two was asked for first, the older one comes first.
async fn compare(
    caller: &Caller,
    view: &Assessment,
    other: &str,
) -> Result<([Assessment; 2], Diff)> {
    let other = caller.call(GetAssessment { id: other.into(), at: None }).await?;
    let (one, two) = (caller.assize.load(&view.id).await?, caller.assize.load(&other.id).await?);
    if !is_one_repository(&one.state.plan, &two.state.plan) {
        let name = &other.subject.name;
        return Err(Error::invalid(format!(
            "that assessment is of another repository or folder, `{name}`"
        )));
    }
    let mut pair = [view.clone(), other];
    pair.sort_by_key(|it| (it.created_at, it.id.clone()));
    let diff = caller.call(Compare { old: pair[0].id.clone(), id: pair[1].id.clone() }).await?;
    Ok((pair, diff))
}

/// By their registered names, or else by their folders.
fn is_one_repository(one: &Plan, two: &Plan) -> bool {
    let names = one.labels.get(REPOSITORY_LABEL).zip(two.labels.get(REPOSITORY_LABEL));
    match (names, one.subject.folder.zip(two.subject.folder)) {
        (Some((one, two)), _) => one == two,
        (None, Some((one, two))) => one == two,
        (None, None) => one.subject.name == two.subject.name,
    }
}

fn sides(pair: &[Assessment; 2]) -> Markup {
    html! {
        ul.rows.sides {
            @for (name, side) in ["Older", "Newer"].into_iter().zip(pair) {
                li {
                    (badge(side.word()))
                    div { a.name href=(link(&side.id)) { (name) } " " (tags(side.scope.tags(side.waits_for))) }
                    span.quiet { (when(side.created_at)) }
                }
            }
        }
    }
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
