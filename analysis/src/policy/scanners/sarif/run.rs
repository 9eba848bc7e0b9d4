//! What a run's results refer to: its tool, its rules and its files.

use std::{collections::HashMap, sync::Arc};

use assize_kernel::{Manifest, Severity, limits};
use percent_encoding::percent_decode_str;

use super::{
    level, score,
    template::Templates,
    wording::{advisories, speaks_of_secrets},
};
use crate::{
    policy::scanners::{
        at,
        details::Advice,
        items_at, number_at,
        paths::{LONGEST, SUBJECT, Written},
        reading::{message, one_line, severity},
        text_at,
    },
    syntax::Node,
};

/// Bases that a URI may be relative to, one upon another.
const BASES: usize = 8;

pub(super) struct Run<'a> {
    pub(super) tool: String,
    /// The rules of the driver, and then those of each extension.
    components: Vec<Vec<Rule>>,
    /// The `globalMessageStrings` of each component.
    templates: Vec<Templates>,
    /// Each component's index, by its name and by its GUID.
    named: HashMap<&'a str, usize>,
    /// The first rule with each id or GUID: in one component, and under `None` in any.
    by_id: HashMap<(Option<usize>, String), (usize, usize)>,
    artifacts: Vec<Option<Location>>,
    bases: HashMap<&'a str, Location>,
    /// The absolute folders that it names as bases or as its working directory, the longest first.
    folders: Vec<String>,
}

#[derive(Default)]
pub(super) struct Rule {
    pub(super) id: Option<String>,
    guid: Option<String>,
    pub(super) score: Option<Severity>,
    pub(super) level: Option<Severity>,
    /// The highest severity that a tag names.
    pub(super) tagged: Option<Severity>,
    pub(super) description: Option<String>,
    pub(super) advice: Option<Arc<Advice>>,
    templates: Templates,
    finds_secrets: bool,
}

/// How a result names its rule.
#[derive(Default)]
pub(super) struct Reference {
    pub(super) id: Option<String>,
    guid: Option<String>,
    index: Option<usize>,
    /// Of the driver, unless it has one of these.
    extension_index: Option<u32>,
    extension_name: Option<String>,
}

/// An `artifactLocation`.
#[derive(Default)]
pub(super) struct Location {
    uri: Option<String>,
    base: Option<String>,
    index: Option<usize>,
}

impl Reference {
    pub(super) fn new(result: &Node) -> Self {
        let own = result.get("rule").map(Self::of).unwrap_or_default();
        Self {
            id: text_at(result, &["ruleId"]).and_then(name).or(own.id),
            index: number_at(result, &["ruleIndex"]).or(own.index),
            ..own
        }
    }

    /// A `reportingDescriptorReference`, or the rule itself.
    pub(super) fn of(node: &Node) -> Self {
        let extension = |key| text_at(node, &["toolComponent", key]).filter(|t| t.len() <= LONGEST);
        Self {
            id: text_at(node, &["id"]).and_then(name),
            guid: text_at(node, &["guid"]).and_then(name),
            index: number_at(node, &["index"]),
            extension_index: number_at(node, &["toolComponent", "index"]),
            extension_name: extension("guid").or(extension("name")).map(String::from),
        }
    }
}

impl Location {
    pub(super) fn new(node: &Node) -> Self {
        let text = |key| text_at(node, &[key]).filter(|t| t.len() <= LONGEST).map(String::from);
        Self { uri: text("uri"), base: text("uriBaseId"), index: number_at(node, &["index"]) }
    }
}

impl Rule {
    fn new(node: &Node) -> Self {
        let id = text_at(node, &["id"]);
        let title = text_at(node, &["name"]);
        let tags = items_at(node, &["properties", "tags"]).iter().filter_map(Node::text);
        let description = |key| text_at(node, &[key, "text"]);
        Self {
            id: id.and_then(name),
            guid: text_at(node, &["guid"]).and_then(name),
            score: score(node),
            level: text_at(node, &["defaultConfiguration", "level"]).map(level_or_high),
            tagged: tags.clone().filter_map(tagged_severity).max(),
            description: description("shortDescription").or(title).map(message),
            advice: advice(node),
            templates: Templates::new(node.get("messageStrings")),
            finds_secrets: id.into_iter().chain(title).chain(tags).any(speaks_of_secrets),
        }
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(node: &'a Node) -> Self {
        let tools = at(node, &["tool", "driver"]);
        let tools =
            [tools].into_iter().chain(items_at(node, &["tool", "extensions"]).iter().map(Some));
        let mut components = Vec::new();
        let mut named = HashMap::new();
        let mut by_id = HashMap::new();
        let mut templates = Vec::new();
        for (component, tool) in tools.enumerate() {
            templates.push(Templates::new(tool.and_then(|tool| tool.get("globalMessageStrings"))));
            for name in ["name", "guid"].into_iter().filter_map(|key| text_at(tool?, &[key])) {
                named.entry(name).or_insert(component);
            }
            let rules = tool.into_iter().flat_map(|tool| items_at(tool, &["rules"]));
            let rules: Vec<_> = rules.map(Rule::new).collect();
            for (index, rule) in rules.iter().enumerate() {
                for id in rule.id.iter().chain(&rule.guid) {
                    by_id.entry((Some(component), id.clone())).or_insert((component, index));
                    by_id.entry((None, id.clone())).or_insert((component, index));
                }
            }
            components.push(rules);
        }
        let artifacts = items_at(node, &["artifacts"]).iter();
        let bases = node.get("originalUriBaseIds").and_then(Node::members).unwrap_or_default();
        let tool = text_at(node, &["tool", "driver", "name"]).and_then(name);
        let invocations = items_at(node, &["invocations"]);
        let started_in = invocations.iter().filter_map(|one| one.get("workingDirectory"));
        let folders = bases.iter().map(|base| &base.node).chain(started_in).take(BASES);
        let folders = folders.filter_map(|folder| Some(path_in(text_at(folder, &["uri"])?)));
        let mut folders: Vec<_> = folders.map(|it| it.trim_end_matches('/').to_owned()).collect();
        folders.retain(|folder| folder.starts_with('/'));
        folders.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        let mut run = Self {
            folders,
            tool: tool.unwrap_or_else(|| "an unnamed tool".into()),
            components,
            templates,
            named,
            by_id,
            artifacts: artifacts.map(|file| file.get("location").map(Location::new)).collect(),
            bases: bases.iter().map(|base| (&*base.key, Location::new(&base.node))).collect(),
        };
        invocations
            .iter()
            .flat_map(|one| items_at(one, &["ruleConfigurationOverrides"]))
            .for_each(|setting| run.raise(setting));
        run
    }

    /// Takes in a level that an invocation set for a rule. Invocations may disagree, so only a
    /// higher one counts.
    fn raise(&mut self, setting: &Node) {
        let named = setting.get("descriptor").map(Reference::of).unwrap_or_default();
        if let Some((component, index)) =
            self.find(&named).or_else(|| Some(self.declare(named.id?)))
        {
            let rule = &mut self.components[component][index];
            let set = text_at(setting, &["configuration", "level"]).map(level_or_high);
            rule.level = set.max(rule.level.or(Some(Severity::Medium)));
        }
    }

    /// Adds a rule that only a setting names.
    fn declare(&mut self, id: String) -> (usize, usize) {
        let place = (0, self.components[0].len());
        self.by_id.insert((None, id.clone()), place);
        self.components[0].push(Rule { id: Some(id), ..Rule::default() });
        place
    }

    pub(super) fn rule(&self, reference: &Reference) -> Option<&Rule> {
        self.find(reference).map(|(component, index)| &self.components[component][index])
    }

    /// The rule at a result's index, if the result's id names no rule at all.
    pub(super) fn rule_by_index_alone(&self, reference: &Reference) -> Option<&Rule> {
        if self.find(reference).is_some() {
            return None;
        }
        self.components.get(self.component(reference)?)?.get(reference.index?)
    }

    /// The template of a message: its rule's, or else that of the rule's tool.
    pub(super) fn template(&self, reference: &Reference, id: &str) -> Option<&str> {
        let component = self.find(reference).map(|(component, _)| component);
        let component = component.or_else(|| self.component(reference));
        let own = self.rule(reference).and_then(|rule| rule.templates.get(id));
        own.or_else(|| self.templates.get(component?)?.get(id))
    }

    pub(super) fn rule_id<'r>(&'r self, reference: &'r Reference) -> &'r str {
        let declared = || self.rule(reference)?.id.as_deref();
        reference.id.as_deref().or_else(declared).unwrap_or("unnamed")
    }

    pub(super) fn finds_secrets(&self, reference: &Reference) -> bool {
        let id = self.rule_id(reference);
        let sounds_so = self.rule(reference).is_some_and(|rule| rule.finds_secrets)
            || speaks_of_secrets(id)
            || speaks_of_secrets(&self.tool);
        // An advisory's rule may be named after a package such as `jsonwebtoken`.
        sounds_so && advisories(id).next().is_none()
    }

    fn component(&self, reference: &Reference) -> Option<usize> {
        match (reference.extension_index, &reference.extension_name) {
            (Some(index), _) => Some(index as usize + 1),
            (None, Some(name)) => self.named.get(&name[..]).copied(),
            (None, None) => Some(0),
        }
    }

    /// An index counts only if it agrees with the id, since merged reports have stale ones.
    fn find(&self, reference: &Reference) -> Option<(usize, usize)> {
        let component = self.component(reference);
        let get = |(component, index): (usize, usize)| self.components.get(component)?.get(index);
        let indexed = component.zip(reference.index).filter(|&place| get(place).is_some());
        let guid = reference.guid.clone().and_then(|guid| self.by_id.get(&(None, guid)).copied());
        let indexed = guid.or(indexed);
        let Some(id) = &reference.id else { return indexed };
        // A result's id may be its rule's with one more part, as in `CA5350/md5`.
        [Some(&id[..]), id.rsplit_once('/').map(|(parent, _)| parent)].into_iter().find_map(|id| {
            let id = id?;
            let agrees = |place: &_| get(*place).is_some_and(|rule| rule.id.as_deref() == Some(id));
            let within = |component| self.by_id.get(&(component, id.into())).copied();
            indexed.filter(agrees).or_else(|| within(component)).or_else(|| within(None))
        })
    }

    /// The file that a location stands for.
    pub(super) fn file(&self, location: &Location, manifest: &Manifest) -> Option<Written> {
        let location = match location.uri {
            Some(_) => location,
            None => self.artifacts.get(location.index?)?.as_ref()?,
        };
        let is_relative = |uri: &str| !uri.starts_with('/') && !uri.contains(":/");
        let mut uri = location.uri.clone()?;
        let mut base = None;
        let bases = std::iter::successors(Some(location), |of| self.bases.get(of.base.as_deref()?));
        let declared = bases.skip(1).take(BASES).map_while(|base| base.uri.as_deref());
        // Some scanners write the folder itself where its id belongs.
        let as_id = location.base.as_deref().filter(|id| !is_relative(id));
        for above in declared.chain(as_id) {
            if !is_relative(&uri) {
                break;
            } else if is_relative(above) || above.starts_with(SUBJECT) {
                let slash = if above.ends_with('/') { "" } else { "/" };
                uri = format!("{above}{slash}{uri}");
            } else {
                base = Some(path_in(above));
                break;
            }
        }
        // Some scanners write a file's name as it is, with no escapes.
        let is_plain = manifest.get(uri.strip_prefix(SUBJECT).unwrap_or(&uri)).is_some();
        let path = if is_plain { uri } else { path_in(&uri) };
        for folder in &self.folders {
            if let Some(rest) = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')) {
                return Some(Written { path: rest.into(), base: Some(folder.clone()) });
            }
        }
        Some(Written { path, base })
    }
}

/// As `HIGH` or `severity:high`. `HIGH CONFIDENCE` is none.
fn tagged_severity(tag: &str) -> Option<Severity> {
    let tag = tag.to_ascii_lowercase();
    let word = tag.strip_prefix("severity").unwrap_or(&tag);
    severity(word.trim_start_matches([':', '/', '=', '-', ' ']))
}

fn advice(rule: &Node) -> Option<Arc<Advice>> {
    let text = |key| text_at(rule, &[key, "text"]).or(text_at(rule, &[key, "markdown"]));
    let description = text("fullDescription").unwrap_or_default().trim();
    let mut help = text("help").unwrap_or_default().to_owned();
    if !help.contains(description) {
        help = format!("{description}\n\n{help}");
    }
    let listed = ["tags", "cwe"].into_iter().flat_map(|key| items_at(rule, &["properties", key]));
    let labels = listed.chain(at(rule, &["properties", "cwe"])).filter_map(Node::text);
    let related: Vec<_> = items_at(rule, &["relationships"]).iter().filter_map(taxon).collect();
    let labels = labels.chain(related.iter().map(String::as_str));
    Advice::new(&help, text_at(rule, &["helpUri"]), labels)
}

/// What a relationship points at, after the name of its taxonomy: `CWE-79`.
fn taxon(relationship: &Node) -> Option<String> {
    let id = text_at(relationship, &["target", "id"])?;
    match text_at(relationship, &["target", "toolComponent", "name"]) {
        Some(taxonomy) if id.starts_with(|c: char| c.is_ascii_digit()) => {
            Some(format!("{taxonomy}-{id}"))
        }
        _ => Some(id.into()),
    }
}

fn path_in(uri: &str) -> String {
    let path = match (uri.strip_prefix("file:"), uri.split_once("://")) {
        (Some(path), _) => path.strip_prefix("//").filter(|it| it.starts_with('/')).unwrap_or(path),
        // A web address may carry credentials before its host, or in its query.
        (None, Some((_, rest))) => {
            rest.split(['?', '#']).next().and_then(|it| it.rsplit('@').next()).unwrap_or_default()
        }
        (None, None) => uri,
    };
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

fn level_or_high(word: &str) -> Severity {
    level(&word.to_ascii_lowercase()).unwrap_or(Severity::High)
}

fn name(text: &str) -> Option<String> {
    Some(one_line(text, limits::NAME)).filter(|name| !name.is_empty())
}
