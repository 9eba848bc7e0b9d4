//! A worker's calls, as the operations that they stand for.

use serde_json::{Value, json};

use crate::{
    Assize, Result,
    ops::leases::report::ReportResult,
    roles::command::line::{Call, Desk, Request},
};

impl Desk for Assize {
    async fn answer(&self, request: Request) -> Result<Value> {
        let guard = request.guard();
        let key = guard.key.as_deref();
        let Request { fence, call, body, .. } = request;
        Ok(match call {
            Call::Heartbeat => json!(self.heartbeat(&fence).await?),
            Call::Record { records, first_index } => {
                json!(self.record_all(&fence, records, first_index, guard).await?)
            }
            Call::Submit => json!(self.submit(&fence, body, guard).await?),
            Call::Fail { reason } => json!(self.fail(&fence, &reason, guard).await?),
            Call::Check { lease } => json!(self.check_json(&lease, &body, key).await?),
            Call::Report { lease, receipt } => {
                json!(self.call(ReportResult::of_agent(lease, receipt, &body)?).await?)
            }
            Call::ShowLease { lease } => json!(self.lease(&lease).await?),
            Call::CompleteLease { lease } => json!(self.complete_lease(&lease, key).await?),
        })
    }
}
