//! What the text of a dependency means to pnpm.

use nodejs_semver::{Range, Version};

use crate::policy::node::components;

pub(super) fn range(specifier: &str) -> Option<Range> {
    // The parser skips what it cannot read, and would find a range in `npm:a@1 || 2`.
    Range::parse(specifier).ok().filter(|_| !specifier.contains([':', '/']))
}

/// Whether `version` is outside `specifier`. Only versions and ranges can be compared.
pub(super) fn excludes(specifier: &str, version: &str) -> bool {
    Version::parse(version)
        .is_ok_and(|version| range(specifier).is_some_and(|range| !range.satisfies(&version)))
}

/// Whether a selector's range picks `specifier`. An empty one picks everything.
pub(super) fn selects(selector: &str, specifier: &str) -> bool {
    selector.is_empty()
        || selector == specifier
        || range(selector).zip(range(specifier)).is_some_and(|(one, other)| one.allows_any(&other))
}

/// Splits `name@range`. The range may be absent, and the name may begin with `@`.
pub(super) fn split(selector: &str) -> (&str, &str) {
    let at = selector.match_indices('@').map(|(at, _)| at).find(|&at| at > 0);
    match at {
        Some(at) => (&selector[..at], &selector[at + 1..]),
        None => (selector, ""),
    }
}

/// The catalog that a specifier refers to.
pub(super) fn catalog(specifier: &str) -> Option<&str> {
    specifier.strip_prefix("catalog:").map(|name| match name.trim() {
        "" => "default",
        name => name,
    })
}

/// Whether both are the same text, or spell the same revision of one git repository.
pub(super) fn same(one: &str, other: &str) -> bool {
    one == other || git(one).is_some_and(|one| Some(one) == git(other))
}

/// Host, repository and revision.
fn git(specifier: &str) -> Option<(&str, &str, &str)> {
    let hosts =
        [("github", "github.com"), ("gitlab", "gitlab.com"), ("bitbucket", "bitbucket.org")];
    let (address, revision) = specifier.split_once('#').unwrap_or((specifier, ""));
    let (host, path) = match address.split_once(':') {
        Some(("git" | "git+https" | "https", rest)) => rest.strip_prefix("//")?.split_once('/')?,
        Some((short, path)) => (hosts.iter().find(|host| host.0 == short)?.1, path),
        None if address.starts_with('.') || address.matches('/').count() != 1 => return None,
        None => ("github.com", address),
    };
    Some((host, path.strip_suffix(".git").unwrap_or(path), revision))
}

/// The package and the range that a specifier asks a registry for.
pub(super) fn in_registry<'s>(alias: &'s str, specifier: &'s str) -> Option<(&'s str, &'s str)> {
    match specifier.strip_prefix("npm:") {
        Some(rest) if range(rest).is_some() => Some((alias, rest)),
        Some(rest) => Some(split(rest)),
        None => range(specifier).map(|_| (alias, specifier)),
    }
}

/// The project and the range in what follows `workspace:`. None if that is a path.
pub(super) fn in_workspace<'s>(alias: &'s str, wanted: &'s str) -> Option<(&'s str, &'s str)> {
    if wanted.starts_with(['.', '/']) || wanted.starts_with("~/") {
        return None;
    }
    Some(wanted.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((alias, wanted)))
}

/// Whether a project of the workspace is in a range. The widest take one that has no version.
pub(super) fn admits_project(wanted: &str, version: Option<&str>) -> bool {
    let version = version.and_then(|version| Version::parse(version).ok());
    matches!(wanted, "" | "*" | "^" | "~")
        || range(wanted).is_none_or(|range| version.is_some_and(|it| range.satisfies(&it)))
}

/// The path in a locked version such as `link:a`, `file:a` or `name@file:a`.
pub(super) fn locked_path(version: &str) -> Option<&str> {
    let (protocol, path) = version.split_once(':')?;
    (matches!(protocol, "link" | "file") || protocol.ends_with("@file")).then_some(path)
}

/// Where `path` leads from `folder`, as the lockfile names a folder.
pub(super) fn join(folder: &str, path: &str) -> String {
    let joined = components(&format!("{folder}/{path}")).join("/");
    if joined.is_empty() { ".".into() } else { joined }
}
