//! Reads pnpm-lock.yaml, and makes sure that it is whole.

use std::collections::{BTreeMap, HashMap, HashSet};

use smol_str::SmolStr;

use super::{
    declared::SECTIONS,
    settings::{self, Catalogs, Table, table},
    specifier,
};
use crate::{
    policy::{
        node::{field, section},
        report::{Input, Quoted, quoted},
    },
    syntax::{Malformed, Member, Node, Value, text::Text, yaml},
};

pub(super) const CONFIG: &str = "configDependencies";
pub(super) const MANAGER: &str = "packageManagerDependencies";
/// Sections that only the first of two documents has. It locks pnpm itself and its plugins.
const TOOL_SECTIONS: [&str; 2] = [CONFIG, MANAGER];

/// The project's document.
pub(super) struct Lockfile {
    pub(super) root: Node,
    /// By folder. The root's is `.`.
    pub(super) importers: BTreeMap<SmolStr, Importer>,
    /// The root importer of the document before it.
    pub(super) tools: Option<Importer>,
    pub(super) catalogs: Catalogs,
    pub(super) overrides: Table,
    pub(super) installs_peers: bool,
    pub(super) omits_links: bool,
}

pub(super) struct Importer {
    pub(super) node: Node,
    pub(super) dependencies: Vec<Locked>,
}

pub(super) struct Locked {
    pub(super) name: SmolStr,
    pub(super) section: &'static str,
    pub(super) specifier: String,
    /// Without its peers and patch.
    pub(super) version: String,
}

impl Lockfile {
    /// Each importer's folder, by that folder and by the one that it is published from.
    pub(super) fn projects_by_target(&self) -> HashMap<String, &str> {
        let mut projects = HashMap::new();
        for (folder, importer) in &self.importers {
            if let Some(published) = importer.node.get("publishDirectory").and_then(Node::text) {
                projects.entry(specifier::join(folder, published)).or_insert(&**folder);
            }
            projects.insert(folder.to_string(), &**folder);
        }
        projects
    }
}

/// The file as a list of its documents.
pub(super) fn parse(text: &Text) -> Result<Node, Malformed> {
    let documents = yaml::generated_documents(text)?;
    match &documents[..] {
        [] => Err(text.malformed(0, "the file is empty")),
        [_, _, third, ..] => Err(text.malformed(third.span.start, "a third YAML document")),
        _ => Ok(Node { span: 0..0, value: Value::List(documents.into()) }),
    }
}

/// The documents, if each is of the known version.
pub(super) fn documents<'n>(input: &mut Input, file: &'n Node) -> Option<&'n [Node]> {
    let documents = file.items()?;
    for document in documents {
        input.members(document, "the lockfile")?;
        let version = document.get("lockfileVersion");
        let cause = match version.and_then(Node::text) {
            Some("9.0" | "9") => continue,
            Some(other) => format!("lockfile version {} is not supported, only 9.0", quoted(other)),
            None => "there is no `lockfileVersion`".into(),
        };
        input.gap(&version.unwrap_or(document).span, cause);
        return None;
    }
    Some(documents)
}

/// A file that is not whole is a gap, and gives none: what was cut off would look like drift.
pub(super) fn read(input: &mut Input, documents: &[Node]) -> Option<Lockfile> {
    let gaps = input.gaps();
    let (root, tools) = documents.split_last()?;
    let tools = tools.first().and_then(|it| importers(input, it, &TOOL_SECTIONS).remove("."));
    let importers = importers(input, root, &SECTIONS);
    let for_tools =
        |importer: &Importer| TOOL_SECTIONS.iter().any(|key| importer.node.get(key).is_some());
    if importers.is_empty() || importers.values().any(for_tools) {
        input.gap(&root.span, "the project's `importers` are missing; the file may be cut short");
    }
    let mut catalogs = Catalogs::new();
    for catalog in section(input, root, "catalogs") {
        let mut entries = Table::new();
        for entry in input.members(&catalog.node, "a catalog").unwrap_or_default() {
            let specifier = entry.node.get("specifier").unwrap_or(&entry.node);
            entries.extend(settings::entry(input, &entry.key, specifier));
        }
        catalogs.insert(catalog.key.clone(), entries);
    }
    let lockfile = Lockfile {
        root: root.clone(),
        importers,
        tools,
        catalogs,
        overrides: table(input, root, "overrides"),
        installs_peers: setting(root, "autoInstallPeers") != Some(false),
        omits_links: setting(root, "excludeLinksFromLockfile") == Some(true),
    };
    (input.gaps() == gaps).then_some(lockfile)
}

pub(super) fn setting(document: &Node, key: &str) -> Option<bool> {
    settings::boolean(document.get("settings")?.get(key)?)
}

/// Reads a document's importers, and follows every reference in it.
fn importers(
    input: &mut Input,
    document: &Node,
    sections: &[&'static str],
) -> BTreeMap<SmolStr, Importer> {
    let snapshots = snapshots(input, document);
    let mut importers = BTreeMap::new();
    for Member { key, node, .. } in section(input, document, "importers") {
        input.members(node, "an importer");
        let mut dependencies = Vec::new();
        for &name in sections {
            // A heading with nothing under it is where a file was cut.
            let entries = node.get(name).and_then(|node| input.members(node, Quoted(name)));
            for entry in entries.unwrap_or_default() {
                let Some(specifier) = required(input, entry, "specifier") else { continue };
                let Some(version) = required(input, entry, "version") else { continue };
                follow(input, entry, version, &snapshots);
                dependencies.push(Locked {
                    name: entry.key.clone(),
                    section: name,
                    specifier: specifier.into(),
                    version: without_suffix(version).into(),
                });
            }
        }
        importers.insert(key.clone(), Importer { node: node.clone(), dependencies });
    }
    importers
}

fn snapshots<'n>(input: &mut Input, document: &'n Node) -> HashSet<&'n str> {
    let keys = |members: &'n [Member]| members.iter().map(|member| &*member.key).collect();
    let packages = field(document, "packages").and_then(Node::members).unwrap_or_default();
    let snapshots = section(input, document, "snapshots");
    let packages: HashSet<_> = keys(packages);
    let known: HashSet<_> = keys(snapshots);
    for Member { key, key_span, node } in snapshots {
        input.members(node, Quoted(key));
        if !packages.contains(&**key) && !packages.contains(without_suffix(key)) {
            input.gap(key_span, format_args!("{} is not in `packages`", quoted(key)));
        }
        for name in ["dependencies", "optionalDependencies"] {
            for entry in section(input, node, name) {
                if let Some(version) = input.text(&entry.node, "a dependency's version") {
                    follow(input, entry, version, &known);
                }
            }
        }
    }
    known
}

fn required<'n>(input: &mut Input, entry: &'n Member, key: &str) -> Option<&'n str> {
    let text = entry.node.get(key).and_then(Node::text);
    if text.is_none() {
        input.gap(&entry.key_span, format_args!("{} has no `{key}`", quoted(&entry.key)));
    }
    text
}

/// The version of an aliased dependency is a whole key.
fn follow(input: &mut Input, entry: &Member, version: &str, snapshots: &HashSet<&str>) {
    let key = [&entry.key, "@", version].concat();
    if !(version.starts_with("link:") || snapshots.contains(&*key) || snapshots.contains(version)) {
        let cause = format!("{} is not in `snapshots`; the file may be cut short", quoted(&key));
        input.gap(&entry.key_span, cause);
    }
}

/// Drops the bracketed peers and patch at the end of a key or a version.
pub(super) fn without_suffix(text: &str) -> &str {
    let mut end = text.len();
    let mut depth = 0_usize;
    for (at, byte) in text.bytes().enumerate().rev() {
        match (byte, depth) {
            (b')', _) => depth += 1,
            (_, 0) => break,
            (b'(', 1) => {
                end = at;
                depth = 0;
            }
            (b'(', _) => depth -= 1,
            _ => {}
        }
    }
    &text[..end]
}
