//! The rule that each entry point is among the published files.

use std::collections::BTreeSet;

use assize_kernel::Severity;

use super::{
    files::Listed,
    packer::Packer,
    packing::{Kind, Packing, STEPS},
};
use crate::{
    policy::{
        Rule, View,
        node::{components, glob::LENGTH},
        report::{Input, quoted},
    },
    syntax::{Node, Span, Value},
};

pub(super) const NOT_IN_FILES: Rule = Rule {
    id: "entry-not-in-files",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-1068",
    summary: "A target of exports, main, types or bin is outside the files list",
    why: "The list is then not what users get: the target is missing, or npm adds it unlisted.",
    fix: "Add the target to `files`, or point it at a file that is listed.",
};

/// Stands for a `*`. No pattern is likely to single it out.
const ANY: &str = "~";

pub(super) struct EntryPoint {
    field: &'static str,
    span: Span,
    /// Clean and relative.
    path: String,
}

pub(super) fn read(input: &mut Input, root: &Node, packer: Packer) -> Vec<EntryPoint> {
    let mut entries = Vec::new();
    for key in ["exports", "main", "types", "typings", "bin"] {
        if let Some(node) = packer.packed(root, key) {
            collect(input, key, node, &mut entries);
        }
    }
    entries
}

fn collect(input: &mut Input, field: &'static str, node: &Node, entries: &mut Vec<EntryPoint>) {
    let nests = matches!(field, "exports" | "bin");
    match &node.value {
        Value::Null | Value::Bool(false) => {}
        Value::Text(target) if target.is_empty() && field != "exports" => {}
        Value::Text(target) => match path(field, target) {
            Ok(path) => entries.push(EntryPoint { field, span: node.span.clone(), path }),
            Err(cause) => {
                let target = quoted(target);
                input.gap(&node.span, format_args!("the `{field}` target {target} {cause}"));
            }
        },
        Value::List(items) if nests => {
            items.iter().for_each(|item| collect(input, field, item, entries));
        }
        Value::Map(members) if nests => {
            members.iter().for_each(|member| collect(input, field, &member.node, entries));
        }
        _ => input.gap(&node.span, format_args!("a target of `{field}` is not a string")),
    }
}

fn path(field: &str, target: &str) -> Result<String, String> {
    let target = target.replace('\\', "/");
    let mut names = components(&target);
    let is_rooted = target.split('/').next().is_some_and(|first| first.contains(':'));
    if target.len() > LENGTH {
        return Err(format!("is past the limit of {LENGTH} bytes"));
    } else if is_rooted || target.starts_with('/') || names.first() == Some(&"..") {
        return Err("leaves the package".into());
    } else if field == "exports" && !target.starts_with("./") {
        return Err("does not begin with `./`".into());
    }
    // The older way to export all of a folder.
    if field == "exports" && target.ends_with('/') {
        names.push("*");
    }
    Ok(names.join("/"))
}

impl EntryPoint {
    /// The files that it may mean: Node and TypeScript add an extension or an index to some fields.
    fn files(&self) -> Vec<String> {
        let path = self.path.replace('*', ANY);
        let extension = match self.field {
            "main" => ".js",
            "types" | "typings" => ".d.ts",
            _ => return vec![path],
        };
        let written = path.rsplit_once('.').map(|(_, extension)| extension);
        match written {
            Some("js" | "cjs" | "mjs" | "json" | "node" | "ts" | "cts" | "mts") => vec![path],
            _ if path.is_empty() => vec![format!("index{extension}")],
            _ => vec![format!("{path}{extension}"), format!("{path}/index{extension}"), path],
        }
    }

    /// A target with a `*` is listed if some file that it matches is. `samples` suggest which.
    fn is_listed(&self, packing: &Packing, samples: &[String]) -> Option<bool> {
        for file in self.files() {
            if packing.ships(&file)? {
                return Some(true);
            }
        }
        let Some((before, after)) = self.path.split_once('*') else { return Some(false) };
        for sample in samples {
            packing.spend(1)?;
            let name = crate::policy::file_name(sample);
            let files =
                [sample.clone(), format!("{sample}/{ANY}{after}"), format!("{before}{name}")];
            for file in files {
                let star = file.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
                if star.is_some_and(|star| !star.is_empty()) && packing.ships(&file)? {
                    return Some(true);
                }
            }
        }
        Some(false)
    }
}

/// Gives how many entries were compared.
pub(super) fn check(
    input: &mut Input,
    view: &View,
    entries: &[EntryPoint],
    files: &[Listed],
) -> usize {
    let patterns =
        files.iter().filter(|listed| listed.includes).flat_map(|listed| &listed.patterns);
    let sample = |pattern: &String| {
        components(&pattern.replace("**/", "").replace(['*', '?'], ANY)).join("/")
    };
    let samples: Vec<_> = patterns.map(sample).collect();

    // npm asks the disk what an entry names. Build output is seldom in a subject, so every target
    // is taken to exist.
    let targets: BTreeSet<_> = entries.iter().flat_map(EntryPoint::files).collect();
    let starred = entries.iter().any(|entry| entry.path.contains('*'));
    let kind = |path: &str| {
        let folder = format!("{path}/");
        if targets.range(folder.clone()..).next().is_some_and(|next| next.starts_with(&folder)) {
            Kind::Folder
        } else if targets.contains(path) || view.manifest.get(path).is_some() {
            Kind::File
        } else if starred && !path.contains(['*', '?', '[', '{']) {
            Kind::Folder
        } else {
            Kind::Pattern
        }
    };
    let Some(packing) = Packing::new(input, files, kind) else { return 0 };

    for (compared, entry) in entries.iter().enumerate() {
        let EntryPoint { field, span, path } = entry;
        match entry.is_listed(&packing, &samples) {
            Some(true) => {}
            Some(false) => {
                let message = format!("the `{field}` target {} is not in `files`", quoted(path));
                input.finding(&NOT_IN_FILES, span, &[field.as_bytes(), path.as_bytes()], message);
            }
            None => {
                let cause = format!("matching `files` is past the limit of {STEPS} steps");
                input.gap(span, cause);
                return compared;
            }
        }
    }
    entries.len()
}
