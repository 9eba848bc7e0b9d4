//! What the text of a dependency means to pnpm.

use nodejs_semver::{Range, Version};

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
    at.map_or((selector, ""), |at| (&selector[..at], &selector[at + 1..]))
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
