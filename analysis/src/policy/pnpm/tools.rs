//! Compares the first of two documents, which locks pnpm itself and its plugins, with the project.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    drift::DRIFT,
    lockfile::{CONFIG, Locked, Lockfile, MANAGER},
    release::Check,
    settings::Settings,
    specifier,
};
use crate::{
    policy::{
        node::{engine, field, is_exact_version},
        report::{Input, quoted},
    },
    syntax::Node,
};

/// The version or range of pnpm that a manifest asks to have locked.
pub(super) struct Pin {
    range: String,
    /// Its `onFail` is `ignore`.
    is_ignored: bool,
}

impl Pin {
    /// `devEngines` comes first here, and `packageManager` is locked only from pnpm 12.
    pub(super) fn read(root: &Node) -> Option<Self> {
        let engines = root.get("devEngines").and_then(|engines| engines.get("packageManager"));
        if let Some(pnpm) = engines.and_then(|engines| engine(engines, "pnpm")) {
            let range = pnpm.get("version")?.text()?.split('+').next()?.into();
            let is_ignored = pnpm.get("onFail").and_then(Node::text) == Some("ignore");
            return Some(Self { range, is_ignored });
        }
        let named = field(root, "packageManager")?.text()?.strip_prefix("pnpm@")?;
        let version = named.split('+').next().filter(|version| is_exact_version(version))?;
        let major: u32 = version.split('.').next()?.parse().ok()?;
        (major >= 12).then(|| Self { range: version.into(), is_ignored: false })
    }
}

pub(super) fn check(input: &mut Input, lock: &Lockfile, settings: &Settings) {
    let mut report = |section: &str, name: &str, fault: String| {
        let member = lock.tools.as_ref().and_then(|tools| tools.node.member(section));
        let place = member.map_or(&lock.root.span, |member| &member.key_span);
        let message = format!("{} in `{section}` {fault}", quoted(name));
        input.finding(&DRIFT, place, &[section.as_bytes(), name.as_bytes()], message);
    };
    let locked = |section: &str| -> BTreeMap<&str, &Locked> {
        let all = lock.tools.iter().flat_map(|tools| &tools.dependencies);
        all.filter(|it| it.section == section).map(|it| (&*it.name, it)).collect()
    };

    if let Some(fault) = manager_fault(locked(MANAGER).get("pnpm").copied(), settings) {
        report(MANAGER, "pnpm", fault);
    }
    // With no version named, a lockfile of one document may be that of pnpm 10.
    let may_be_older = settings.release.major().is_none() && lock.tools.is_none();
    if may_be_older || !settings.release.makes(Check::ConfigDependencies) {
        return;
    }
    let declared = &settings.config_dependencies;
    let locked = locked(CONFIG);
    let names: BTreeSet<_> =
        declared.keys().map(|name| &**name).chain(locked.keys().copied()).collect();
    for name in names {
        let fault = match (declared.get(name), locked.get(name)) {
            (Some(_), None) => "is declared, but not locked",
            (None, _) if settings.release.makes(Check::RemovedConfigDependencies) => {
                "is locked, but not declared"
            }
            // pnpm does not compare the older form, which has a hash after a `+`.
            (Some(wanted), Some(locked))
                if wanted.text().is_some_and(|it| !it.contains('+') && it != locked.specifier) =>
            {
                "is locked under another specifier"
            }
            _ => continue,
        };
        report(CONFIG, name, fault.into());
    }
}

fn manager_fault(locked: Option<&Locked>, settings: &Settings) -> Option<String> {
    let pin = settings.pin.as_ref().filter(|_| settings.release.makes(Check::LockedManager))?;
    if settings.ignores_pin.unwrap_or(pin.is_ignored) {
        return None;
    }
    let wanted = quoted(&pin.range);
    let Some(Locked { version, .. }) = locked else {
        return Some(format!("is not locked, but the manifest names {wanted}"));
    };
    specifier::excludes(&pin.range, version)
        .then(|| format!("is locked at {}, but the manifest names {wanted}", quoted(version)))
}
