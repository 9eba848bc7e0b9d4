//! Which policies run on a frozen subject, and the roles and contracts that carry them out.

use assize_analysis::{Keep, POLICIES, Policy, View};
use assize_kernel::{
    Builtin, Contract, Digest, Manifest, Obligation, Plan, Report, ReportKind, Role, Worker, limits,
};

use crate::{Error, ErrorCode, Result, error::Advice, report::view::NOT_SELECTED};

/// The weakness of every built-in candidate. Its control is the id of its finder.
pub(crate) const POLICY_WEAKNESS: &str = "policy-violation";
/// What a built-in validator proves.
pub(crate) const DERIVED_AGAIN: &str = "derived-again";

/// A report that was given, that a role will print, or that the subject holds.
pub(crate) struct Supplied {
    pub(crate) kind: ReportKind,
    /// The error is the gap that stands in its place.
    pub(crate) report: Result<Report, String>,
    pub(crate) is_own: bool,
    /// Of a given file's bytes. Its stored copy depends on where the subject lies, and this does not.
    pub(crate) as_given: Option<Digest>,
}

impl Supplied {
    /// The blob that holds it, if it is frozen already.
    pub(crate) fn blob(&self) -> Option<Digest> {
        if let Ok(Report::Given(row) | Report::Own(row)) = &self.report {
            Some(row.digest)
        } else {
            None
        }
    }
}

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
            return Err(error.advising(Advice::ListPolicies).suggest(id, known()));
        }
        let wanted =
            |policy: &&Policy| named.is_none_or(|ids| ids.iter().any(|id| id == policy.id));
        Ok(Self { policies: POLICIES.iter().filter(wanted).collect(), asked: named.is_some() })
    }

    /// Whether a policy may read the file at `path`.
    pub(crate) fn keep(&self, path: &str) -> Keep {
        let is_read = self.policies.iter().any(|policy| policy.reads(path));
        if is_read { Keep::IfWithin(limits::POLICY_INPUT) } else { Keep::No }
    }

    /// Adds each policy to the plan: as work, as a gap, or as left out. In change mode, `changed`
    /// has the files that the change touched.
    pub(crate) fn plan(
        &self,
        plan: &mut Plan,
        view: &View,
        reports: &[Supplied],
        changed: Option<&Manifest>,
    ) {
        for policy in POLICIES {
            let kind = policy.format().map(|format| format.kind);
            let reports: Vec<_> = reports.iter().filter(|it| Some(it.kind) == kind).collect();
            // A report that nothing read would pass for a clean one, so no selection leaves it out.
            if !reports.is_empty() {
                self.add_readers(plan, policy, &reports, changed);
            } else if self.policies.iter().any(|selected| selected.id == policy.id) {
                self.add_policy(plan, view, policy);
            } else if !self.policies.is_empty() && policy.applies(view).is_ok() {
                // A list of policies that was once complete must not go stale unseen.
                plan.left_out.insert(policy.id.into(), NOT_SELECTED.into());
            }
        }
    }

    pub(crate) fn add_policy(&self, plan: &mut Plan, view: &View, policy: &Policy) {
        let unfit = !policy.honours_targets && !view.targets.is_empty();
        let why_not = match policy.applies(view) {
            _ if unfit => Some("it cannot be limited to a target".to_owned()),
            // With no report there is nothing for a role to read.
            Err(why) if !self.asked || policy.format().is_some() => Some(why),
            _ => None,
        };
        match why_not {
            None => {
                let roles = add_roles(plan, policy, policy.id, None).into();
                plan.obligations.push(Obligation::new(policy.id, roles));
            }
            gap @ Some(_) if self.asked => {
                plan.obligations.push(Obligation { gap, ..Obligation::new(policy.id, vec![]) });
            }
            Some(reason) => _ = plan.left_out.insert(policy.id.into(), reason),
        }
    }

    /// Adds a policy's obligation, with a reader and a validator for each of its reports.
    fn add_readers(
        &self,
        plan: &mut Plan,
        policy: &Policy,
        reports: &[&Supplied],
        changed: Option<&Manifest>,
    ) {
        let only_own = reports.iter().all(|report| report.is_own);
        let mut roles = Vec::new();
        let mut gaps = Vec::new();
        for (index, supplied) in reports.iter().enumerate() {
            let report = match &supplied.report {
                Ok(report) => report,
                Err(gap) => {
                    gaps.push(gap.clone());
                    continue;
                }
            };
            if let (Report::Own(row), Some(changed)) = (report, changed) {
                if changed.get(&row.path).is_some() && only_own {
                    gaps.push(format!(
                        "{}: the change wrote it; give a report of your own",
                        row.path
                    ));
                } else if self.asked && only_own {
                    gaps.push(format!(
                        "{}: it is older than the change; give a new report",
                        row.path
                    ));
                }
            }
            let id = match report {
                Report::FromRole(role) => format!("{}@{role}", policy.id),
                _ if index > 0 => format!("{}:{}", policy.id, index + 1),
                _ => policy.id.into(),
            };
            roles.extend(add_roles(plan, policy, &id, Some(report.clone())));
        }
        plan.obligations.push(Obligation {
            gap: (!gaps.is_empty()).then(|| gaps.join("; ")),
            unasked: only_own && !self.asked,
            ..Obligation::new(policy.id, roles)
        });
    }
}

/// Adds a finder, its validator and the contract between them, and gives the two roles' ids.
pub(crate) fn add_roles(
    plan: &mut Plan,
    policy: &Policy,
    id: &str,
    report: Option<Report>,
) -> [String; 2] {
    let ids = [id.to_owned(), format!("{id}:validator")];
    for (id, validates) in ids.iter().zip([None, Some(id.to_owned())]) {
        let printer = match &report {
            Some(Report::FromRole(role)) => Some(role.clone()),
            _ => None,
        };
        let after = printer.into_iter().chain(validates.clone()).collect();
        let report = report.clone();
        let version = policy.version;
        let policy = policy.id.into();
        let worker = Worker::Builtin(Builtin { policy, version, validates, report });
        plan.roles.push(Role::new(id.clone(), worker, after));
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
