//! Finds the projects of a workspace, and has each compared with its importer.

use std::{collections::BTreeSet, io};

use assize_kernel::counted;

use super::{
    LOCKFILE, drift, folders, links::Links, lockfile::Lockfile, release::Check, settings::Settings,
};
use crate::{
    policy::{
        View,
        node::{
            MANIFEST, components, field,
            glob::{Braces, LENGTH, Pattern},
        },
        report::{GAPS_PER_FILE, Input, Report, quoted},
    },
    syntax::{Node, Span, json},
};

/// pnpm takes these too, if there is no package.json.
const OTHER_MANIFESTS: [&str; 2] = ["package.yaml", "package.json5"];

/// The `packages` of pnpm-workspace.yaml, as patterns for manifests.
#[derive(Default)]
pub(super) struct Members {
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

impl Members {
    pub(super) fn read(input: &mut Input, root: &Node) -> Self {
        let mut members = Self::default();
        let mut braces = Braces::default();
        let list = field(root, "packages").and_then(|list| input.items(list, "`packages`"));
        for item in list.unwrap_or_default() {
            let Some(text) = input.text(item, "an entry of `packages`") else { continue };
            if let Err(cause) = members.add(text, &mut braces) {
                input.gap(&item.span, format_args!("{} {cause}", quoted(text)));
            }
        }
        members
    }

    fn add(&mut self, text: &str, braces: &mut Braces) -> Result<(), String> {
        let negated = text.starts_with('!');
        for folder in braces.expand(&text[usize::from(negated)..])? {
            let manifest = components(&format!("{folder}/{MANIFEST}")).join("/");
            let list = if negated { &mut self.excluded } else { &mut self.included };
            list.push(Pattern::new(&manifest, negated)?);
        }
        Ok(())
    }

    fn contains(&self, folder: &str) -> bool {
        let names: Vec<_> = folder.split('/').chain([MANIFEST]).collect();
        let matches = |pattern: &Pattern| pattern.matches(&names, false);
        !names.iter().any(|name| matches!(*name, "node_modules" | "bower_components"))
            && self.included.iter().any(matches)
            && !self.excluded.iter().any(matches)
    }
}

fn inside(folder: &str, name: &str) -> String {
    if folder == "." { name.into() } else { format!("{folder}/{name}") }
}

pub(super) fn check(
    view: &View,
    report: &mut Report,
    lock: &Lockfile,
    settings: &Settings,
) -> io::Result<()> {
    // A project that the lockfile has never seen is drift too.
    let members = view.manifest.rows().iter().filter_map(|row| {
        let (folder, name) = row.path.rsplit_once('/')?;
        let is_manifest = name == MANIFEST || OTHER_MANIFESTS.contains(&name);
        (is_manifest && settings.members.contains(folder)).then_some(folder)
    });
    let locked = lock.importers.keys().map(|folder| &**folder);
    let projects: BTreeSet<_> = locked.chain(members).chain(["."]).collect();
    let packages = folders::read(lock, settings);
    let folders: BTreeSet<_> = projects.iter().chain(packages.keys()).copied().collect();
    let links = Links::read(lock, settings);

    let mut checked = 0;
    let mut excluded = 0;
    let mut gone = 0;
    let mut blocked = 0;
    for folder in folders {
        let path = inside(folder, MANIFEST);
        let is_project = projects.contains(folder);
        if view.exclude.is_match(&path) {
            if is_project {
                excluded += 1;
            }
        } else if let Some(cause) =
            obstacle(view, folder, is_project && !lock.importers.contains_key(folder))
        {
            blocked += 1;
            if blocked <= GAPS_PER_FILE {
                let kind = if is_project { "importer" } else { "dependency" };
                report.gaps.push(format!("{LOCKFILE}: the {kind} {} {cause}", quoted(folder)));
            }
        } else if let Some(row) = view.get(&path) {
            let check = |input: &mut Input, root: &Node| {
                if input.members(root, "the manifest").is_none() {
                    return;
                }
                if is_project {
                    drift::check_manifest(input, root, folder, lock, settings);
                    links.check(input, root, folder, settings);
                }
                if let Some(package) = packages.get(folder)
                    && input.gaps() == 0
                {
                    package.check(input, root, folder, settings);
                }
            };
            checked +=
                usize::from(report.check(view, row, json::read_manifest, check)? && is_project);
        } else if is_project {
            gone += 1;
        }
    }
    if blocked > GAPS_PER_FILE {
        report.gaps.push(format!("{LOCKFILE}: {}", counted(blocked - GAPS_PER_FILE, "more gap")));
    }
    report.notes.push(format!("checked {}", counted(checked, "importer")));
    for (count, why) in [(excluded, "excluded"), (gone, "not in the subject")] {
        if count > 0 {
            let importers = counted(count, "importer");
            report.notes.push(format!("left out {importers} whose manifest is {why}"));
        }
    }
    if lock.root.get("pnpmfileChecksum").is_some() {
        report.notes.push("did not run the pnpmfile, whose hooks can rewrite a manifest".into());
    }
    Ok(())
}

/// Reports, at the lockfile, the folders that it names and that have lost their manifest.
pub(super) fn check_presence(input: &mut Input, view: &View, lock: &Lockfile, settings: &Settings) {
    let lacks_manifest = |folder: &str| {
        let path = inside(folder, MANIFEST);
        view.manifest.get(&path).is_none()
            && !view.exclude.is_match(&path)
            && obstacle(view, folder, false).is_none()
    };
    let mut report = |kind: &str, folder: &str, at: &Span| {
        let message = format!("the {kind} {} is locked, but has no {MANIFEST}", quoted(folder));
        input.finding(&drift::DRIFT, at, &[kind.as_bytes(), folder.as_bytes()], message);
    };
    // pnpm lets a project be wholly absent, as it is in a partial checkout.
    for (folder, importer) in &lock.importers {
        if settings.release.makes(Check::LostManifests)
            && view.manifest.has_folder(folder)
            && lacks_manifest(folder)
        {
            report("importer", folder, &importer.node.span);
        }
    }
    for (path, folder) in folders::read(lock, settings) {
        let needs_none = view.manifest.has_folder(path) && folder.needs_nothing();
        if !lock.importers.contains_key(path) && !needs_none && lacks_manifest(path) {
            report("dependency", path, &folder.package.key_span);
        }
    }
}

/// Why the project in `folder` cannot be compared with this lockfile.
fn obstacle(view: &View, folder: &str, is_new_project: bool) -> Option<String> {
    let has = |name| view.manifest.get(&inside(folder, name)).is_some();
    if has(MANIFEST) {
        let apart = folder != "." && has(LOCKFILE) && is_new_project;
        return apart.then(|| "has a lockfile of its own, which is not read".into());
    }
    if folder.len() > LENGTH {
        return Some(format!("is past the limit of {LENGTH} bytes"));
    }
    let ends = folder.match_indices('/').map(|(at, _)| at).chain([folder.len()]);
    let mut above = ends.filter_map(|end| view.manifest.get(&folder[..end]));
    if !assize_kernel::is_clean_path(folder) {
        Some("is not a folder of the subject".into())
    } else if above.any(|row| !row.kind.is_regular()) {
        Some("is behind a symlink or a submodule".into())
    } else {
        let other = OTHER_MANIFESTS.into_iter().find(|name| has(name))?;
        Some(format!("has a {other}, which is not read"))
    }
}
