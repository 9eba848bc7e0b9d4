//! What the root manifest and pnpm-workspace.yaml say about the whole install.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use globset::{Glob, GlobSet};
use smol_str::SmolStr;

use super::{
    declared::SECTIONS, overrides::Overrides, release::Release, specifier, tools::Pin,
    workspace::Members,
};
use crate::{
    policy::{
        node::{field, glob::LENGTH, section},
        report::{Input, quoted},
    },
    syntax::{Member, Node, Value},
};

pub(super) type Table = BTreeMap<SmolStr, SmolStr>;
pub(super) type Catalogs = BTreeMap<SmolStr, Table>;

/// A setting that a lockfile records.
pub(super) struct Switch {
    pub(super) name: &'static str,
    pub(super) default: &'static str,
    /// If not, a lockfile that does not have it was made with the default.
    pub(super) is_always_recorded: bool,
}

pub(super) const SWITCHES: [Switch; 5] = [
    Switch { name: "autoInstallPeers", default: "true", is_always_recorded: true },
    Switch { name: "excludeLinksFromLockfile", default: "false", is_always_recorded: true },
    Switch { name: "dedupePeers", default: "false", is_always_recorded: false },
    Switch { name: "injectWorkspacePackages", default: "false", is_always_recorded: false },
    Switch { name: "peersSuffixMaxLength", default: "1000", is_always_recorded: false },
];

#[derive(Default)]
pub(super) struct Settings {
    pub(super) release: Release,
    pub(super) pin: Option<Pin>,
    /// Whether `pmOnFail` is `ignore`, if it is set.
    pub(super) ignores_pin: Option<bool>,
    pub(super) config_dependencies: BTreeMap<SmolStr, Node>,
    /// `linkWorkspacePackages`: a plain range may lead to a project of the workspace.
    pub(super) links_by_range: bool,
    /// The project names pnpm 12 or later, or no version.
    pub(super) since_12: bool,
    pub(super) members: Members,
    pub(super) catalogs: Catalogs,
    pub(super) overrides: Overrides,
    /// The path of each package's patch.
    pub(super) patched: Table,
    /// `ignoredOptionalDependencies` as written, and compiled.
    pub(super) ignored: BTreeSet<SmolStr>,
    ignoring: GlobSet,
    pub(super) extensions: Option<Node>,
    /// For each package in `extensions`, the dependencies that it is given.
    pub(super) extended: HashMap<String, HashSet<SmolStr>>,
    /// Those of the [`SWITCHES`] that are set.
    pub(super) switches: Table,
    /// `pnpmfile` or `ignorePnpmfile` is set.
    pub(super) chooses_pnpmfile: bool,
    /// The root's dependencies, to which an override refers as `$name`.
    direct: Table,
}

impl Settings {
    pub(super) fn read_manifest(&mut self, input: &mut Input, root: &Node, release: Release) {
        for key in SECTIONS {
            let members = root.get(key).and_then(Node::members).unwrap_or_default();
            let text = |member: &Member| Some((member.key.clone(), member.node.text()?.into()));
            self.direct.extend(members.iter().filter_map(text));
        }
        self.release = release;
        self.pin = Pin::read(root);
        self.since_12 = release.major().is_none_or(|major| major >= 12);
        // Later versions take their settings from pnpm-workspace.yaml alone.
        if release.major().is_none_or(|major| major < 11) {
            self.read_overrides(input, root, "resolutions");
            if let Some(pnpm) = field(root, "pnpm") {
                self.read_shared(input, pnpm, true);
            }
        }
    }

    pub(super) fn read_workspace(&mut self, input: &mut Input, root: &Node) {
        if matches!(root.value, Value::Null) || input.members(root, "the file").is_none() {
            return;
        }
        self.members = Members::read(input, root);
        if let Some(named) = field(root, "catalogs") {
            for Member { key, node, .. } in input.members(named, "`catalogs`").unwrap_or_default() {
                self.catalogs.insert(key.clone(), strings(input, node, key));
            }
        }
        if let Some(default) = field(root, "catalog")
            && self.catalogs.insert("default".into(), strings(input, default, "catalog")).is_some()
        {
            input.gap(&default.span, "the default catalog is defined twice");
        }
        let text = |key| root.get(key).and_then(Node::text);
        for Switch { name, .. } in SWITCHES {
            self.switches.extend(text(name).map(|value| (name.into(), value.into())));
        }
        self.ignores_pin = text("pmOnFail").map(|action| action == "ignore");
        self.links_by_range =
            text("linkWorkspacePackages").is_some_and(|it| !it.eq_ignore_ascii_case("false"));
        self.chooses_pnpmfile = root.get("pnpmfile").or(root.get("ignorePnpmfile")).is_some();
        self.read_shared(input, root, self.overrides.values.is_empty());
    }

    /// The settings that either file can hold. One that the manifest has set is not added to.
    fn read_shared(&mut self, input: &mut Input, node: &Node, takes_overrides: bool) {
        if takes_overrides {
            self.read_overrides(input, node, "overrides");
        }
        if self.patched.is_empty() {
            self.patched = table(input, node, "patchedDependencies");
        }
        for Member { key, node, .. } in section(input, node, "configDependencies") {
            self.config_dependencies.insert(key.clone(), node.clone());
        }
        if self.extensions.is_none() {
            self.read_extensions(input, node);
        }
        let list = field(node, "ignoredOptionalDependencies").filter(|_| self.ignored.is_empty());
        let Some(list) = list else { return };
        for item in input.items(list, "`ignoredOptionalDependencies`").unwrap_or_default() {
            match item.text().filter(|name| !name.starts_with('!')) {
                Some(name) => {
                    self.ignored.insert(name.into());
                }
                None => input.gap(&item.span, "an ignored dependency is negated, or not a string"),
            }
        }
        let globs: Result<Vec<_>, _> = self.ignored.iter().map(|name| Glob::new(name)).collect();
        match globs.and_then(GlobSet::new) {
            Ok(set) => self.ignoring = set,
            Err(_) => input.gap(&list.span, "the ignored dependencies are not valid patterns"),
        }
    }

    fn read_extensions(&mut self, input: &mut Input, node: &Node) {
        for extension in section(input, node, "packageExtensions") {
            let sections = extension.node.members().unwrap_or_default();
            let added = sections.iter().flat_map(|it| it.node.members().unwrap_or_default());
            let names = self.extended.entry(specifier::split(&extension.key).0.into()).or_default();
            names.extend(added.map(|dependency| dependency.key.clone()));
        }
        if !self.extended.is_empty() {
            self.extensions = node.get("packageExtensions").cloned();
        }
    }

    fn read_overrides(&mut self, input: &mut Input, node: &Node, key: &str) {
        for Member { key: selector, key_span, node } in section(input, node, key) {
            let Some(value) = input.text(node, "an override") else { continue };
            let added = match value.strip_prefix('$').map(|name| self.direct.get(name)) {
                None => self.overrides.add(selector, value.into()),
                Some(Some(value)) => self.overrides.add(selector, value.clone()),
                Some(None) => Err("refers to no dependency of the root".into()),
            };
            if let Err(cause) = added {
                input.gap(key_span, format_args!("the override {} {cause}", quoted(selector)));
            }
        }
    }

    pub(super) fn ignores(&self, name: &str) -> bool {
        self.ignoring.is_match(name)
    }

    /// What a `catalog:` specifier stands for, or else the specifier.
    pub(super) fn resolve<'s>(&'s self, name: &str, specifier: &'s str) -> &'s str {
        lookup(&self.catalogs, name, specifier).unwrap_or(specifier)
    }
}

/// The entry to which a `catalog:` specifier refers.
pub(super) fn lookup<'c>(catalogs: &'c Catalogs, name: &str, specifier: &str) -> Option<&'c str> {
    catalogs.get(specifier::catalog(specifier)?)?.get(name).map(|entry| &**entry)
}

/// A boolean of JSON, or of YAML in any of its spellings.
pub(super) fn boolean(node: &Node) -> Option<bool> {
    if let Value::Bool(value) = node.value {
        return Some(value);
    }
    node.text()?.to_ascii_lowercase().parse().ok()
}

/// An optional mapping of strings.
pub(super) fn table(input: &mut Input, node: &Node, key: &str) -> Table {
    node.get(key).map(|node| strings(input, node, key)).unwrap_or_default()
}

fn strings(input: &mut Input, node: &Node, name: &str) -> Table {
    let mut table = Table::new();
    if !matches!(node.value, Value::Null) {
        for Member { key, node, .. } in input.members(node, quoted(name)).unwrap_or_default() {
            table.extend(entry(input, key, node));
        }
    }
    table
}

/// Every importer may use an entry, so a limit on its length keeps the work linear.
pub(super) fn entry(input: &mut Input, key: &SmolStr, node: &Node) -> Option<(SmolStr, SmolStr)> {
    let text = input.text(node, quoted(key))?;
    if text.len() > LENGTH {
        input.gap(&node.span, format_args!("{} is past the limit of {LENGTH} bytes", quoted(key)));
        return None;
    }
    Some((key.clone(), text.into()))
}
