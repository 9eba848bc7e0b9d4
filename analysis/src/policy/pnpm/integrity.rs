//! Rules about how each locked package is verified.

use assize_kernel::Severity;

use crate::{
    policy::{
        Rule,
        node::{field, section},
        report::{Input, Quoted, quoted},
    },
    syntax::{Member, Node},
};

pub(super) const MISSING: Rule = Rule {
    id: "integrity-missing",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-494",
    summary: "A remote package has no well-formed integrity hash",
    why: "Whoever serves the package can change its bytes, and no install will notice.",
    fix: "Resolve the package again with a current pnpm, or take it from a registry.",
};

pub(super) const GIT: Rule = Rule {
    id: "git-dependency",
    severity: Severity::Low,
    advisory: true,
    weakness: "CWE-829",
    summary: "A package comes from a git commit",
    why: "It has no registry's provenance or advisories, and may be built on install.",
    fix: "Depend on a published version.",
};

#[derive(PartialEq, Eq)]
enum Trust {
    /// It is hashed, or part of the project.
    Verified,
    Commit,
    Unverified,
}

/// Gives how many packages the document has.
pub(super) fn check(input: &mut Input, document: &Node) -> usize {
    let packages = section(input, document, "packages");
    for Member { key, key_span, node } in packages {
        if input.members(node, Quoted(key)).is_none() {
            continue;
        }
        let (rule, fault) = match node.get("resolution").map_or(Trust::Unverified, trust) {
            Trust::Verified => continue,
            Trust::Commit => (&GIT, "comes from a git commit"),
            Trust::Unverified => (&MISSING, "has no well-formed integrity hash"),
        };
        input.finding(rule, key_span, &[key.as_bytes()], format!("{} {fault}", quoted(key)));
    }
    packages.len()
}

fn trust(resolution: &Node) -> Trust {
    let text = |key| resolution.get(key).and_then(Node::text);
    let tarball = text("tarball").unwrap_or_default();
    let hashed = field(resolution, "integrity").map(|node| node.text().is_some_and(is_sri));
    match (text("type"), hashed) {
        (Some("directory"), _) => Trust::Verified,
        (Some("git"), _) if text("commit").is_some_and(is_commit) => Trust::Commit,
        // pnpm checks no hash of a clone.
        (Some("git"), _) => Trust::Unverified,
        (Some("variations"), _) => {
            let variants = resolution.get("variants").and_then(Node::items).unwrap_or_default();
            let verified =
                |variant: &Node| variant.get("resolution").map(trust) == Some(Trust::Verified);
            if !variants.is_empty() && variants.iter().all(verified) {
                Trust::Verified
            } else {
                Trust::Unverified
            }
        }
        (None, None | Some(true)) if archived_commit(tarball).is_some_and(is_commit) => {
            Trust::Commit
        }
        (None, None) if tarball.starts_with("file:") => Trust::Verified,
        (_, Some(true)) => Trust::Verified,
        _ => Trust::Unverified,
    }
}

/// The revision in the address of a git host's archive. Elsewhere, forty digits promise nothing.
fn archived_commit(url: &str) -> Option<&str> {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let names: Vec<_> = path.strip_prefix("https://")?.split('/').collect();
    if path.contains(['#', '\\']) {
        return None;
    }
    match (&names[..], query) {
        (["codeload.github.com", _, _, "tar.gz", revision], "") => Some(revision),
        (["github.com", _, _, "archive", file] | ["bitbucket.org", _, _, "get", file], "") => {
            file.strip_suffix(".tar.gz")
        }
        (["gitlab.com", .., "-", "archive", revision, _], "") => Some(revision),
        (["gitlab.com", .., "repository", "archive.tar.gz"], _) => {
            query.strip_prefix("sha=").or(query.strip_prefix("ref="))
        }
        _ => None,
    }
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Whether `text` is one or more Subresource Integrity hashes, each as long as its algorithm's.
fn is_sri(text: &str) -> bool {
    let is_hash = |hash: &str| {
        let (digits, padding, base64) = match hash.split_once('-') {
            Some(("sha1", base64)) => (27, "=", base64),
            Some(("sha256", base64)) => (43, "=", base64),
            Some(("sha384", base64)) => (64, "", base64),
            Some(("sha512", base64)) => (86, "==", base64),
            _ => return false,
        };
        base64.strip_suffix(padding).is_some_and(|base64| {
            base64.len() == digits
                && base64.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
        })
    };
    !text.trim().is_empty() && text.split_ascii_whitespace().all(is_hash)
}
