//! What a request that needs approval asks for beyond its lease.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Code, Lease, Request, Ruling};

/// What a request that needs approval asks for beyond its lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Delta {
    /// The request's service.
    pub service: String,
    /// The request's action.
    pub action: String,
    /// The field that differs from its fact. `None` if a rule wants the action itself approved.
    pub context_field: Option<String>,
    /// What the request has in that field.
    pub requested_value: Option<Value>,
    /// The fact that the field is bound to.
    pub current_fact_id: Option<String>,
}

/// `None` unless `code` asks for an approval.
pub fn delta(chain: &[&Lease], request: &Request, code: Code) -> Option<Delta> {
    let mut bindings = chain.iter().flat_map(|&lease| {
        lease.terms().into_iter().flat_map(|it| it.bindings_of(request)).map(move |it| (lease, it))
    });
    let differing = bindings.find(|(lease, binding)| {
        lease.fact(&binding.fact_id).map(|fact| &fact.value)
            != request.field(&binding.context_field)
    });
    let binding = differing.filter(|_| code == Code::AuthorityDeltaRequired).map(|(_, it)| it);
    (code.ruling() == Ruling::RequireApproval).then(|| Delta {
        service: request.service.clone(),
        action: request.action.clone(),
        context_field: binding.map(|it| it.context_field.clone()),
        requested_value: binding.and_then(|it| request.field(&it.context_field).cloned()),
        current_fact_id: binding.map(|it| it.fact_id.clone()),
    })
}
