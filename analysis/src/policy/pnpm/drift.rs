//! The rule that the lockfile was made from the project as it is now.

use std::collections::{BTreeSet, HashSet};

use assize_kernel::Severity;
use smol_str::SmolStr;

use super::{
    declared::{self, Declared},
    lockfile::{Locked, Lockfile},
    overrides,
    release::Check,
    settings::{SWITCHES, Settings, boolean, lookup},
    specifier,
};
use crate::{
    policy::{
        Rule, View,
        node::field,
        report::{Input, quoted},
    },
    syntax::{Node, Span, Value},
};

pub(super) const DRIFT: Rule = Rule {
    id: "importer-drift",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-1357",
    summary: "The lockfile differs from a manifest or from the workspace's settings",
    why: "A frozen install fails, and any other installs versions that the lockfile does not show.",
    fix: "Run `pnpm install`, review what changes in pnpm-lock.yaml, and commit it.",
};

/// Compares the manifest in `folder` with its importer.
pub(super) fn check_manifest(
    input: &mut Input,
    root: &Node,
    folder: &str,
    lock: &Lockfile,
    settings: &Settings,
) {
    let gaps = input.gaps();
    let mut declared = declared::read(input, root, folder, lock, settings);
    if input.gaps() > gaps {
        return;
    }
    let importer = lock.importers.get(folder);
    let is_omitted = |specifier: &str| lock.omits_links && specifier.starts_with("link:");
    let mut report = |name: &str, at: &Span, fault: String| {
        input.finding(&DRIFT, at, &[name.as_bytes()], format!("{} {fault}", quoted(name)));
    };

    declared.retain(|_, declared| !is_omitted(&declared.specifier));
    let locked = importer.iter().flat_map(|importer| &importer.dependencies);
    let places = declared::SECTIONS.map(|key| (key, root.member(key)));
    for locked in locked.filter(|locked| !is_omitted(&locked.specifier)) {
        if let Some(declared) = declared.remove(&locked.name) {
            if let Some(fault) = difference(&declared, locked, lock, settings) {
                report(&locked.name, &declared.span, fault);
            }
        } else {
            let place = places.iter().find(|place| place.0 == locked.section).and_then(|p| p.1);
            let fault = format!("is locked under `{}`, but not declared there", locked.section);
            report(&locked.name, place.map_or(&root.span, |member| &member.key_span), fault);
        }
    }
    for (name, declared) in declared {
        report(&name, &declared.span, "is declared, but not locked".into());
    }

    let recorded = |key| importer.and_then(|importer| importer.node.get(key));
    let directory = root.get("publishConfig").and_then(|config| field(config, "directory"));
    for (name, ours, theirs) in [
        ("publishConfig.directory", directory, recorded("publishDirectory")),
        ("dependenciesMeta", field(root, "dependenciesMeta"), recorded("dependenciesMeta")),
    ] {
        if ours.and_then(comparable) != theirs.and_then(comparable) {
            report(name, &ours.unwrap_or(root).span, "differs from the lockfile's".into());
        }
    }
    let links = root.get("publishConfig").and_then(|config| config.get("linkDirectory"));
    let is_on = |switch: Option<&Node>| switch.and_then(boolean) != Some(false);
    if settings.release.makes(Check::LinkDirectory)
        && directory.and(recorded("publishDirectory")).is_some()
        && is_on(links) != is_on(recorded("linkDirectory"))
    {
        let place = &links.unwrap_or(root).span;
        report("publishConfig.linkDirectory", place, "differs from the lockfile's".into());
    }
}

fn difference(
    declared: &Declared,
    locked: &Locked,
    lock: &Lockfile,
    settings: &Settings,
) -> Option<String> {
    let name = &*locked.name;
    let wanted = &*declared.specifier;
    let range = settings.resolve(name, wanted);
    // A specifier may be an address with a password.
    let quoted = |text: &str| quoted(&crate::secrets::redact(text));
    Some(if !specifier::same(wanted, &locked.specifier) {
        format!("is declared as {}, but locked as {}", quoted(wanted), quoted(&locked.specifier))
    } else if declared.section != locked.section {
        format!("belongs under `{}`, but is locked under `{}`", declared.section, locked.section)
    } else if specifier::catalog(range).is_some() {
        format!("is not in the workspace's {}", quoted(range))
    } else if let Some(old) = lookup(&lock.catalogs, name, wanted)
        && !specifier::same(old, range)
    {
        format!("is {} in the catalog, but locked as {}", quoted(range), quoted(old))
    } else if declared.binds && specifier::excludes(range, &locked.version) {
        format!("is locked at {}, which is outside {}", quoted(&locked.version), quoted(range))
    } else {
        return None;
    })
}

/// A value in a form that is the same for JSON and YAML. An empty mapping is none.
fn comparable(node: &Node) -> Option<serde_json::Value> {
    Some(match &node.value {
        Value::Null => return None,
        Value::Map(members) if members.is_empty() => return None,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.to_string().into(),
        Value::Text(text) => boolean(node).map_or_else(|| (**text).into(), Into::into),
        Value::List(items) => items.iter().map(comparable).collect(),
        Value::Map(members) => members.iter().map(|m| (&*m.key, comparable(&m.node))).collect(),
    })
}

/// Compares the settings that the lockfile records with the project's. It reports at the lockfile.
pub(super) fn check_settings(input: &mut Input, view: &View, lock: &Lockfile, settings: &Settings) {
    let mut report = |key: &'static str, names: Vec<&str>| {
        let place = lock.root.member(key).map_or(&lock.root.span, |member| &member.key_span);
        for name in names {
            let message =
                format!("the lockfile and the project differ on {} in `{key}`", quoted(name));
            input.finding(&DRIFT, place, &[key.as_bytes(), name.as_bytes()], message);
        }
    };

    let ours = &settings.overrides.values;
    let theirs = &lock.overrides;
    let differs = |selector: &&str| {
        let name = overrides::target(selector).0;
        ours.get(*selector).map(|value| settings.resolve(name, value))
            != theirs.get(*selector).map(|value| &**value)
    };
    let selectors: BTreeSet<_> = ours.keys().chain(theirs.keys()).map(|key| &**key).collect();
    report("overrides", selectors.into_iter().filter(differs).collect());
    report("catalogs", stale_unused_entries(lock, settings));

    let patched = settings.patched.keys().cloned().collect();
    for (key, ours) in
        [("patchedDependencies", &patched), ("ignoredOptionalDependencies", &settings.ignored)]
    {
        let theirs = lock.root.get(key).map(names).unwrap_or_default();
        report(key, ours.symmetric_difference(&theirs).map(|name| &**name).collect());
    }
    report("settings", changed_switches(view, lock, settings));
    if settings.extensions.is_some() != lock.root.get("packageExtensionsChecksum").is_some() {
        report("packageExtensionsChecksum", vec!["packageExtensions"]);
    }
}

fn changed_switches(view: &View, lock: &Lockfile, settings: &Settings) -> Vec<&'static str> {
    let reads_npmrc = settings.release.major().is_none_or(|major| major < 11);
    // What pnpm-workspace.yaml does not set has its default, unless .npmrc or a hook sets it.
    let may_be_set = (reads_npmrc && view.manifest.get(".npmrc").is_some())
        || !settings.config_dependencies.is_empty()
        || lock.root.get("pnpmfileChecksum").is_some();
    let mut changed = Vec::new();
    for switch in SWITCHES {
        let ours = settings.switches.get(switch.name).map(|value| &**value);
        let ours = ours.or((!may_be_set).then_some(switch.default));
        let theirs = lock.root.get("settings").and_then(|all| all.get(switch.name)?.text());
        let theirs = theirs.or((!switch.is_always_recorded).then_some(switch.default));
        if ours.zip(theirs).is_some_and(|(ours, theirs)| !ours.eq_ignore_ascii_case(theirs)) {
            changed.push(switch.name);
        }
    }
    changed
}

/// The keys of a mapping, or the strings of a list.
fn names(node: &Node) -> BTreeSet<SmolStr> {
    let keys = node.members().unwrap_or_default().iter().map(|member| member.key.clone());
    keys.chain(node.items().unwrap_or_default().iter().filter_map(Node::text).map(Into::into))
        .collect()
}

/// Catalog entries that have changed and that no importer uses. The others are reported where used.
fn stale_unused_entries<'l>(lock: &'l Lockfile, settings: &Settings) -> Vec<&'l str> {
    let locked = lock.importers.values().flat_map(|importer| &importer.dependencies);
    let used: HashSet<_> =
        locked.filter_map(|l| Some((specifier::catalog(&l.specifier)?, &*l.name))).collect();
    let mut stale = Vec::new();
    for (catalog, entries) in &lock.catalogs {
        let ours = settings.catalogs.get(catalog);
        let changed =
            entries.iter().filter(|(name, old)| ours.and_then(|ours| ours.get(*name)) != Some(old));
        stale.extend(
            changed.map(|(name, _)| &**name).filter(|name| !used.contains(&(&**catalog, *name))),
        );
    }
    stale
}
