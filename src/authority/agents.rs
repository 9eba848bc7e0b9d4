//! Agents, their requests and their scores.

use std::sync::Arc;

use assize_governance::trust::{self, AgentChange, Conduct, Light, Observation, Record, Standing};
use assize_kernel::{Event, Time, counted};
use assize_recovery::{self as recovery, stream_of};
use assize_store::{Head, Scope};
use serde::Serialize;

use crate::{
    Assize, Error, ErrorCode, Permission, Result,
    service::{digest_of, refuse_a_role},
    view::timestamp,
};

/// What an agent is registered with.
#[derive(Clone, Debug, Default)]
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

/// An agent, and how far it is trusted.
#[derive(Clone, Debug, Serialize)]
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
    pub tier_name: &'static str,
    /// What its tier holds it to. Assize enforces the rate limit, and the host the rest.
    pub constraints: Vec<String>,
}

/// The answer to an agent's request.
#[derive(Clone, Debug, Serialize)]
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
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Signal {
    /// The score before.
    pub score_before: u32,
    /// The score after.
    pub score: u32,
    /// The tier after.
    pub tier: usize,
    /// Its name.
    pub tier_name: &'static str,
}

impl Agent {
    fn new(id: String, state: &trust::Agent) -> Option<Self> {
        let trust::Registration { name, capabilities, observation } =
            trust::Registration::clone(state.registration.as_ref()?);
        let (standing @ Standing { score, .. }, (tier, tier_name)) =
            (state.standing, state.standing.tier());
        Some(Self {
            id,
            name,
            capabilities,
            observation_tier: observation,
            score,
            tier,
            tier_name,
            constraints: standing.constraints(),
        })
    }
}

impl Intent {
    fn new(Record { standing, entry }: Record, head: Option<Head>) -> Result<Self> {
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

fn unknown(id: &str) -> Error {
    Error::new(ErrorCode::NotFound, format!("there is no agent `{id}`"))
        .with_hint("`assize agent register` adds one")
}

impl Assize {
    /// Registers an agent at a score of 500. Its score is never reset. Registered again, it keeps
    /// only what both lists of capabilities cover, unless it is replaced.
    pub async fn register_agent(&self, id: &str, asked: Registration) -> Result<Agent> {
        trust::check_id(id)?;
        let Registration { name, capabilities, observation, replace } = asked;
        let asked = trust::Registration {
            name: if name.is_empty() { id.into() } else { name },
            capabilities,
            observation,
        };
        asked.check()?;
        let known = self.folded::<trust::Agent>(id).await?.state.registration.clone();
        if !replace && known.as_ref().is_some_and(|it| it.narrowed(&asked.capabilities).is_none()) {
            return self.agent(id).await;
        }
        self.require(if replace { Permission::Admin } else { Permission::Start })?;
        refuse_a_role("registers an agent")?;
        if known.is_some() && replace {
            trust::check_reporter(id, &self.actor)?;
        }
        let (own, actor) = (id.to_owned(), self.actor.clone());
        let registered =
            self.ledger.write(Scope::of(stream_of::<trust::Agent>(id), None), move |session| {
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
        self.agent(id).await
    }

    /// One agent.
    pub async fn agent(&self, id: &str) -> Result<Agent> {
        let id = id.to_owned();
        self.blocking(move |this| this.stored_agent(&id)).await
    }

    pub(crate) fn stored_agent(&self, id: &str) -> Result<Agent> {
        let stored = self.store().read(|reader| self.ledger.folded(reader, id))?;
        Agent::new(id.into(), &stored.state).ok_or_else(|| unknown(id))
    }

    /// Every agent, in the order of their ids.
    pub async fn agents(&self) -> Result<Vec<Agent>> {
        self.each(Agent::new).await
    }

    /// Decides an agent's request, and journals the decision. It never widens a lease.
    pub async fn intend(
        &self,
        id: &str,
        action: &str,
        resource: &str,
        key: Option<&str>,
    ) -> Result<Intent> {
        self.require(Permission::Work)?;
        if self.is_authenticated()
            && *self.actor != *id
            && self.folded::<trust::Agent>(&self.actor).await?.state.registration.is_some()
        {
            return Err(Error::new(
                ErrorCode::Unauthorized,
                "an agent cannot ask in another's name",
            ));
        }
        let asked = (action.to_owned(), resource.to_owned());
        let digest = digest_of(&("intent", &asked))?;
        let (record, head) = self
            .note(id, key, digest, move |agent, now| agent.intent(&asked.0, &asked.1, now))
            .await?;
        Intent::new(record, Some(head))
    }

    /// What [`intend`](Self::intend) would answer. It writes nothing.
    pub async fn try_intent(&self, id: &str, action: &str, resource: &str) -> Result<Intent> {
        let agent = self.folded::<trust::Agent>(id).await?;
        agent.state.registration.as_ref().ok_or_else(|| unknown(id))?;
        Intent::new(agent.state.intent(action, resource, recovery::now()), None)
    }

    /// Adds 2 to an agent's score for a success, or takes 20 for a failure.
    pub async fn report_agent(
        &self,
        id: &str,
        success: bool,
        source: &str,
        key: Option<&str>,
    ) -> Result<Signal> {
        self.require(Permission::Risk)?;
        if success {
            refuse_a_role("reports a success")?;
            trust::check_reporter(id, &self.actor)?;
        }
        let (digest, source) = (digest_of(&("signal", success, source))?, source.to_owned());
        let signal =
            move |agent: &trust::Agent, _| agent.signal(success.into(), (!success).into(), &source);
        let (Record { standing, entry }, _) = self.note(id, key, digest, signal).await?;
        let Conduct::Signal { score_before, .. } = entry else {
            return Err(Error::internal("it is no report"));
        };
        let (tier, tier_name) = standing.tier();
        Ok(Signal { score_before, score: standing.score, tier, tier_name })
    }

    /// Appends a record, or gives the one that the key wrote before.
    async fn note(
        &self,
        id: &str,
        key: Option<&str>,
        digest: assize_kernel::Digest,
        record: impl FnOnce(&trust::Agent, Time) -> Record + Clone + Send + 'static,
    ) -> Result<(Record, Head)> {
        let (id, stream, actor) =
            (id.to_owned(), stream_of::<trust::Agent>(id), self.actor.clone());
        let idempotency = self.idempotency(stream.as_bytes(), key, digest)?;
        let noted = self.ledger.write(Scope::of(&stream, idempotency), move |session| {
            if let Some(first) = session.earlier(&stream, idempotency)?
                && let AgentChange::Recorded(record) = recovery::decode(&stream, &first)?.change
            {
                return Ok((record, first.head));
            }
            let (agent, now) = (session.folded::<trust::Agent>(&id)?, session.now());
            let record = record(&agent.state, now);
            let event = Event {
                idempotency,
                ..Event::new(now, &actor, AgentChange::Recorded(record.clone()))
            };
            Ok((record, session.extend::<trust::Agent>(&id, event, None)?.head))
        });
        Ok(noted.await?)
    }

    /// The next entries of an agent's journal after a revision. Empty at its end.
    pub async fn agent_history(&self, id: &str, after: u64) -> Result<Vec<crate::Entry>> {
        let stream = stream_of::<trust::Agent>(&self.agent(id).await?.id);
        self.blocking(move |this| {
            let page = this.store().read(|reader| reader.page(&stream, after))?;
            let shown = page.entries.iter().map(|entry| {
                let Event { actor, at, change, .. } = recovery::decode(&stream, entry)?;
                let (kind, summary) = summary(change);
                let (revision, digest) = (entry.head.revision, entry.head.digest.to_string());
                Ok(crate::Entry {
                    revision,
                    kind: kind.into(),
                    actor,
                    at: timestamp(at),
                    digest,
                    summary,
                })
            });
            shown.collect()
        })
        .await
    }
}

fn summary(change: AgentChange) -> (&'static str, String) {
    match change {
        AgentChange::Registered(registration) => {
            ("registered", registration.capabilities.join(" "))
        }
        AgentChange::Recorded(Record {
            entry: Conduct::Intent { action, resource, light, reason },
            ..
        }) => ("intent", format!("{light} for {action} {resource}: {reason}")),
        AgentChange::Recorded(Record {
            entry: Conduct::Signal { successes, failures, source, score_before },
            standing,
        }) => (
            "signal",
            format!(
                "{score_before} to {}, for {} and {}: {source}",
                standing.score,
                counted(successes, "success"),
                counted(failures, "failure")
            ),
        ),
    }
}
