//! The workbench: pages that the server renders, and forms that work without a script.

mod actions;
mod approvals;
mod assessment;
mod compare;
mod findings;
mod journal;
mod layout;
mod list;
mod session;
mod start;
mod timeline;

use axum::http::Method;
pub(super) use layout::refusal;

use super::route::Route;
use crate::Permission::{Cancel, Read, Resume, Risk, Start};

pub(super) fn routes() -> impl Iterator<Item = Route> {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    let routes = [
        Route::open(GET, "/sign-in", session::by_link),
        Route::open(POST, "/sign-in", session::by_token),
        Route::new(POST, "/sign-out", Read, session::end),
        Route::new(GET, "/", Read, list::page),
        Route::new(GET, "/approvals", Read, approvals::page),
        Route::new(POST, "/approvals", Risk, approvals::approve),
        Route::new(GET, "/start", Start, start::options),
        Route::new(POST, "/preflight", Start, start::preflight),
        Route::new(POST, "/start", Start, start::start),
        Route::new(GET, "/assessments/{id}", Read, assessment::page),
        Route::new(GET, "/assessments/{id}/journal", Read, journal::page),
        Route::new(GET, "/assessments/{id}/compare", Read, compare::page),
        Route::new(POST, "/assessments/{id}/resume", Resume, actions::resume),
        Route::new(POST, "/assessments/{id}/cancel", Cancel, actions::cancel),
        Route::new(POST, "/assessments/{id}/decisions", Risk, actions::decide),
    ];
    routes.into_iter().map(|route| Route { page: true, ..route })
}
