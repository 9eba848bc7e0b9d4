//! Rules about references that their owner can point at other code.

use assize_kernel::Severity;

use super::{Job, has_expression};
use crate::{
    policy::{
        Rule,
        report::{Input, identity, quoted},
    },
    syntax::Node,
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

/// Checks a `uses` in a job, or with none, in a composite action.
pub(super) fn uses(input: &mut Input, node: &Node, job: Option<&Job>) {
    let Some(reference) = input.text(node, "`uses`").map(str::trim) else { return };
    if reference.is_empty() {
        return input.gap(&node.span, "`uses` is empty");
    }
    let (rule, pin, pinned) = if reference.starts_with("docker://") {
        (&CONTAINER_ACTION, "a sha256 digest", has_digest(reference))
    } else {
        let local = reference.starts_with("./") || reference.starts_with("$/");
        (&ACTION, "a full commit id", local || ends_in_hex(reference, "@", 40))
    };
    if pinned && !has_expression(reference) {
        return;
    }
    let (rule, owner) = job.map_or((&LOCAL_ACTION, &[][..]), |job| (rule, &job.identity.0));
    let message = format!("{} is not pinned to {pin}", quoted(reference));
    // A step that moves to another job is the same finding.
    let (reference, at) = (reference.as_bytes(), &node.span);
    input.finding_as(identity(&[reference], []), rule, at, &[owner, reference], message);
}

/// Checks a `container` or a service. The rule is advisory, so other shapes are no gap.
pub(super) fn image(input: &mut Input, container: &Node, job: &Job) {
    let node = container.get("image").unwrap_or(container);
    // An empty image means no container.
    if let Some(image) = node.text().map(str::trim).filter(|image| !image.is_empty())
        && !has_digest(image)
    {
        let message = format!("the image {} is not pinned to a sha256 digest", quoted(image));
        let marks = [&job.identity.0, image.as_bytes()];
        input.finding_as(
            identity(&[image.as_bytes()], []),
            &JOB_IMAGE,
            &node.span,
            &marks,
            message,
        );
    }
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
