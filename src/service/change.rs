//! Change mode: what a start expects to find, and the checks that a change may not switch off.

use std::{cell::Cell, path::Path};

use assize_analysis::{POLICIES, Policy, Survey, View};
use assize_kernel::{Digest, Obligation, Plan};

use super::baseline::Known;
use crate::{
    Assize, Error, ErrorCode, Result,
    planning::{Selection, glob_set},
};

/// What a start must find. Any drift is a `CONFLICT`, and creates no assessment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Expected {
    /// The branch that the work tree has checked out.
    pub branch: Option<String>,
    /// The full id of the base commit.
    pub base: Option<String>,
    /// The subject's digest.
    pub digest: Option<String>,
    /// The digest that a preflight gave.
    pub preflight: Option<String>,
}

impl Expected {
    /// Checks what is known before any file is read.
    pub(super) fn check_refs(&self, path: &Path, base: Option<&str>) -> Result<()> {
        if let Some(expected) = &self.branch {
            let found = assize_analysis::branch(path)?;
            if found.as_ref() != Some(expected) {
                return Err(drift("branch", expected, found.as_deref()));
            }
        }
        same_id("base", self.base.as_deref(), base)
    }

    pub(super) fn check_preflight(&self, found: &str) -> Result<()> {
        same_id("preflight", self.preflight.as_deref(), Some(found))
            .map_err(|drift| drift.with_hint("the files, the options or the configuration changed"))
    }

    pub(super) fn check_digest(&self, found: Digest) -> Result<()> {
        same_id("digest", self.digest.as_deref(), Some(&found.to_string()))
    }
}

fn same_id(what: &str, expected: Option<&str>, found: Option<&str>) -> Result<()> {
    match expected.filter(|id| !found.is_some_and(|found| found.eq_ignore_ascii_case(id))) {
        Some(expected) => Err(drift(what, expected, found)),
        None => Ok(()),
    }
}

fn drift(what: &str, expected: &str, found: Option<&str>) -> Error {
    let found = found.map_or("there is none".into(), |found| format!("it is `{found}`"));
    Error::new(ErrorCode::Conflict, format!("expected the {what} `{expected}`, but {found}"))
}

impl Assize {
    /// Makes a gap of each selected policy that applied at the base or in the baseline, and does
    /// not apply to `head`. That holds even for one that was asked for, and so still runs.
    pub(super) fn keep_checks_on(
        &self,
        plan: &mut Plan,
        selection: &Selection,
        head: &View,
        base: Option<&Survey>,
        baseline: Option<&Known>,
    ) -> Result<()> {
        for policy in &selection.policies {
            let lacking = policy.applies(head).err().filter(|_| reports(plan, policy) == 0);
            let Some(why) = lacking else { continue };
            let place = match (base, baseline) {
                (Some(base), _) if applied_at(base, policy, head) => "at the base",
                (_, Some(known)) if self.applied_in(known, policy, head)? => "in the baseline",
                _ => continue,
            };
            add_gap(plan, policy, format!("it applied {place}, and no longer does: {why}"));
        }
        for policy in POLICIES {
            let (now, then) =
                (reports(plan, policy), baseline.map_or(0, |known| reports(&known.plan, policy)));
            if (1..then).contains(&now) {
                add_gap(
                    plan,
                    policy,
                    format!("it read {then} reports in the baseline, and now reads {now}"),
                );
            }
        }
        Ok(())
    }

    fn applied_in(&self, known: &Known, policy: &Policy, head: &View) -> Result<bool> {
        let (plan, manifest) = (&known.plan, &known.manifest);
        let ran =
            plan.roles.iter().any(|role| role.builtin().is_some_and(|b| b.policy == policy.id));
        // Its input may only lie outside today's targets, which are the operator's choice.
        if !ran || policy.applies(&View { targets: &plan.targets, ..*head }).is_ok() {
            return Ok(false);
        }
        // It may have run only because it was asked for. Without the bytes to tell, it applied.
        let unread = Cell::new(false);
        let read = |digest: &Digest| self.blob(digest).inspect_err(|_| unread.set(true));
        let exclude = glob_set(&plan.exclude)?;
        let then = View { manifest, targets: &plan.targets, exclude: &exclude, read: &read };
        Ok(reports(plan, policy) > 0 || policy.applies(&then).is_ok() || unread.get())
    }
}

fn applied_at(base: &Survey, policy: &Policy, head: &View) -> bool {
    let read = |digest: &Digest| base.read(digest);
    (policy.honours_targets || head.targets.is_empty())
        && policy.applies(&View { manifest: &base.manifest, read: &read, ..*head }).is_ok()
}

fn add_gap(plan: &mut Plan, policy: &Policy, gap: String) {
    plan.left_out.remove(policy.id);
    match plan.obligations.iter_mut().find(|owed| owed.id == policy.id) {
        Some(owed) => _ = owed.gap.get_or_insert(gap),
        None => plan.obligations.push(Obligation {
            id: policy.id.into(),
            roles: vec![],
            gap: Some(gap),
        }),
    }
}

/// How many reports a policy reads. One makes it apply, whatever the subject holds.
fn reports(plan: &Plan, policy: &Policy) -> usize {
    let finders =
        plan.roles.iter().filter_map(|role| role.builtin()).filter(|b| b.validates.is_none());
    finders.filter(|builtin| builtin.policy == policy.id && builtin.report.is_some()).count()
}
