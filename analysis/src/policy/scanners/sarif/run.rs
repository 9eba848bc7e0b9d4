//! What a run's results refer to: its tool, its rules and its files.

use std::collections::HashMap;

use assize_kernel::{Manifest, Severity, limits};
use percent_encoding::percent_decode_str;

use super::{level, score};
use crate::{
    policy::scanners::{
        items_at, number_at,
        paths::LONGEST,
        reading::{message, one_line},
        text_at,
    },
    syntax::Node,
};

/// Words in the id, name or tags of a rule whose messages may repeat a secret.
const SECRET_WORDS: &str = "secret password passwd credential token apikey \
    -key _key jwt hardcoded hard-coded leak cwe-259 cwe-321 cwe-798";
/// Bases that a URI may be relative to, one upon another.
const BASES: usize = 8;

pub(super) struct Run<'a> {
    pub(super) tool: String,
    /// The rules of the driver, and then those of each extension.
    components: Vec<Vec<Rule>>,
    /// The first rule with each id.
    by_id: HashMap<String, (usize, usize)>,
    artifacts: Vec<Option<Location>>,
    bases: HashMap<&'a str, Location>,
}

pub(super) struct Rule {
    pub(super) id: Option<String>,
    pub(super) score: Option<Severity>,
    pub(super) level: Option<Severity>,
    pub(super) description: Option<String>,
    pub(super) finds_secrets: bool,
}

/// How a result names its rule.
pub(super) struct Reference {
    pub(super) id: Option<String>,
    index: Option<usize>,
    /// An index into [`Run::components`]. `None` for an extension that is named in another way.
    component: Option<usize>,
}

/// An `artifactLocation`.
pub(super) struct Location {
    uri: Option<String>,
    base: Option<String>,
    index: Option<usize>,
}

impl Reference {
    pub(super) fn new(result: &Node) -> Self {
        let component = match result.get("rule").and_then(|rule| rule.get("toolComponent")) {
            Some(named) => number_at::<u32>(named, &["index"]).map(|index| index as usize + 1),
            None => Some(0),
        };
        Self {
            id: text_at(result, &["ruleId"]).or(text_at(result, &["rule", "id"])).and_then(name),
            index: number_at(result, &["ruleIndex"]).or(number_at(result, &["rule", "index"])),
            component,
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
        let (id, title) = (text_at(node, &["id"]), text_at(node, &["name"]));
        let tags = items_at(node, &["properties", "tags"]).iter().filter_map(Node::text);
        let description = |key| text_at(node, &[key, "text"]);
        Self {
            id: id.and_then(name),
            score: score(node),
            level: text_at(node, &["defaultConfiguration", "level"]).and_then(level),
            description: description("shortDescription").or(title).map(message),
            finds_secrets: id.into_iter().chain(title).chain(tags).any(speaks_of_secrets),
        }
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(node: &'a Node) -> Self {
        let extensions = items_at(node, &["tool", "extensions"]).iter();
        let components: Vec<Vec<_>> = [items_at(node, &["tool", "driver", "rules"])]
            .into_iter()
            .chain(extensions.map(|extension| items_at(extension, &["rules"])))
            .map(|rules| rules.iter().map(Rule::new).collect())
            .collect();
        let mut by_id = HashMap::new();
        for (component, rules) in components.iter().enumerate() {
            for (index, id) in rules.iter().enumerate().flat_map(|(i, r)| Some((i, r.id.clone()?)))
            {
                by_id.entry(id).or_insert((component, index));
            }
        }
        let artifacts = items_at(node, &["artifacts"]).iter();
        let bases = node.get("originalUriBaseIds").and_then(Node::members).unwrap_or_default();
        let tool = text_at(node, &["tool", "driver", "name"]).and_then(name);
        let mut run = Self {
            tool: tool.unwrap_or_else(|| "an unnamed tool".into()),
            components,
            by_id,
            artifacts: artifacts.map(|file| file.get("location").map(Location::new)).collect(),
            bases: bases.iter().map(|base| (&*base.key, Location::new(&base.node))).collect(),
        };
        let invocations = items_at(node, &["invocations"]).iter();
        invocations
            .flat_map(|one| items_at(one, &["ruleConfigurationOverrides"]))
            .for_each(|setting| run.raise(setting));
        run
    }

    /// Takes in a level that an invocation set for a rule. Invocations may disagree, so only a
    /// higher one counts.
    fn raise(&mut self, setting: &Node) {
        let named = text_at(setting, &["descriptor", "id"]).and_then(|id| self.by_id.get(id));
        let extension = number_at::<u32>(setting, &["descriptor", "toolComponent", "index"]);
        let indexed = number_at(setting, &["descriptor", "index"])
            .map(|index| (extension.map_or(0, |index| index as usize + 1), index));
        if let Some((component, index)) = named.copied().or(indexed)
            && let Some(rule) =
                self.components.get_mut(component).and_then(|all| all.get_mut(index))
        {
            let set = text_at(setting, &["configuration", "level"]).and_then(level);
            rule.level = set.max(rule.level.or(Some(Severity::Medium)));
        }
    }

    /// An index counts only if it agrees with the id, since merged reports have stale ones.
    pub(super) fn rule(&self, reference: &Reference) -> Option<&Rule> {
        let get = |(component, index): (usize, usize)| self.components.get(component)?.get(index);
        let indexed = reference.component.zip(reference.index).and_then(get);
        let Some(id) = &reference.id else { return indexed };
        // A result's id may be its rule's with one more part, as in `CA5350/md5`.
        [Some(&id[..]), id.rsplit_once('/').map(|(parent, _)| parent)].into_iter().find_map(|id| {
            let id = id?;
            let agrees = indexed.filter(|rule| rule.id.as_deref() == Some(id));
            agrees.or_else(|| get(*self.by_id.get(id)?))
        })
    }

    /// The path that a location stands for. An absolute base is the checkout, and is left off.
    pub(super) fn path(&self, location: &Location, manifest: &Manifest) -> Option<String> {
        let location = match location.uri {
            Some(_) => location,
            None => self.artifacts.get(location.index?)?.as_ref()?,
        };
        let is_relative = |uri: &str| !uri.starts_with('/') && !uri.contains(":/");
        let mut uri = location.uri.clone()?;
        let bases = std::iter::successors(Some(location), |of| self.bases.get(of.base.as_deref()?));
        for base in bases.skip(1).take(BASES) {
            match base.uri.as_deref().filter(|base| is_relative(base) && is_relative(&uri)) {
                Some(base) => uri = format!("{base}/{uri}"),
                None => break,
            }
        }
        // Some scanners write a file's name as it is, with no escapes.
        if manifest.get(&uri).is_some() {
            return Some(uri);
        }
        let path = match (uri.strip_prefix("file:"), uri.split_once("://")) {
            (Some(path), _) => path,
            // A web address may carry credentials before its host, or in its query.
            (None, Some((_, rest))) => rest.split(['?', '#']).next()?.rsplit('@').next()?,
            (None, None) => &uri,
        };
        Some(percent_decode_str(path).decode_utf8_lossy().into_owned())
    }
}

fn name(text: &str) -> Option<String> {
    Some(one_line(text, limits::NAME)).filter(|name| !name.is_empty())
}

pub(super) fn speaks_of_secrets(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    SECRET_WORDS.split(' ').any(|word| text.contains(word))
}
