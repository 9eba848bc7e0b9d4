//! The task that an attempt's worker is given.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use assize_kernel::{self as kernel, Attempt, Change, Manifest};
use assize_recovery::{self as recovery, Assessment};
use assize_store::files::private_folder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Assize, Error, ErrorCode, ReportKind, Result, Severity, presets,
    roles::units::{self, Sight},
    stored::{
        manifests::shared_manifest,
        prose::{self, FindingText},
    },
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
    /// If the role has `each`, the paths of the files to work on. Its copy has only these and the
    /// role's `context`.
    #[serde(default)]
    pub files: Vec<String>,
    /// In a change, the paths that it added, altered or removed. With `each`, only those in its copy.
    #[serde(default)]
    pub changed: Option<Vec<String>>,
    /// What the earlier attempts at the same work saved, oldest first.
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
        let is_plain = attempt.units.is_empty() && state.plan.subject.base.is_none();
        is_plain && state.forerunners(attempt).is_empty() && state.candidates == 0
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
        if let Some(folder) = subject_dir.as_ref().filter(|folder| !folder.exists()) {
            let files = files_of(assize, assessment, attempt)?;
            write_copy(assize, assessment, role, &files, folder, || true)?;
        }
        let task = match units::sight_of(assize, assessment, attempt)? {
            Some(sight) => Self::bare(assessment, attempt, fence).of_units(sight),
            None => {
                let claims = |finder| claims(assize, assessment, finder);
                Self::first(assize, assessment, attempt, fence, claims)?
            }
        };
        Ok(Self { subject_dir, ..task })
    }

    pub(crate) fn of_units(self, sight: Sight) -> Self {
        let Sight { files, copy, changed, candidates } = sight;
        let manifest = kernel::Digest::of(&copy.encode()).to_string();
        Self { files, manifest, changed, candidates, ..self }
    }

    /// The task with no copy and no records. `claims` gives what a role said of its candidates.
    pub(crate) fn first(
        assize: &Assize,
        assessment: &Assessment,
        attempt: &Attempt,
        fence: String,
        claims: impl Fn(usize) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let state = &assessment.state;
        let diff =
            state.plan.subject.base.as_ref().map(|it| shared_manifest(assize.store(), it.diff));
        let paths = |diff: Arc<Manifest>| diff.rows().iter().map(|row| row.path.clone()).collect();
        Ok(Self {
            changed: diff.transpose()?.map(paths),
            candidates: candidates(state, attempt.role, state.proposers(), claims)?,
            ..Self::bare(assessment, attempt, fence)
        })
    }

    /// What can be said of it without reading anything.
    pub(crate) fn bare(assessment: &Assessment, attempt: &Attempt, fence: String) -> Self {
        let role = assessment.state.role_of(attempt);
        Self {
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
            files: vec![],
            changed: None,
            records: vec![],
            candidates: vec![],
        }
    }
}

/// The files of an attempt's copy. It blocks.
pub(crate) fn files_of(
    assize: &Assize,
    assessment: &Assessment,
    attempt: &Attempt,
) -> Result<Arc<Manifest>> {
    match units::sight_of(assize, assessment, attempt)? {
        Some(sight) => Ok(sight.copy.into()),
        None => shared_manifest(assize.store(), assessment.state.plan.subject.kept),
    }
}

/// What a role said of each of its candidates. It blocks.
pub(crate) fn claims(assize: &Assize, assessment: &Assessment, role: usize) -> Result<Vec<String>> {
    let text: FindingText = assize.store().read(|it| prose::read(it, assessment, role))?;
    Ok(text.claims)
}

/// The folder appears whole or not at all, so a repeated claim can take it as it is.
/// It gives up once the copy is no longer `wanted`.
pub(crate) fn write_copy(
    assize: &Assize,
    assessment: &Assessment,
    role: &kernel::Role,
    files: &Manifest,
    folder: &Path,
    wanted: impl Fn() -> bool + Sync,
) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let staging = folder.with_extension(format!("{:.32}", random()?));
    private_folder(&staging)?;
    let read = |digest: &_| {
        if wanted() { assize.blob(digest) } else { Err(io::Error::other("the attempt has ended")) }
    };
    let exclude = &assessment.state.plan.exclude;
    let unpacked = match &role.preset {
        Some(preset) => presets::unpack(preset, exclude, files, &read, &staging),
        None => assize_analysis::unpack(files, &read, &staging),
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
    let damaged =
        |at| Error::new(ErrorCode::CorruptStore, format!("record {at} of {id} was changed"));
    for earlier in assessment.state.forerunners(attempt) {
        let mut after = earlier.started_revision;
        while after < earlier.revision {
            let page = assize.store().read(|reader| reader.page(id, after))?;
            let last = page.entries.last().filter(|_| page.more);
            after = last.map_or(earlier.revision, |last| last.head.revision);
            for entry in page.entries.into_iter().filter(|it| it.head.revision < earlier.revision) {
                let event = recovery::decode::<Change>(id, &entry)?;
                if event.change == (Change::Recorded { attempt: earlier.id }) {
                    let text = entry.body.filter(|it| event.body == Some(kernel::Digest::of(it)));
                    let record = text.as_ref().and_then(|text| serde_json::from_slice(text).ok());
                    each(record.ok_or_else(|| damaged(entry.head.revision))?)?;
                }
            }
        }
    }
    Ok(())
}

/// Those candidates of `finders` whose contracts name a role as a validator.
pub(crate) fn candidates(
    state: &kernel::State,
    role: usize,
    finders: impl Iterator<Item = usize>,
    claims: impl Fn(usize) -> Result<Vec<String>>,
) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    let validator = &state.plan.roles[role].id;
    for finder in finders.take_while(|_| state.is_validator(role)) {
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
