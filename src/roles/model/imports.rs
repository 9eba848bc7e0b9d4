//! Which files a file imports. It is a guess from the text, which only groups files and hints at
//! them, so a wrong one loses nothing.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use regex::bytes::{Regex, RegexBuilder};

/// A path in quotes, Python's `from`, or a module's name.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x)
        \b(?:from|import|include|require)(?:_once|_relative)? \s* \(? \s* ["'](?P<path>[^"'\s]+)["']
        | ^\s*from \s+ (?P<package>[.\w]{1,200}) \s+ import \s+ \(? (?P<members>[\w,\ ]{0,200})
        | ^\s*(?:pub\ )?(?:import|use|mod) \s+ (?:static\ |crate::)? (?P<module>[\w.:\\]+) \s* (?:[;{]|$|as\ )"#;
    #[expect(clippy::expect_used, reason = "the pattern is a constant, and is tested")]
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern")
});

/// What these lines import, each as a path.
pub(super) fn named(lines: &[String]) -> BTreeSet<String> {
    let mut named = BTreeSet::new();
    for groups in lines.iter().flat_map(|line| STATEMENT.captures_iter(line.as_bytes())) {
        let group = |name| groups.name(name).map(|it| String::from_utf8_lossy(it.as_bytes()));
        named.extend(group("path").map(|it| it.trim_start_matches(['@', '~', '/']).to_owned()));
        named.extend(group("module").map(|it| it.replace("::", "/").replace(['.', '\\'], "/")));
        if let Some((package, members)) = group("package").zip(group("members")) {
            let name = package.trim_start_matches('.');
            let up = match package.len() - name.len() {
                0 => String::new(),
                dots => format!("./{}", "../".repeat(dots - 1)),
            };
            let members = members.split(',').map(|it| it.split_whitespace().next().unwrap_or("*"));
            named.extend(members.map(|member| format!("{up}{}/{member}", name.replace('.', "/"))));
        }
    }
    named
}

/// The files of a review, by the names under which they can be imported.
pub(super) struct Modules(HashMap<String, Vec<String>>);

fn split_extension(path: &str) -> (&str, &str) {
    path.rsplit_once('.').filter(|(_, end)| !end.contains('/')).unwrap_or((path, ""))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Modules {
    pub(super) fn new<'a>(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut modules = HashMap::<_, Vec<_>>::new();
        for path in paths {
            let stem = split_extension(path).0;
            let stands_for_folder =
                matches!(stem.rsplit('/').next(), Some("index" | "__init__" | "mod"));
            for name in [stem].into_iter().chain(stands_for_folder.then(|| parent(path))) {
                modules.entry(name.to_owned()).or_default().push(path.to_owned());
            }
        }
        Self(modules)
    }

    /// The file that `importer` means by a name. One that does not begin with a dot may lead from
    /// any folder above it.
    pub(super) fn resolve(&self, importer: &str, name: &str) -> Option<&str> {
        let above = |folder: &&str| (!folder.is_empty() && !name.starts_with('.')).then_some(());
        let mut folders = std::iter::successors(Some(parent(importer)), |folder| {
            above(folder).map(|()| parent(folder))
        });
        folders.find_map(|folder| {
            let path = joined(folder, name)?;
            // The last word may be the file's extension, or one of its members.
            let owner = Some(parent(&path)).filter(|owner| name.contains('/') && *owner != folder);
            let mut names = [&*path, split_extension(&path).0].into_iter().chain(owner);
            let files = names.find_map(|name| self.0.get(name))?;
            let others = files.iter().filter(|file| *file != importer);
            let kin = |file: &&String| split_extension(file).1 == split_extension(importer).1;
            others.min_by_key(|file| (**file != path, !kin(file))).map(String::as_str)
        })
    }
}

fn joined(folder: &str, name: &str) -> Option<String> {
    let mut steps = Vec::new();
    for step in folder.split('/').chain(name.split('/')) {
        match step {
            "" | "." => {}
            ".." => _ = steps.pop()?,
            step => steps.push(step),
        }
    }
    Some(steps.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_forms_of_each_language_lead_to_their_files() {
        let files = "app/data/user-dao.js app/lib/index.ts app/lib/a.css app/lib/a.ts py/shop/db.py \
            py/shop/web/forms.py src/main/java/x/Db.java src/store/mod.rs inc/io.h";
        let modules = Modules::new(files.split_whitespace());
        for (importer, line, expected) in [
            (
                "app/routes/a.js",
                "const {Dao} = require(\"../data/user-dao\");",
                "app/data/user-dao.js",
            ),
            ("app/b.ts", "} from './lib'", "app/lib/index.ts"),
            ("app/b.ts", "import {a} from './lib/a.js'", "app/lib/a.ts"),
            ("app/b.ts", "import '@/lib/a.css'", "app/lib/a.css"),
            ("py/shop/web/views.py", "from shop.db import query", "py/shop/db.py"),
            ("py/shop/web/views.py", "from .. import db as store", "py/shop/db.py"),
            ("py/shop/web/views.py", "from .forms import *", "py/shop/web/forms.py"),
            ("py/run.py", "import shop.db", "py/shop/db.py"),
            ("src/main/java/x/web/A.java", "import x.Db;", "src/main/java/x/Db.java"),
            ("src/web/a.rs", "use crate::store::Row;", "src/store/mod.rs"),
            ("a.c", "#include \"inc/io.h\"", "inc/io.h"),
            ("app/b.ts", "import express from 'express'", ""),
            ("app/b.ts", "import a from '../../outside'", ""),
        ] {
            let names = named(&[line.into()]);
            let found: String =
                names.iter().filter_map(|it| modules.resolve(importer, it)).collect();
            assert_eq!(found, expected, "{line}");
        }
    }
}
