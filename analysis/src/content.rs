//! The kinds of content that a subject holds, each of which takes its own scanner to examine.

use std::collections::BTreeMap;

use crate::policy::file_name;

/// Any file may hold one.
pub const SECRETS: &str = "secrets";
/// The known vulnerabilities of the packages that lockfiles and manifests name.
pub const DEPENDENCIES: &str = "dependencies";
/// Those of the [`DEPENDENCIES`] that `npm audit` at the root covers.
pub const NPM_DEPENDENCIES: &str = "npm dependencies";
/// Containers, and infrastructure as code.
pub const INFRASTRUCTURE: &str = "infrastructure";
pub const WORKFLOWS: &str = "workflows";

/// Each language of source code, with the endings of its files.
const LANGUAGES: &[(&str, &[&str])] = &[
    ("C", &["c", "h"]),
    ("C#", &["cs"]),
    ("C++", &["cc", "cpp", "cxx", "hh", "hpp"]),
    ("Dart", &["dart"]),
    ("Elixir", &["ex", "exs"]),
    ("Go", &["go"]),
    ("Java", &["java"]),
    ("JavaScript", &["js", "jsx", "cjs", "mjs", "vue", "svelte"]),
    ("Kotlin", &["kt", "kts"]),
    ("Lua", &["lua"]),
    ("Objective-C", &["m", "mm"]),
    ("Perl", &["pl", "pm"]),
    ("PHP", &["php"]),
    ("PowerShell", &["ps1"]),
    ("Python", &["py", "pyw"]),
    ("Ruby", &["rb"]),
    ("Rust", &["rs"]),
    ("Scala", &["scala"]),
    ("Shell", &["sh", "bash", "zsh"]),
    ("Solidity", &["sol"]),
    ("Swift", &["swift"]),
    ("TypeScript", &["ts", "tsx", "cts", "mts"]),
];

const NPM_FILES: &[&str] = &[
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
];

const DEPENDENCY_FILES: &[&str] = &[
    "Pipfile.lock",
    "poetry.lock",
    "uv.lock",
    "pdm.lock",
    "pylock.toml",
    "pyproject.toml",
    "Cargo.lock",
    "Cargo.toml",
    "go.mod",
    "Gemfile.lock",
    "composer.lock",
    "pom.xml",
    "gradle.lockfile",
    "build.gradle",
    "build.gradle.kts",
    "packages.lock.json",
    "packages.config",
    "mix.lock",
    "pubspec.lock",
    "Package.resolved",
    "Podfile.lock",
    "conan.lock",
];

const INFRASTRUCTURE_FILES: &[&str] = &[
    "Chart.yaml",
    "kustomization.yaml",
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
    "serverless.yml",
];

/// What a file holds beside secrets, as far as its name shows: a language, or one of the other kinds.
pub fn kind_of(path: &str) -> Option<&'static str> {
    let name = file_name(path);
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_container =
        name.split('.').any(|part| ["Dockerfile", "dockerfile", "Containerfile"].contains(&part));
    let is_workflow = path.starts_with(".github/workflows/") || name.starts_with("action.");
    if is_workflow && ["yml", "yaml"].contains(&ending) {
        Some(WORKFLOWS)
    } else if NPM_FILES.contains(&name)
        || DEPENDENCY_FILES.contains(&name)
        || (name.starts_with("requirements") && ending == "txt")
    {
        Some(DEPENDENCIES)
    } else if let Some((language, _)) = LANGUAGES.iter().find(|(_, all)| all.contains(&ending)) {
        Some(language)
    } else if is_container
        || INFRASTRUCTURE_FILES.contains(&name)
        || ["tf", "bicep"].contains(&ending)
    {
        Some(INFRASTRUCTURE)
    } else {
        None
    }
}

/// Every kind, in the order in which they are shown.
pub fn kinds<'a>() -> impl Iterator<Item = &'a str> {
    let languages = LANGUAGES.iter().map(|(language, _)| *language);
    languages.chain([SECRETS, DEPENDENCIES, INFRASTRUCTURE, WORKFLOWS])
}

pub fn is_language(kind: &str) -> bool {
    LANGUAGES.iter().any(|(language, _)| *language == kind)
}

/// How many of the files are of each kind.
pub fn count<'a>(paths: impl Iterator<Item = &'a str>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for path in paths {
        // An audit reads the root's lockfile, which also covers the packages of its workspace.
        let is_audited = NPM_FILES.contains(&path) || file_name(path) == "package.json";
        let npm = is_audited.then_some(NPM_DEPENDENCIES);
        for kind in [Some(SECRETS), kind_of(path), npm].into_iter().flatten() {
            *counts.entry(kind).or_default() += 1;
        }
    }
    counts.into_iter().map(|(kind, files)| (kind.into(), files)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_name() {
        for (path, kind) in [
            ("src/main.rs", Some("Rust")),
            ("api/requirements-dev.txt", Some(DEPENDENCIES)),
            ("Dockerfile.prod", Some(INFRASTRUCTURE)),
            ("lib/dockerfile.go", Some("Go")),
            (".github/workflows/ci.yml", Some(WORKFLOWS)),
            ("README.md", None),
        ] {
            assert_eq!(kind_of(path), kind, "{path}");
        }
    }
}
