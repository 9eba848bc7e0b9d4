//! Finds the projects of a workspace, and has each compared with its importer.

use std::{collections::BTreeSet, io};

use assize_kernel::counted;

use super::{LOCKFILE, drift, lockfile::Lockfile, settings::Settings};
use crate::{
    policy::{
        View,
        node::{
            MANIFEST, components, field,
            glob::{Braces, LENGTH, Pattern},
        },
        report::{GAPS_PER_FILE, Input, Report, quoted},
    },
    syntax::{Node, json},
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
        let (mut members, mut braces) = (Self::default(), Braces::default());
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
    let folders: BTreeSet<_> = locked.chain(members).chain(["."]).collect();

    let (mut checked, mut excluded, mut gone, mut blocked) = (0, 0, 0, 0);
    for folder in folders {
        let path = inside(folder, MANIFEST);
        if view.exclude.is_match(&path) {
            excluded += 1;
        } else if let Some(cause) = obstacle(view, folder, lock) {
            blocked += 1;
            if blocked <= GAPS_PER_FILE {
                report.gaps.push(format!("{LOCKFILE}: the importer {} {cause}", quoted(folder)));
            }
        } else if let Some(row) = view.get(&path) {
            let check = |input: &mut Input, root: &Node| {
                drift::check_manifest(input, root, folder, lock, settings);
            };
            checked += usize::from(report.check(view, row, json::read, check)?);
        } else {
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

/// Why the project in `folder` cannot be compared with this lockfile.
fn obstacle(view: &View, folder: &str, lock: &Lockfile) -> Option<String> {
    let has = |name| view.manifest.get(&inside(folder, name)).is_some();
    if has(MANIFEST) {
        let apart = folder != "." && has(LOCKFILE) && !lock.importers.contains_key(folder);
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
