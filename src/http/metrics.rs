//! The server's counters and gauges, for Prometheus.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::State,
    http::{Method, StatusCode, header},
    response::IntoResponse,
};
use prometheus::{
    CounterVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TEXT_FORMAT, TextEncoder,
};
use schemars::JsonSchema;

use super::{Shared, respond::Answer};
use crate::{
    Error, Permission, ProblemKind, Standing, Verdict,
    ops::{Caller, repositories::status::AllStandings},
    run::Workload,
};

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

    fn text(&self, workload: &Workload, standings: &[Standing]) -> prometheus::Result<String> {
        let registry = Registry::new_custom(Some("assize".into()), None)?;
        add_repositories(&registry, standings)?;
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

/// A disabled repository has no gauges, so no alert fires for it.
fn add_repositories(registry: &Registry, standings: &[Standing]) -> prometheus::Result<()> {
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        let gauge = IntGaugeVec::new(Opts::new(format!("repository_{name}"), help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let by_name = |name, help| gauge(name, help, &["repository"]);
    let satisfied = by_name("satisfied", "1 if it stands SATISFIED, and else 0.")?;
    let assessed = by_name("assessed_timestamp_seconds", "When its last whole run began.")?;
    let expiring =
        by_name("waivers_expiring", "Exceptions and acceptances that end within 7 days.")?;
    let verdict = gauge("verdict", "1 for the verdict that it has.", &["repository", "verdict"])?;
    let problem = gauge("problem", "1 for each problem that it has.", &["repository", "kind"])?;
    let findings = gauge("findings", "Findings of its last whole run.", &["repository", "kind"])?;
    for standing in standings.iter().filter(|standing| standing.enabled) {
        let name = standing.name.as_str();
        satisfied
            .with_label_values(&[name])
            .set((standing.verdict == Some(Verdict::Satisfied)).into());
        expiring.with_label_values(&[name]).set(standing.expiring as i64);
        for &one in Verdict::ALL {
            verdict
                .with_label_values(&[name, one.name()])
                .set((standing.verdict == Some(one)).into());
        }
        for &kind in ProblemKind::ALL {
            let has_it = standing.problems.iter().any(|problem| problem.kind == kind);
            problem.with_label_values(&[name, kind.name()]).set(has_it.into());
        }
        let Some(at) = standing.assessed_at else { continue };
        assessed.with_label_values(&[name]).set(at.as_second());
        for (kind, count) in
            [("open", standing.open), ("blocking", standing.blocking), ("new", standing.new)]
        {
            findings.with_label_values(&[name, kind]).set(count as i64);
        }
    }
    Ok(())
}

pub(super) async fn show(
    Extension(caller): Extension<Caller>,
    State(shared): State<Arc<Shared>>,
) -> Answer {
    caller.assize.require(Permission::Read)?;
    let standings = caller.call(AllStandings(vec![])).await?;
    let text = shared.metrics.text(&shared.host.workload(), &standings).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response())
}
