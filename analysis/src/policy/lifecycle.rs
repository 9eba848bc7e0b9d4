//! `security/node-package-lifecycle`: code that runs when a package is installed.

use std::io;

use assize_kernel::{FileKind, FileRow, Severity, counted, is_within};

use super::{
    Policy, Rule, View, file_name,
    node::MANIFEST,
    report::{Input, Report, quoted},
};
use crate::syntax::{Node, Value, json};

pub(super) const POLICY: Policy = Policy {
    id: "security/node-package-lifecycle",
    version: 2,
    summary: "Node packages run no code when they are installed",
    rules: &[INSTALL_SCRIPT, IMPLICIT_NODE_GYP],
    honours_targets: true,
    reads: |path| file_name(path) == MANIFEST,
    applies,
    examine,
};

const INSTALL_SCRIPT: Rule = Rule {
    id: "install-script",
    severity: Severity::Medium,
    advisory: false,
    weakness: "CWE-829",
    summary: "A package has a preinstall, install or postinstall script",
    why: "The script runs with the rights of whoever installs the package, before they use it.",
    fix: "Remove the script, or rename it to one that people run on purpose.",
};

const IMPLICIT_NODE_GYP: Rule = Rule {
    id: "implicit-node-gyp",
    severity: Severity::Low,
    advisory: true,
    weakness: "CWE-829",
    summary: "A binding.gyp makes npm build the package on install",
    why: "npm runs `node-gyp rebuild` though no script says so, and a gyp file can run commands.",
    fix: "Ship prebuilt binaries, and set `\"gypfile\": false`.",
};

/// Manifests, and targets that could hold one but cannot be entered.
fn inputs<'a>(view: &View<'a>) -> impl Iterator<Item = &'a FileRow> {
    view.rows().filter(|row| {
        let holds = |target: &String| is_within(target, &row.path);
        file_name(&row.path) == MANIFEST
            || (!row.kind.is_regular() && view.targets.iter().any(holds))
    })
}

fn applies(view: &View) -> Result<(), String> {
    inputs(view).next().map(drop).ok_or_else(|| view.lacks(MANIFEST))
}

fn examine(view: &View, report: &mut Report) -> io::Result<()> {
    report.gaps.extend(applies(view).err());
    let mut read = 0;
    for row in inputs(view) {
        let folder = row.path.strip_suffix(MANIFEST).unwrap_or_default();
        let has_gyp = view.get(&format!("{folder}binding.gyp")).is_some();
        let check = |input: &mut Input, root: &Node| manifest(input, root, has_gyp);
        let was_read = report.check(view, row, json::read_manifest, check)?;
        if was_read {
            read += 1;
        }
    }
    report.notes.push(format!("read {}", counted(read, "package.json file")));
    let submodules = view.rows().filter(|row| row.kind == FileKind::Submodule).count();
    if submodules > 0 {
        report.notes.push(format!("did not enter {}", counted(submodules, "submodule")));
    }
    Ok(())
}

fn manifest(input: &mut Input, root: &Node, has_gyp: bool) {
    if input.members(root, "the manifest").is_none() {
        return;
    }
    let scripts = root.get("scripts").and_then(|scripts| input.members(scripts, "`scripts`"));
    let mut replaces_gyp = false;
    for script in scripts.unwrap_or_default() {
        let name = &*script.key;
        if matches!(name, "preinstall" | "install" | "postinstall")
            && let Some(command) = input.text(&script.node, format_args!("the `{name}` script"))
            && !command.trim().is_empty()
        {
            replaces_gyp |= name != "postinstall";
            let at = script.key_span.start..script.node.span.end;
            let message = format!("the `{name}` script runs {} on install", quoted(command));
            input.finding(&INSTALL_SCRIPT, &at, &[name.as_bytes(), command.as_bytes()], message);
        }
    }
    let opts_out = root.get("gypfile").is_some_and(|node| matches!(node.value, Value::Bool(false)));
    if has_gyp && !replaces_gyp && !opts_out {
        let message = "the binding.gyp beside this manifest is built on install".into();
        input.finding(&IMPLICIT_NODE_GYP, &root.span, &[], message);
    }
}
