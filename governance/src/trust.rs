//! Agents: what each may ask for, and how far its record lets it be trusted.

use std::sync::Arc;

use assize_kernel::{Event, Time, is_name, limits, named};
use serde::{Deserialize, Serialize};

use crate::{Fold, Refusal, climbs, is_actor};

const FIRST_SCORE: u32 = 500;
pub const HIGHEST_SCORE: u32 = 1000;
const MINUTE_MS: u64 = 60_000;
const MOST_CAPABILITIES: usize = 256;

/// The least score of each tier, and its name.
const TIERS: [(u32, &str); 8] = [
    (0, "Sandbox"),
    (200, "Observed"),
    (350, "Provisional"),
    (500, "Monitored"),
    (650, "Standard"),
    (800, "Trusted"),
    (876, "Certified"),
    (951, "Autonomous"),
];

/// For each two tiers, the requests allowed in a minute, and the other constraints.
const CONSTRAINTS: [(Option<u32>, &[&str]); 4] = [
    (Some(10), &["audit:full", "sandbox:true"]),
    (Some(100), &["audit:standard"]),
    (Some(1000), &["audit:light"]),
    (None, &[]),
];

named! {
    /// How much of an agent's working can be seen. It is recorded, and decides nothing.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Observation {
        /// Its inputs and outputs.
        #[default]
        BlackBox = "BLACK_BOX",
        /// Some of its state.
        GrayBox = "GRAY_BOX",
        /// All of it.
        WhiteBox = "WHITE_BOX",
    }
}

named! {
    /// The answer to an agent's request.
    pub enum Light {
        /// Allowed.
        Green = "GREEN",
        /// Allowed, in a sandbox.
        Yellow = "YELLOW",
        /// Not allowed.
        Red = "RED",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    pub name: String,
    pub capabilities: Vec<String>,
    pub observation: Observation,
    /// The capabilities that also count for an action with a colon in its name. One that was cut from
    /// a wider one does not, or narrowing `db` to `db:query` would add the action `db:query`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with_colon: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum AgentChange {
    Registered(Arc<Registration>),
    Recorded(Record),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// As it is after this entry.
    pub standing: Standing,
    pub entry: Conduct,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Standing {
    pub score: u32,
    /// When the current minute began, with the first request that was allowed in it.
    minute: Time,
    requests: u32,
}

impl Default for Standing {
    fn default() -> Self {
        Self { score: FIRST_SCORE, minute: Time(0), requests: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Conduct {
    Intent { action: String, resource: String, light: Light, reason: String },
    Signal { successes: u32, failures: u32, source: String, score_before: u32 },
}

#[derive(Clone, Debug, Default)]
pub struct Agent {
    pub registration: Option<Arc<Registration>>,
    pub standing: Standing,
}

impl Standing {
    pub fn tier(self) -> (usize, &'static str) {
        let tier = TIERS.iter().rposition(|&(least, _)| least <= self.score).unwrap_or(0);
        (tier, TIERS[tier].1)
    }

    pub fn constraints(self) -> Vec<String> {
        let (rate, others) = CONSTRAINTS[self.tier().0 / 2];
        rate.map(|most| format!("rate_limit:{most}/min"))
            .into_iter()
            .chain(others.iter().map(|&it| it.into()))
            .collect()
    }

    pub fn is_barred(self) -> bool {
        self.tier().0 == 0
    }
}

fn covers(capability: &str, action: &str, resource: &str) -> bool {
    let Some(rest) = capability.strip_prefix(action) else { return capability == "*" };
    let Some(scope) = rest.strip_prefix(':') else { return rest.is_empty() || capability == "*" };
    let under = |rest: &str| rest.is_empty() || rest.starts_with('/') || scope.ends_with('/');
    scope == "*" || (resource.strip_prefix(scope).is_some_and(under) && !climbs(resource))
}

/// Whether a capability covers all that another does.
fn includes(capability: &str, other: &str) -> bool {
    let (action, scope) = other.split_once(':').unwrap_or((other, "*"));
    covers(capability, action, scope)
}

pub fn check_id(id: &str) -> Result<(), Refusal> {
    // Some clients put it in a URL as it is.
    let allowed = |letter: char| match letter {
        '/' | '\\' | '?' | '#' | '%' => false,
        ' '..='~' => true,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' => false,
        _ => !letter.is_control() && !letter.is_whitespace(),
    };
    if id.contains(char::is_alphanumeric)
        && id.trim() == id
        && is_name(id)
        && id.chars().all(allowed)
    {
        Ok(())
    } else {
        let most = limits::NAME;
        Err(Refusal::Invalid(format!(
            "an agent's id is a line of up to {most} bytes, with a letter or digit, no space at its ends, and no slash, backslash, `?`, `#` or `%`"
        )))
    }
}

/// An agent may own up to a failure, and say nothing else of itself.
pub fn check_reporter(id: &str, actor: &str) -> Result<(), Refusal> {
    if is_actor(id, actor) {
        Err(Refusal::Forbidden(
            "an agent can neither report its success nor change its capabilities".into(),
        ))
    } else {
        Ok(())
    }
}

impl Agent {
    /// Only an allowed request counts against the rate limit.
    pub fn intent(&self, action: &str, resource: &str, now: Time) -> Record {
        let mut standing = self.standing;
        if now >= standing.minute.plus(MINUTE_MS) {
            standing.minute = now;
            standing.requests = 0;
        }
        let tier = standing.tier().0;
        let mut capabilities = self.registration.iter().flat_map(|registration| {
            let counts = move |it: &&String| !action.contains(':') || registration.names_colons(it);
            registration.capabilities.iter().filter(counts)
        });
        let (light, reason) =
            if !capabilities.any(|capability| covers(capability, action, resource)) {
                (Light::Red, "no capability covers it")
            } else if standing.is_barred() {
                (Light::Red, "the score is under 200")
            } else if CONSTRAINTS[tier / 2].0.is_some_and(|most| standing.requests >= most) {
                (Light::Red, "the rate limit is spent")
            } else if tier == 1 {
                (Light::Yellow, "allowed, in a sandbox")
            } else {
                (Light::Green, "allowed")
            };
        standing.requests = standing.requests.saturating_add(1);
        let entry = Conduct::Intent {
            action: action.into(),
            resource: resource.into(),
            light,
            reason: reason.into(),
        };
        Record { standing: if light == Light::Red { self.standing } else { standing }, entry }
    }

    /// Successes count first, so that none can refill a score that failures have emptied.
    pub fn signal(&self, successes: u32, failures: u32, source: &str) -> Record {
        let score_before = self.standing.score;
        let raised = score_before.saturating_add(successes.saturating_mul(2)).min(HIGHEST_SCORE);
        let standing =
            Standing { score: raised.saturating_sub(failures.saturating_mul(20)), ..self.standing };
        Record {
            standing,
            entry: Conduct::Signal { successes, failures, source: source.into(), score_before },
        }
    }
}

fn check_texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<(), Refusal> {
    if texts.into_iter().all(|text| text.len() <= limits::REASON) {
        Ok(())
    } else {
        Err(Refusal::Limit(format!("a text about an agent may have {} bytes", limits::REASON)))
    }
}

impl Registration {
    pub fn new(name: String, capabilities: Vec<String>, observation: Observation) -> Self {
        let with_colon = capabilities.iter().filter(|it| it.contains(':')).cloned().collect();
        Self { name, capabilities, observation, with_colon }
    }

    fn names_colons(&self, capability: &String) -> bool {
        capability == "*" || self.with_colon.contains(capability)
    }

    /// With only what `asked` covers too. `None` if that takes nothing away.
    pub fn narrowed(&self, asked: &[String]) -> Option<Self> {
        let among = |all: &[String], one: &str| all.iter().any(|it| includes(it, one));
        let is_asked = |one: &String| asked.iter().any(|it| it == "*" || it == one);
        if self.capabilities.iter().all(|held| among(asked, held))
            && self.with_colon.iter().all(is_asked)
        {
            return None;
        }
        // Two capabilities share nothing unless one includes the other.
        let kept = self.capabilities.iter().filter(|held| among(asked, held));
        let narrower = asked.iter().filter(|wanted| among(&self.capabilities, wanted));
        let mut capabilities = Vec::new();
        for capability in narrower.chain(kept) {
            if !among(&capabilities, capability) {
                capabilities.push(capability.clone());
            }
        }
        let has_all = self.capabilities.iter().any(|held| held == "*");
        let is_held =
            |one: &String| (has_all && one.contains(':')) || self.with_colon.contains(one);
        let with_colon = capabilities.iter().filter(|it| is_held(it) && is_asked(it));
        Some(Self { with_colon: with_colon.cloned().collect(), capabilities, ..self.clone() })
    }

    pub fn check(&self) -> Result<(), Refusal> {
        let is_sound = |capability: &&String| {
            let named = capability.strip_suffix(":*").unwrap_or(capability);
            let (action, scope) = named.split_once(':').unwrap_or((named, named));
            let plain = |part: &str| !part.is_empty() && !part.contains('*');
            *capability == "*" || (plain(action) && plain(scope))
        };
        check_texts(self.capabilities.iter().chain([&self.name]))?;
        if self.capabilities.len() > MOST_CAPABILITIES {
            return Err(Refusal::Limit(format!(
                "an agent may have {MOST_CAPABILITIES} capabilities"
            )));
        }
        match self.capabilities.iter().find(|capability| !is_sound(capability)) {
            Some(odd) => Err(Refusal::Invalid(format!(
                "`{odd}` is none of *, ACTION, ACTION:* and ACTION:RESOURCE"
            ))),
            None => Ok(()),
        }
    }
}

impl Fold for Agent {
    const PREFIX: &'static str = "agent/";
    type Change = AgentChange;

    fn check(&self, event: &Event<AgentChange>, _: Option<&[u8]>) -> Result<(), Refusal> {
        let record = match &event.change {
            AgentChange::Registered(registration) => return registration.check(),
            _ if self.registration.is_none() => {
                return Err(Refusal::Unknown("there is no such agent".into()));
            }
            AgentChange::Recorded(record) => record,
        };
        let again = match &record.entry {
            Conduct::Intent { action, resource, .. } => {
                check_texts([action, resource]).map(|()| self.intent(action, resource, event.at))
            }
            Conduct::Signal { successes, failures, source, .. } => {
                check_texts([source]).map(|()| self.signal(*successes, *failures, source))
            }
        };
        if again? != *record {
            return Err(Refusal::Invalid("replay decides otherwise".into()));
        }
        Ok(())
    }

    fn apply(&mut self, _: u64, event: Event<AgentChange>) {
        match event.change {
            AgentChange::Registered(registration) => self.registration = Some(registration),
            AgentChange::Recorded(record) => self.standing = record.standing,
        }
    }
}
