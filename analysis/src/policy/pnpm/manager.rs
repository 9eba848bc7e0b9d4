//! The rule that one version of pnpm installs the project.

use assize_kernel::Severity;

use super::release::Release;
use crate::{
    policy::{
        Rule,
        node::{is_exact_version, named_manager},
        report::{Input, quoted},
    },
    syntax::Node,
};

pub(super) const NOT_PINNED: Rule = Rule {
    id: "manager-not-pinned",
    severity: Severity::Medium,
    advisory: false,
    weakness: "CWE-1357",
    summary: "The project does not name one exact version of pnpm",
    why: "Versions of pnpm read the same lockfile and settings differently.",
    fix: "Set `packageManager` to `pnpm@` and an exact version.",
};

pub(super) fn is_pnpm(root: &Node) -> bool {
    matches!(named_manager(root), Some((_, "pnpm", _)))
}

/// Another manager is a gap, and gives none.
pub(super) fn check(input: &mut Input, root: &Node) -> Option<Release> {
    let (node, name, version) = named_manager(root).unwrap_or((root, "pnpm", ""));
    if name != "pnpm" {
        input.gap(&node.span, "`packageManager` does not name pnpm");
        return None;
    }
    // What follows a `+` is a hash of the download.
    if !version.split('+').next().is_some_and(is_exact_version) {
        let message = match version {
            "" => "the manifest names no version of pnpm".into(),
            _ => format!("{} is not one exact version of pnpm", quoted(version)),
        };
        input.finding(&NOT_PINNED, &node.span, &[], message);
    }
    Some(Release::of(version))
}
