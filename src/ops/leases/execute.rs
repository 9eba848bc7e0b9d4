//! Judging a request, and having the broker carry it out.

use assize_governance::lease::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::CheckRequest;
use crate::{
    Assize, Error, Permission, Result,
    effects::{Broker, Executed},
    ops::{Operation, caller::Caller},
    report::redact::verbatim,
};

/// Judges a request under a lease and, on `allow`, carries it out. A write needs an idempotency key.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Execute(CheckRequest);

verbatim!(Executed);

impl Operation for Execute {
    const NEEDS: Permission = Permission::Work;
    type Answer = Executed;

    async fn run(self, caller: &Caller) -> Result<Executed> {
        let broker = caller.server()?.hosting().broker.clone();
        caller.assize.call(ExecuteOnHost { broker, request: self.0 }).await
    }
}

/// Only the host may ask for it, since a broker has credentials.
struct ExecuteOnHost {
    broker: Broker,
    request: CheckRequest,
}

impl Operation for ExecuteOnHost {
    const NEEDS: Permission = Permission::Work;
    type Answer = Executed;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Executed> {
        let CheckRequest { lease, service, action, context, params, idempotency_key } =
            self.request;
        let request =
            Request::new(service, action, context).with_params(params).map_err(Error::invalid)?;
        // A caller that leaves must not come between a decision, its effect and its record.
        let carried =
            tokio::spawn(self.broker.carry_out(assize.clone(), lease, request, idempotency_key));
        carried.await.map_err(Error::internal)?
    }
}

impl Assize {
    /// Judges a request and, on `allow`, has the broker carry it out. A write needs a key.
    /// A repeat gives the recorded response. If there is none, it is `OUTCOME_UNKNOWN` for ever.
    pub async fn execute(
        &self,
        broker: &Broker,
        lease: &str,
        request: Request,
        key: Option<&str>,
    ) -> Result<Executed> {
        let request = CheckRequest::new(lease, request, key);
        self.call(ExecuteOnHost { broker: broker.clone(), request }).await
    }
}
