//! Which policies run on a frozen subject, and the roles and contracts that carry them out.

use assize_analysis::{POLICIES, Policy, View};
use assize_kernel::{Builtin, Contract, Obligation, Plan, Report, Role, Worker};
use globset::{GlobSet, GlobSetBuilder};

use crate::{Error, ErrorCode, Result};

/// The weakness of every built-in candidate. Its control is the id of its finder.
pub(crate) const POLICY_WEAKNESS: &str = "policy-violation";
/// What a built-in validator proves.
pub(crate) const DERIVED_AGAIN: &str = "derived-again";

/// The policies that may run.
pub(crate) struct Selection {
    pub(crate) policies: Vec<&'static Policy>,
    /// They were named, so each runs whether or not it applies.
    pub(crate) asked: bool,
}

impl Selection {
    pub(crate) fn new(named: Option<&[String]>) -> Result<Self> {
        let known = || POLICIES.iter().map(|policy| policy.id);
        if let Some(id) = named.into_iter().flatten().find(|id| !known().any(|known| known == *id))
        {
            let error = Error::new(ErrorCode::NotFound, format!("there is no policy `{id}`"));
            return Err(error.with_hint("`assize catalog` lists them").suggest(id, known()));
        }
        let wanted =
            |policy: &&Policy| named.is_none_or(|ids| ids.iter().any(|id| id == policy.id));
        Ok(Self { policies: POLICIES.iter().filter(wanted).collect(), asked: named.is_some() })
    }

    /// Adds each policy to the plan: as work, as a gap, or as left out.
    pub(crate) fn plan(&self, plan: &mut Plan, view: &View) {
        for policy in &self.policies {
            let unfit = !policy.honours_targets && !view.targets.is_empty();
            let why_not = match unfit {
                true => Some("it cannot be limited to a target".to_owned()),
                false => policy.applies(view).err().filter(|_| !self.asked),
            };
            match why_not {
                None => {
                    let roles = add_roles(plan, policy, policy.id, None).into();
                    plan.obligations.push(Obligation { id: policy.id.into(), roles, gap: None });
                }
                gap @ Some(_) if self.asked => {
                    plan.obligations.push(Obligation { id: policy.id.into(), roles: vec![], gap });
                }
                Some(reason) => _ = plan.left_out.insert(policy.id.into(), reason),
            }
        }
    }
}

/// Adds a finder, its validator and the contract between them, and gives the two roles' ids.
fn add_roles(plan: &mut Plan, policy: &Policy, id: &str, report: Option<Report>) -> [String; 2] {
    let ids = [id.to_owned(), format!("{id}:validator")];
    for (id, validates) in ids.iter().zip([None, Some(id.to_owned())]) {
        let printer = match &report {
            Some(Report::FromRole(role)) => Some(role.clone()),
            _ => None,
        };
        let after = printer.into_iter().chain(validates.clone()).collect();
        let (policy, version, report) = (policy.id.into(), policy.version, report.clone());
        let worker = Worker::Builtin(Builtin { policy, version, validates, report });
        plan.roles.push(Role {
            id: id.clone(),
            worker,
            after,
            retries: 0,
            timeout_ms: None,
            prints: None,
        });
    }
    plan.contracts.push(Contract {
        id: id.into(),
        weakness: POLICY_WEAKNESS.into(),
        control: id.into(),
        validators: vec![ids[1].clone()],
        claim: DERIVED_AGAIN.into(),
        min_lineages: 1,
        ..Contract::default()
    });
    ids
}

pub(crate) fn glob_set(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(assize_kernel::glob(pattern).map_err(Error::invalid)?);
    }
    set.build().map_err(Error::invalid)
}
