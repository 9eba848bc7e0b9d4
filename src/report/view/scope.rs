//! How much of a repository an assessment speaks for, and whom it waits for.

use assize_kernel::{Context, Plan, State, Status, named};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Partial, text::display_path};

/// Why a policy is left out that would have had work.
pub(crate) const NOT_SELECTED: &str = "it applies, but was not selected";

/// The targets that a row or a heading spells out.
const TARGETS_SHOWN: usize = 3;

/// What limits an assessment's meaning.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Scope {
    /// The registered repository whose folder it assesses.
    pub repository: Option<String>,
    /// Whether it is a whole run, whose verdict says how that repository stands.
    pub whole: bool,
    /// Why it is not, if it is of a registered repository.
    pub partial: Option<Partial>,
    /// The branch that was checked out, or the name by which its commit was asked for.
    pub reference: Option<String>,
    /// Whether it has uncommitted changes.
    pub uncommitted: bool,
    /// Whether a client uploaded its files. Its commit and its reference are then that client's word.
    #[serde(default)]
    pub uploaded: bool,
    /// The paths that policies were limited to.
    pub targets: Vec<String>,
    /// Whether a policy that applies was not selected.
    pub some_policies: bool,
    /// For a change, the base commit.
    pub base: Option<String>,
    /// The assessment whose findings do not block. In a preflight it may be `base`.
    pub baseline: Option<String>,
}

named! {
    /// Whom an unfinished assessment waits for.
    #[non_exhaustive]
    pub enum Awaited {
        /// Someone must resume it, or decide its risks.
        Person = "person",
        /// An outside worker must claim a role.
        Worker = "worker",
        /// A server or a `run` must take it up.
        Queue = "queue",
    }
}

impl Scope {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self {
            repository: plan.repository.as_ref().map(|member| member.name.clone()),
            whole: plan.is_whole(),
            partial: plan.repository.as_ref().and_then(|member| member.partial),
            reference: plan.subject.reference.clone(),
            uncommitted: plan.subject.dirty,
            uploaded: plan.subject.uploaded,
            targets: plan.targets.iter().map(|path| display_path(path)).collect(),
            some_policies: plan.left_out.values().any(|why| why == NOT_SELECTED),
            base: plan.subject.base.as_ref().map(|base| base.commit.clone()),
            baseline: plan.gate.baseline.as_ref().map(|baseline| baseline.assessment.clone()),
        }
    }

    /// A few words for each limit, for a row or a heading.
    pub(crate) fn tags(&self, awaited: Option<Awaited>) -> Vec<String> {
        let mut tags = Vec::from_iter(self.reference.clone());
        if self.whole {
            tags.push("whole run".into());
        }
        if self.uploaded {
            tags.push("upload".into());
        }
        if self.uncommitted {
            tags.push("uncommitted changes".into());
        }
        let (shown, others) = self.targets.split_at(self.targets.len().min(TARGETS_SHOWN));
        tags.extend(shown.iter().map(|path| format!("only {path}")));
        if !others.is_empty() {
            tags.push(format!("and {} more", others.len()));
        }
        if self.some_policies || self.partial == Some(Partial::Policies) {
            tags.push("some policies".into());
        }
        tags.extend(self.base.iter().map(|commit| format!("change from {commit:.10}")));
        tags.extend(self.baseline.iter().map(|_| "with a baseline".into()));
        match self.partial {
            Some(Partial::Branch) => tags.push("not its branch's tip".into()),
            Some(Partial::Configuration) => tags.push("another configuration".into()),
            Some(Partial::Report) => tags.push("a given report".into()),
            _ => {}
        }
        tags.extend(awaited.map(|awaited| format!("waits for {}", awaited.words())));
        tags
    }

    /// Why it does not say how its registered repository stands.
    pub(crate) fn caveat(&self) -> Option<String> {
        let (name, why) = (self.repository.as_ref()?, self.shortfall()?);
        Some(format!("This does not say how `{name}` stands, since {why}."))
    }

    /// What it lacks of a whole run.
    pub(crate) fn shortfall(&self) -> Option<&'static str> {
        Some(match self.partial? {
            Partial::Uncommitted => "it has uncommitted changes",
            Partial::Branch => {
                "its commit is not known to be the tip of the repository's own branch"
            }
            Partial::Configuration => "it does not have the registered configuration",
            Partial::Targets => "it is limited to targets",
            Partial::Policies => "it has a selection of policies of its own",
            Partial::Report => "a given report replaces one that the repository holds",
            Partial::Baseline => "it has a baseline",
            Partial::Upload => "its files were uploaded",
            _ => "it assesses a change",
        })
    }
}

impl Awaited {
    /// `None` if it is over, or all of its work is under way.
    pub(crate) fn by(state: &State, context: &Context) -> Option<Self> {
        if !state.is_open() || context.awaits_base {
            None
        } else if state.status() == Status::Blocked || state.is_interrupted(context) {
            Some(Self::Person)
        } else if state.due(context).is_some() {
            Some(Self::Queue)
        } else {
            state.claimable_roles().next().map(|_| Self::Worker)
        }
    }

    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Person => "a person",
            Self::Worker => "a worker",
            Self::Queue => "the queue",
        }
    }
}
