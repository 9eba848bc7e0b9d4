//! Trust, in the shapes that the Vorion SDK's remote mode sends and expects. There is no envelope.

use std::time::Instant;

use assize_analysis::secrets;
use assize_governance::trust::{HIGHEST_SCORE, Light, Observation};
use assize_kernel::limits;
use axum::{
    Json,
    response::IntoResponse,
    routing::{get, post},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Answer,
    api::Api,
    extract::{Params, Permitted, Posted},
    openapi::{Endpoint, JSON},
};
use crate::{
    ErrorCode, Permission, Result,
    ops::{
        Caller, Operation, Remote,
        agents::{
            intend::Intend,
            register::{RegisterAgent, Registration},
            report::{Outcome, ReportAgent},
            show::GetAgent,
            try_intent::TryIntent,
        },
        store::health::CheckHealth,
    },
    report::{redact::verbatim, view::Intent},
};

/// Where these routes begin. Their refusals have the SDK's shape too.
pub(super) const PREFIX: &str = "/api/v1/";
const UNKNOWN: &str = "the agent is not registered";

/// The SDK expects an answer about an agent that is not known, and no error.
fn if_known<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        result => result.map(Some),
    }
}

verbatim!(Admitted, Decided, Forecast, Trust, Scored, TrustHealth);

pub(super) fn routes(mut api: Api) -> Api {
    // This path outranks `{agentId}`, and `admit` is a sound id too.
    let named_admit = async |Permitted(caller, _): Permitted<GetTrust>| {
        Answer::Ok(Json(caller.call(GetTrust { agent_id: "admit".into() }).await?).into_response())
    };
    api.routes = api.routes.route("/api/v1/trust/admit", get(named_admit));
    api.post_bare::<Admit>("/api/v1/trust/admit")
        .post_bare::<SubmitIntent>("/api/v1/intents")
        .post_bare::<CheckIntent>("/api/v1/intents/check")
        .get_bare::<GetTrust>("/api/v1/trust/{agentId}")
        .post_bare::<SendSignal>("/api/v1/trust/{agentId}/signal")
        .get_bare::<GetHealth>("/api/v1/health")
}

impl Api {
    fn get_bare<O: Remote>(self, path: &'static str) -> Self {
        let answer = async |Permitted(caller, _): Permitted<O>, Params(request): Params<O>| {
            Answer::Ok(Json(caller.call(request).await?).into_response())
        };
        self.route(
            Endpoint::get::<O>(path).needs(O::NEEDS).answers_bare::<O::Answer>(),
            get(answer),
        )
    }

    fn post_bare<O: Remote>(self, path: &'static str) -> Self {
        let answer = async |Permitted(caller, _): Permitted<O>, Posted(request): Posted<O>| {
            Answer::Ok(Json(caller.call(request).await?).into_response())
        };
        let endpoint = Endpoint::post::<O>(path, JSON).needs(O::NEEDS);
        self.route(endpoint.answers_bare::<O::Answer>(), post(answer))
    }
}

/// Registers an agent. Registering again can take capabilities away, and never adds one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Admit {
    agent_id: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    capabilities: Vec<String>,
    #[serde(default)]
    observation_tier: Observation,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Admitted {
    admitted: bool,
    initial_tier: usize,
    initial_score: u32,
    /// No observation tier caps a score, so it is the highest there is.
    observation_ceiling: u32,
    capabilities: Vec<String>,
    /// A registration does not end, so it is the last day there is.
    expires_at: String,
}

impl Operation for Admit {
    const NEEDS: Permission = RegisterAgent::NEEDS;
    type Answer = Admitted;

    async fn run(self, caller: &Caller) -> Result<Admitted> {
        let Self { agent_id, name, capabilities, observation_tier: observation } = self;
        let agent = caller
            .assize
            .register_agent(
                &agent_id,
                Registration { name, capabilities, observation, replace: false },
            )
            .await?;
        Ok(Admitted {
            admitted: agent.tier > 0,
            initial_tier: agent.tier,
            initial_score: agent.score,
            observation_ceiling: HIGHEST_SCORE,
            capabilities: agent.capabilities,
            expires_at: "9999-12-30T00:00:00Z".into(),
        })
    }
}

/// Decides an agent's request, and journals the decision.
#[derive(Serialize, Deserialize, JsonSchema)]
struct SubmitIntent {
    #[serde(rename = "agentId")]
    agent_id: String,
    action: Action,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Action {
    r#type: String,
    resource: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Decided {
    intent_id: String,
    allowed: bool,
    tier: Light,
    reason: String,
    proof_id: Option<String>,
    /// Only for a request that is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    constraints: Option<Vec<String>>,
    processing_time_ms: f64,
}

impl Operation for SubmitIntent {
    const NEEDS: Permission = Intend::NEEDS;
    type Answer = Decided;

    async fn run(self, caller: &Caller) -> Result<Decided> {
        let began = Instant::now();
        let Action { r#type, resource } = self.action;
        let key = self.idempotency_key.as_deref();
        let intent = if_known(caller.assize.intend(&self.agent_id, &r#type, &resource, key).await)?;
        let intent = intent.unwrap_or_else(|| Intent::refused(UNKNOWN));
        Ok(Decided {
            intent_id: format!("{}/{}", self.agent_id, intent.revision),
            allowed: intent.allowed,
            tier: intent.tier,
            reason: intent.reason,
            proof_id: intent.proof_id,
            constraints: intent.allowed.then_some(intent.constraints),
            processing_time_ms: began.elapsed().as_secs_f64() * 1e3,
        })
    }
}

/// Says how a request would be decided, and writes nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
struct CheckIntent(SubmitIntent);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Forecast {
    would_allow: bool,
    tier: Light,
    reason: String,
}

impl Operation for CheckIntent {
    const NEEDS: Permission = TryIntent::NEEDS;
    type Answer = Forecast;

    async fn run(self, caller: &Caller) -> Result<Forecast> {
        let SubmitIntent { agent_id, action, .. } = self.0;
        let intent = caller.assize.try_intent(&agent_id, &action.r#type, &action.resource).await;
        let intent = if_known(intent)?.unwrap_or_else(|| Intent::refused(UNKNOWN));
        Ok(Forecast { would_allow: intent.allowed, tier: intent.tier, reason: intent.reason })
    }
}

/// Gives an agent's score and tier.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GetTrust {
    agent_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Trust {
    agent_id: String,
    /// These three are null for an agent that is not registered.
    score: Option<u32>,
    tier: Option<usize>,
    tier_name: Option<String>,
    observation_ceiling: u32,
}

impl Operation for GetTrust {
    const NEEDS: Permission = GetAgent::NEEDS;
    type Answer = Trust;

    async fn run(self, caller: &Caller) -> Result<Trust> {
        let agent = if_known(caller.assize.agent(&self.agent_id).await)?;
        Ok(Trust {
            agent_id: self.agent_id,
            score: agent.as_ref().map(|agent| agent.score),
            tier: agent.as_ref().map(|agent| agent.tier),
            tier_name: agent.map(|agent| agent.tier_name.into()),
            observation_ceiling: HIGHEST_SCORE,
        })
    }
}

/// Reports how an agent did. Its `weight` is ignored.
#[derive(Serialize, Deserialize, JsonSchema)]
struct SendSignal {
    #[serde(rename = "agentId")]
    agent_id: String,
    r#type: Outcome,
    #[serde(default)]
    source: String,
    #[serde(default)]
    context: Circumstances,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Circumstances {
    action_type: Option<String>,
    reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Scored {
    accepted: bool,
    score_before: u32,
    score_after: u32,
    change: i64,
    new_tier: Option<usize>,
    new_tier_name: Option<String>,
}

impl Operation for SendSignal {
    const NEEDS: Permission = ReportAgent::NEEDS;
    type Answer = Scored;

    async fn run(self, caller: &Caller) -> Result<Scored> {
        let Self { agent_id: id, r#type: outcome, source, context, idempotency_key } = self;
        let violation = (outcome == Outcome::Violation).then(|| outcome.to_string());
        let words = [Some(source), violation, context.action_type, context.reason];
        // A reason is often an error's message, and the journal keeps it for good.
        let mut source =
            secrets::redact(&Vec::from_iter(words.into_iter().flatten()).join(": ")).into_owned();
        source.truncate(source.floor_char_boundary(limits::REASON));
        let reported =
            caller.assize.call(ReportAgent { id, outcome, source, idempotency_key }).await;
        let Some(signal) = if_known(reported)? else { return Ok(Scored::default()) };
        Ok(Scored {
            accepted: true,
            score_before: signal.score_before,
            score_after: signal.score,
            change: i64::from(signal.score) - i64::from(signal.score_before),
            new_tier: Some(signal.tier),
            new_tier_name: Some(signal.tier_name.into()),
        })
    }
}

/// Succeeds if the store takes writes.
#[derive(Serialize, Deserialize, JsonSchema)]
struct GetHealth {}

#[derive(Serialize, Deserialize, JsonSchema)]
struct TrustHealth {
    status: String,
    version: String,
}

impl Operation for GetHealth {
    const NEEDS: Permission = CheckHealth::NEEDS;
    type Answer = TrustHealth;

    async fn run(self, caller: &Caller) -> Result<TrustHealth> {
        caller.assize.call(CheckHealth {}).await?;
        Ok(TrustHealth { status: "healthy".into(), version: env!("CARGO_PKG_VERSION").into() })
    }
}
