//! A worker's calls, as the requests to a server that they stand for.

use reqwest::{Method, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::{Client, LONGEST_CALL, once};
use crate::{
    Result,
    ops::{leases::report::ReportResult, routes::Performer},
    roles::command::line::{Call, Desk, Request},
};

impl Desk for Client {
    async fn answer(&self, request: Request) -> Result<Value> {
        let guard = request.guard();
        let Request { fence, call, body, .. } = request;
        let on_lease = |lease: &str, verb, body| {
            let request = self.request(Method::POST, &["leases", lease, verb]).body(body);
            let request = request.header(CONTENT_TYPE, "application/json").timeout(LONGEST_CALL);
            match &guard.key {
                Some(key) => request.header("idempotency-key", key),
                None => request,
            }
        };
        Ok(match call {
            Call::Heartbeat => json!(self.heartbeat(&fence).await?),
            Call::Record { records, first_index } => {
                json!(self.record_all(&fence, records, first_index, guard).await?)
            }
            Call::Submit => json!(self.submit(&fence, body, guard).await?),
            Call::Fail { reason } => json!(self.fail(&fence, &reason, guard).await?),
            // A check that is repeated would spend twice.
            Call::Check { lease } => once(on_lease(&lease, "check", body)).await?,
            Call::Report { lease, receipt } => {
                json!(self.perform(ReportResult::of_agent(lease, receipt, &body)?).await?)
            }
            Call::ShowLease { lease } => {
                self.call(self.request(Method::GET, &["leases", &lease])).await?
            }
            Call::CompleteLease { lease } => {
                self.call(on_lease(&lease, "complete", b"{}".into())).await?
            }
        })
    }
}
