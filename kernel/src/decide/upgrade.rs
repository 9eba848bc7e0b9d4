//! Moving an unfinished policy to the version that a newer build has.

use super::open;
use crate::{Builtin, Change, Refusal, Stage, State};

impl State {
    /// The version of its policy in which a built-in role works.
    pub fn version_of(&self, role: usize) -> Option<u32> {
        let planned = self.plan.roles[role].builtin()?.version;
        Some(self.progress[role].version.unwrap_or(planned))
    }

    /// A built-in finder and its validator, which must work in one version to agree.
    pub(crate) fn pair_of(&self, finder: usize) -> Vec<usize> {
        let id = &self.plan.roles[finder].id;
        let validates = |builtin: &Builtin| builtin.validates.as_ref() == Some(id);
        let roles = self.plan.roles.iter().enumerate();
        let pair =
            roles.filter(|(index, role)| *index == finder || role.builtin().is_some_and(validates));
        pair.map(|(index, _)| index).collect()
    }

    /// Whether `role` is a finder in an older version, whose policy is unfinished and at rest.
    pub fn can_upgrade(&self, role: usize, version: u32) -> bool {
        let is_finder = self.plan.roles[role].builtin().is_some_and(|it| it.validates.is_none());
        if !is_finder || self.version_of(role) >= Some(version) {
            return false;
        }
        let stages: Vec<_> = self.pair_of(role).into_iter().map(|it| self.stage(it)).collect();
        stages.iter().any(|stage| *stage != Stage::Completed)
            && !stages.iter().any(|stage| matches!(stage, Stage::Running | Stage::Skipped))
    }
}

pub(super) fn upgrade(state: &State, role: String, version: u32) -> Result<Vec<Change>, Refusal> {
    open(state)?;
    match state.plan.role_index(&role) {
        Some(index) if state.can_upgrade(index, version) => {
            Ok(vec![Change::Upgraded { role, version }])
        }
        Some(_) => Err(Refusal::Invalid(format!("`{role}` cannot move to version {version}"))),
        None => Err(Refusal::UnknownRole(role)),
    }
}
