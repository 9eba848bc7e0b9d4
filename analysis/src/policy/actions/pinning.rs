//! Rules about references that their owner can point at other code.

use assize_kernel::Severity;

use super::model::{Action, Job, Target, Uses, has_expression};
use crate::policy::{
    Rule,
    report::{Input, identity, quoted},
};

pub(super) const ACTION: Rule = Rule {
    id: "action-not-pinned",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-829",
    summary: "An action or reusable workflow is not pinned to a commit",
    why: "Whoever controls the tag or branch can change the code that runs with your secrets.",
    fix: "Put the full 40-digit commit id after the `@`, and keep the version in a comment.",
};

pub(super) const CONTAINER_ACTION: Rule = Rule {
    id: "container-action-not-pinned",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-829",
    summary: "A container action is not pinned to a digest",
    why: "Whoever controls the tag can change the image that runs with your secrets.",
    fix: "Name the image as `docker://IMAGE@sha256:DIGEST`.",
};

pub(super) const JOB_IMAGE: Rule = Rule {
    id: "job-image-not-pinned",
    severity: Severity::Low,
    advisory: true,
    weakness: "CWE-829",
    summary: "A job's container or service image is not pinned to a digest",
    why: "The tag can name another image on the next run.",
    fix: "Name the image as `IMAGE@sha256:DIGEST`.",
};

pub(super) const LOCAL_ACTION: Rule = Rule {
    id: "local-action-not-pinned",
    severity: Severity::Medium,
    advisory: true,
    weakness: "CWE-829",
    summary: "A local composite action uses something that is not pinned",
    why: "A workflow that calls this action runs that code too, however well it pins its own.",
    fix: "Pin an action to its full commit id, and an image to its sha256 digest.",
};

pub(super) fn check_job(input: &mut Input, job: &Job) {
    let steps = job.steps.iter().filter_map(|step| step.uses.as_ref());
    for uses in job.uses.iter().chain(steps) {
        if let Some(rule) = broken_rule(input, uses) {
            report(input, rule, uses, &job.identity.0);
        }
    }
    for image in job.images.iter().filter(|image| !has_digest(image.name)) {
        let message = format!("the image {} is not pinned to a sha256 digest", quoted(image.name));
        let name = image.name.as_bytes();
        let marks = [&job.identity.0, name];
        input.finding_as(identity(&[name], []), &JOB_IMAGE, image.span, &marks, message);
    }
}

pub(super) fn check_action(input: &mut Input, action: &Action) {
    for uses in action.steps.iter().filter_map(|step| step.uses.as_ref()) {
        if broken_rule(input, uses).is_some() {
            report(input, &LOCAL_ACTION, uses, &[]);
        }
    }
}

fn broken_rule(input: &mut Input, uses: &Uses) -> Option<&'static Rule> {
    let is_computed = has_expression(uses.reference);
    match uses.target {
        Target::Image if is_computed || !has_digest(uses.reference) => Some(&CONTAINER_ACTION),
        _ if is_computed => Some(&ACTION),
        Target::Repository(_) if !ends_in_hex(uses.reference, "@", 40) => Some(&ACTION),
        Target::Ownerless => {
            input.gap(uses.span, "`uses` names no owner and repository, as in `owner/name@ref`");
            None
        }
        Target::Image | Target::Repository(_) | Target::Local(_) => None,
    }
}

fn report(input: &mut Input, rule: &Rule, uses: &Uses, owner: &[u8]) {
    let pin = if uses.target == Target::Image { "a sha256 digest" } else { "a full commit id" };
    let message = format!("{} is not pinned to {pin}", quoted(uses.reference));
    // A step that moves to another job is the same finding.
    let reference = uses.reference.as_bytes();
    input.finding_as(identity(&[reference], []), rule, uses.span, &[owner, reference], message);
}

fn has_digest(image: &str) -> bool {
    ends_in_hex(image, "@sha256:", 64)
}

/// Whether `reference` is a name without an `@`, then `separator`, then exactly `digits` of hex.
fn ends_in_hex(reference: &str, separator: &str, digits: usize) -> bool {
    reference.split_once(separator).is_some_and(|(name, hex)| {
        !name.is_empty()
            && !name.contains('@')
            && hex.len() == digits
            && hex.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}
