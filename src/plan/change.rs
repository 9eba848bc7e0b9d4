//! Change mode: what a start expects to find, and the checks that a change may not switch off.

use std::{cell::Cell, path::Path};

use assize_analysis::{POLICIES, Policy, Survey, View};
use assize_kernel::{Digest, Obligation, Plan, Report};

use super::baseline::Earlier;
use crate::{
    Error, ErrorCode, Result, Start, roles::builtin::selection::Selection, text::glob_set,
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

impl Start {
    /// A policy that was named would pass a subfolder whose real inputs lie above it.
    pub(super) fn check_folder(&self, plan: &mut Plan, selection: &Selection) -> Result<()> {
        if !selection.asked || plan.subject.prefix.is_empty() {
            return Ok(());
        }
        for policy in &selection.policies {
            let Some(folder) = policy.folder_at_top() else { continue };
            let commit = plan.subject.commit.as_deref();
            let above = || assize_analysis::files_at_top(&self.path, commit, folder);
            if plan.subject.uploaded {
                let gap =
                    format!("{folder} belongs at the repository's root, which was not uploaded");
                add_gap(plan, policy.id, gap);
            } else if above()?.iter().any(|path| policy.reads(path)) {
                let gap = format!("{folder} is at the repository's root, outside this folder");
                add_gap(plan, policy.id, gap);
            }
        }
        Ok(())
    }
}

/// Makes a gap of each selected policy that applied at the base or in the baseline, and does
/// not apply to `head`. That holds even for one that was asked for, and so still runs.
pub(super) fn keep_checks_on(
    plan: &mut Plan,
    selection: &Selection,
    head: &View,
    base: Option<&Survey>,
    baseline: Option<&Earlier>,
) -> Result<()> {
    for policy in &selection.policies {
        let lacking = policy.applies(head).err().filter(|_| reports(plan, policy).is_empty());
        let Some(why) = lacking else { continue };
        let place = match (base, baseline) {
            (Some(base), _) if applied_at(base, policy, head) => "at the base",
            (_, Some(earlier)) if applied_in(earlier, policy, head)? => "in the baseline",
            _ => continue,
        };
        add_gap(plan, policy.id, format!("it applied {place}, and no longer does: {why}"));
    }
    if let Some(earlier) = baseline {
        keep_scanners_on(plan, &earlier.state.plan);
    }
    Ok(())
}

fn applied_in(earlier: &Earlier, policy: &Policy, head: &View) -> Result<bool> {
    let plan = &earlier.state.plan;
    let manifest = &earlier.manifest;
    let ran = plan.roles.iter().any(|role| role.builtin().is_some_and(|b| b.policy == policy.id));
    // Its input may only lie outside today's targets, which are the operator's choice.
    if !ran || policy.applies(&View { targets: &plan.targets, ..*head }).is_ok() {
        return Ok(false);
    }
    // It may have run only because it was asked for. Without the bytes to tell, it applied.
    let unread = Cell::new(false);
    let read = |digest: &Digest| (head.read)(digest).inspect_err(|_| unread.set(true));
    let exclude = glob_set(&plan.exclude)?;
    let then = View { manifest, targets: &plan.targets, exclude: &exclude, read: &read };
    Ok(!reports(plan, policy).is_empty() || policy.applies(&then).is_ok() || unread.get())
}

fn applied_at(base: &Survey, policy: &Policy, head: &View) -> bool {
    let read = |digest: &Digest| base.read(digest);
    (policy.honours_targets || head.targets.is_empty())
        && policy.applies(&View { manifest: &base.manifest, read: &read, ..*head }).is_ok()
}

/// Makes a gap of each role of the baseline that the plan lacks, and of each kind of report that is
/// not supplied any more. Which of several reports is missing shows only once they are read.
fn keep_scanners_on(plan: &mut Plan, baseline: &Plan) {
    for policy in POLICIES {
        let is_supplied =
            |report: &&Report| matches!(report, Report::Given(_) | Report::FromRole(_));
        if reports(baseline, policy).iter().any(is_supplied) && reports(plan, policy).is_empty() {
            add_gap(plan, policy.id, "the baseline had a report for it, and this has none".into());
        }
    }
    // A role that prints a report is known by its tool too, so it may have been renamed.
    let configured = baseline.roles.iter().filter(|role| role.builtin().is_none());
    for role in configured.filter(|role| role.model().is_none() && role.prints.is_none()) {
        if plan.role_index(&role.id).is_none() {
            add_gap(plan, &role.id, "this role ran in the baseline, and is not configured".into());
        }
    }
}

fn add_gap(plan: &mut Plan, id: &str, gap: String) {
    plan.left_out.remove(id);
    match plan.obligations.iter_mut().find(|owed| owed.id == id) {
        Some(owed) => _ = owed.gap.get_or_insert(gap),
        None => plan.obligations.push(Obligation { gap: Some(gap), ..Obligation::new(id, vec![]) }),
    }
}

/// The reports that a policy reads. One makes it apply, whatever the subject holds.
fn reports<'a>(plan: &'a Plan, policy: &Policy) -> Vec<&'a Report> {
    let builtins = plan.roles.iter().filter_map(|role| role.builtin());
    let finders = builtins.filter(|it| it.policy == policy.id && it.validates.is_none());
    finders.filter_map(|finder| finder.report.as_ref()).collect()
}
