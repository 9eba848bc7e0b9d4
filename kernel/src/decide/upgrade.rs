//! Moving an unfinished policy or model role to the version that a newer build has.

use crate::{Builtin, Change, Refusal, Stage, State, model::Release};

impl State {
    /// The version of its policy in which a built-in role works.
    pub fn version_of(&self, role: usize) -> Option<u32> {
        let planned = self.plan.roles[role].builtin()?.version;
        Some(self.progress[role].version.unwrap_or(planned))
    }

    /// The version in which a part of a model role works.
    pub fn release_of(&self, role: usize) -> Option<Release> {
        let model = self.plan.roles[role].model()?;
        Some(self.progress[role].release.clone().unwrap_or_else(|| Release {
            definition: model.definition.clone(),
            version: model.version,
            prompt: model.prompt,
            schema: model.schema,
        }))
    }

    /// The parts of a model role that are unfinished, and older than `release`. Finished parts
    /// were paid for, and stand.
    pub(crate) fn parts_before(&self, release: &Release) -> Vec<usize> {
        let is_older =
            |its: Release| its.definition == release.definition && its.version < release.version;
        let unfinished = (0..self.progress.len()).filter(|&it| !self.progress[it].is_settled());
        unfinished.filter(|&role| self.release_of(role).is_some_and(is_older)).collect()
    }

    /// Whether a model role has older parts, all of which are at rest.
    pub fn can_upgrade_model(&self, release: &Release) -> bool {
        let parts = self.parts_before(release);
        !parts.is_empty() && parts.iter().all(|&role| self.stage(role) != Stage::Running)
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
    state.require_open()?;
    match state.role_index(&role) {
        Some(index) if state.can_upgrade(index, version) => {
            Ok(vec![Change::Upgraded { role, version }])
        }
        Some(_) => Err(Refusal::Invalid(format!("`{role}` cannot move to version {version}"))),
        None => Err(Refusal::UnknownRole(role)),
    }
}

pub(super) fn upgrade_model(state: &State, release: Release) -> Result<Vec<Change>, Refusal> {
    state.require_open()?;
    if !state.can_upgrade_model(&release) {
        let Release { definition, version, .. } = release;
        return Err(Refusal::Invalid(format!("`{definition}` cannot move to version {version}")));
    }
    Ok(vec![Change::ModelUpgraded(release)])
}
