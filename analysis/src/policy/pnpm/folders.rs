//! Whether a package that is installed from a folder, as by `file:`, still needs what is locked.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use smol_str::SmolStr;

use super::{
    declared::{self, Declared, OPTIONAL, REGULAR},
    drift::DRIFT,
    lockfile::{Lockfile, without_suffix},
    release::Check,
    settings::{Settings, boolean},
    specifier,
};
use crate::{
    policy::{
        node::{field, glob::LENGTH},
        report::{Input, quoted},
    },
    syntax::{Member, Node, Span},
};

const PEERS: &str = "peerDependencies";
const PEERS_META: &str = "peerDependenciesMeta";

/// What the lockfile says of one folder.
pub(super) struct Folder<'l> {
    pub(super) package: &'l Member,
    /// Each dependency's sections and versions, over the snapshots for all sets of peers.
    locked: BTreeMap<&'l str, BTreeSet<(&'static str, &'l str)>>,
}

/// By the folder that has the manifest.
pub(super) fn read<'l>(lock: &'l Lockfile, settings: &Settings) -> BTreeMap<&'l str, Folder<'l>> {
    let mut folders = BTreeMap::new();
    if !settings.release.makes(Check::Folders) {
        return folders;
    }
    let projects = lock.projects_by_target();
    let mut paths = HashMap::new();
    for package in members(&lock.root, "packages") {
        let directory = package.node.get("resolution").and_then(|it| it.get("directory")?.text());
        if let Some(directory) = directory {
            let path = projects.get(&specifier::join(".", directory)).map_or(directory, |it| *it);
            paths.insert(&*package.key, path);
            folders.entry(path).or_insert(Folder { package, locked: BTreeMap::new() });
        }
    }
    for snapshot in members(&lock.root, "snapshots") {
        let path = paths.get(without_suffix(&snapshot.key));
        let Some(folder) = path.and_then(|path| folders.get_mut(path)) else { continue };
        for section in [REGULAR, OPTIONAL] {
            for Member { key, node, .. } in members(&snapshot.node, section) {
                let version = without_suffix(node.text().unwrap_or_default());
                folder.locked.entry(&**key).or_default().insert((section, version));
            }
        }
    }
    folders
}

fn members<'n>(node: &'n Node, key: &str) -> &'n [Member] {
    node.get(key).and_then(Node::members).unwrap_or_default()
}

/// Each peer's range, and whether it is optional. Manifests and lockfiles write them alike.
fn peers(node: &Node) -> BTreeMap<&str, (&str, bool)> {
    let mut peers = BTreeMap::new();
    for Member { key, node, .. } in members(node, PEERS) {
        peers.insert(&**key, (node.text().unwrap_or_default(), false));
    }
    for Member { key, node, .. } in members(node, PEERS_META) {
        if node.get("optional").and_then(boolean) == Some(true) {
            peers.entry(&**key).or_insert(("*", true)).1 = true;
        }
    }
    peers
}

/// The dependencies that a package brings along, and that pnpm therefore does not lock.
fn bundled<'n>(root: &'n Node, all: &'n BTreeMap<SmolStr, Declared>) -> HashSet<&'n str> {
    match field(root, "bundledDependencies").or(field(root, "bundleDependencies")) {
        Some(node) if boolean(node) == Some(true) => all.keys().map(|name| &**name).collect(),
        list => list.and_then(Node::items).into_iter().flatten().filter_map(Node::text).collect(),
    }
}

impl Folder<'_> {
    pub(super) fn needs_nothing(&self) -> bool {
        self.locked.is_empty()
    }

    /// Compares the manifest in the folder at `path`.
    pub(super) fn check(&self, input: &mut Input, root: &Node, path: &str, settings: &Settings) {
        let gaps = input.gaps();
        let declared = declared::as_package(input, root, path, settings);
        if input.gaps() > gaps {
            return;
        }
        let mut report = |name: &str, at: &Span, fault: &str| {
            let message = format!("{} {fault}, where this folder is a dependency", quoted(name));
            input.finding(&DRIFT, at, &[b"folder", name.as_bytes()], message);
        };
        let project = declared::project(root);
        let extended = settings.extended.get(project.0);
        let is_extended = |name: &str| extended.is_some_and(|names| names.contains(name));
        let ours = peers(root);
        let theirs = peers(&self.package.node);
        let bundled = bundled(root, &declared);

        for (name, wanted) in &declared {
            // Whoever depends on the folder may supply a peer.
            if ours.contains_key(&**name) || bundled.contains(&**name) {
                continue;
            }
            match self.locked.get(&**name) {
                // pnpm 11 takes it for one that could not be resolved.
                None if wanted.section == OPTIONAL && !settings.since_12 => {}
                None => report(name, &wanted.span, "is declared, but not locked"),
                Some(locked) => {
                    let fits = |&(section, version): &(&str, &str)| {
                        section == wanted.section && allows(path, name, wanted, version, settings)
                    };
                    if wanted.specifier.len() > LENGTH || !locked.iter().all(fits) {
                        report(name, &wanted.span, "is not locked as it is declared");
                    }
                }
            }
        }
        for &name in self.locked.keys() {
            let is_peer = ours.contains_key(name) || theirs.contains_key(name);
            if !declared.contains_key(name) && !is_peer && !is_extended(name) {
                report(name, &root.span, "is locked, but not declared");
            }
        }

        let place = root.member(PEERS).map_or(&root.span, |member| &member.key_span);
        for &name in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            let agrees = match (ours.get(name), theirs.get(name)) {
                (Some(&(range, _)), _)
                    if settings.overrides.find(project, name, range).is_some() =>
                {
                    true
                }
                (Some(&(range, optional)), Some(&(locked, was_optional))) => {
                    optional == was_optional
                        && [range, settings.resolve(name, range)].contains(&locked)
                }
                (Some(_), None) => declared.contains_key(name),
                (None, _) => false,
            };
            if !agrees && !is_extended(name) {
                report(name, place, "is not locked as the peer that it is declared to be");
            }
        }
    }
}

/// A snapshot has no specifiers, so the question is whether `version` could have come of `wanted`.
fn allows(
    folder: &str,
    alias: &str,
    wanted: &Declared,
    version: &str,
    settings: &Settings,
) -> bool {
    let wanted = settings.resolve(alias, &wanted.specifier);
    let locked_path = specifier::locked_path(version);
    if let Some(path) = wanted.strip_prefix("file:").or(wanted.strip_prefix("link:")) {
        let leads_there = |locked| specifier::join(".", locked) == specifier::join(folder, path);
        return path.starts_with(['/', '~']) || locked_path.is_some_and(leads_there);
    }
    if wanted.starts_with("workspace:") {
        return locked_path.is_some();
    }
    // A tag or an address allows anything.
    let Some((name, range)) = specifier::in_registry(alias, wanted) else { return true };
    if locked_path.is_some() {
        return settings.links_by_range;
    }
    let (locked_name, number) = match specifier::split(version) {
        (number, "") => (alias, number),
        aliased => aliased,
    };
    locked_name == name && (range.is_empty() || !specifier::excludes(range, number))
}
