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

use std::sync::Arc;

use axum::routing::{get, post};

use crate::http::{Routes, Shared, with_caller, without_caller};

pub(crate) fn routes(shared: &Arc<Shared>) -> Routes {
    let open = Routes::new().route("/sign-in", get(session::by_link).post(session::by_token));
    let pages = Routes::new()
        .route("/sign-out", post(session::end))
        .route("/", get(list::page))
        .route("/approvals", get(approvals::page).post(approvals::approve))
        .route("/start", get(start::options).post(start::start))
        .route("/preflight", post(start::preflight))
        .route("/assessments/{id}", get(assessment::page))
        .route("/assessments/{id}/journal", get(journal::page))
        .route("/assessments/{id}/compare", get(compare::page))
        .route("/assessments/{id}/resume", post(actions::resume))
        .route("/assessments/{id}/cancel", post(actions::cancel))
        .route("/assessments/{id}/decisions", post(actions::decide));
    with_caller(pages, shared, layout::refusal).merge(without_caller(open, layout::refusal))
}
