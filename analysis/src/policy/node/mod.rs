//! What the policies for Node packages share: the root manifest, versions, paths and patterns.

pub(super) mod glob;

use nodejs_semver::Version;

use super::{
    View,
    report::{Input, Report},
};
use crate::syntax::{Member, Node, Value, json};

pub(super) const MANIFEST: &str = "package.json";

/// Puts a question to the root manifest, to learn whether a policy applies. If the manifest is
/// there but cannot be read, the policy does apply, and will report the gap.
pub(super) fn ask_manifest(
    view: &View,
    question: impl FnOnce(&Node) -> Result<(), String>,
) -> Result<(), String> {
    let row = view.get(MANIFEST).ok_or_else(|| view.lacks("root package.json"))?;
    let mut answer = Ok(());
    // A failed read fails again in the examination, which can report it.
    _ = Report::new("").check(view, row, json::read_manifest, |_, root| {
        if root.members().is_some() {
            answer = question(root);
        }
    });
    answer
}

/// A member that is neither absent nor null, which npm and pnpm treat alike.
pub(super) fn field<'n>(node: &'n Node, key: &str) -> Option<&'n Node> {
    node.get(key).filter(|node| !matches!(node.value, Value::Null))
}

/// The members of an optional mapping. Any other value is a gap.
pub(super) fn section<'n>(input: &mut Input, node: &'n Node, key: &str) -> &'n [Member] {
    field(node, key)
        .and_then(|node| input.members(node, format_args!("`{key}`")))
        .unwrap_or_default()
}

/// Where a manifest names its package manager, with the name and the version.
pub(super) fn named_manager(root: &Node) -> Option<(&Node, &str, &str)> {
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

/// Whether `text` is a semantic version and no more: no range, `v` or leading zero.
pub(super) fn is_exact_version(text: &str) -> bool {
    let (version, build) = text.split_once('+').unwrap_or((text, "0"));
    let is_identifier = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    Version::parse(version).is_ok_and(|parsed| parsed.to_string() == version)
        && build.split('.').all(is_identifier)
}

/// The names in a relative path. A `..` remains only at the start.
pub(super) fn components(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || names.pop_if(|last| *last != "..").is_none() {
            names.push(name);
        }
    }
    names
}
