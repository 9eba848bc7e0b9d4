//! What a result's words say of its identity, less all that a scanner varies between runs.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// Words in the id, name or tags of a rule, or in a tool's name, whose results may hold a secret.
const SECRET_WORDS: &str = "secret password passwd credential token apikey \
    -key _key jwt leak trufflehog cwe-259 cwe-321 cwe-798";
/// Phrases that have one of those words, and mean no secret.
const HARMLESS_PHRASES: &str = "csrf-token csrf_token csrftoken tokeniz memory-leak resource-leak \
    foreign-key primary-key duplicate-key dupe-key jsx-key -keyword _keyword";

/// The id of an advisory: `GHSA-…`, `CVE-…`, or another database's name, a year and a number.
static ADVISORY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:GHSA(?:-\w{4}){3}|(?:CVE|DSA|DLA|USN)(?:-\d+)+|[A-Z][A-Z0-9]+-20\d\d[-:]\d+)")
});
/// How Trivy, Grype and osv-scanner name a vulnerable package.
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[Pp]ackage(?:: | ')(@?[^\s'@,]+)"));

fn pattern(text: &str) -> Regex {
    #[expect(clippy::expect_used, reason = "the patterns are constants, and are tested")]
    RegexBuilder::new(text).unicode(false).build().expect("a valid pattern")
}

pub fn speaks_of_secrets(text: &str) -> bool {
    let mut text = text.to_ascii_lowercase();
    for phrase in HARMLESS_PHRASES.split(' ') {
        text = text.replace(phrase, " ");
    }
    SECRET_WORDS.split(' ').any(|word| text.contains(word))
}

pub(super) fn advisories(text: &str) -> impl Iterator<Item = &str> {
    ADVISORY.find_iter(text.as_bytes()).filter_map(|found| text.get(found.range()))
}

/// The package that a message about an advisory names. The rest of such a message changes as the
/// advisory gains a fix or an alias.
pub(super) fn package(message: &str) -> Option<&str> {
    message.get(PACKAGE.captures(message.as_bytes())?.get(1)?.range())
}

/// A message without absolute paths, images' tags, and numbers other than those of ids such as
/// `CVE-2021-23337`.
pub(super) fn lasting(message: &str) -> String {
    let is_absolute = |word: &str| {
        let word = word.trim_start_matches(['\'', '"', '`', '(', '[']);
        word.starts_with('/') || word.contains(":/") || word.contains(":\\")
    };
    let is_id =
        |word: &str| word.as_bytes().windows(2).any(|w| w[0].is_ascii_uppercase() && w[1] == b'-');
    let mut lasting = String::new();
    let mut previous = "";
    for word in message.split_whitespace() {
        if word.contains("http://") || word.contains("https://") {
            // A link's last part may be all that names an advisory.
            let mut parts = word.split(['?', '#']).next().unwrap_or_default().rsplit('/');
            lasting.extend(parts.find(|part| part.contains(char::is_alphanumeric)));
        } else if is_id(word) && !is_absolute(word) {
            lasting.push_str(word);
        } else if !is_absolute(word) {
            let letters = without_tag(word, previous).chars();
            lasting.extend(letters.filter(|letter| !letter.is_ascii_digit()));
        }
        previous = word;
    }
    lasting
}

/// The name of an image that is written as `name:tag` or `name@sha256:…`. Any other word as it is.
fn without_tag<'a>(word: &'a str, previous: &str) -> &'a str {
    let undigested = word.split("@sha256:").next().unwrap_or(word);
    // A colon before a slash is a registry's port.
    let tagged = undigested.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let Some((name, tag)) = tagged else { return undigested };
    let is_image = name.contains('/')
        || previous.trim_end_matches(':').eq_ignore_ascii_case("image")
        || tag.starts_with("latest")
        || tag.contains(char::is_numeric);
    if is_image && !tag.is_empty() { name } else { undigested }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_tag_does_not_last() {
        for [one, other] in [
            ["found in image shop:main", "found in image shop:topic"],
            ["found in shop:3fa9c1e", "found in shop:latest"],
            ["host:5000/team/shop:main has it", "host:5000/team/shop@sha256:ab12 has it"],
        ] {
            assert_eq!(lasting(one), lasting(other));
        }
        assert_ne!(lasting("found in image shop:1"), lasting("found in image cart:1"));
        assert_ne!(lasting("grants contents:read"), lasting("grants contents:write"));
    }

    #[test]
    fn advisories_and_packages_are_found() {
        let text = "CVE-2021-1-lodash, GHSA-aaaa-b2bb-cccc, PYSEC-2024-7, CWE-79 and SHA-256";
        let ids: Vec<_> = advisories(text).collect();
        assert_eq!(ids, ["CVE-2021-1", "GHSA-aaaa-b2bb-cccc", "PYSEC-2024-7"]);
        for (message, name) in [
            ("Package: zlib\nInstalled Version: 1.2", Some("zlib")),
            ("in npm package: @a/b, version 1 was found", Some("@a/b")),
            ("Package '@a/b@1.0.0' is vulnerable", Some("@a/b")),
            ("the package is old", None),
        ] {
            assert_eq!(package(message), name);
        }
    }
}
