//! Signing in and out.

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Redirect, Response},
};
use axum_extra::extract::CookieJar;
use maud::html;
use serde::Deserialize;

use super::{layout, parts::hidden};
use crate::{
    Assize, Error, ErrorCode, Permission,
    http::{Answer, Form, Params, Shared},
    ops::Caller,
    text::Escaped,
};

#[derive(Deserialize)]
pub(super) struct Secret {
    #[serde(default, alias = "token")]
    code: String,
    /// The page that was asked for.
    #[serde(default)]
    next: String,
}

pub(super) fn page(error: &Error, next: &str) -> Response {
    let content = html! {
        form.card.narrow method="post" action="/sign-in" {
            h1 { "Sign in" }
            p.quiet role="alert" { "You are not signed in: " (Escaped(error)) "." }
            label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            (hidden("next", own_page(next)))
            button.primary { "Sign in" }
            p.quiet { "Use the link that " code { "assize serve" } " printed, or make a token with " code { "assize token create" } "." }
        }
    };
    (StatusCode::UNAUTHORIZED, layout::framed(None, "Sign in", None, content)).into_response()
}

/// `address` if it leads to a page of the workbench, and else the first page. A browser would
/// take `//host` and `/\host` to another site.
fn own_page(address: &str) -> &str {
    let pages = ["/?", "/repositories/", "/assessments", "/waivers", "/approvals", "/start"];
    let is_own = pages.iter().any(|page| address.starts_with(page));
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic());
    if is_own && is_plain { address } else { "/" }
}

pub(super) async fn by_link(
    State(shared): State<Arc<Shared>>,
    method: Method,
    headers: HeaderMap,
    Params(Secret { code, next }): Params<Secret>,
) -> Answer {
    // Whatever only looks at a link must not use it up.
    if method == Method::HEAD {
        return Ok(().into_response());
    }
    if code.is_empty() {
        return Ok(Redirect::to(own_page(&next)).into_response());
    }
    shared.access.use_link(&code)?;
    begin(&shared, shared.assize.as_workbench_operator(), &headers, &next)
}

pub(super) async fn by_token(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Form(Secret { code, next }): Form<Secret>,
) -> Answer {
    let reader = |caller: Assize| caller.require(Permission::Read).map(|()| caller);
    match shared.assize.with_token(&code).await.and_then(reader) {
        Err(error) if error.code() == ErrorCode::Unauthorized => Ok(page(&error, &next)),
        caller => begin(&shared, caller?, &headers, &next),
    }
}

fn begin(shared: &Shared, caller: Assize, headers: &HeaderMap, next: &str) -> Answer {
    let cookie = shared.access.sign_in(caller, headers)?;
    Ok((CookieJar::new().add(cookie), Redirect::to(own_page(next))).into_response())
}

pub(super) async fn end(
    Extension(caller): Extension<Caller>,
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Answer {
    caller.assize.require(Permission::Read)?;
    shared.access.sign_out(&headers);
    Ok(Redirect::to("/").into_response())
}

#[cfg(test)]
mod tests {
    use super::own_page;

    #[test]
    fn a_sign_in_leads_to_no_other_site() {
        assert_eq!(own_page("/assessments/a?text=b"), "/assessments/a?text=b");
        for other in ["//evil.example", "/\\evil.example", "https://evil.example", "/start\n", ""] {
            assert_eq!(own_page(other), "/");
        }
    }
}
