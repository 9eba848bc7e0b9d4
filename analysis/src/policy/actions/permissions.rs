//! Rules about the rights of a workflow's token.

use assize_kernel::Severity;

use super::model::Workflow;
use crate::{
    policy::{
        Rule,
        report::{Input, identity, quoted},
    },
    syntax::{Member, Value},
};

pub(super) const MISSING: Rule = Rule {
    id: "workflow-permissions-missing",
    severity: Severity::Medium,
    advisory: false,
    weakness: "CWE-276",
    summary: "A workflow has no top-level permissions",
    why: "Its token gets the repository's default rights, which may include writing.",
    fix: "Add `permissions: {}` at the top, and give each job the scopes that it needs.",
};

pub(super) const WORKFLOW_WRITE: Rule = Rule {
    id: "workflow-permissions-write",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-250",
    summary: "A workflow's top-level permissions allow writing",
    why: "Every job without its own permissions can write, and so can each action that it runs.",
    fix: "Make the top-level block read-only, and move a write scope to the job that needs it.",
};

pub(super) const JOB_WRITE: Rule = Rule {
    id: "job-permissions-write",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-250",
    summary: "A job's permissions allow writing",
    why: "Any step of the job, if compromised, can write with the job's token.",
    fix: "Lower each scope that the job does not need to `read` or `none`. If it needs them \
        all, as a job that publishes does, set `job-permissions-write = \"advisory\"` under \
        `[rules]` in the configuration.",
};

/// What `write-all` grants. Naming some of them in its place is no new finding.
const SCOPES: &str = "actions attestations checks contents deployments discussions id-token issues \
    packages pages pull-requests repository-projects security-events statuses";

pub(super) fn check(input: &mut Input, workflow: &Workflow) {
    if let Some(block) = workflow.permissions {
        let scopes = write_scopes(input, block);
        if !scopes.is_empty() {
            let message = format!("the workflow has write permissions: {}", listed(&scopes));
            report(input, &WORKFLOW_WRITE, block, &[], scopes, message);
        }
    } else {
        let message = "the workflow has no top-level `permissions`";
        input.finding(&MISSING, workflow.place, &[], message.into());
    }
    for job in &workflow.jobs {
        let Some(block) = job.permissions else { continue };
        let scopes = write_scopes(input, block);
        if !scopes.is_empty() {
            let message = format!(
                "{} has write permissions: {}; if it needs them, set \
                 `job-permissions-write = \"advisory\"` under `[rules]` in the configuration",
                job.name,
                listed(&scopes),
            );
            report(input, &JOB_WRITE, block, &[&job.identity.0], scopes, message);
        }
    }
}

fn listed(scopes: &[&str]) -> String {
    quoted(&scopes.join(", "))
}

fn report(
    input: &mut Input,
    rule: &Rule,
    block: &Member,
    owner: &[&[u8]],
    mut scopes: Vec<&str>,
    message: String,
) {
    let mut marks = owner.to_vec();
    marks.extend(scopes.iter().map(|scope| scope.as_bytes()));
    if scopes == ["write-all"] {
        scopes.extend(SCOPES.split(' '));
    }
    input.finding_as(identity(owner, scopes), rule, &block.key_span, &marks, message);
}

/// In alphabetical order.
fn write_scopes<'a>(input: &mut Input, block: &'a Member) -> Vec<&'a str> {
    let mut scopes = Vec::new();
    match &block.node.value {
        Value::Text(all) if &**all == "read-all" => {}
        Value::Text(all) if &**all == "write-all" => scopes.push(&**all),
        Value::Map(members) => {
            for Member { key, node, .. } in members.iter() {
                match node.text() {
                    Some("read" | "none") => {}
                    Some("write") => scopes.push(&**key),
                    _ => input.gap(
                        &node.span,
                        format_args!("the scope {} is not read, write or none", quoted(key)),
                    ),
                }
            }
        }
        _ => input.gap(&block.key_span, "`permissions` is not read-all, write-all or a mapping"),
    }
    scopes.sort_unstable();
    scopes
}
