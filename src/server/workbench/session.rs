//! Signing in and out.

use axum::{
    http::header,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use crate::{Assize, Error, Plain, Result, remote::Caller, server::incoming::Incoming};

#[derive(Deserialize)]
struct Secret {
    #[serde(default, alias = "token")]
    code: String,
}

pub(super) fn form(error: &Error) -> Markup {
    html! {
        form.card.narrow method="post" action="/sign-in" {
            h1 { "Sign in" }
            p.quiet role="alert" { "You are not signed in: " (Plain(error)) "." }
            label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
            p.quiet { "Use the link that " code { "assize serve" } " printed, or make a token with " code { "assize token create" } "." }
        }
    }
}

pub(super) async fn by_link(incoming: Incoming) -> Result<Response> {
    // Whatever only looks at a link must not use it up.
    if incoming.head.method == axum::http::Method::HEAD {
        return Ok(().into_response());
    }
    incoming.shared.guard.use_link(&incoming.parameters::<Secret>()?.code)?;
    begin(incoming.shared.assize.clone(), &incoming)
}

pub(super) async fn by_token(mut incoming: Incoming) -> Result<Response> {
    let Secret { code } = incoming.form().await?;
    let caller = incoming.shared.assize.with_token(&code).await?;
    caller.require(crate::Permission::Read)?;
    begin(caller, &incoming)
}

fn begin(caller: Assize, incoming: &Incoming) -> Result<Response> {
    let cookie = incoming.shared.guard.sign_in(caller, &incoming.head.headers)?;
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

pub(super) async fn end(_: Caller, incoming: Incoming) -> Result<Response> {
    incoming.shared.guard.sign_out(&incoming.head.headers);
    Ok(Redirect::to("/").into_response())
}
