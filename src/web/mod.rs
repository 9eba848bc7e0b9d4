//! The workbench: pages that the server renders, and forms that work without a script.
//!
//! A page that updates itself has no form with text. Each action has a page of its own, which names
//! its object and is shown again, with what was typed, if the action is refused.

mod approvals;
mod assessment;
mod chart;
mod compare;
mod decide;
mod finding;
mod findings;
mod journal;
mod layout;
mod leases;
mod list;
mod parts;
mod repositories;
mod session;
mod start;
mod steer;
mod timeline;
mod waivers;

use std::sync::Arc;

use axum::{
    middleware::{from_fn_with_state, map_response},
    response::Response,
    routing::{get, post},
};

pub(crate) use self::layout::refusal;
use crate::http::{OfWorkbench, Routes, Shared, with_caller, without_caller};

pub(crate) fn routes(shared: &Arc<Shared>) -> Routes {
    let open = Routes::new().route("/sign-in", get(session::by_link).post(session::by_token));
    let pages = Routes::new()
        .route("/sign-out", post(session::end))
        .route("/", get(repositories::all))
        .route("/repositories", get(repositories::all))
        .route("/repositories/{name}", get(repositories::one))
        .route("/waivers", get(waivers::page))
        .route("/leases", get(leases::all))
        .route("/leases/{lease}", get(leases::one))
        .route("/approvals", get(approvals::page))
        .route("/approvals/{lease}/{receipt}", get(approvals::ask).post(approvals::answer))
        .route("/start", get(start::options).post(start::submit))
        .route("/assessments", get(list::page))
        .route("/assessments/{id}", get(assessment::page))
        .route("/assessments/{id}/findings/{finding}", get(finding::page))
        .route("/assessments/{id}/journal", get(journal::page))
        .route("/assessments/{id}/compare", get(compare::page))
        .route("/assessments/{id}/resume", get(steer::ask_resume).post(steer::resume))
        .route("/assessments/{id}/cancel", get(steer::ask_cancel).post(steer::cancel))
        .route("/assessments/{id}/decide", get(decide::ask).post(decide::confirm))
        .route("/assessments/{id}/withdraw/{finding}", get(finding::ask).post(finding::withdraw))
        .route_layer(from_fn_with_state(shared.clone(), layout::dress));
    let mark = async |mut response: Response| {
        response.extensions_mut().insert(OfWorkbench);
        response
    };
    with_caller(pages, shared).merge(without_caller(open)).route_layer(map_response(mark))
}
