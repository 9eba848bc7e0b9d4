//! Judging a request whose effect is the caller's to carry out.

use assize_governance::lease::{Case, LARGEST, Request, Via, too_large};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Assize, Permission, Result,
    effects::Checked,
    ops::{Operation, caller::Caller},
    text::{parse, schema},
};

/// Judges a request under a lease. The effect is the caller's to carry out, on `allow` alone.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckRequest {
    pub(super) lease: String,
    pub(super) service: String,
    pub(super) action: String,
    #[serde(default)]
    pub(super) context: Map<String, Value>,
    /// More of the context. A name that is in both must have one value.
    #[serde(default)]
    pub(super) params: Map<String, Value>,
    /// Any text of your own. Once it has been allowed, a repeat says `repeated`.
    pub(super) idempotency_key: Option<String>,
}

impl CheckRequest {
    pub(super) fn new(lease: &str, request: Request, key: Option<&str>) -> Self {
        let Request { service, action, context, .. } = request;
        Self {
            lease: lease.into(),
            service,
            action,
            context,
            params: Map::new(),
            idempotency_key: key.map(String::from),
        }
    }
}

impl Operation for CheckRequest {
    const NEEDS: Permission = Permission::Work;
    type Answer = Checked;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Checked> {
        let case =
            match Request::new(self.service, self.action, self.context).with_params(self.params) {
                Ok(request) => Case::new(request, Via::Host),
                Err(why) => Case::unreadable(Via::Host, why),
            };
        assize.judge(&self.lease, case, self.idempotency_key.as_deref()).await
    }
}

impl Assize {
    /// Judges a request under a lease, and journals the decision. An `allow` reserves its amount
    /// and uses up its approvals. A store that fails gives a denial, and no error.
    pub async fn check(
        &self,
        lease: &str,
        request: &Request,
        key: Option<&str>,
    ) -> Result<Checked> {
        self.call(CheckRequest::new(lease, request.clone(), key)).await
    }

    /// Like [`check`](Self::check), for a request as JSON. One that is malformed is denied.
    pub async fn check_json(&self, lease: &str, json: &[u8], key: Option<&str>) -> Result<Checked> {
        self.require(CheckRequest::NEEDS)?;
        if json.len() > LARGEST {
            return self.judge(lease, Case::unreadable(Via::Host, too_large()), key).await;
        }
        match parse::json(json).and_then(schema::read) {
            Ok(request) => self.call(CheckRequest::new(lease, request, key)).await,
            Err(why) => self.judge(lease, Case::unreadable(Via::Host, why), key).await,
        }
    }

    /// Runs `effect` only on `allow`, with the very request that was judged, and for one key
    /// never twice.
    pub async fn guard<T>(
        &self,
        lease: &str,
        request: Request,
        key: Option<&str>,
        effect: impl AsyncFnOnce(Request) -> T,
    ) -> Result<(Checked, Option<T>)> {
        let checked = self.check(lease, &request, key).await?;
        let output = if checked.go_ahead().is_some() { Some(effect(request).await) } else { None };
        Ok((checked, output))
    }
}
