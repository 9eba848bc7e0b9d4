//! The server's counters and gauges, for Prometheus.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::State,
    http::{Method, StatusCode, header},
    response::IntoResponse,
};
use prometheus::{CounterVec, IntCounterVec, IntGauge, Opts, Registry, TEXT_FORMAT, TextEncoder};
use schemars::JsonSchema;

use super::{Shared, respond::Answer};
use crate::{Error, Permission, ops::Caller, run::Workload};

/// Gives this server's counters and gauges, for Prometheus.
#[derive(JsonSchema)]
pub(super) struct GetMetrics {}

pub(crate) struct Metrics {
    requests: IntCounterVec,
    seconds: CounterVec,
    pub(crate) connections: IntGauge,
}

impl Metrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let requests = Opts::new("http_requests_total", "Requests answered.");
        let seconds = Opts::new("http_request_seconds_total", "Time spent on them.");
        Ok(Self {
            requests: IntCounterVec::new(requests, &["method", "route", "status"])?,
            seconds: CounterVec::new(seconds, &["method", "route"])?,
            connections: IntGauge::new("http_connections", "Open connections.")?,
        })
    }

    pub(super) fn count(&self, method: &Method, route: &str, status: StatusCode, took: Duration) {
        let class = format!("{}xx", status.as_u16() / 100);
        self.requests.with_label_values(&[method.as_str(), route, &class]).inc();
        self.seconds.with_label_values(&[method.as_str(), route]).inc_by(took.as_secs_f64());
    }

    fn text(&self, workload: &Workload) -> prometheus::Result<String> {
        let registry = Registry::new_custom(Some("assize".into()), None)?;
        registry.register(Box::new(self.requests.clone()))?;
        registry.register(Box::new(self.seconds.clone()))?;
        registry.register(Box::new(self.connections.clone()))?;
        for (name, help, value) in [
            ("unfinished", "that are neither sealed nor canceled", workload.unfinished),
            ("running", "whose local roles this server runs", workload.running),
            (
                "interrupted",
                "whose runner is gone, and that wait for a resume",
                workload.interrupted,
            ),
            ("waiting", "that wait for their turn to run", workload.waiting),
        ] {
            let gauge =
                IntGauge::new(format!("assessments_{name}"), format!("Assessments {help}."))?;
            gauge.set(value as i64);
            registry.register(Box::new(gauge))?;
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}

pub(super) async fn show(
    Extension(caller): Extension<Caller>,
    State(shared): State<Arc<Shared>>,
) -> Answer {
    caller.assize.require(Permission::Read)?;
    let text = shared.metrics.text(&shared.host.workload()).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
}
