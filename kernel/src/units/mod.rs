//! A role whose work is cut into units, each of which is done, retried or reused by itself.
//!
//! The kernel knows units only by number. Which file each stands for, and what its result holds,
//! is the host's to know. Once all are done, one last attempt gathers the role's contribution.

mod queue;
mod spans;

use serde::{Deserialize, Serialize};

pub(crate) use self::queue::Batch;
pub use self::{queue::Queue, spans::Spans};
use crate::{Attempt, Digest, Launch, Plan, Role, State, agenda::Mark, is_default, limits};

/// How a role's work is cut, and for how long its results may be used again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Units {
    /// Globs of the files that are units. With none, the whole subject is the only unit.
    #[serde(skip_serializing_if = "is_default")]
    pub each: Vec<String>,
    /// Globs of the files that every unit sees too.
    #[serde(skip_serializing_if = "is_default")]
    pub context: Vec<String>,
    /// The most units that one attempt gets.
    pub batch: u32,
    /// How many there are in the subject.
    pub total: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub reuse_ms: Option<u64>,
    /// The version that an outside worker must report.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
}

impl Units {
    pub(crate) fn is_well_formed(&self) -> bool {
        self.batch > 0 && self.total as usize <= limits::FILES
    }
}

/// The units of a role that need no attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spared {
    pub role: String,
    /// The tool by which their keys were made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub launch: Launch,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reused: Vec<Reuse>,
    /// A validator's units that have no candidate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle: Spans,
}

/// Units that take the results of an earlier assessment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reuse {
    /// Where the work was really done.
    pub assessment: String,
    pub units: Spans,
    /// The digest of a manifest that has the output for each of their paths.
    pub outputs: Digest,
}

/// What a host does for a role with units, before and after its workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chore {
    /// Find the units that need no attempt.
    Spare,
    /// Make one contribution of all the results.
    Gather,
}

impl Role {
    /// For how long its results may be used again, if at all.
    pub fn reuse_ms(&self) -> Option<u64> {
        let units = self.units.as_ref()?;
        let is_known = match &self.program {
            Some(program) => !program.unconfined,
            None => units.version.is_some(),
        };
        units.reuse_ms.filter(|_| is_known && self.mission.is_none())
    }
}

impl Plan {
    /// Whether a role is a validator with `each`, which is run only for files that have candidates.
    pub fn is_run_for_candidates(&self, role: &Role) -> bool {
        role.units.as_ref().is_some_and(|units| !units.each.is_empty())
            && self.contracts.iter().any(|contract| contract.validators.contains(&role.id))
    }
}

impl State {
    /// The chores that are due, each with its role.
    pub fn chores(&self) -> impl Iterator<Item = (usize, Chore)> {
        let roles = self.marked(Mark::Chore).filter(|_| self.is_open());
        roles.filter_map(|role| Some((role, self.chore(role)?)))
    }

    pub(crate) fn chore(&self, role: usize) -> Option<Chore> {
        let queue = self.progress[role].queue.as_ref().filter(|_| self.is_free(role))?;
        if queue.left() == 0 {
            Some(Chore::Gather)
        } else if !queue.is_spared {
            Some(Chore::Spare)
        } else {
            None
        }
    }

    /// Whether an attempt is the one that gathers its role's units. It runs nothing.
    pub fn is_gathering(&self, attempt: &Attempt) -> bool {
        attempt.units.is_empty() && self.role_of(attempt).units.is_some()
    }

    /// The reuses that count for the programs which its roles have now.
    pub fn reuses(&self) -> impl Iterator<Item = &Reuse> {
        let spared = self.progress.iter().flat_map(|it| &it.queue).flat_map(|queue| &queue.spared);
        spared.flat_map(|spared| &spared.reused)
    }

    /// The attempts that have finished units with the program that a role has now.
    pub fn finishers(&self, role: usize) -> impl Iterator<Item = &Attempt> {
        let own = self.attempts.iter().filter(move |attempt| attempt.role == role);
        own.filter(|attempt| attempt.output().is_some() && self.ran_current_program(attempt))
    }
}
