//! The dependencies that pnpm expects of an importer, given its manifest and the settings.

use std::collections::{BTreeMap, HashSet};

use smol_str::SmolStr;

use super::{lockfile::Lockfile, overrides, settings::Settings, specifier};
use crate::{
    policy::{
        node::{engine, glob::LENGTH, section},
        report::{Input, Quoted},
    },
    syntax::{Node, Span},
};

const DEVELOPMENT: &str = "devDependencies";
pub(super) const REGULAR: &str = "dependencies";
pub(super) const OPTIONAL: &str = "optionalDependencies";
/// A name in two of them is locked under the later.
pub(super) const SECTIONS: [&str; 3] = [DEVELOPMENT, REGULAR, OPTIONAL];

pub(super) struct Declared {
    pub(super) section: &'static str,
    pub(super) specifier: String,
    /// The locked version must be one that the specifier allows.
    pub(super) binds: bool,
    pub(super) span: Span,
}

type Dependencies = BTreeMap<SmolStr, Declared>;

pub(super) fn read(
    input: &mut Input,
    root: &Node,
    folder: &str,
    lock: &Lockfile,
    settings: &Settings,
) -> Dependencies {
    let project = project(root);
    let locked = lock.importers.get(folder).into_iter().flat_map(|importer| &importer.dependencies);
    let kept: HashSet<_> = locked.map(|locked| (&*locked.name, &*locked.specifier)).collect();
    // False if an override removes the dependency.
    let overridden = |name: &str, declared: &mut Declared| {
        let find = |wanted| settings.overrides.find(project, name, wanted);
        let wanted = &*declared.specifier;
        // Only some versions of pnpm compare a selector with a catalog's range. The lockfile shows
        // which kind wrote it, and a changed catalog or override is drift anyway.
        let through_catalog =
            || find(settings.resolve(name, wanted)).filter(|_| !kept.contains(&(name, wanted)));
        if let Some(value) = find(wanted).or_else(through_catalog) {
            declared.specifier = overrides::seen_from(folder, settings.resolve(name, value));
        }
        declared.specifier != "-"
    };

    let [mut development, mut regular, mut optional] = SECTIONS.map(|key| list(input, root, key));
    runtimes(root, "devEngines", DEVELOPMENT, &mut development);
    runtimes(root, "engines", REGULAR, &mut regular);
    for dependencies in [&mut development, &mut regular, &mut optional] {
        dependencies.retain(|name, declared| overridden(name, declared));
    }

    let mut all = Dependencies::new();
    for (name, mut peer) in list(input, root, "peerDependencies") {
        let written = peer.specifier.clone();
        peer.section = REGULAR;
        if !overridden(&name, &mut peer) {
            continue;
        }
        // pnpm 12 may lock an overridden peer under the specifier that the manifest gives it.
        if settings.since_12 && peer.specifier != written && kept.contains(&(&*name, &*written)) {
            peer.specifier = written.clone();
            peer.binds = false;
        }
        // An override that no peer range can express becomes a regular dependency.
        let stays = settings.since_12 && development.contains_key(&name);
        if peer.specifier != written && !is_peer_range(&peer.specifier) && !stays {
            regular.insert(name, peer);
        } else if lock.installs_peers {
            all.insert(name, peer);
        }
    }
    for (name, _) in optional.extract_if(.., |name, _| settings.ignores(name)) {
        regular.remove(&name);
    }
    all.extend(development.into_iter().chain(regular).chain(optional));
    all
}

/// The dependencies of a manifest that is installed as a package, without its peers.
pub(super) fn as_package(
    input: &mut Input,
    root: &Node,
    folder: &str,
    settings: &Settings,
) -> Dependencies {
    let mut all = list(input, root, REGULAR);
    runtimes(root, "engines", REGULAR, &mut all);
    all.extend(list(input, root, OPTIONAL));
    let project = project(root);
    all.retain(|name, declared| {
        let find = |wanted| settings.overrides.find(project, name, wanted);
        let wanted = &*declared.specifier;
        if let Some(value) = find(wanted).or_else(|| find(settings.resolve(name, wanted))) {
            declared.specifier = overrides::seen_from(folder, settings.resolve(name, value));
        }
        declared.specifier != "-" && !(declared.section == OPTIONAL && settings.ignores(name))
    });
    all
}

/// A manifest's name and version, by which an override may select it.
pub(super) fn project(root: &Node) -> (&str, &str) {
    let text = |key| root.get(key).and_then(Node::text).filter(|text| text.len() <= LENGTH);
    (text("name").unwrap_or_default(), text("version").unwrap_or_default())
}

fn list(input: &mut Input, root: &Node, key: &'static str) -> Dependencies {
    let mut dependencies = Dependencies::new();
    for member in section(input, root, key) {
        if let Some(specifier) = input.text(&member.node, Quoted(&member.key)) {
            let span = member.key_span.start..member.node.span.end;
            let declared =
                Declared { section: key, specifier: specifier.into(), binds: true, span };
            dependencies.insert(member.key.clone(), declared);
        }
    }
    dependencies
}

/// Adds the runtimes that pnpm is asked to download.
fn runtimes(root: &Node, key: &str, section: &'static str, dependencies: &mut Dependencies) {
    let Some(runtimes) = root.get(key).and_then(|engines| engines.get("runtime")) else { return };
    for name in ["node", "deno", "bun"] {
        if let Some(runtime) = engine(runtimes, name)
            && runtime.get("onFail").and_then(Node::text) == Some("download")
        {
            let version = runtime.get("version").and_then(Node::text).unwrap_or_default();
            let specifier = format!("runtime:{version}");
            let span = runtime.span.clone();
            dependencies.entry(name.into()).or_insert(Declared {
                section,
                specifier,
                binds: true,
                span,
            });
        }
    }
}

fn is_peer_range(text: &str) -> bool {
    specifier::range(text).is_some() || text.contains("workspace:") || text.contains("catalog:")
}
