//! What a gateway asks of a lease: which tools to offer, and whether a call of one may go on.

use assize_governance::lease::{Case, Code, Request, Via};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::report::witness;
use crate::{
    Error, ErrorCode, Permission, Result,
    effects::{Checked, Witness},
    ops::{Operation, caller::Caller},
    report::redact::verbatim,
};

/// Says which of an MCP server's tools a lease maps.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OfferedTools {
    pub(crate) lease: String,
    pub(crate) names: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Offered {
    pub(crate) names: Vec<String>,
}

verbatim!(Offered);

impl Operation for OfferedTools {
    const NEEDS: Permission = Permission::Work;
    const OPEN_ON_HOST: bool = true;
    type Answer = Offered;

    async fn run(mut self, Caller { assize, host, .. }: &Caller) -> Result<Offered> {
        let lease = assize.held(&self.lease).await?;
        let derives = lease.state.terms().is_some_and(|terms| !terms.derivations.is_empty());
        if derives && host.is_some() && witness(assize, &lease.state) == Witness::Agent {
            let why = "this lease derives facts from results, which this token may not report";
            return Err(Error::new(ErrorCode::Unauthorized, why).with_hint(
                "give the gateway a token with `work` and `start` that is not the agent's",
            ));
        }
        self.names
            .retain(|name| lease.state.terms().is_some_and(|terms| terms.tool(name).is_some()));
        Ok(Offered { names: self.names })
    }
}

/// Judges the call of an MCP tool under a lease, as the request that the lease maps it to.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckTool {
    pub(crate) lease: String,
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) arguments: Map<String, Value>,
}

impl Operation for CheckTool {
    const NEEDS: Permission = Permission::Work;
    type Answer = Checked;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Checked> {
        let Self { lease, name, arguments } = self;
        let tool = assize.held(&lease).await?.state.terms().and_then(|terms| terms.tool(&name));
        let request = tool.map(|tool| tool.request(&arguments));
        let unmapped = || Case::new(Request::new("mcp", name, arguments), Via::Gateway);
        let case = match request {
            Some(Some(request)) => Case::new(request, Via::Gateway),
            Some(None) => unmapped()
                .vetoed(Code::InvalidRequest, "an argument has the name of a mapped field"),
            None => unmapped().vetoed(Code::UnmappedTool, "the lease maps no such tool"),
        };
        assize.judge(&lease, case, None).await
    }
}
