//! The task that an attempt's worker is given.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use assize_kernel::{self as kernel, Attempt, Change};
use assize_recovery::{self as recovery, Assessment};
use assize_store::files::private_folder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Assize, Error, ErrorCode, ReportKind, Result, Severity, presets,
    stored::prose::{self, FindingText},
    system::random,
};

/// All that a worker needs for one attempt.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Task {
    /// The assessment's id.
    pub assessment: String,
    /// The attempt's id.
    pub attempt: String,
    /// The role's id.
    pub role: String,
    /// The secret that lets this attempt write. It alone names the attempt.
    pub fence: String,
    /// For an outside worker, the longest time between two signs of life.
    pub lease_ms: Option<u64>,
    /// If its role has a mission, the id of the task lease that ends with this attempt.
    pub task_lease: Option<String>,
    /// A private copy of the frozen files, which is removed when the attempt ends.
    pub subject_dir: Option<PathBuf>,
    /// The digest of the list of those files, against which a remote worker checks them.
    pub manifest: String,
    /// The kind of report that the role prints, if it prints no contribution.
    pub report: Option<ReportKind>,
    /// The paths that the assessment was limited to. Empty for all.
    pub targets: Vec<String>,
    /// What the role's earlier attempts saved, oldest first.
    pub records: Vec<Box<RawValue>>,
    /// The candidates whose contracts name this role as a validator.
    pub candidates: Vec<Candidate>,
}

/// Another role's claim, for a validator to prove or disprove.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// The id that a proof cites.
    pub id: String,
    /// The kind of weakness.
    pub weakness: String,
    /// The control that it affects.
    pub control: String,
    /// What its finder says.
    pub claim: String,
    /// Where.
    pub anchors: Vec<Anchor>,
    /// What would prove or disprove it.
    pub contract: Contract,
}

/// A span of bytes in a frozen file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Anchor {
    /// Relative to the subject.
    pub path: String,
    /// The offset of its first byte.
    pub start: u64,
    /// The offset after its last.
    pub end: u64,
}

/// The conditions that proofs of a candidate may name.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Contract {
    /// Its id, which becomes the finding's rule.
    pub id: String,
    /// The finding's severity.
    pub severity: Option<Severity>,
    /// The condition of a `CLAIM_VALIDATION`.
    pub claim: String,
    /// The conditions of a `CLAIM_REJECTION`.
    pub rejections: Vec<String>,
    /// The conditions that each need a `NEGATIVE_CONTROL`.
    pub negative_controls: Vec<String>,
    /// How many roles must agree.
    pub min_lineages: u32,
}

impl Task {
    /// Whether the task has no records and no candidates, so that making it reads nothing.
    pub(crate) fn is_bare(state: &kernel::State, attempt: &Attempt) -> bool {
        attempt.parent.is_none() && state.findings().next().is_none()
    }

    /// With `copy`, it also writes the attempt's copy of the subject.
    pub(crate) fn new(
        assize: &Assize,
        assessment: &Assessment,
        attempt: &Attempt,
        fence: String,
        copy: bool,
    ) -> Result<Self> {
        let mut task = Self::without_records(assize, assessment, attempt, fence, copy)?;
        each_record(assize, assessment, attempt, |record| {
            task.records.push(record.to_owned());
            Ok(())
        })?;
        Ok(task)
    }

    pub(super) fn without_records(
        assize: &Assize,
        assessment: &Assessment,
        attempt: &Attempt,
        fence: String,
        copy: bool,
    ) -> Result<Self> {
        let role = assessment.state.role_of(attempt);
        let subject_dir = copy.then(|| assize.ledger.copy_folder(&assessment.id, attempt.id));
        if let Some(folder) = &subject_dir {
            write_copy(assize, assessment, role, folder, || true)?;
        }
        let claims = |finder| {
            let text: FindingText =
                assize.store().read(|it| prose::read(it, assessment, finder))?;
            Ok(text.claims)
        };
        Ok(Self { subject_dir, ..Self::first(assessment, attempt, fence, claims)? })
    }

    /// The task with no copy and no records. `claims` gives what a role said of its candidates.
    pub(crate) fn first(
        assessment: &Assessment,
        attempt: &Attempt,
        fence: String,
        claims: impl Fn(usize) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let role = assessment.state.role_of(attempt);
        Ok(Self {
            assessment: assessment.id.clone(),
            attempt: attempt.id.to_string(),
            role: role.id.clone(),
            fence,
            lease_ms: match role.worker {
                kernel::Worker::Outside { lease_ms } => Some(lease_ms),
                _ => None,
            },
            task_lease: role.mission.as_ref().map(|_| recovery::lease_of(&attempt.fence)),
            subject_dir: None,
            manifest: assessment.state.plan.subject.kept.to_string(),
            report: role.prints,
            targets: assessment.state.plan.targets.clone(),
            records: vec![],
            candidates: candidates(&assessment.state, &role.id, claims)?,
        })
    }
}

/// The folder appears whole or not at all, so a repeated claim can take it as it is.
/// It gives up once the copy is no longer `wanted`.
pub(crate) fn write_copy(
    assize: &Assize,
    assessment: &Assessment,
    role: &kernel::Role,
    folder: &Path,
    wanted: impl Fn() -> bool + Sync,
) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let manifest =
        assize.store().read(|reader| reader.manifest(&assessment.state.plan.subject.kept))?;
    let staging = folder.with_extension(format!("{:.32}", random()?));
    private_folder(&staging)?;
    let read = |digest: &_| {
        if wanted() { assize.blob(digest) } else { Err(io::Error::other("the attempt has ended")) }
    };
    let exclude = &assessment.state.plan.exclude;
    let unpacked = match &role.preset {
        Some(preset) => presets::unpack(preset, exclude, &manifest, &read, &staging),
        None => assize_analysis::unpack(&manifest, &read, &staging),
    };
    unpacked
        .and_then(|()| fs::rename(&staging, folder))
        // Half a copy may be what fills the disk.
        .inspect_err(|_| _ = recovery::remove_copy(&staging))
        .or_else(|cause| if folder.exists() { Ok(()) } else { Err(cause) })
        .map_err(|cause| Error::file("copy the subject to", folder, cause))
}

/// Hands `each` what the role's earlier attempts saved, oldest first.
pub(super) fn each_record(
    assize: &Assize,
    assessment: &Assessment,
    attempt: &Attempt,
    mut each: impl FnMut(&RawValue) -> Result<()>,
) -> Result<()> {
    let id = &assessment.id;
    let attempts = &assessment.state.attempts;
    let until = attempt.parent.and_then(|parent| attempts.get(parent.0)).map_or(0, |p| p.revision);
    let is_forerunner = |author: &Attempt| {
        author.role == attempt.role && assessment.state.ran_current_program(author)
    };
    let damaged =
        |at| Error::new(ErrorCode::CorruptStore, format!("record {at} of {id} was changed"));
    let mut after = 0;
    while after < until {
        let page = assize.store().read(|reader| reader.page(id, after))?;
        after = page.entries.last().filter(|_| page.more).map_or(until, |last| last.head.revision);
        for entry in page.entries.into_iter().filter(|entry| entry.head.revision < until) {
            let event = recovery::decode(id, &entry)?;
            if let Change::Recorded { attempt: author } = event.change
                && attempts.get(author.0).is_some_and(is_forerunner)
            {
                let text = entry.body.filter(|text| event.body == Some(kernel::Digest::of(text)));
                let record = text.as_ref().and_then(|text| serde_json::from_slice(text).ok());
                each(record.ok_or_else(|| damaged(entry.head.revision))?)?;
            }
        }
    }
    Ok(())
}

fn candidates(
    state: &kernel::State,
    validator: &String,
    claims: impl Fn(usize) -> Result<Vec<String>>,
) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for finder in 0..state.progress.len() {
        let mut theirs = (state.findings_of(finder))
            .filter_map(|finding| Some((finding, finding.contract?)))
            .filter(|(_, contract)| contract.validators.contains(validator))
            .peekable();
        if theirs.peek().is_none() {
            continue;
        }
        let claims = claims(finder)?;
        candidates.extend(theirs.map(|(finding, contract)| {
            Candidate {
                id: finding.id.to_string(),
                weakness: finding.candidate.weakness.clone(),
                control: finding.candidate.control.clone(),
                claim: claims.get(finding.id.index).cloned().unwrap_or_default(),
                anchors: (finding.candidate.anchors.iter().cloned())
                    .map(|kernel::Anchor { path, start, end }| Anchor { path, start, end })
                    .collect(),
                contract: Contract {
                    id: contract.id.clone(),
                    severity: contract.severity,
                    claim: contract.claim.clone(),
                    rejections: contract.rejections.clone(),
                    negative_controls: contract.negative_controls.clone(),
                    min_lineages: contract.min_lineages,
                },
            }
        }));
    }
    Ok(candidates)
}
