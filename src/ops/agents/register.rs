//! Registering an agent.

use std::sync::Arc;

use assize_governance::trust::{self, AgentChange, Observation};
use assize_kernel::Event;
use assize_recovery::stream_of;
use assize_store::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result,
    handle::refuse_a_role,
    ops::{Operation, caller::Caller},
    report::view::Agent,
};

/// What an agent is registered with.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Registration {
    /// For people. If empty, its id.
    pub name: String,
    /// Each is `*`, `ACTION`, `ACTION:*` or `ACTION:RESOURCE`.
    pub capabilities: Vec<String>,
    /// How much of it can be seen.
    pub observation: Observation,
    /// Change an agent that exists. Without it, registering again can only take capabilities away.
    pub replace: bool,
}

/// Registers an agent. Unless it is replaced, registering again only takes capabilities away.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegisterAgent {
    pub(crate) id: String,
    pub(crate) registration: Registration,
}

impl Operation for RegisterAgent {
    const NEEDS: Permission = Permission::Start;
    /// An agent may say again what is registered. The permission is checked once that would change.
    const OPEN_ON_HOST: bool = true;
    type Answer = Agent;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Agent> {
        let id = &self.id;
        trust::check_id(id)?;
        let Registration { name, capabilities, observation, replace } = self.registration;
        let name = if name.is_empty() { id.clone() } else { name };
        let asked = trust::Registration::new(name, capabilities, observation);
        asked.check()?;
        let known = assize.folded::<trust::Agent>(id).await?.state.registration.clone();
        if !replace && known.as_ref().is_some_and(|it| it.narrowed(&asked.capabilities).is_none()) {
            return assize.agent(id).await;
        }
        assize.require(if replace { Permission::Admin } else { Permission::Start })?;
        refuse_a_role("registers an agent")?;
        if known.is_some() && replace {
            trust::check_reporter(id, &assize.actor)?;
        }

        let own = id.clone();
        let actor = assize.actor.clone();
        let registered =
            assize.ledger.write(Scope::of(stream_of::<trust::Agent>(id), None), move |session| {
                let next = match &session.folded::<trust::Agent>(&own)?.state.registration {
                    Some(known) if !replace => known.narrowed(&asked.capabilities),
                    _ => Some(asked),
                };
                if let Some(registration) = next {
                    let change = AgentChange::Registered(Arc::new(registration));
                    let event = Event::new(session.now(), &actor, change);
                    session.extend::<trust::Agent>(&own, event, None)?;
                }
                Ok(())
            });
        registered.await?;
        assize.agent(id).await
    }
}

impl Assize {
    /// Registers an agent at a score of 500. Its score is never reset. Registered again, it keeps
    /// only what both lists of capabilities cover, unless it is replaced.
    pub async fn register_agent(&self, id: &str, asked: Registration) -> Result<Agent> {
        self.call(RegisterAgent { id: id.into(), registration: asked }).await
    }
}
