//! What is frozen when an assessment is created. Only a role's program can be replaced later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Digest, FileRow, Gate, Membership, Program, Rules, Severity, Time, Units, is_default,
    is_within,
    model::{Deep, Destination, Independence, Model, Slice},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The version of Assize that made the plan.
    pub made_by: String,
    /// The version of the rules by which its verdict follows from its events.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Rules,
    pub subject: Subject,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repository: Option<Membership>,
    /// It assesses the base of a change, as that change's baseline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_base: bool,
    /// It takes no result from an earlier assessment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_reuse: bool,
    /// The registered repository, within which alone its results are reused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reuse_within: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The paths that policies see. Empty: all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub targets: Vec<String>,
    /// Globs of the files hidden from policies and presets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// How many of the files that are not excluded are of each kind, such as a language.
    #[serde(default, skip_serializing_if = "is_default")]
    pub content: BTreeMap<String, u64>,
    pub obligations: Vec<Obligation>,
    /// The policies and presets that did not apply, each with the reason.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_out: BTreeMap<String, String>,
    pub roles: Vec<Role>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub contracts: Vec<Contract>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gate: Gate,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deep: Option<Deep>,
}

impl Plan {
    /// Whether its verdict says how its registered repository stands.
    pub fn is_whole(&self) -> bool {
        self.repository.as_ref().is_some_and(|member| member.partial.is_none())
    }

    pub fn role_index(&self, id: &str) -> Option<usize> {
        self.roles.iter().position(|role| role.id == id)
    }

    /// The baseline of a change, if that is an assessment of the same store. One that the change's
    /// own start created may still be running.
    pub fn base_assessment(&self) -> Option<&str> {
        let baseline = self.gate.baseline.as_ref().filter(|baseline| baseline.bundle.is_none())?;
        self.subject.base.as_ref().map(|_| &*baseline.assessment)
    }

    /// Whether a file is among the targets, or there are none.
    pub fn targets_hold(&self, path: &str) -> bool {
        self.targets.is_empty() || self.targets.iter().any(|target| is_within(path, target))
    }

    pub fn destination_of(&self, role: &Role) -> Option<&Destination> {
        let model = role.model()?;
        self.deep.as_ref()?.destinations.iter().find(|it| it.id == model.destination)
    }

    pub fn slices_of<'a>(&'a self, role: &'a Role) -> &'a [Slice] {
        let finder = role.model().and_then(|model| self.role_index(model.examines.as_ref()?));
        finder.map_or(role, |index| &self.roles[index]).model().map_or(&[], |model| &model.slices)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    /// The last part of its path, for people.
    pub name: String,
    pub mode: Mode,
    /// The digest of its manifest.
    pub digest: Digest,
    pub files: u64,
    /// The digest of a manifest of the files whose bytes are stored.
    pub kept: Digest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
    /// The branch that was checked out, or the name by which the commit was asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dirty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<Base>,
    /// The digest of its folder's path, by which later assessments of that folder find it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: Option<Digest>,
    /// The way to it from the root of its git repository: empty, or ending in `/`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
    /// The digest of a manifest of outlines: the digests of the lines of each file that a report
    /// names, where the file's bytes are not stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outlines: Option<Digest>,
    /// Its files came from a client, so its commits and its reference are that client's word.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uploaded: bool,
}

named! {
    /// How a subject was chosen.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Mode {
        /// The files under a path.
        #[default]
        Workspace = "workspace",
        /// The tree of one commit.
        Commit = "commit",
        /// A tree, compared with a base commit.
        Change = "change",
    }
}

/// What a change is compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Base {
    pub commit: String,
    /// The digest of a manifest of the files that the change added, altered or removed.
    pub diff: Digest,
}

/// Something that must be checked before the verdict can be SATISFIED.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Obligation {
    pub id: String,
    /// It is complete when all of these have contributed completely.
    pub roles: Vec<String>,
    /// Why it was a gap from the start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gap: Option<String>,
    /// It can stop a pass, but is no check that could earn one: it reads only the subject's own
    /// reports and nobody asked for it, or it is run only for the candidates of other roles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unasked: bool,
    /// What it leaves out by the operator's rules, which is no gap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
}

impl Obligation {
    pub fn new(id: impl Into<String>, roles: Vec<String>) -> Self {
        Self { id: id.into(), roles, gap: None, unasked: false, notes: vec![] }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    pub id: String,
    pub worker: Worker,
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// The kind of report that it prints, if it prints no contribution.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prints: Option<ReportKind>,
    /// The agent whose trust follows the outcomes of its candidates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// The terms of the task lease that each of its attempts gets, as JSON.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mission: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preset: Option<Preset>,
    /// A command that has none was planned before programs were frozen. It runs unconfined, from
    /// the paths that its words name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub program: Option<Program>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub units: Option<Units>,
}

impl Role {
    /// With no retry, no timeout and no report.
    pub fn new(id: String, worker: Worker, after: Vec<String>) -> Self {
        Self {
            id,
            worker,
            after,
            retries: 0,
            timeout_ms: None,
            prints: None,
            agent: None,
            mission: None,
            preset: None,
            program: None,
            units: None,
        }
    }

    /// Whether `name` is its id, or that of the model role of which it is a part.
    pub fn answers_to(&self, name: &str) -> bool {
        self.id == name || self.model().is_some_and(|model| model.definition == name)
    }

    pub fn model(&self) -> Option<&Model> {
        match &self.worker {
            Worker::Model(model) => Some(model),
            _ => None,
        }
    }
    /// Whether a runner starts it, rather than an outside worker claiming it.
    pub fn is_local(&self) -> bool {
        !matches!(self.worker, Worker::Outside { .. })
    }

    /// Its program and arguments, if it has a command.
    pub fn argv(&self) -> Option<&[String]> {
        match &self.worker {
            Worker::Command { argv, .. } => Some(argv),
            _ => None,
        }
    }

    /// The frozen files of its program.
    pub fn files(&self) -> &[FileRow] {
        self.program.as_ref().map_or(&[], |program| &program.files)
    }

    pub fn builtin(&self) -> Option<&Builtin> {
        match &self.worker {
            Worker::Builtin(builtin) => Some(builtin),
            _ => None,
        }
    }
}

/// How a role's command is run and judged, if it is a scanner that Assize knows by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub name: String,
    /// How to install the scanner.
    pub install: String,
    /// The kinds of content that it examines with these arguments.
    pub examines: Vec<String>,
    /// What it skips and cannot be made to scan, in words that follow "it skips".
    pub skips: String,
    /// The operator lets it obey the subject's own configuration and comments.
    #[serde(skip_serializing_if = "is_default")]
    pub trusts_subject: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub environment: BTreeMap<String, String>,
    /// Variables that it does not inherit.
    #[serde(skip_serializing_if = "is_default")]
    pub unset: Vec<String>,
    /// Lower-case globs of the subject's files that its copy lacks.
    #[serde(skip_serializing_if = "is_default")]
    pub hides: Vec<String>,
    /// The files that its copy gets at the root, each with its text.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: BTreeMap<String, String>,
    /// A regular expression for the ignore comments, and other marks by which it skips something,
    /// that no flag turns off. Its copy has them disarmed.
    #[serde(skip_serializing_if = "is_default")]
    pub comments: Option<String>,
    /// Regular expressions for its standard error. Each match is a gap, for the file in the group `path`.
    #[serde(skip_serializing_if = "is_default")]
    pub unparsed: Vec<String>,
    /// Exit codes that are no failure if there is such a gap.
    #[serde(skip_serializing_if = "is_default")]
    pub gap_exit_codes: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Worker {
    Builtin(Builtin),
    Command {
        argv: Vec<String>,
        ok_exit_codes: Vec<i32>,
    },
    /// `lease_ms` is its heartbeat window: the longest silence that an attempt survives. It has
    /// nothing to do with a task lease.
    Outside {
        lease_ms: u64,
    },
    Model(Model),
}

/// One half of a built-in policy: its finder or its validator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Builtin {
    pub policy: String,
    pub version: u32,
    /// For a validator, the finder whose work it checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validates: Option<String>,
    /// The report that it reads in place of the subject.
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<Report>,
}

/// Where a frozen report came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Given(FileRow),
    /// From the subject's file at this path. The size and the digest are of the stored copy.
    Own(FileRow),
    /// Under the first rules, a file of the subject that was stored as it was.
    InSubject(FileRow),
    FromRole(String),
}

impl Report {
    /// The subject's folder that it is about: empty, or ending in `/`.
    pub fn folder(&self) -> &str {
        match self {
            Self::Own(row) => row.path.trim_end_matches(|letter| letter != '/'),
            _ => "",
        }
    }
}

named! {
    /// A scanner's report format.
    #[non_exhaustive]
    pub enum ReportKind {
        /// The output of `npm audit --json` or `pnpm audit --json`.
        NpmAudit = "npm-audit",
        /// A Gitleaks v8 JSON report.
        Gitleaks = "gitleaks",
        /// SARIF 2.1.0.
        Sarif = "sarif",
    }
}

/// What it takes to validate or reject one kind of candidate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    pub id: String,
    pub weakness: String,
    pub control: String,
    /// `None` lets a built-in finder state the rule and severity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub severity: Option<Severity>,
    pub validators: Vec<String>,
    pub claim: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejections: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub negative_controls: Vec<String>,
    pub min_lineages: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub independence: Independence,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ecosystem: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub valid_from: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub valid_until: Option<Time>,
}
