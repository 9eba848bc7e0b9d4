//! Version 0.2's commitments, which stand in for values, and the openings that reveal them.

use std::{collections::BTreeMap, fmt, str::FromStr};

use assize_kernel::{Digest, Frame};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{
    Code, Issue,
    canonical::canonical,
    record::FAMILY,
    schema::{hex_after, items, text},
    topology::DECISIVE,
};

const SCHEME: &str = "hmac-sha256-v1";
const PREFIX: &str = "hmac-sha256:";

/// Names values: `identity`, or a step's id or `*`, and then `/signals/…` or `/metadata/…`.
#[derive(Clone, Debug, PartialEq)]
pub struct Selector(Place);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, rename_all_fields = "camelCase")]
enum Place {
    Leaf { step_id: String, section: String, path: String },
    Identity { domain: Identity },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Identity {
    Identity,
}

impl FromStr for Selector {
    type Err = Issue;

    fn from_str(word: &str) -> Result<Self, Issue> {
        match word.splitn(3, '/').collect::<Vec<_>>()[..] {
            ["identity"] => Ok(Self(Place::Identity { domain: Identity::Identity })),
            [step, section @ ("signals" | "metadata"), rest] => Ok(Self(Place::Leaf {
                step_id: step.into(),
                section: section.into(),
                path: format!("/{rest}"),
            })),
            _ => Err(refusal("expected `identity`, or such as `*/signals/reviewer`")),
        }
    }
}

impl std::error::Error for Issue {}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Identity { .. } => f.write_str("identity"),
            Place::Leaf { step_id, section, path } => write!(f, "{step_id}/{section}{path}"),
        }
    }
}

impl Selector {
    /// The place that it names in one step, if it names any there.
    fn within(&self, step: &str) -> Option<Place> {
        let mut place = self.0.clone();
        match &mut place {
            Place::Leaf { step_id, .. } if step_id == "*" || step_id == step => {
                *step_id = step.into()
            }
            Place::Leaf { .. } => return None,
            Place::Identity { .. } => {}
        }
        Some(place)
    }

    fn covers(&self, place: &Place) -> bool {
        let step = if let Place::Leaf { step_id, .. } = place { step_id } else { "" };
        self.within(step).as_ref() == Some(place)
    }
}

fn steps(record: &Value) -> impl Iterator<Item = &str> {
    items(&record["evidence"]["bundle"]["steps"]).iter().map(|step| text(&step["stepId"]))
}

impl Place {
    fn pointer(&self, record: &Value) -> Option<String> {
        let Self::Leaf { step_id, section, path } = self else { return Some("/identity".into()) };
        let step = steps(record).position(|id| id == step_id)?;
        let sound = matches!(&**section, "signals" | "metadata") && path.starts_with('/');
        sound.then(|| format!("/evidence/bundle/steps/{step}/{section}{path}"))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Opening {
    place: Place,
    salt: Digest,
    value: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Openings {
    certificate_hash: String,
    openings: Vec<Opening>,
}

impl Opening {
    /// What stands in the value's place.
    fn envelope(&self) -> Value {
        let mut domain = json!(self.place);
        for (name, value) in [("family", FAMILY), ("version", "0.2"), ("scheme", SCHEME)] {
            domain[name] = value.into();
        }
        let message = [canonical(&domain), canonical(&self.value)].join(&0);
        let mac = Hmac::<Sha256>::new_from_slice(&self.salt.0).map(|mac| mac.chain_update(message));
        let commitment = mac.ok().map(|mac| Digest(mac.finalize().into_bytes().into()));
        json!({"scheme": SCHEME, "commitment": commitment.map(|it| format!("{PREFIX}{it}"))})
    }
}

pub(super) fn is_envelope(value: &Value) -> bool {
    value.as_object().is_some_and(|members| members.len() == 2)
        && value["scheme"] == SCHEME
        && hex_after(PREFIX, &value["commitment"]).is_some()
}

/// What claims to be a commitment in a record of version 0.2, and is none. Nothing could open it.
pub(super) fn malformed(record: &Value) -> Vec<Issue> {
    let mut issues = Vec::new();
    let mut waiting = Vec::new();
    let steps = super::schema::items(&record["evidence"]["bundle"]["steps"]);
    for (number, step) in steps.iter().enumerate().filter(|_| record["version"] == "0.2") {
        let place =
            |section| (format!("/evidence/bundle/steps/{number}/{section}"), &step[section]);
        waiting.extend(["signals", "metadata"].map(place));
    }
    while let Some((path, value)) = waiting.pop() {
        let has_prefix = value["commitment"].as_str().is_some_and(|it| it.starts_with(PREFIX));
        if (value["scheme"] == SCHEME || has_prefix) && !is_envelope(value) {
            issues.push(Issue::new(Code::InvalidValue, path, "it is no well-formed commitment"));
            continue;
        }
        let members = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, it)| (super::report::escaped(name), it));
        let items =
            super::schema::items(value).iter().enumerate().map(|(at, it)| (at.to_string(), it));
        waiting.extend(members.chain(items).map(|(name, it)| (format!("{path}/{name}"), it)));
    }
    issues
}

fn refusal(why: impl ToString) -> Issue {
    Issue::new(Code::InvalidValue, "", why)
}

/// Puts commitments in place of the selected values, and gives their openings. Each salt is
/// drawn from `secret`.
pub(super) fn commit(
    record: &mut Value,
    selectors: &[Selector],
    secret: Digest,
) -> Result<Value, Issue> {
    let mut openings = BTreeMap::new();
    for selector in selectors {
        let places = steps(record).filter_map(|step| selector.within(step));
        let mut found = false;
        for (pointer, place) in places.filter_map(|it| Some((it.pointer(record)?, it))) {
            let Some(value) = record.pointer(&pointer).cloned() else { continue };
            if let Place::Leaf { section, path, .. } = &place {
                let decides = DECISIVE.contains(&&*format!("/{section}{path}"));
                if value.is_object() || value.is_array() {
                    return Err(refusal(format!("`{selector}` is no leaf; name each value in it")));
                } else if decides && !record["evidence"]["topology"].is_null() {
                    return Err(refusal(format!(
                        "the terminal path is checked against `{selector}`"
                    )));
                }
            }
            let salt = Frame::new("assize.salt.v1").field(secret.0).field(&pointer).finish();
            openings.insert(pointer, Opening { place, salt, value });
            found = true;
        }
        // A misspelt name would publish what was meant to be hidden.
        if !found {
            return Err(refusal(format!("`{selector}` names no value")));
        }
    }
    for (pointer, opening) in &openings {
        if let Some(value) = record.pointer_mut(pointer) {
            *value = opening.envelope();
        }
    }
    Ok(json!(Vec::from_iter(openings.into_values())))
}

fn parse(bytes: &[u8]) -> Result<Openings, Issue> {
    let unusable = |why: String| {
        Issue::new(Code::OpeningsUnusable, "", format!("the openings cannot be read: {why}"))
    };
    let value = super::read(bytes).map_err(|issue| unusable(issue.message))?;
    // Serde's message could quote a value.
    serde_json::from_value(value)
        .map_err(|_| unusable("they are not as sealing writes them".into()))
}

/// The openings of the selected values alone, to hand to someone who may see only those.
pub fn disclose(openings: &[u8], selectors: &[Selector]) -> Result<Value, Issue> {
    let mut all = parse(openings)?;
    let names_none = |it: &&Selector| !all.openings.iter().any(|opening| it.covers(&opening.place));
    if let Some(selector) = selectors.iter().find(names_none) {
        return Err(refusal(format!("`{selector}` names no opening")));
    }
    all.openings.retain(|opening| selectors.iter().any(|it| it.covers(&opening.place)));
    Ok(json!(all))
}

/// The values that an intact record committed to, by their places.
pub(super) fn open(record: &Value, openings: &[u8]) -> Result<BTreeMap<String, Value>, Issue> {
    let Openings { certificate_hash, openings } = parse(openings)?;
    if record["certificateHash"] != certificate_hash || record["version"] != "0.2" {
        return Err(Issue::new(
            Code::OpeningsUnusable,
            "",
            "the openings are of another certificate",
        ));
    }
    let open = |opening: Opening| match opening.place.pointer(record) {
        Some(at) if record.pointer(&at) == Some(&opening.envelope()) => Ok((at, opening.value)),
        at => {
            let why = "the certificate did not commit to this opening's value";
            Err(Issue::new(Code::OpeningMismatch, at.unwrap_or_default(), why))
        }
    };
    openings.into_iter().map(open).collect()
}
