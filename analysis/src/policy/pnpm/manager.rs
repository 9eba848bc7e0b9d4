//! The rule that one version of pnpm installs the project.

use assize_kernel::Severity;

use crate::{
    policy::{
        Rule,
        node::{field, is_exact_version},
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

/// The pnpm that a project names.
pub(super) struct Manager {
    pub(super) major: Option<u32>,
}

/// Where a manifest names its package manager, with the name and the version.
fn named(root: &Node) -> Option<(&Node, &str, &str)> {
    if let Some(node) = field(root, "packageManager") {
        let text = node.text().unwrap_or_default();
        let (name, version) = text.split_once('@').unwrap_or((text, ""));
        return Some((node, name, version));
    }
    let node = engine(root.get("devEngines")?.get("packageManager")?, "pnpm")?;
    Some((node, "pnpm", node.get("version").and_then(Node::text).unwrap_or_default()))
}

/// The entry called `name` in a field of `engines` or `devEngines`, which holds one or a list.
pub(super) fn engine<'n>(engines: &'n Node, name: &str) -> Option<&'n Node> {
    let engines = engines.items().unwrap_or(std::slice::from_ref(engines));
    engines.iter().find(|engine| engine.get("name").and_then(Node::text) == Some(name))
}

pub(super) fn is_pnpm(root: &Node) -> bool {
    matches!(named(root), Some((_, "pnpm", _)))
}

/// Another manager is a gap, and gives none.
pub(super) fn check(input: &mut Input, root: &Node) -> Option<Manager> {
    let (node, name, version) = named(root).unwrap_or((root, "pnpm", ""));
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
    let major = version.trim_start_matches(['^', '~']).split('.').next();
    Some(Manager { major: major.and_then(|major| major.parse().ok()) })
}
