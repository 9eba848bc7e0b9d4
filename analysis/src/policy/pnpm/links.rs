//! Whether a project still has the name and the version by which others were linked to it.

use std::collections::HashMap;

use super::{
    drift::DRIFT,
    lockfile::{Locked, Lockfile},
    release::Check,
    settings::Settings,
    specifier,
};
use crate::{
    policy::{
        node::glob::LENGTH,
        report::{Input, quoted},
    },
    syntax::Node,
};

struct Link<'l> {
    importer: &'l str,
    alias: &'l str,
    name: &'l str,
    range: &'l str,
}

/// By the folder of the project that they lead to.
pub(super) struct Links<'l>(HashMap<&'l str, Vec<Link<'l>>>);

impl<'l> Links<'l> {
    pub(super) fn read(lock: &'l Lockfile, settings: &Settings) -> Self {
        let mut links = HashMap::<_, Vec<_>>::new();
        if !settings.release.makes(Check::WorkspaceRanges) {
            return Self(links);
        }
        let projects = lock.projects_by_target();
        // A longer folder is a gap.
        for (importer, locked) in lock.importers.iter().filter(|(it, _)| it.len() <= LENGTH) {
            for Locked { name: alias, specifier, version, .. } in &locked.dependencies {
                let wanted = match specifier.strip_prefix("workspace:") {
                    Some(wanted) => specifier::in_workspace(alias, wanted),
                    None if settings.links_by_range => specifier::in_registry(alias, specifier),
                    None => None,
                };
                let Some((name, range)) = wanted else { continue };
                let base = if version.starts_with("link:") { importer } else { "." };
                let target = specifier::locked_path(version).map(|it| specifier::join(base, it));
                if let Some(project) = target.and_then(|target| projects.get(&target)) {
                    links.entry(*project).or_default().push(Link { importer, alias, name, range });
                }
            }
        }
        Self(links)
    }

    /// Reports at the manifest in `folder`, where the change was made.
    pub(super) fn check(&self, input: &mut Input, root: &Node, folder: &str, settings: &Settings) {
        let own_name = root.get("name");
        let own_version = root.get("version");
        let version = own_version.and_then(Node::text).filter(|it| it.len() <= LENGTH);
        for Link { importer, alias, name, range } in self.0.get(folder).into_iter().flatten() {
            // pnpm 11 keeps a link to a project that was renamed.
            let is_renamed = settings.since_12 && own_name.and_then(Node::text) != Some(name);
            let (place, fault) = if is_renamed {
                (own_name, format!("by the name {}, which it does not have", quoted(name)))
            } else if !specifier::admits_project(range, version) {
                (own_version, format!("by {}, which its version is outside", quoted(range)))
            } else {
                continue;
            };
            let message =
                format!("the importer {} is linked to this project {fault}", quoted(importer));
            let marks = [b"link", importer.as_bytes(), alias.as_bytes()];
            input.finding(&DRIFT, &place.unwrap_or(root).span, &marks, message);
        }
    }
}
