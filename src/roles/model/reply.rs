//! What a model may say, and the contribution that it becomes. No reply has a place for a verdict
//! or a severity. Members are generated in the order of their names, so requests and analysis come first.

use assize_kernel::{Anchor, CandidateId};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    conversation::Conversation,
    roles::{CLAIM, CONTROL, Duty, REJECTION, WEAKNESSES},
    tools::Request,
};

/// The hypotheses that are passed on. Each one that changes makes a part be read again.
const MOST_HYPOTHESES: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Threats {
    ask: Vec<Request>,
    assets: Vec<String>,
    boundaries: Vec<String>,
    hypotheses: Vec<Hypothesis>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Hypothesis {
    file: String,
    threat: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Discoveries {
    ask: Vec<Request>,
    candidates: Vec<Discovery>,
    complete: bool,
    limitations: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Discovery {
    claim: String,
    lines: Vec<Citation>,
    #[schemars(extend("enum" = WEAKNESSES.map(|(name, ..)| name)))]
    weakness: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Judgements {
    ask: Vec<Request>,
    judgements: Vec<Judgement>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Judgement {
    analysis: String,
    candidate: usize,
    conclusion: Conclusion,
    lines: Vec<Citation>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Conclusion {
    Confirmed,
    Refuted,
    Unsure,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Citation {
    pub(super) file: String,
    pub(super) first_line: u32,
    pub(super) last_line: u32,
    pub(super) quote: String,
}

/// A reply that fits its schema.
pub(super) struct Reply {
    /// As it is stored, and as the model is reminded of it.
    pub(super) text: String,
    body: Body,
}

enum Body {
    Threats(Threats),
    Discoveries(Discoveries),
    Judgements(Judgements),
}

/// An error is stored, so it quotes nothing of the reply.
fn typed<T: DeserializeOwned>(json: Value) -> Result<T, String> {
    serde_json::from_value(json).map_err(|_| "the reply does not fit its schema".into())
}

/// Redacts each text, since a model may repeat what it guessed. What it cites was redacted as a
/// whole before it was shown, and must stay as it is.
fn redact(json: &mut Value, talk: &Conversation) {
    if Citation::deserialize(&*json).is_ok_and(|citation| talk.anchor(&citation).is_some()) {
        return;
    }
    match json {
        Value::String(text) => *text = talk.library.clean(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, talk)),
        Value::Object(members) => members.values_mut().for_each(|member| redact(member, talk)),
        _ => {}
    }
}

impl Reply {
    /// `None` if the text is not JSON. A reply that ends the conversation must make a contribution.
    pub(super) fn read(text: &str, talk: &Conversation) -> Option<Result<Self, String>> {
        let mut json = assize_analysis::json::parse(text.as_bytes()).ok()?;
        redact(&mut json, talk);
        let text = json.to_string();
        let body = match talk.definition.duty {
            Duty::Model => typed(json).map(Body::Threats),
            Duty::Discover => typed(json).map(Body::Discoveries),
            Duty::Prove | Duty::Challenge => typed(json).map(Body::Judgements),
        };
        Some(body.map(|body| Self { text, body }).and_then(|reply| {
            if !talk.goes_on_after(&reply) {
                reply.contribution(talk)?;
            }
            Ok(reply)
        }))
    }

    pub(super) fn requests(&self) -> &[Request] {
        match &self.body {
            Body::Threats(Threats { ask, .. })
            | Body::Discoveries(Discoveries { ask, .. })
            | Body::Judgements(Judgements { ask, .. }) => ask,
        }
    }

    /// Its own candidates, without their ids.
    pub(super) fn candidates(
        &self,
        talk: &Conversation,
    ) -> impl Iterator<Item = Result<Value, String>> {
        let own = match &self.body {
            Body::Discoveries(Discoveries { candidates, .. }) => &candidates[..],
            _ => &[],
        };
        own.iter().map(|candidate| candidate.written(talk))
    }

    /// Whether it ends the conversation with a gap, which another try might not leave.
    pub(super) fn leaves_a_gap(&self, talk: &Conversation) -> bool {
        !talk.goes_on_after(self)
            && self.contribution(talk).is_ok_and(|it| it["disposition"] == "PARTIAL")
    }

    /// As any worker would write it.
    pub(super) fn contribution(&self, talk: &Conversation) -> Result<Value, String> {
        let unmet = self.requests().iter().map(|it| format!("the model still needed to {it}"));
        let mut gaps: Vec<_> = talk.gaps.iter().cloned().chain(unmet).collect();
        let mut written = match &self.body {
            Body::Threats(Threats { assets, boundaries, hypotheses, .. }) => {
                // It gives only leads, and every part is read without them too.
                gaps.clear();
                let leads =
                    hypotheses.iter().take(MOST_HYPOTHESES).map(|Hypothesis { file, threat }| {
                        format!(
                            "{}: {threat}",
                            talk.library.named(file).map_or(file, |it| &it.name)
                        )
                    });
                let leads: Vec<_> = leads.collect();
                json!({"hypotheses": {"assets": assets, "boundaries": boundaries, "hypotheses": leads}})
            }
            Body::Discoveries(Discoveries { complete, limitations, .. }) => {
                if !complete {
                    gaps.push(format!("the model did not read it all: {}", limitations.join("; ")));
                }
                let mut candidates = self.candidates(talk).collect::<Result<Vec<_>, _>>()?;
                for earlier in talk.proposed.iter().rev() {
                    if !candidates.iter().any(|later| restates(later, earlier)) {
                        candidates.push(earlier.clone());
                    }
                }
                for (number, candidate) in (1..).zip(&mut candidates) {
                    candidate["id"] = format!("{number}").into();
                }
                json!({"candidates": candidates, "uncertainty": limitations})
            }
            Body::Judgements(Judgements { judgements, .. }) => judged(judgements, talk)?,
        };
        written["disposition"] = if gaps.is_empty() { "COMPLETE" } else { "PARTIAL" }.into();
        written["limitations"] = gaps.into();
        Ok(written)
    }
}

fn anchors(lines: &[Citation], talk: &Conversation) -> Result<Vec<Anchor>, String> {
    let anchors = lines.iter().map(|citation| talk.anchor(citation)).collect::<Option<Vec<_>>>();
    let invented = "the reply cites no line, or a file, line or quote that the model was not shown";
    anchors.filter(|anchors| !anchors.is_empty()).ok_or(invented.into())
}

/// Whether a candidate is of the same weakness as an earlier one, and cites that one's first place.
fn restates(later: &Value, earlier: &Value) -> bool {
    later["weakness"] == earlier["weakness"]
        && later["anchors"].as_array().is_some_and(|all| all.contains(&earlier["anchors"][0]))
}

impl Discovery {
    fn written(&self, talk: &Conversation) -> Result<Value, String> {
        let known = WEAKNESSES.iter().find(|(name, ..)| *name == self.weakness);
        let (_, weakness, _) =
            known.ok_or("the reply names a weakness that is not in its schema")?;
        Ok(json!({
            "weakness": weakness, "control": CONTROL,
            "claim": self.claim, "anchors": anchors(&self.lines, talk)?,
        }))
    }
}

fn judged(judgements: &[Judgement], talk: &Conversation) -> Result<Value, String> {
    let (finder, count) = talk.examined.unwrap_or_default();
    let challenger = talk.definition.duty == Duty::Challenge;
    let mut proofs = Vec::new();
    let mut challenges = Vec::new();
    for Judgement { analysis, candidate, conclusion, lines } in judgements {
        let index = candidate.checked_sub(1).filter(|index| *index < count);
        let index = index.ok_or("the reply judges a candidate that it was not given")?;
        let candidate = CandidateId { role: finder, index };
        let (purpose, condition, result) = match conclusion {
            Conclusion::Refuted => ("CLAIM_REJECTION", REJECTION, "PROVED"),
            Conclusion::Confirmed if challenger => ("CLAIM_REJECTION", REJECTION, "NOT_PROVED"),
            Conclusion::Confirmed => ("CLAIM_VALIDATION", CLAIM, "PROVED"),
            Conclusion::Unsure => ("CLAIM_VALIDATION", CLAIM, "INCONCLUSIVE"),
        };
        if result == "PROVED" || !lines.is_empty() {
            anchors(lines, talk)?;
        }
        let places =
            lines.iter().map(|at| format!(" [{}:{}-{}]", at.file, at.first_line, at.last_line));
        let evidence = format!("{analysis}{}", places.collect::<String>());
        if challenger && *conclusion != Conclusion::Confirmed {
            challenges.push(json!({"candidate": candidate, "reason": evidence}));
        }
        proofs.push(json!({
            "candidate": candidate, "purpose": purpose, "condition": condition, "result": result, "evidence": evidence,
        }));
    }
    Ok(json!({"proofs": proofs, "challenges": challenges}))
}
