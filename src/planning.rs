//! Which policies run on a frozen subject, and the roles and contracts that carry them out.

use assize_analysis::{Keep, POLICIES, Policy, View};
use assize_kernel::{
    Builtin, Contract, Digest, Mode, Obligation, Plan, Report, ReportKind, Role, Worker, limits,
};
use globset::{GlobSet, GlobSetBuilder};

use crate::{Error, ErrorCode, Result};

/// The weakness of every built-in candidate. Its control is the id of its finder.
pub(crate) const POLICY_WEAKNESS: &str = "policy-violation";
/// What a built-in validator proves.
pub(crate) const DERIVED_AGAIN: &str = "derived-again";

/// A report that was given, or that a role will print.
pub(crate) struct Supplied {
    pub(crate) kind: ReportKind,
    /// The error is the gap that stands in its place.
    pub(crate) report: Result<Report, String>,
}

impl Supplied {
    /// The blob that holds it, if it is frozen already.
    pub(crate) fn blob(&self) -> Option<Digest> {
        if let Ok(Report::Given(row)) = &self.report { Some(row.digest) } else { None }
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
            return Err(error.with_hint("`assize catalog` lists them").suggest(id, known()));
        }
        let wanted =
            |policy: &&Policy| named.is_none_or(|ids| ids.iter().any(|id| id == policy.id));
        Ok(Self { policies: POLICIES.iter().filter(wanted).collect(), asked: named.is_some() })
    }

    /// Whether a policy may read the file at `path`.
    pub(crate) fn keep(&self, path: &str) -> Keep {
        let limit =
            |policy: &&Policy| policy.format().map_or(limits::POLICY_INPUT, |_| limits::REPORT);
        let limits = self.policies.iter().filter(|policy| policy.reads(path)).map(limit);
        limits.max().map_or(Keep::No, Keep::IfWithin)
    }

    /// Adds each policy to the plan: as work, as a gap, or as left out.
    pub(crate) fn plan(&self, plan: &mut Plan, view: &View, supplied: &[Supplied]) {
        for policy in POLICIES {
            let kind = policy.format().map(|format| format.kind);
            let reports = supplied.iter().filter(|supplied| Some(supplied.kind) == kind);
            let reports: Vec<_> = reports.map(|supplied| supplied.report.clone()).collect();
            // A report that nothing read would pass for a clean one, so no selection leaves it out.
            if !reports.is_empty() {
                add_readers(plan, policy, reports);
            } else if self.policies.iter().any(|selected| selected.id == policy.id) {
                self.add_policy(plan, view, policy);
            } else if !self.policies.is_empty() && policy.applies(view).is_ok() {
                // A list of policies that was once complete must not go stale unseen.
                plan.left_out.insert(policy.id.into(), "it applies, but was not selected".into());
            }
        }
    }

    fn add_policy(&self, plan: &mut Plan, view: &View, policy: &Policy) {
        let unfit = !policy.honours_targets && !view.targets.is_empty();
        let why_not = match policy.applies(view) {
            _ if unfit => Some("it cannot be limited to a target".to_owned()),
            // With no report there is nothing for a role to read.
            Err(why) if !self.asked || policy.format().is_some() => Some(why),
            _ => None,
        };
        match (why_not, policy.format().and_then(|format| format.in_subject(view))) {
            (None, Some(Ok(row))) if plan.subject.mode == Mode::Change => {
                let why = "the change could have written it; give a report of your own";
                add_readers(plan, policy, vec![Err(format!("{}: {why}", row.path))]);
            }
            (None, Some(row)) => {
                add_readers(plan, policy, vec![row.cloned().map(Report::InSubject)])
            }
            (None, None) => {
                let roles = add_roles(plan, policy, policy.id, None).into();
                plan.obligations.push(Obligation { id: policy.id.into(), roles, gap: None });
            }
            (gap @ Some(_), _) if self.asked => {
                plan.obligations.push(Obligation { id: policy.id.into(), roles: vec![], gap });
            }
            (Some(reason), _) => _ = plan.left_out.insert(policy.id.into(), reason),
        }
    }
}

/// Adds a policy's obligation, with a reader and a validator for each of its reports.
fn add_readers(plan: &mut Plan, policy: &Policy, reports: Vec<Result<Report, String>>) {
    let (mut roles, mut gaps) = (Vec::new(), Vec::new());
    for (index, report) in reports.into_iter().enumerate() {
        let id = match &report {
            Ok(Report::FromRole(role)) => format!("{}@{role}", policy.id),
            _ if index > 0 => format!("{}:{}", policy.id, index + 1),
            _ => policy.id.into(),
        };
        match report {
            Ok(report) => roles.extend(add_roles(plan, policy, &id, Some(report))),
            Err(gap) => gaps.push(gap),
        }
    }
    let gap = (!gaps.is_empty()).then(|| gaps.join("; "));
    plan.obligations.push(Obligation { id: policy.id.into(), roles, gap });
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

pub(crate) fn glob_set(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(assize_kernel::glob(pattern).map_err(Error::invalid)?);
    }
    set.build().map_err(Error::invalid)
}

#[cfg(test)]
mod tests {
    use assize_kernel::{FileKind, FileRow, Manifest};

    use super::*;

    #[test]
    fn in_change_mode_the_subjects_report_alone_is_a_gap() {
        let path = "npm-audit.json".into();
        let row = FileRow { path, kind: FileKind::File, size: 1, digest: Digest::default() };
        let (manifest, exclude) = (&Manifest::new(vec![row.clone()]), &GlobSet::empty());
        let view = View { manifest, targets: &[], exclude, read: &|_| Ok(vec![]) };
        let given = [Supplied { kind: ReportKind::NpmAudit, report: Ok(Report::Given(row)) }];
        for (mode, supplied, expected) in [
            (Mode::Commit, &[][..], (2, false)),
            (Mode::Change, &[], (0, true)),
            (Mode::Change, &given, (2, false)),
        ] {
            let mut plan = Plan::default();
            plan.subject.mode = mode;
            Selection::new(None).unwrap().plan(&mut plan, &view, supplied);
            let [owed] = &plan.obligations[..] else { unreachable!("{plan:?}") };
            assert_eq!((owed.roles.len(), owed.gap.is_some()), expected);
        }
    }
}
