//! The frame of every page, and the way from an action to the page that says what it did.

use std::sync::{Arc, LazyLock};

use axum::{
    Extension,
    extract::{Request, State},
    http::{StatusCode, Uri, header},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::parts::{alert, link};
use crate::{
    Error, Permission,
    http::{Answer, Explained, Shared, status_of},
    ops::Caller,
    text::Escaped,
};

const STYLE: &str = concat!(include_str!("../report/page/style.css"), include_str!("style.css"));
const SCRIPT: &str = include_str!("live.js");
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
                    %3Cpath d='M8 1l7 14h-3.5L8 7.5 4.5 15H1z' fill='%231b57b3'/%3E%3C/svg%3E";
/// The last parameter of an address may be this, with the code of a notice. The text itself stays
/// on the server, so that no link can make a page claim anything.
const DONE: &str = "done=";

/// Only the page's own style and script may run, whatever text finds its way into it.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
         connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    )
});

/// What a handler gives to [`dress`].
#[derive(Clone)]
enum Outcome {
    Page { title: String, content: Markup },
    Done { notice: String, to: String },
}

pub(super) fn page(title: &str, content: Markup) -> Response {
    Extension(Outcome::Page { title: title.into(), content }).into_response()
}

/// A page with a form, which has the status of any error that it shows.
pub(super) fn form_page(title: &str, error: Option<&Error>, content: Markup) -> Response {
    let status = error.map_or(StatusCode::OK, |error| status_of(error.code()));
    (status, page(title, content)).into_response()
}

/// Goes on to the page `to`, which then shows `notice`.
pub(super) fn done(notice: String, to: String) -> Response {
    Extension(Outcome::Done { notice, to }).into_response()
}

pub(super) async fn dress(
    State(shared): State<Arc<Shared>>,
    Extension(caller): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Answer {
    let notice = take_code(request.uri_mut()).and_then(|code| shared.access.notice(&code));
    let mut response = next.run(request).await;
    Ok(match response.extensions_mut().remove() {
        Some(Outcome::Page { title, content }) => {
            (response.status(), framed(Some(&caller), &title, notice, content)).into_response()
        }
        Some(Outcome::Done { notice, to }) => {
            let code = shared.access.keep_notice(notice)?;
            let (address, place) = to.split_at(to.find('#').unwrap_or(to.len()));
            let joint = if address.contains('?') { '&' } else { '?' };
            Redirect::to(&format!("{address}{joint}{DONE}{code}{place}")).into_response()
        }
        None => response,
    })
}

fn take_code(uri: &mut Uri) -> Option<String> {
    let query = uri.query()?;
    let (rest, last) = query.rsplit_once('&').unwrap_or(("", query));
    let code = last.strip_prefix(DONE)?.to_owned();
    *uri = format!("{}?{rest}", uri.path()).parse().ok()?;
    Some(code)
}

pub(super) fn framed(
    caller: Option<&Caller>,
    title: &str,
    notice: Option<String>,
    content: Markup,
) -> Response {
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
                main #main { (content) }
                aside.notices {
                    p #offline role="alert" hidden { "The server does not answer, so this page may be out of date." }
                    p #held role="status" hidden { "The list has changed. " button { "Update it" } }
                    @if let Some(notice) = notice {
                        p #done role="status" { (Escaped(notice)) " " button hidden { "Close" } }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    let headers =
        [(header::CONTENT_SECURITY_POLICY, &**POLICY), (header::REFERRER_POLICY, "same-origin")];
    (headers, Html(page.into_string())).into_response()
}

fn navigation(caller: &Caller) -> Markup {
    html! {
        nav aria-label="Main" {
            a href="/" { "Repositories" }
            a href="/assessments" { "Assessments" }
            a href="/waivers" { "Waivers" }
            a href="/leases" { "Leases" }
            a href="/approvals" { "Approvals" }
            @if caller.assize.may(Permission::Start) { a href="/start" { "Start" } }
        }
        form method="post" action="/sign-out" {
            span.quiet { (Escaped(&caller.assize.actor)) }
            button.plain { "Sign out" }
        }
    }
}

/// The page for a request to `asked` that was refused, with the ways on from there.
pub(crate) fn refusal(status: StatusCode, explained: &Explained, asked: &Uri) -> Response {
    let Explained { error, caller } = explained;
    if status == StatusCode::UNAUTHORIZED {
        let next = asked.path_and_query().map_or("/", |it| it.as_str());
        return super::session::page(error, next);
    }
    let parts: Vec<_> = asked.path().trim_start_matches("/v1").split('/').collect();
    let assessment = match parts[..] {
        ["", "assessments", id, _, ..] => Some(id),
        _ => None,
    };
    let content = html! {
        div.heading { h1 { "That did not work" } }
        (alert(Some(error)))
        p.actions {
            @if let Some(id) = assessment { a.button href=(link(id)) { "To the assessment" } }
            a.button href="/" { "To the repositories" }
            a.button href="/assessments" { "To the assessments" }
        }
    };
    (status, framed(caller.as_ref(), "Refused", None, content)).into_response()
}
