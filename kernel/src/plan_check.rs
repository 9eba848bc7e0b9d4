//! Whether a plan can be carried out.

use std::collections::BTreeSet;

use crate::{Plan, Report, Role, Rules, Worker};

/// What is wrong with a plan, and in which role or contract.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PlanError {
    #[error("role `{0}` {1}")]
    Role(String, String),
    #[error("contract `{0}` {1}")]
    Contract(String, String),
    #[error("obligation `{0}` {1}")]
    Obligation(String, String),
    #[error("an exception's path is no valid glob: {0}")]
    Glob(#[source] globset::Error),
    #[error("its verdict rules, version {0}, are from a newer Assize")]
    Rules(u32),
}

impl Plan {
    pub fn check(&self) -> Result<(), PlanError> {
        if !(Rules::FIRST..=Rules::CURRENT).contains(&self.rules) {
            return Err(PlanError::Rules(self.rules.0));
        }
        let mut roles = BTreeSet::new();
        if let Some(twice) = self.roles.iter().find(|role| !roles.insert(&role.id)) {
            return Err(PlanError::Role(twice.id.clone(), "is defined twice".into()));
        }
        let unknown = |ids: &[String]| {
            let id = ids.iter().find(|id| !roles.contains(id))?;
            Some(format!("names the unknown role `{id}`"))
        };

        let owed: BTreeSet<_> = self.obligations.iter().flat_map(|owed| &owed.roles).collect();
        for role in &self.roles {
            let fault = if let Some(fault) = unknown(&role.after) {
                fault
            } else if !owed.contains(&role.id) {
                "is in no obligation".into()
            } else if role.model().is_some() && self.destination_of(role).is_none() {
                "has no provider".into()
            } else if has_no_time(role) {
                "has a timeout or lease of zero".into()
            } else if role.program.as_ref().is_some_and(|program| !program.has_clean_paths()) {
                "has a malformed program".into()
            } else if role.units.as_ref().is_some_and(|units| !units.is_well_formed()) {
                "has malformed units".into()
            } else if reads_too_early(role) {
                "reads a role it does not follow".into()
            } else {
                continue;
            };
            return Err(PlanError::Role(role.id.clone(), fault));
        }
        for obligation in &self.obligations {
            if let Some(fault) = unknown(&obligation.roles) {
                return Err(PlanError::Obligation(obligation.id.clone(), fault));
            }
            if obligation.roles.is_empty() && obligation.gap.is_none() {
                return Err(PlanError::Obligation(obligation.id.clone(), "has no role".into()));
            }
        }

        let mut contracts = BTreeSet::new();
        for contract in &self.contracts {
            let validators = contract.validators.iter().collect::<BTreeSet<_>>().len();
            let fault = if !contracts.insert(&contract.id) {
                Some("is defined twice".into())
            } else if !(1..=validators).contains(&(contract.min_lineages as usize)) {
                Some(format!(
                    "needs `min_lineages` from 1 to the number of its validators, which is {validators}"
                ))
            } else {
                let known = |name: &&String| self.roles.iter().any(|role| role.answers_to(name));
                let stranger = contract.validators.iter().find(|name| !known(name));
                stranger.map(|id| format!("names the unknown role `{id}`"))
            };
            if let Some(fault) = fault {
                return Err(PlanError::Contract(contract.id.clone(), fault));
            }
        }
        self.gate.check().map_err(PlanError::Glob)?;
        self.check_order()
    }

    fn check_order(&self) -> Result<(), PlanError> {
        let mut waiting: Vec<&Role> = self.roles.iter().collect();
        let mut ordered = BTreeSet::new();
        while let Some(&first) = waiting.first() {
            let before = waiting.len();
            waiting.retain(|role| {
                !(role.after.iter().all(|id| ordered.contains(id)) && ordered.insert(&role.id))
            });
            if waiting.len() == before {
                let fault = "can never start: its `after` roles lead into a cycle";
                return Err(PlanError::Role(first.id.clone(), fault.into()));
            }
        }
        Ok(())
    }
}

/// Each attempt of such a role would lapse as it starts.
fn has_no_time(role: &Role) -> bool {
    role.timeout_ms == Some(0) || role.worker == Worker::Outside { lease_ms: 0 }
}

fn reads_too_early(role: &Role) -> bool {
    let examined = role.model().and_then(|model| model.examines.as_ref());
    let Some(builtin) = role.builtin() else {
        return examined.is_some_and(|id| !role.after.contains(id));
    };
    let printer = match &builtin.report {
        Some(Report::FromRole(id)) => Some(id),
        _ => None,
    };
    builtin.validates.iter().chain(printer).any(|id| !role.after.contains(id))
}
