//! `security/npm-publish-surface`: whether the root manifest describes a narrow, public package.

mod entries;
mod files;
mod packer;
mod packing;
#[cfg(test)]
mod tests;

use std::io;

use assize_kernel::{Severity, counted};

use self::packer::Packer;
use super::{
    Policy, Rule, View,
    node::{MANIFEST, ask_manifest, field, is_exact_version},
    report::{Input, Report, quoted},
};
use crate::syntax::{Node, Value, json};

pub(super) const POLICY: Policy = Policy {
    id: "security/npm-publish-surface",
    version: 2,
    summary: "The root package lists what it publishes, and its entry points are on that list",
    rules: &[PRIVATE, IDENTITY, ACCESS, files::MISSING, files::BROAD, entries::NOT_IN_FILES],
    honours_targets: false,
    reads: |path| path == MANIFEST,
    applies,
    examine,
};

const PRIVATE: Rule = Rule {
    id: "package-private",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-1068",
    summary: "The package is marked private",
    why: "npm refuses to publish it, so a release cannot come from the manifest that was assessed.",
    fix: "Remove `private`, or do not ask for this policy.",
};

const IDENTITY: Rule = Rule {
    id: "package-identity-invalid",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-1068",
    summary: "The package has no name, or no exact semantic version",
    why: "Without both, nothing ties this assessment to one release.",
    fix: "Set `name`, and a `version` such as `1.2.3`.",
};

const ACCESS: Rule = Rule {
    id: "access-not-public",
    severity: Severity::Medium,
    advisory: false,
    weakness: "CWE-1188",
    summary: "The package is restricted, or is scoped and not declared public",
    why: "Who can install it is then narrower than a public release, or left to the publisher's settings.",
    fix: "Set `\"publishConfig\": {\"access\": \"public\"}`.",
};

fn applies(view: &View) -> Result<(), String> {
    ask_manifest(view, |root| {
        match ["name", "version"].into_iter().find(|key| field(root, key).is_none()) {
            _ if private(root).is_some() => Err("the root package is private".into()),
            Some(key) => Err(format!("the root package has no {key}")),
            None => Ok(()),
        }
    })
}

fn examine(view: &View, report: &mut Report) -> io::Result<()> {
    let Some(row) = view.get(MANIFEST) else {
        report.gaps.push(view.lacks("root package.json"));
        return Ok(());
    };
    let mut compared = 0;
    report.check(view, row, json::read_manifest, |input, root| {
        if input.members(root, "the manifest").is_some() {
            identity(input, root);
            access(input, root);
            let entries = entries::read(input, root, Packer::of(view, root));
            if let Some(files) = files::read(input, root) {
                compared = entries::check(input, view, &entries, &files);
            }
        }
    })?;
    let compared = counted(compared, "entry point");
    report.notes.push(format!("compared {compared} with `files`; no tarball was examined"));
    Ok(())
}

/// npm takes any value that JavaScript calls true.
fn private(root: &Node) -> Option<&Node> {
    field(root, "private").filter(|node| match &node.value {
        Value::Bool(private) => *private,
        Value::Number(number) => number.as_f64() != Some(0.0),
        _ => node.text() != Some(""),
    })
}

fn identity(input: &mut Input, root: &Node) {
    let mut faults = Vec::new();
    let name = root.get("name");
    let version = root.get("version");
    if name.and_then(Node::text).is_none_or(|name| name.trim().is_empty()) {
        faults.push((name, "no name"));
    }
    if !version.and_then(Node::text).is_some_and(is_exact_version) {
        faults.push((version, "no exact semantic version"));
    }
    if let Some((place, _)) = faults.first() {
        let faults = faults.iter().map(|fault| fault.1).collect::<Vec<_>>().join(" and ");
        let message = format!("the package has {faults}");
        input.finding(&IDENTITY, &place.unwrap_or(root).span, &[faults.as_bytes()], message);
    }
}

fn access(input: &mut Input, root: &Node) {
    if let Some(node) = private(root) {
        input.finding(&PRIVATE, &node.span, &[], "the package is private".into());
    }
    let config = field(root, "publishConfig");
    if config.is_some_and(|config| input.members(config, "`publishConfig`").is_none()) {
        return;
    }
    if let Some(node) = config.and_then(|config| field(config, "access")) {
        match node.text() {
            Some("public") => {}
            Some(access @ ("restricted" | "private")) => {
                input.finding(&ACCESS, &node.span, &[], format!("access is {}", quoted(access)));
            }
            _ => input.gap(&node.span, "`publishConfig.access` is not public or restricted"),
        }
    } else if let Some(node) = root.get("name")
        && let Some(name) = node.text().filter(|name| name.starts_with('@'))
    {
        let message = format!("{} is scoped, and not declared public", quoted(name));
        input.finding(&ACCESS, &node.span, &[], message);
    }
}
