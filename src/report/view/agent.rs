//! Agents, their requests and their scores.

use assize_governance::trust::{self, Conduct, Light, Observation, Record, Standing};
use assize_store::Head;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, text::Word};

/// An agent, and how far it is trusted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Agent {
    /// Its id.
    pub id: String,
    /// For people.
    pub name: String,
    /// What it may ask for.
    pub capabilities: Vec<String>,
    /// How much of it can be seen.
    pub observation_tier: Observation,
    /// From 0 to 1000.
    pub score: u32,
    /// From 0 to 7.
    pub tier: usize,
    /// Such as `Monitored`.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub tier_name: Word,
    /// What its tier holds it to. Assize enforces the rate limit, and the host the rest.
    pub constraints: Vec<String>,
}

/// The answer to an agent's request.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Intent {
    /// Whether it may go ahead.
    pub allowed: bool,
    /// Whether it may, and whether only in a sandbox.
    pub tier: Light,
    /// Why.
    pub reason: String,
    /// What it is held to.
    pub constraints: Vec<String>,
    /// The revision of its entry. 0 if it was only tried.
    pub revision: u64,
    /// The digest of that entry.
    pub proof_id: Option<String>,
}

/// What a report did to a score.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Signal {
    /// The score before.
    pub score_before: u32,
    /// The score after.
    pub score: u32,
    /// The tier after.
    pub tier: usize,
    /// Its name.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub tier_name: Word,
}

impl Agent {
    pub(crate) fn new(id: String, state: &trust::Agent) -> Option<Self> {
        let registration = state.registration.as_ref()?;
        let standing: Standing = state.standing;
        let (tier, tier_name) = standing.tier();
        Some(Self {
            id,
            name: registration.name.clone(),
            capabilities: registration.capabilities.clone(),
            observation_tier: registration.observation,
            score: standing.score,
            tier,
            tier_name,
            constraints: standing.constraints(),
        })
    }
}

impl Intent {
    /// An answer that is in no journal.
    pub(crate) fn refused(reason: &str) -> Self {
        Self {
            allowed: false,
            tier: Light::Red,
            reason: reason.into(),
            constraints: vec![],
            revision: 0,
            proof_id: None,
        }
    }

    pub(crate) fn new(Record { standing, entry }: Record, head: Option<Head>) -> Result<Self> {
        let Conduct::Intent { light, reason, .. } = entry else {
            return Err(Error::internal("it is no request"));
        };
        Ok(Self {
            allowed: light != Light::Red,
            tier: light,
            reason,
            constraints: standing.constraints(),
            revision: head.map_or(0, |head| head.revision),
            proof_id: head.map(|head| head.digest.to_string()),
        })
    }
}
