//! Reading what a worker submits. It carries no authority, so unknown fields are refused.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use assize_analysis::{Format, SourceText, drained, json};
use assize_kernel::{
    self as kernel, Anchor, CandidateId, Contribution, Digest, Disposition, FileRow, Frame,
    ProofResult, Purpose, ReportKind, Role, limits,
};
use assize_recovery::Assessment;
use serde::Deserialize;
use serde_json::Value;

use super::place::Place;
use crate::{
    Assize, Error, ErrorCode, Result,
    handle::BlobSink,
    stored::{
        manifests::shared_manifest,
        prose::{MALFORMED, Prose, Submission},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    disposition: Disposition,
    #[serde(default)]
    candidates: Vec<Candidate>,
    #[serde(default)]
    proofs: Vec<Proof>,
    #[serde(default)]
    challenges: Vec<Challenge>,
    #[serde(default)]
    limitations: Vec<String>,
    hypotheses: Option<Value>,
    coverage_observations: Option<Value>,
    follow_up_requests: Option<Value>,
    uncertainty: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Candidate {
    id: String,
    weakness: String,
    control: String,
    ecosystem: Option<String>,
    claim: String,
    anchors: Vec<Anchor>,
    #[serde(default)]
    evidence: Vec<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Proof {
    candidate: CandidateId,
    purpose: Purpose,
    condition: String,
    result: ProofResult,
    evidence: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Challenge {
    candidate: CandidateId,
    reason: String,
}

impl Written {
    /// As one tree of values, many candidates would take twenty times the room of their text. So
    /// that is built only to say what is wrong.
    fn read(output: &[u8]) -> Result<Self> {
        if let Some(written) = Self::by_items(output) {
            return Ok(written);
        }
        let malformed = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("{MALFORMED}: {why}"))
                .with_hint(r#"the smallest one is {"disposition": "COMPLETE"}"#)
        };
        let json = json::parse(output).map_err(|why| malformed(&why))?;
        serde_path_to_error::deserialize(json).map_err(|why| malformed(&why))
    }

    fn by_items(output: &[u8]) -> Option<Self> {
        let mut candidates = Vec::new();
        let mut proofs = Vec::new();
        let mut is_sound = true;
        let rest = json::parse_by_items(output, &["candidates", "proofs"], |key, item| {
            let added = match key {
                "candidates" => serde_json::from_value(item).map(|it| candidates.push(it)),
                _ => serde_json::from_value(item).map(|it| proofs.push(it)),
            };
            is_sound &= added.is_ok();
        });
        let rest = rest.ok().filter(|rest| is_sound && rest.is_object())?;
        Some(Self { candidates, proofs, ..serde_json::from_value(rest).ok()? })
    }
}

/// The most bytes that a role may submit.
pub(crate) fn output_limit(report: Option<ReportKind>) -> usize {
    if report.is_some() { limits::REPORT } else { limits::CONTRIBUTION }
}

/// A role's output as it may be kept: within its limit, and if it is a report, without its secrets.
/// `folders` are where its copy of the subject was.
pub(crate) fn cleaned(role: &Role, output: Vec<u8>, folders: &[PathBuf]) -> Result<Vec<u8>> {
    let limit = output_limit(role.prints);
    if output.len() > limit {
        let why = format!("the output is past the limit of {} MiB", limit >> 20);
        return Err(Error::new(ErrorCode::LimitExceeded, why));
    }
    Ok(match role.prints.and_then(Format::of) {
        Some(format) => format.scrubbed(output, folders),
        None => output,
    })
}

/// A role's [`cleaned`] output, made ready for the kernel. A report is stored, to be read later.
pub(crate) fn submission(
    assize: &Assize,
    assessment: &Assessment,
    role: &Role,
    output: &[u8],
) -> Result<Submission> {
    if role.prints.is_some() {
        let sink = BlobSink::new(assize);
        let report = sink.add_file(role.id.clone(), output.to_vec())?;
        sink.finish()?;
        let contribution =
            Contribution { report: Some(report), ..Contribution::empty(Disposition::Complete) };
        return Ok(Submission { contribution, prose: Prose::default(), files: vec![] });
    }

    let written = Written::read(output)?;
    if written
        .proofs
        .iter()
        .any(|p| p.result == ProofResult::Proved && p.evidence.trim().is_empty())
    {
        return Err(Error::invalid("a PROVED proof needs evidence"));
    }

    let (files, places) = locate(assize, assessment, &written.candidates)?;
    let mut copies = HashMap::<Digest, u64>::new();
    let candidates = drained(written.candidates).zip(places).map(|(candidate, place)| {
        let Candidate { id, weakness, control, ecosystem, claim, anchors, evidence } = candidate;
        let mut frame = Frame::new("assize.fingerprint.v1");
        frame.field(&role.id).field(&weakness).field(&control).field(place.source.0);
        let earlier = copies.entry(frame.finish()).and_modify(|count| *count += 1).or_default();
        let mut fingerprint = frame.number(*earlier).finish();
        if let Some(anchor) = anchors.first().filter(|_| place.identity.secret) {
            let mut lasting = Frame::new("assize.secret.v1");
            fingerprint =
                lasting.field(&weakness).field(&anchor.path).finish().spliced(fingerprint);
        }
        let candidate = kernel::Candidate {
            id,
            weakness,
            control,
            ecosystem,
            anchors,
            evidence,
            fingerprint,
            line: place.line,
            stated: None,
            identity: Some(place.identity),
        };
        (candidate, claim)
    });
    let (candidates, claims) = candidates.unzip();
    let (proofs, evidence): (_, Vec<_>) = (written.proofs.into_iter())
        .map(|Proof { candidate, purpose, condition, result, evidence }| {
            (kernel::Proof { candidate, purpose, condition, result }, evidence)
        })
        .unzip();
    let (challenges, reasons): (_, Vec<_>) =
        written.challenges.into_iter().map(|c| (c.candidate, c.reason)).unzip();

    let list = |texts: Vec<String>| (!texts.is_empty()).then(|| texts.into());
    let remarks = [
        ("evidence", list(evidence)),
        ("challenges", list(reasons)),
        ("hypotheses", written.hypotheses),
        ("coverage_observations", written.coverage_observations),
        ("follow_up_requests", written.follow_up_requests),
        ("uncertainty", written.uncertainty),
    ];
    let remarks =
        remarks.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
    let disposition = written.disposition;
    Ok(Submission {
        contribution: Contribution {
            disposition,
            candidates,
            proofs,
            challenges,
            ..Contribution::empty(disposition)
        },
        prose: Prose { gaps: written.limitations, claims, remarks, ..Prose::default() },
        files,
    })
}

/// The rows that the anchors name, and each candidate's place. The kernel refuses bad anchors.
fn locate(
    assize: &Assize,
    assessment: &Assessment,
    candidates: &[Candidate],
) -> Result<(Vec<FileRow>, Vec<Place>)> {
    let mut cited = BTreeMap::<&str, Vec<(usize, &Anchor)>>::new();
    for (index, candidate) in candidates.iter().enumerate() {
        for (position, anchor) in candidate.anchors.iter().enumerate() {
            let firsts = cited.entry(&anchor.path).or_default();
            if position == 0 {
                firsts.push((index, anchor));
            }
        }
    }
    let mut files = Vec::new();
    let mut places = vec![Place::default(); candidates.len()];
    if cited.is_empty() {
        return Ok((files, places));
    }

    let manifest = shared_manifest(assize.store(), assessment.state.plan.subject.digest)?;
    for (row, anchors) in
        cited.into_iter().filter_map(|(path, list)| Some((manifest.get(path)?, list)))
    {
        files.push(row.clone());
        if anchors.is_empty() {
            continue;
        }
        let bytes = assize.store().read(|reader| reader.blob(&row.digest))?;
        let text = SourceText::new(&bytes);
        for (index, anchor) in anchors {
            let Candidate { weakness, control, .. } = &candidates[index];
            if let Some(place) = Place::new(row, &bytes, &text, anchor, [weakness, control]) {
                places[index] = place;
            }
        }
    }
    Ok((files, places))
}
