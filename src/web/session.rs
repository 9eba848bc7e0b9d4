//! Signing in and out.

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, Method},
    response::{IntoResponse, Redirect},
};
use axum_extra::extract::CookieJar;
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    Assize, Error, Permission,
    http::{Answer, Form, Params, Shared},
    ops::Caller,
    text::Escaped,
};

#[derive(Deserialize)]
pub(super) struct Secret {
    #[serde(default, alias = "token")]
    code: String,
}

pub(super) fn form(error: &Error) -> Markup {
    html! {
        form.card.narrow method="post" action="/sign-in" {
            h1 { "Sign in" }
            p.quiet role="alert" { "You are not signed in: " (Escaped(error)) "." }
            label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
            p.quiet { "Use the link that " code { "assize serve" } " printed, or make a token with " code { "assize token create" } "." }
        }
    }
}

pub(super) async fn by_link(
    State(shared): State<Arc<Shared>>,
    method: Method,
    headers: HeaderMap,
    Params(Secret { code }): Params<Secret>,
) -> Answer {
    // Whatever only looks at a link must not use it up.
    if method == Method::HEAD {
        return Ok(().into_response());
    }
    shared.access.use_link(&code)?;
    begin(&shared, shared.assize.clone(), &headers)
}

pub(super) async fn by_token(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Form(Secret { code }): Form<Secret>,
) -> Answer {
    let caller = shared.assize.with_token(&code).await?;
    caller.require(Permission::Read)?;
    begin(&shared, caller, &headers)
}

fn begin(shared: &Shared, caller: Assize, headers: &HeaderMap) -> Answer {
    let cookie = shared.access.sign_in(caller, headers)?;
    Ok((CookieJar::new().add(cookie), Redirect::to("/")).into_response())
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
