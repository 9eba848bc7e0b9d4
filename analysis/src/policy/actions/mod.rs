//! `security/github-actions-supply-chain`: what workflows run, and with which rights.

mod permissions;
mod pinning;

use std::io;

use assize_kernel::{Digest, FileRow, counted};

use super::{
    Policy, View, file_name,
    report::{Input, Report, quoted},
};
use crate::syntax::{Member, Node, yaml};

pub(super) const POLICY: Policy = Policy {
    id: "security/github-actions-supply-chain",
    version: 1,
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
        read += usize::from(report.check(view, row, yaml::read, workflow)?);
    }
    report.notes.push(format!("read {}", counted(read, "workflow")));

    let (mut read, workflow_gaps) = (0, report.gaps.len());
    for row in view.rows().filter(|row| is_action(&row.path)) {
        read += usize::from(report.check(view, row, yaml::read, local_action)?);
    }
    if read > 0 {
        report.notes.push(format!("read {}", counted(read, "local action")));
    }
    // Only an advisory rule reads local actions, so a broken one must not decide the verdict.
    let unchecked = report.gaps.drain(workflow_gaps..);
    report.notes.extend(unchecked.map(|gap| format!("local action not fully checked: {gap}")));
    Ok(())
}

/// A job, as findings name it.
struct Job {
    name: String,
    /// Of the id, which is hashed once however long it is.
    identity: Digest,
}

fn workflow(input: &mut Input, root: &Node) {
    let Some(members) = fields(input, root, "the workflow") else { return };
    match root.member("permissions") {
        Some(block) => permissions::check(input, block, None),
        None => {
            let place = root.member("jobs").or(members.first());
            permissions::missing(input, place.map_or(&root.span, |member| &member.key_span));
        }
    }
    let Some(jobs) = root.get("jobs") else {
        return input.gap(&root.span, "the workflow has no `jobs`");
    };
    for member in input.members(jobs, "`jobs`").unwrap_or_default() {
        let name = format!("job {}", quoted(&member.key));
        job(input, &member.node, &Job { name, identity: Digest::of(member.key.as_bytes()) });
    }
}

fn job(input: &mut Input, node: &Node, job: &Job) {
    for member in fields(input, node, &job.name).unwrap_or_default() {
        match &*member.key {
            "permissions" => permissions::check(input, member, Some(job)),
            "uses" => pinning::uses(input, &member.node, Some(job)),
            "steps" => steps(input, member, Some(job)),
            "container" => pinning::image(input, &member.node, job),
            "services" => {
                for service in member.node.members().unwrap_or_default() {
                    pinning::image(input, &service.node, job);
                }
            }
            _ => {}
        }
    }
}

fn local_action(input: &mut Input, root: &Node) {
    if let Some(list) = root.get("runs").and_then(|runs| runs.member("steps")) {
        steps(input, list, None);
    }
}

/// The steps of a job, or with none, of a composite action.
fn steps(input: &mut Input, list: &Member, job: Option<&Job>) {
    for step in input.items(&list.node, &quoted(&list.key)).unwrap_or_default() {
        for member in fields(input, step, "a step").unwrap_or_default() {
            match &*member.key {
                "uses" => pinning::uses(input, &member.node, job),
                "parallel" => steps(input, member, job),
                _ => {}
            }
        }
    }
}

/// The members of a mapping whose keys decide the verdict. A computed key could be any of them.
fn fields<'n>(input: &mut Input, node: &'n Node, what: &str) -> Option<&'n [Member]> {
    let members = input.members(node, what)?;
    for member in members.iter().filter(|member| has_expression(&member.key)) {
        input.gap(&member.key_span, format_args!("a key of {what} is an expression"));
    }
    Some(members)
}

fn has_expression(text: &str) -> bool {
    text.contains("${{")
}
