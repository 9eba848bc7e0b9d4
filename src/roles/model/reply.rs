//! What a model may say, and the contribution that it becomes. No reply has a place for a verdict
//! or a severity. Members are generated in the order of their names, so the analysis comes first.

use assize_kernel::{Anchor, CandidateId};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    briefing::Briefing,
    roles::{CLAIM, CONTROL, Duty, REJECTION, WEAKNESSES},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Threats {
    assets: Vec<String>,
    boundaries: Vec<String>,
    hypotheses: Vec<String>,
    need: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Discoveries {
    candidates: Vec<Discovery>,
    complete: bool,
    limitations: Vec<String>,
    need: Vec<String>,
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
    judgements: Vec<Judgement>,
    need: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Judgement {
    analysis: String,
    #[schemars(with = "String")]
    candidate: CandidateId,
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

pub(super) enum Reply {
    Threats(Threats),
    Discoveries(Discoveries),
    Judgements(Judgements),
}

/// An error is stored, so it quotes nothing of the reply.
fn typed<T: DeserializeOwned>(json: Value) -> Result<T, String> {
    serde_json::from_value(json).map_err(|_| "the reply does not fit its schema".into())
}

impl Reply {
    pub(super) fn new(duty: Duty, json: Value) -> Result<Self, String> {
        match duty {
            Duty::Model => typed(json).map(Self::Threats),
            Duty::Discover => typed(json).map(Self::Discoveries),
            Duty::Prove | Duty::Challenge => typed(json).map(Self::Judgements),
        }
    }

    pub(super) fn need(&self) -> &[String] {
        match self {
            Self::Threats(Threats { need, .. })
            | Self::Discoveries(Discoveries { need, .. })
            | Self::Judgements(Judgements { need, .. }) => need,
        }
    }

    /// As any worker would write it. Its text is redacted, since a model may repeat what it guessed.
    pub(super) fn contribution(self, briefing: &Briefing) -> Result<Value, String> {
        let clean =
            |texts: &[String]| texts.iter().map(|text| briefing.clean(text)).collect::<Vec<_>>();
        let mut gaps = briefing.withheld.clone();
        let mut written = match self {
            Self::Threats(Threats { assets, boundaries, hypotheses, .. }) => json!({
                "hypotheses": {"assets": clean(&assets), "boundaries": clean(&boundaries), "hypotheses": clean(&hypotheses)},
            }),
            Self::Discoveries(Discoveries { candidates, complete, limitations, .. }) => {
                if !complete {
                    gaps.push(format!(
                        "the model did not read it all: {}",
                        clean(&limitations).join("; ")
                    ));
                }
                let candidates =
                    (1..).zip(candidates).map(|(number, it)| it.candidate(number, briefing));
                json!({"candidates": candidates.collect::<Result<Vec<_>, _>>()?, "uncertainty": clean(&limitations)})
            }
            Self::Judgements(Judgements { judgements, .. }) => judged(judgements, briefing)?,
        };
        written["disposition"] = if gaps.is_empty() { "COMPLETE" } else { "PARTIAL" }.into();
        written["limitations"] = gaps.into();
        Ok(written)
    }
}

fn anchors(lines: &[Citation], briefing: &Briefing) -> Result<Vec<Anchor>, String> {
    let anchors =
        lines.iter().map(|citation| briefing.anchor(citation)).collect::<Option<Vec<_>>>();
    let invented = "the reply cites no line, or a file, line or quote that the model was not shown";
    anchors.filter(|anchors| !anchors.is_empty()).ok_or(invented.into())
}

impl Discovery {
    fn candidate(self, number: usize, briefing: &Briefing) -> Result<Value, String> {
        let known = WEAKNESSES.iter().find(|(name, ..)| *name == self.weakness);
        let (_, weakness, _) =
            known.ok_or("the reply names a weakness that is not in its schema")?;
        Ok(json!({
            "id": number.to_string(), "weakness": weakness, "control": CONTROL,
            "claim": briefing.clean(&self.claim), "anchors": anchors(&self.lines, briefing)?,
        }))
    }
}

fn judged(judgements: Vec<Judgement>, briefing: &Briefing) -> Result<Value, String> {
    let mut proofs = Vec::new();
    let mut challenges = Vec::new();
    for Judgement { analysis, candidate, conclusion, lines } in judgements {
        let challenger = briefing.definition.duty == Duty::Challenge;
        let (purpose, condition, result) = match conclusion {
            Conclusion::Refuted => ("CLAIM_REJECTION", REJECTION, "PROVED"),
            Conclusion::Confirmed if challenger => ("CLAIM_REJECTION", REJECTION, "NOT_PROVED"),
            Conclusion::Confirmed => ("CLAIM_VALIDATION", CLAIM, "PROVED"),
            Conclusion::Unsure => ("CLAIM_VALIDATION", CLAIM, "INCONCLUSIVE"),
        };
        if result == "PROVED" || !lines.is_empty() {
            anchors(&lines, briefing)?;
        }
        let places =
            lines.iter().map(|at| format!(" [{}:{}-{}]", at.file, at.first_line, at.last_line));
        let evidence = briefing.clean(&(analysis + &places.collect::<String>()));
        if challenger && conclusion != Conclusion::Confirmed {
            challenges.push(json!({"candidate": candidate, "reason": evidence}));
        }
        proofs.push(json!({
            "candidate": candidate, "purpose": purpose, "condition": condition, "result": result, "evidence": evidence,
        }));
    }
    Ok(json!({"proofs": proofs, "challenges": challenges}))
}
