//! `security/github-actions-supply-chain`: what workflows run, and with which rights.

pub(super) mod injection;
mod model;
mod permissions;
mod pinning;

use std::io;

use assize_kernel::{FileRow, counted};

use self::model::{Action, Workflow};
use super::{
    Policy, View, file_name,
    report::{Input, Report},
};
use crate::syntax::{Node, yaml};

pub(super) const POLICY: Policy = Policy {
    id: "security/github-actions-supply-chain",
    version: 2,
    summary: "GitHub workflows pin what they run, and hold a read-only token",
    rules: &[
        permissions::MISSING,
        permissions::WORKFLOW_WRITE,
        permissions::JOB_WRITE,
        pinning::ACTION,
        pinning::CONTAINER_ACTION,
        pinning::JOB_IMAGE,
        pinning::LOCAL_ACTION,
    ],
    honours_targets: true,
    reads: |path| is_workflow(path) || is_action(path),
    applies,
    examine,
};

fn is_workflow(path: &str) -> bool {
    path.strip_prefix(".github/workflows/").is_some_and(|name| {
        !name.contains('/') && (name.ends_with(".yml") || name.ends_with(".yaml"))
    })
}

fn is_action(path: &str) -> bool {
    matches!(file_name(path), "action.yml" | "action.yaml") && !is_workflow(path)
}

/// Workflows, and whatever stands in place of their folder and may hide some.
fn workflows<'a>(view: &View<'a>) -> impl Iterator<Item = &'a FileRow> {
    view.rows().filter(|row| {
        is_workflow(&row.path)
            || (!row.kind.is_regular() && matches!(&*row.path, ".github" | ".github/workflows"))
    })
}

fn applies(view: &View) -> Result<(), String> {
    workflows(view).next().map(drop).ok_or_else(|| view.lacks(".github/workflows/*.yml or *.yaml"))
}

fn examine(view: &View, report: &mut Report) -> io::Result<()> {
    let mut read = 0;
    for row in workflows(view) {
        let was_read = report.check(view, row, yaml::read, workflow)?;
        if was_read {
            read += 1;
        }
    }
    report.notes.push(format!("read {}", counted(read, "workflow")));

    let mut read = 0;
    let workflow_gaps = report.gaps.len();
    for row in view.rows().filter(|row| is_action(&row.path)) {
        let was_read = report.check(view, row, yaml::read, local_action)?;
        if was_read {
            read += 1;
        }
    }
    if read > 0 {
        report.notes.push(format!("read {}", counted(read, "local action")));
    }
    // Only an advisory rule reads local actions, so a broken one must not decide the verdict.
    let unchecked = report.gaps.drain(workflow_gaps..);
    report.notes.extend(unchecked.map(|gap| format!("local action not fully checked: {gap}")));
    Ok(())
}

fn workflow(input: &mut Input, root: &Node) {
    let Some(workflow) = Workflow::read(input, root) else { return };
    permissions::check(input, &workflow);
    for job in &workflow.jobs {
        pinning::check_job(input, job);
    }
}

fn local_action(input: &mut Input, root: &Node) {
    let action = Action::read(input, root);
    pinning::check_action(input, &action);
}
