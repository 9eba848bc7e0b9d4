//! Which override replaces a manifest's specifier.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::{settings::Table, specifier};
use crate::policy::node::{components, glob::LENGTH};

/// Each dependency is compared with every override of its name, so this keeps the work linear.
const PER_NAME: usize = 100;

#[derive(Default)]
pub(super) struct Overrides {
    /// By selector.
    pub(super) values: Table,
    /// The selectors for each parent and name, as ordered in the file. The parent may be empty.
    selectors: HashMap<(String, String), Vec<SmolStr>>,
}

/// Splits `parent>child`. A `>` that begins a comparison belongs to a range.
fn split(selector: &str) -> (&str, &str) {
    let at =
        selector.as_bytes().windows(2).position(|two| two[1] == b'>' && !b" |@".contains(&two[0]));
    match at {
        Some(at) => (&selector[..=at], &selector[at + 2..]),
        None => ("", selector),
    }
}

/// The name and the range that a selector overrides.
pub(super) fn target(selector: &str) -> (&str, &str) {
    specifier::split(split(selector).1)
}

impl Overrides {
    pub(super) fn add(&mut self, selector: &SmolStr, value: SmolStr) -> Result<(), String> {
        let parent = specifier::split(split(selector).0).0;
        let known = self.selectors.entry((parent.into(), target(selector).0.into())).or_default();
        if selector.len().max(value.len()) > LENGTH {
            return Err(format!("is past the limit of {LENGTH} bytes"));
        } else if known.len() == PER_NAME {
            return Err(format!("is past the limit of {PER_NAME} for one package"));
        }
        if self.values.insert(selector.clone(), value).is_none() && !selector.ends_with('@') {
            known.push(selector.clone());
        }
        Ok(())
    }

    /// One that names the project as its parent wins. Of two whose ranges meet, the later does.
    pub(super) fn find(&self, project: (&str, &str), name: &str, wanted: &str) -> Option<&str> {
        let applies = |selector: &&SmolStr| {
            let parent_range = specifier::split(split(selector).0).1;
            specifier::selects(parent_range, project.1)
                && (parent_range.is_empty() || !project.1.is_empty())
                && specifier::selects(target(selector).1, wanted)
        };
        let selector = [project.0, ""].into_iter().find_map(|parent| {
            let selectors = self.selectors.get(&(parent.into(), name.into()))?;
            selectors.iter().filter(applies).reduce(|earlier, later| {
                let meet = specifier::selects(target(earlier).1, target(later).1);
                if meet { later } else { earlier }
            })
        });
        // `name@` gives a version to the ranges that allow it, and leaves the others alone.
        let converging = || {
            let version = self.values.get(&*format!("{name}@"))?;
            specifier::range(wanted).filter(|_| !specifier::excludes(wanted, version))?;
            Some(version)
        };
        selector.map_or_else(converging, |selector| self.values.get(selector)).map(|value| &**value)
    }
}

/// An override's path is relative to the root, and an importer's to its own folder.
pub(super) fn seen_from(folder: &str, value: &str) -> String {
    match value.split_once(':') {
        Some((protocol @ ("file" | "link"), path)) if !path.starts_with('/') => {
            let from = components(folder);
            let to = components(path);
            let shared = from.iter().zip(&to).take_while(|(from, to)| from == to).count();
            let names = [&vec![".."; from.len() - shared], &to[shared..]].concat();
            format!("{protocol}:{}", names.join("/"))
        }
        _ => value.into(),
    }
}
