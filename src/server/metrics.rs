//! Prometheus metrics, in the text format.

use std::{
    fmt::Write,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;

use super::{connection, incoming::Incoming};
use crate::{Result, remote::Caller};

/// What one route has answered.
#[derive(Default)]
pub(super) struct Counts {
    /// By the first digit of the status.
    answers: [AtomicU64; 6],
    micros: AtomicU64,
}

impl Counts {
    pub(super) fn add(&self, status: StatusCode, took: Duration) {
        self.answers[usize::from(status.as_u16() / 100).min(5)].fetch_add(1, Relaxed);
        self.micros.fetch_add(took.as_micros() as u64, Relaxed);
    }
}

/// Gives this server's counters and gauges, for Prometheus.
#[derive(JsonSchema)]
pub(super) struct GetMetrics {}

pub(super) async fn show(caller: Caller, incoming: Incoming) -> Result<Response> {
    let (mut answers, mut seconds) = (Vec::new(), Vec::new());
    for route in &incoming.shared.routes {
        let labels = format!(r#"method="{}",route="{}""#, route.method, route.path);
        for (digit, count) in
            route.counts.answers.iter().map(|count| count.load(Relaxed)).enumerate()
        {
            answers.extend(
                (count > 0).then(|| (format!(r#"{{{labels},status="{digit}xx"}}"#), count as f64)),
            );
        }
        let micros = route.counts.micros.load(Relaxed);
        seconds.extend((micros > 0).then(|| (format!("{{{labels}}}"), micros as f64 / 1e6)));
    }
    let (board, one) = (caller.host.board(), |value: usize| vec![(String::new(), value as f64)]);
    let open = connection::MOST - incoming.shared.connections.available_permits();
    let mut text = String::new();
    for (name, help, samples) in [
        ("http_requests_total", "Requests answered.", answers),
        ("http_request_seconds_total", "Time spent on them.", seconds),
        ("http_connections", "Open connections.", one(open)),
        (
            "assessments_unfinished",
            "Assessments that are neither sealed nor canceled.",
            one(board.unfinished),
        ),
        (
            "assessments_running",
            "Assessments whose local roles this server runs.",
            one(board.running),
        ),
        (
            "assessments_interrupted",
            "Assessments whose runner is gone, and that wait for a resume.",
            one(board.interrupted),
        ),
        ("assessments_waiting", "Assessments that wait for their turn to run.", one(board.waiting)),
    ] {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP assize_{name} {help}\n# TYPE assize_{name} {kind}");
        samples
            .iter()
            .for_each(|(labels, value)| _ = writeln!(text, "assize_{name}{labels} {value}"));
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response())
}
