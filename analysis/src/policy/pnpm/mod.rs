//! `security/pnpm-lockfile-integrity`: whether a frozen install gets what the manifests declare,
//! and can verify what it downloads.

mod checksums;
mod declared;
mod drift;
mod folders;
mod integrity;
mod links;
mod lockfile;
mod manager;
mod overrides;
mod release;
mod settings;
mod specifier;
#[cfg(test)]
mod tests;
mod tools;
mod workspace;

use std::io;

use assize_kernel::{Severity, counted};

use self::settings::Settings;
use super::{
    Policy, Rule, View, file_name,
    node::{MANIFEST, ask_manifest},
    report::Report,
};
use crate::syntax::{json, yaml};

const LOCKFILE: &str = "pnpm-lock.yaml";
const WORKSPACE: &str = "pnpm-workspace.yaml";

pub(super) const POLICY: Policy = Policy {
    id: "security/pnpm-lockfile-integrity",
    version: 2,
    summary: "The pnpm lockfile agrees with every manifest, and has a hash for each download",
    rules: &[manager::NOT_PINNED, MISSING, drift::DRIFT, integrity::MISSING, integrity::GIT],
    honours_targets: false,
    reads: |path| {
        matches!(path, LOCKFILE | WORKSPACE)
            || file_name(path) == MANIFEST
            || checksums::reads(path)
    },
    applies,
    examine,
};

const MISSING: Rule = Rule {
    id: "lockfile-missing",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-1357",
    summary: "The project has no pnpm-lock.yaml",
    why: "Each install resolves the ranges again, and can get code that nobody reviewed.",
    fix: "Run `pnpm install`, and commit pnpm-lock.yaml.",
};

fn applies(view: &View) -> Result<(), String> {
    let lacks = || view.lacks("root pnpm-lock.yaml");
    match view.manifest.get(LOCKFILE) {
        Some(row) if view.sees(row) => Ok(()),
        Some(_) => Err(lacks()),
        None => {
            ask_manifest(view, |root| if manager::is_pnpm(root) { Ok(()) } else { Err(lacks()) })
                .map_err(|_| format!("{}, and `packageManager` does not name pnpm", lacks()))
        }
    }
}

fn examine(view: &View, report: &mut Report) -> io::Result<()> {
    let is_hidden = |path: &&str| view.manifest.get(path).is_some_and(|row| !view.sees(row));
    if let Some(path) = [MANIFEST, LOCKFILE, WORKSPACE].into_iter().find(is_hidden) {
        report.gaps.push(format!("{path}: it is excluded, and the policy cannot do without it"));
        return Ok(());
    }

    let mut settings = Settings::default();
    let mut foreign = false;
    let gaps = report.gaps.len();
    match view.get(MANIFEST) {
        None => report.gaps.push(view.lacks("root package.json")),
        Some(row) => {
            report.check(view, row, json::read_manifest, |input, root| {
                if input.members(root, "the manifest").is_none() {
                    return;
                }
                let Some(release) = manager::check(input, root) else { return foreign = true };
                settings.read_manifest(input, root, release);
                if view.get(LOCKFILE).is_none() {
                    let place = root.get("packageManager").unwrap_or(root);
                    input.finding(&MISSING, &place.span, &[], format!("there is no {LOCKFILE}"));
                }
            })?;
        }
    }
    if foreign {
        return Ok(());
    }
    let Some(row) = view.get(LOCKFILE) else { return Ok(()) };
    if let Some(row) = view.get(WORKSPACE) {
        report.check(view, row, yaml::read_optional, |input, root| {
            settings.read_workspace(input, root)
        })?;
    }
    // Against settings that were read in part, a sound lockfile would seem to have drifted.
    let settled = report.gaps.len() == gaps;

    let mut lock = None;
    let mut packages = 0;
    let mut skipped = 0;
    report.check(view, row, lockfile::parse, |input, file| {
        let Some(documents) = lockfile::documents(input, file) else { return };
        packages = documents.iter().map(|document| integrity::check(input, document)).sum();
        lock = lockfile::read(input, documents).filter(|_| settled);
        if let Some(lock) = &lock {
            drift::check_settings(input, view, lock, &settings);
            tools::check(input, lock, &settings);
            workspace::check_presence(input, view, lock, &settings);
            skipped = checksums::check(input, view, lock, &settings);
        }
    })?;
    report.notes.push(format!("checked {}", counted(packages, "locked package")));
    if skipped > 0 {
        report.notes.push(format!("did not compare {}", counted(skipped, "checksum")));
    }
    match lock {
        Some(lock) => workspace::check(view, report, &lock, &settings),
        None => Ok(()),
    }
}
