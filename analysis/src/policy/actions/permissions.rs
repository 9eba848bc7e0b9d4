//! Rules about the rights of a workflow's token.

use assize_kernel::Severity;

use super::Job;
use crate::{
    policy::{
        Rule,
        report::{Input, identity, quoted},
    },
    syntax::{Member, Span, Value},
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
    fix: "Lower each scope that the job does not need to `read` or `none`.",
};

/// What `write-all` grants. Naming some of them in its place is no new finding.
const SCOPES: &str = "actions attestations checks contents deployments discussions id-token issues \
    packages pages pull-requests repository-projects security-events statuses";

pub(super) fn missing(input: &mut Input, at: &Span) {
    input.finding(&MISSING, at, &[], "the workflow has no top-level `permissions`".into());
}

/// Checks the `permissions` of a job, or with none, of the workflow.
pub(super) fn check(input: &mut Input, block: &Member, job: Option<&Job>) {
    let mut scopes = write_scopes(input, block);
    if scopes.is_empty() {
        return;
    }
    scopes.sort_unstable();
    let (rule, holder) =
        job.map_or((&WORKFLOW_WRITE, "the workflow"), |job| (&JOB_WRITE, &job.name));
    let message = format!("{holder} has write permissions: {}", quoted(&scopes.join(", ")));
    let owner = Vec::from_iter(job.map(|job| &job.identity.0[..]));
    let mut marks = owner.clone();
    marks.extend(scopes.iter().map(|scope| scope.as_bytes()));
    if scopes == ["write-all"] {
        scopes.extend(SCOPES.split(' '));
    }
    input.finding_as(identity(&owner, scopes), rule, &block.key_span, &marks, message);
}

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
    scopes
}
