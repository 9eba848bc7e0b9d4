//! What every page shares.

use std::sync::LazyLock;

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{Assessment, Error, Permission, Timestamp, ops::Caller, system::new_id, text::Escaped};

const STYLE: &str = concat!(include_str!("../report/page/style.css"), include_str!("style.css"));
const SCRIPT: &str = include_str!("live.js");
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
                    %3Cpath d='M8 1l7 14h-3.5L8 7.5 4.5 15H1z' fill='%231b57b3'/%3E%3C/svg%3E";

/// Only the page's own style and script may run, whatever text finds its way into it.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
         connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    )
});

pub(super) fn page(caller: Option<&Caller>, title: &str, content: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (Escaped(title)) " · Assize" }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    a.brand href="/" { "Assize" }
                    @if let Some(caller) = caller { (navigation(caller)) }
                }
                p #offline role="status" hidden { "The server does not answer, so this page may be out of date." }
                main #main { (content) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    let headers =
        [(header::CONTENT_SECURITY_POLICY, &**POLICY), (header::REFERRER_POLICY, "same-origin")];
    (headers, Html(page.into_string())).into_response()
}

fn navigation(caller: &Caller) -> Markup {
    let actor = if caller.assize.is_authenticated() { &caller.assize.actor } else { "operator" };
    html! {
        nav aria-label="Main" {
            a href="/" { "Assessments" }
            @if caller.assize.may(Permission::Start) { a href="/start" { "Start" } }
            a href="/approvals" { "Approvals" }
        }
        form method="post" action="/sign-out" {
            span.quiet { (actor) }
            button.plain { "Sign out" }
        }
    }
}

pub(super) fn refusal(status: StatusCode, error: &Error, caller: Option<&Caller>) -> Response {
    let content = match status {
        StatusCode::UNAUTHORIZED => super::session::form(error),
        _ => html! {
            section.verdict.FAILED role="alert" {
                h1 { "That did not work" }
                p { (Escaped(error)) }
                @if let Some(hint) = error.hint() { p.quiet { (Escaped(hint)) } }
                p.quiet { code { (error.code()) } }
            }
        },
    };
    let title = if status == StatusCode::UNAUTHORIZED { "Sign in" } else { "Refused" };
    (status, page(caller, title, content)).into_response()
}

pub(super) fn link(id: &str) -> String {
    format!("/assessments/{id}")
}

pub(super) fn see(id: &str) -> Response {
    Redirect::to(&link(id)).into_response()
}

/// A link to the same page, with other parameters.
pub(super) fn query(parameters: impl Serialize) -> String {
    format!("?{}", serde_html_form::to_string(parameters).unwrap_or_default())
}

/// Makes a form apply once, however often it is sent.
pub(super) fn once() -> Markup {
    html! { input type="hidden" name="idempotency_key" value=(new_id()); }
}

pub(super) fn when(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (at.strftime("%F %T UTC")) } }
}

/// A choice among `words`, or of none.
pub(super) fn select(
    label: &str,
    name: &str,
    words: &[impl ToString],
    chosen: Option<impl ToString>,
) -> Markup {
    let chosen = chosen.map(|word| word.to_string());
    html! {
        label { (label)
            select name=(name) {
                option value="" { "Any" }
                @for word in words.iter().map(ToString::to_string) {
                    option value=(word) selected[chosen.as_ref() == Some(&word)] { (Escaped(&word)) }
                }
            }
        }
    }
}

/// The links between the pages of one assessment.
pub(super) fn tabs(view: &Assessment, current: &str) -> Markup {
    html! {
        nav.tabs aria-label="Assessment" {
            @for (name, path) in [("Overview", ""), ("Journal", "/journal"), ("Compare", "/compare")] {
                a href={ (link(&view.id)) (path) } aria-current=[(name == current).then_some("page")] { (name) }
            }
            code.quiet { (view.id) }
        }
    }
}
