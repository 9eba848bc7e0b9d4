//! Whether `npm pack` takes a file, given a `files` list.
//!
//! npm turns the list into ignore rules and walks the tree. A file ships if each folder above it is
//! entered and the last rule that matches it includes it.

use std::{cell::Cell, collections::HashMap, sync::LazyLock};

use super::files::Listed;
use crate::policy::{
    node::{components, glob::Pattern},
    report::{Input, quoted},
};

/// Names of a path times parts of a pattern, summed over all comparisons.
pub(super) const STEPS: usize = 50_000_000;

/// Left out of every folder, unless a later rule includes it.
static CLUTTER: LazyLock<Vec<Filter>> = LazyLock::new(|| {
    built_in(
        ".npmignore .gitignore **/.git **/.svn **/.hg **/cvs **/.git/** **/.svn/** **/.hg/** \
         **/cvs/** /.lock-wscript /.wafpickle-* /build/config.gypi npm-debug.log **/.npmrc .*.swp \
         .ds_store **/.ds_store/** ._* **/._*/** *.orig /archived-packages/**",
    )
});

/// What no list can change.
static FIXED: LazyLock<Vec<Filter>> = LazyLock::new(|| {
    built_in(
        "!/package.json !/readme !/readme.*[^~$] !/copying !/copying.*[^~$] !/license \
         !/license.*[^~$] !/licence !/licence.*[^~$] /.git /node_modules .npmrc /package-lock.json \
         /yarn.lock /pnpm-lock.yaml /bun.lockb",
    )
});

fn built_in(rules: &str) -> Vec<Filter> {
    let filter = |rule: &str| Filter::new(rule.starts_with('!'), &[rule.trim_start_matches('!')]);
    rules.split_whitespace().flat_map(filter).collect()
}

/// What an entry of `files` names on disk.
pub(super) enum Kind {
    File,
    Folder,
    Pattern,
}

#[derive(Clone)]
struct Filter {
    includes: bool,
    patterns: Vec<Pattern>,
}

impl Filter {
    fn new(includes: bool, patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        let patterns =
            patterns.iter().map(|text| Pattern::new(&text.as_ref().to_lowercase(), true));
        Ok(Self { includes, patterns: patterns.collect::<Result<_, _>>()? })
    }

    /// `slashed` is the path between two empty names, as `/a/b/` splits.
    fn matches(&self, slashed: &[&str], as_folder: bool) -> bool {
        let end = slashed.len() - 1;
        let any = |names: &[&str], partly| {
            let base = names.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
            self.patterns.iter().any(|pattern| {
                pattern
                    .matches(if pattern.depth() == 1 { &names[base..=base] } else { names }, partly)
            })
        };
        let either = |names: &[&str], partly| any(names, partly) || any(&names[1..], partly);
        let folder = |slashed: &[&str]| {
            either(slashed, false) || (self.includes && either(&slashed[..slashed.len() - 1], true))
        };
        let floats = end > 2 && self.patterns.iter().any(Pattern::is_one_name);
        either(&slashed[..end], false)
            || (as_folder && (folder(slashed) || (floats && folder(&["", slashed[end - 1], ""]))))
    }
}

pub(super) struct Packing {
    root: Vec<Filter>,
    /// For a top-level folder, the files directly in it that the list names.
    named: HashMap<String, Vec<Filter>>,
    steps: Cell<usize>,
}

impl Packing {
    /// A pattern that cannot be read is a gap, and gives none.
    pub(super) fn new(
        input: &mut Input,
        files: &[Listed],
        kind: impl Fn(&str) -> Kind,
    ) -> Option<Self> {
        let mut root = built_in("*");
        let mut exact = Vec::new();
        let mut named = HashMap::<_, Vec<_>>::new();
        for Listed { span, includes, text, patterns } in files {
            let filter = Filter::new(*includes, patterns);
            let filter = filter
                .map_err(|cause| input.gap(span, format_args!("{} {cause}", quoted(text))))
                .ok()?;
            let names = components(text);
            match kind(&names.join("/")) {
                Kind::File if !text.ends_with('/') => {
                    exact.push(filter);
                    if let (true, [folder, name]) = (includes, &names[..]) {
                        let filters = named.entry(folder.to_lowercase()).or_default();
                        filters.extend(Filter::new(true, &[name]));
                    }
                }
                Kind::Folder => {
                    root.push(filter);
                    root.extend(Filter::new(*includes, &[format!("{text}/**")]));
                }
                _ => root.push(filter),
            }
        }
        // An entry that names a file beats the patterns, and among such entries the first wins.
        root.extend(exact.into_iter().rev().chain(FIXED.iter().cloned()));
        Some(Self { root, named, steps: Cell::new(STEPS) })
    }

    /// None when the steps are used up.
    pub(super) fn spend(&self, steps: usize) -> Option<()> {
        self.steps.get().checked_sub(steps).map(|left| self.steps.set(left))
    }

    pub(super) fn ships(&self, path: &str) -> Option<bool> {
        let path = path.to_lowercase();
        let names: Vec<_> = path.split('/').collect();
        // For each folder entered, whether a rule includes it as a whole.
        let mut whole = Vec::new();
        for depth in 1..names.len() {
            let folder = &names[..depth];
            if !self.passes(folder, &whole, true)? {
                return Some(false);
            }
            let slashed = [folder, &[""]].concat();
            whole
                .push(self.passes(folder, &whole, false)? || self.passes(&slashed, &whole, false)?);
        }
        self.passes(&names, &whole, false)
    }

    /// Applies the rules of the root, then those of each folder that was entered.
    fn passes(&self, names: &[&str], whole: &[bool], as_folder: bool) -> Option<bool> {
        let mut included = true;
        for depth in 0..=whole.len() {
            let own = match depth {
                0 => Some(&self.root),
                _ if !included && !whole[depth - 1] => continue,
                1 => self.named.get(names[0]),
                _ => None,
            };
            let slashed = [&[""], &names[depth..], &[""]].concat();
            for filter in CLUTTER.iter().chain(own.into_iter().flatten()) {
                self.spend(
                    names.len() * filter.patterns.iter().map(Pattern::depth).sum::<usize>(),
                )?;
                if filter.includes != included && filter.matches(&slashed, as_folder) {
                    included = filter.includes;
                }
            }
        }
        Some(included)
    }
}
