//! Deciding risks: a form, a page that says what would be recorded, and the decision.

use assize_kernel::{Acceptance, counted};
use jiff::{SignedDuration, Unit};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{
    layout,
    parts::{alert, encoded, hidden, instant, lines, link, once, query, tabs},
};
use crate::{
    Assessment, Decision, Error, ErrorCode, Expiry, Finding, Guard, Result, Severity, Timestamp,
    http::{Answer, Form, Params, Permitted},
    ops::{
        Caller,
        assessments::{
            decide_risk::DecideRisk, finding_page::ListFindings, findings::NamedFindings,
            status::GetAssessment,
        },
    },
    report::page,
    text::{Escaped, time},
};

/// The findings that a notice names.
const NAMED: usize = 5;

/// The form, as it was filled in.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Typed {
    #[serde(skip_serializing)]
    id: String,
    finding: Vec<String>,
    /// The query of the page of findings to return to.
    back: String,
    reason: String,
    expires: String,
    controls: String,
    decision: Option<Choice>,
    /// The instant that `expires` meant on the page that was confirmed.
    until: Option<Timestamp>,
    idempotency_key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Accept,
    Deny,
}

/// What is being decided, as it stands now.
struct Case {
    view: Assessment,
    /// Those of the chosen findings that wait for a decision, and the others.
    waiting: Vec<Finding>,
    others: Vec<Finding>,
}

impl Case {
    async fn load(caller: &Caller, typed: &Typed) -> Result<Self> {
        let view = caller.call(GetAssessment { id: typed.id.clone(), at: None }).await?;
        let named = NamedFindings { id: view.id.clone(), findings: typed.finding.clone() };
        let findings = caller.call(named).await?.into_iter();
        let (waiting, others) = findings.partition(|it| view.under_review.contains(&it.id));
        Ok(Self { view, waiting, others })
    }

    /// The highest, whose limits hold for them all.
    fn severity(&self) -> Severity {
        self.waiting.iter().filter_map(|finding| finding.severity).max().unwrap_or(Severity::Info)
    }

    /// The expiry, if the risks are to be accepted.
    fn check(&self, typed: &Typed) -> Result<Option<Timestamp>> {
        if self.waiting.is_empty() {
            return Err(Error::new(ErrorCode::Conflict, "no chosen finding waits for a decision"));
        }
        if typed.reason.trim().is_empty() {
            return Err(Error::invalid("a risk decision needs a reason"));
        }
        if typed.decision == Some(Choice::Deny) {
            return Ok(None);
        }
        let expiry: Expiry =
            typed.expires.trim().parse().map_err(|why: Error| why.about("the expiry"))?;
        let terms =
            Acceptance { expires: expiry.time(), controls: lines(&typed.controls), approver: None };
        let until = time::timestamp(terms.expires);
        let meant = format!("`{}` means {}", typed.expires.trim(), instant(until));
        let checked = terms.check(self.severity(), assize_recovery::now());
        checked.map(|()| Some(until)).map_err(|why| Error::invalid(why).with_hint(meant))
    }

    fn heading(&self, deed: &str) -> Markup {
        let findings = counted(self.waiting.len(), "finding");
        html! {
            (tabs(&self.view, ""))
            div.heading {
                h1 { (deed) " " (findings) " of " (Escaped(&self.view.subject.name)) }
                p { (page::tags(self.view.scope.tags(None))) }
            }
            @for finding in &self.others {
                p.card.past { (finding.id) " does not wait for a decision, and is left out: " (Escaped(finding.standing())) }
            }
        }
    }

    /// With the full id, since `latest` may mean another assessment by the time a form is sent.
    fn address(&self) -> String {
        format!("{}/decide", link(&self.view.id))
    }

    /// What both steps carry along.
    fn context(&self, typed: &Typed) -> Markup {
        html! { @for finding in &self.waiting { (hidden("finding", &finding.id)) } (hidden("back", &typed.back)) }
    }
}

pub(super) async fn ask(
    Permitted(caller, _): Permitted<DecideRisk>,
    Params(mut typed): Params<Typed>,
) -> Answer {
    let case = Case::load(&caller, &typed).await?;
    if typed.finding.is_empty() {
        return Ok(layout::done(
            "Select at least one finding.".into(),
            way_back(&case.view.id, &typed, None),
        ));
    }
    if case.waiting.is_empty() && typed.reason.is_empty() {
        let notice = "None of the chosen findings waits for a decision.".into();
        return Ok(layout::done(notice, way_back(&case.view.id, &typed, None)));
    }
    if typed.decision.is_none() {
        // A second approver finds the first one's terms filled in.
        let first = case.waiting.iter().find_map(|finding| finding.approval.as_ref());
        if let Some(terms) = first.filter(|_| typed.expires.is_empty()) {
            typed.expires = terms.expires.to_string();
            typed.controls = terms.controls.join("\n");
        }
        return Ok(form(&case, &typed, None));
    }
    Ok(match case.check(&typed) {
        Ok(until) => summary(&case, &typed, until),
        Err(error) => form(&case, &typed, Some(&error)),
    })
}

fn form(case: &Case, typed: &Typed, error: Option<&Error>) -> axum::response::Response {
    let severity = case.severity();
    let (days, controls) = Acceptance::limits(severity);
    let latest = Timestamp::now() + SignedDuration::from_hours(24 * days as i64);
    let last_date = (latest - SignedDuration::from_hours(24)).strftime("%F");
    let first = typed.finding.first().map(String::as_str);
    let content = html! {
        (case.heading("Decide"))
        (alert(error))
        form.card.stack action=(case.address()) {
            (case.context(typed))
            label { "Reason" input name="reason" value=(typed.reason) required autofocus; }
            label { "If accepted, until"
                input name="expires" value=(typed.expires) placeholder={ (days) "d, 12h, or a date" };
                @if !case.waiting.is_empty() {
                    "A risk of severity " (severity) " can be accepted for " (Acceptance::longest(severity)) " at most, which is until "
                    (instant(latest)) ". A date holds to its end in UTC, so the last one that works is " (last_date) ". 1m is one minute."
                }
            }
            label { "If accepted, the compensating controls, one on a line (at least " (controls) ")"
                textarea name="controls" rows="3" { (typed.controls) }
            }
            @if severity == Severity::Critical {
                p.quiet { "Accepting it takes two approvers, each signed in with a token that has " code { "break-glass" } "." }
            }
            div.actions {
                button.primary name="decision" value="accept" disabled[case.waiting.is_empty()] { "Accept…" }
                button name="decision" value="deny" disabled[case.waiting.is_empty()] { "Deny…" }
                a.button href=(way_back(&case.view.id, typed, first)) { "Back to the findings" }
            }
        }
        @for finding in &case.waiting { (page::finding(finding, None)) }
    };
    layout::form_page("Decide", error, content)
}

fn summary(case: &Case, typed: &Typed, until: Option<Timestamp>) -> axum::response::Response {
    let mut facts = vec![("Reason", typed.reason.clone())];
    if let Some(until) = until {
        let length = Timestamp::now().duration_until(until);
        let span = jiff::Span::try_from(length).and_then(|span| {
            span.round(
                jiff::SpanRound::new()
                    .largest(Unit::Day)
                    .smallest(Unit::Second)
                    .days_are_24_hours(),
            )
        });
        facts.push((
            "Until",
            format!("{}, which is {:#} from now", instant(until), span.unwrap_or_default()),
        ));
        facts.extend(lines(&typed.controls).into_iter().map(|control| ("Control", control)));
    }
    let (deed, button) =
        if until.is_some() { ("Accept", "Accept the risk") } else { ("Deny", "Deny the risk") };
    let content = html! {
        (case.heading(deed))
        form.card.stack method="post" action=(case.address()) {
            (case.context(typed))
            ul { @for finding in &case.waiting {
                li { (finding.id) ": " b { (Escaped(finding.name())) } " " code { (Escaped(finding.place().unwrap_or_default())) } }
            } }
            (page::facts(facts))
            p {
                b { "This is final" } " for this assessment."
                @if let Some(name) = case.view.scope.repository.as_ref().filter(|_| until.is_some()) {
                    " It also holds in later runs of " (Escaped(name)) ", until it expires or is withdrawn."
                }
                @if until.is_none() { " The verdict will be FAILED." }
            }
            (hidden("reason", &typed.reason)) (hidden("expires", &typed.expires)) (hidden("controls", &typed.controls))
            (hidden("decision", deed.to_lowercase()))
            @if let Some(until) = until { (hidden("until", until)) }
            (once())
            // Away from where the form's buttons were, so that a double click cannot confirm.
            div.actions {
                a.button href={ (case.address()) (query(Typed { decision: None, ..typed.clone() })) } { "Change it" }
                button.danger.last { (button) }
            }
        }
    };
    layout::page(deed, content)
}

pub(super) async fn confirm(
    Permitted(caller, _): Permitted<DecideRisk>,
    Form(typed): Form<Typed>,
) -> Answer {
    match decide(&caller, &typed).await {
        Ok((view, place)) => {
            Ok(layout::done(notice(&view, &typed), way_back(&view.id, &typed, place.as_deref())))
        }
        Err(error) => {
            let error = caller.explain(error).await;
            Ok(form(&Case::load(&caller, &typed).await?, &typed, Some(&error)))
        }
    }
}

/// It also gives the finding that takes the place of the decided ones on the page that they were on.
async fn decide(caller: &Caller, typed: &Typed) -> Result<(Assessment, Option<String>)> {
    let decision = match (typed.decision, typed.until) {
        (Some(Choice::Accept), Some(until)) => {
            Decision::accept(&typed.reason, Expiry::At(until), lines(&typed.controls))
        }
        (Some(Choice::Deny), _) => Decision::deny(&typed.reason),
        _ => return Err(Error::invalid("choose to accept or to deny")),
    };
    let page = caller.call(ListFindings { id: typed.id.clone(), ..filter_of(typed) }).await?;
    let ids: Vec<_> = page.findings.into_iter().map(|finding| finding.id).collect();
    let is_chosen = |id: &&String| typed.finding.contains(id);
    let (before, after) = ids.split_at(ids.iter().position(|id| is_chosen(&id)).unwrap_or(0));
    let place = after.iter().find(|id| !is_chosen(id)).or(before.last()).cloned();

    let guard = Guard { key: typed.idempotency_key.clone(), expect_revision: None };
    Ok((caller.call(DecideRisk::new(&typed.id, &typed.finding, decision, guard)?).await?, place))
}

fn filter_of(typed: &Typed) -> ListFindings {
    // The id is in the path, and the request's type wants one.
    let read = serde_html_form::from_str(&format!("id=&{}", typed.back));
    read.unwrap_or_default()
}

fn way_back(id: &str, typed: &Typed, place: Option<&str>) -> String {
    let filter = encoded(filter_of(typed));
    let joint = if filter.is_empty() { "" } else { "?" };
    format!("{}{joint}{filter}#{}", link(id), place.unwrap_or("findings"))
}

fn notice(view: &Assessment, typed: &Typed) -> String {
    let findings = match typed.finding.len() {
        ..=NAMED => typed.finding.join(", "),
        many => counted(many, "finding"),
    };
    let mut notice = match typed.until.filter(|_| typed.decision == Some(Choice::Accept)) {
        Some(until) => format!("You accepted {findings} until {}.", instant(until)),
        None => format!("You denied {findings}."),
    };
    if typed.finding.iter().any(|id| view.under_review.contains(id)) {
        notice += " A CRITICAL risk still blocks until a second approver agrees.";
    }
    match view.verdict {
        Some(verdict) => format!("{notice} The assessment is now sealed as {verdict}."),
        None => {
            format!("{notice} The review has {} left.", counted(view.under_review.len(), "finding"))
        }
    }
}
