//! Trust, in the shapes that the Vorion SDK's remote mode sends and expects. There is no envelope.

use std::time::Instant;

use assize_governance::trust::{HIGHEST_SCORE, Light, Observation};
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
    Permission, Result,
    ops::{
        Caller, Operation, Remote,
        agents::{
            intend::Intend,
            register::{RegisterAgent, Registration},
            report::ReportAgent,
            show::GetAgent,
            try_intent::TryIntent,
        },
        store::health::CheckHealth,
    },
    report::{redact::verbatim, view::Agent},
};

verbatim!(Admitted, Decided, Forecast, Trust, Scored, TrustHealth);

pub(super) fn routes(api: Api) -> Api {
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
    constraints: Vec<String>,
    processing_time_ms: f64,
}

impl Operation for SubmitIntent {
    const NEEDS: Permission = Intend::NEEDS;
    type Answer = Decided;

    async fn run(self, caller: &Caller) -> Result<Decided> {
        let began = Instant::now();
        let Action { r#type, resource } = self.action;
        let intent = caller
            .assize
            .intend(&self.agent_id, &r#type, &resource, self.idempotency_key.as_deref())
            .await?;
        Ok(Decided {
            intent_id: format!("{}/{}", self.agent_id, intent.revision),
            allowed: intent.allowed,
            tier: intent.tier,
            reason: intent.reason,
            proof_id: intent.proof_id,
            constraints: intent.constraints,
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
        let intent = caller.assize.try_intent(&agent_id, &action.r#type, &action.resource).await?;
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
    score: u32,
    tier: usize,
    tier_name: String,
    observation_ceiling: u32,
}

impl Operation for GetTrust {
    const NEEDS: Permission = GetAgent::NEEDS;
    type Answer = Trust;

    async fn run(self, caller: &Caller) -> Result<Trust> {
        let Agent { id, score, tier, tier_name, .. } = caller.assize.agent(&self.agent_id).await?;
        Ok(Trust {
            agent_id: id,
            score,
            tier,
            tier_name: tier_name.into(),
            observation_ceiling: HIGHEST_SCORE,
        })
    }
}

/// Reports a success or a failure. Every report weighs the same.
#[derive(Serialize, Deserialize, JsonSchema)]
struct SendSignal {
    #[serde(rename = "agentId")]
    agent_id: String,
    r#type: SignalType,
    #[serde(default)]
    source: String,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SignalType {
    Success,
    Failure,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Scored {
    accepted: bool,
    score_before: u32,
    score_after: u32,
    change: i64,
    new_tier: usize,
    new_tier_name: String,
}

impl Operation for SendSignal {
    const NEEDS: Permission = ReportAgent::NEEDS;
    type Answer = Scored;

    async fn run(self, caller: &Caller) -> Result<Scored> {
        let success = self.r#type == SignalType::Success;
        let key = self.idempotency_key.as_deref();
        let signal = caller.assize.report_agent(&self.agent_id, success, &self.source, key).await?;
        Ok(Scored {
            accepted: true,
            score_before: signal.score_before,
            score_after: signal.score,
            change: i64::from(signal.score) - i64::from(signal.score_before),
            new_tier: signal.tier,
            new_tier_name: signal.tier_name.into(),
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
