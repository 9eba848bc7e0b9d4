//! Compares the lockfile's checksums of patches, `packageExtensions` and the pnpmfile with these.
//!
//! Before pnpm 10 they were MD5, and those are not compared.

use std::collections::HashMap;

use assize_kernel::{FileRow, limits};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::{
    drift::DRIFT,
    lockfile::Lockfile,
    settings::{Settings, boolean},
    specifier,
};
use crate::{
    policy::{
        View,
        report::{Input, quoted, unreadable},
    },
    syntax::{Member, Node, Span, Value},
};

const PNPMFILES: [&str; 2] = [".pnpmfile.mjs", ".pnpmfile.cjs"];

/// Only these files are kept when a subject is frozen, which is before any setting is read.
pub(super) fn reads(path: &str) -> bool {
    let is_patch = path.ends_with(".patch") && path.contains("patches");
    is_patch || PNPMFILES.contains(&path)
}

/// Gives how many checksums could not be compared.
pub(super) fn check(input: &mut Input, view: &View, lock: &Lockfile, settings: &Settings) -> usize {
    let mut sums = Sums { input, view, files: HashMap::new(), skipped: 0 };
    let patches = lock.root.get("patchedDependencies").and_then(Node::members);
    for patch in patches.unwrap_or_default() {
        if let Some(path) = settings.patched.get(&patch.key) {
            sums.patch(patch, &specifier::join(".", path));
        }
    }
    if let Some(locked) = lock.root.member("packageExtensionsChecksum")
        && let Some(extensions) = &settings.extensions
    {
        let mut hash = Sha256::new();
        hash_object(&mut hash, "", extensions);
        sums.compare(locked, "packageExtensions", Some(hash.finalize().into()));
    }
    if let Some(locked) = lock.root.member("pnpmfileChecksum") {
        sums.pnpmfile(locked, settings);
    }
    sums.skipped
}

type Sum = [u8; 32];

struct Sums<'a, 'i> {
    input: &'a mut Input<'i>,
    view: &'a View<'a>,
    /// Many packages may share a patch.
    files: HashMap<&'a str, Option<Sum>>,
    skipped: usize,
}

impl<'a> Sums<'a, '_> {
    fn patch(&mut self, locked: &Member, path: &str) {
        let Member { key, key_span, node } = locked;
        let recorded = node.get("hash").unwrap_or(node).text().unwrap_or_default();
        let fault = match self.view.get(path) {
            None if self.view.would_see(path) && assize_kernel::is_clean_path(path) => "is missing",
            Some(row) if reads(path) && recorded.len() == 64 => match self.file(row, key_span) {
                Some(sum) if const_hex::encode(sum) != recorded => "is not the one that is locked",
                _ => return,
            },
            _ => {
                self.skipped += 1;
                return;
            }
        };
        let message = format!("the patch {} of {} {fault}", quoted(path), quoted(key));
        self.input.finding(&DRIFT, key_span, &[b"patchedDependencies", key.as_bytes()], message);
    }

    fn pnpmfile(&mut self, locked: &Member, settings: &Settings) {
        let present: Vec<_> = PNPMFILES.iter().filter_map(|path| self.view.get(path)).collect();
        // A setting, also in .npmrc, or a plugin can bring other files into the checksum.
        let is_plain = !settings.chooses_pnpmfile && settings.config_dependencies.is_empty();
        let is_gone = || {
            self.view.manifest.get(".npmrc").is_none()
                && PNPMFILES.iter().all(|path| self.view.would_see(path))
        };
        match present[..] {
            [row] if is_plain => {
                if let Some(sum) = self.file(row, &locked.key_span) {
                    self.compare(locked, &row.path, Some(sum));
                }
            }
            [] if is_plain && is_gone() => self.compare(locked, "pnpmfile", None),
            _ => self.skipped += 1,
        }
    }

    /// `sum` is none if `what` is gone.
    fn compare(&mut self, locked: &Member, what: &str, sum: Option<Sum>) {
        let Some(recorded) = locked.node.text().and_then(|it| it.strip_prefix("sha256-")) else {
            self.skipped += 1;
            return;
        };
        if sum.is_none_or(|sum| BASE64_STANDARD.encode(sum) != recorded) {
            let key = &locked.key;
            let message = format!("the lockfile and the project differ on `{what}` in `{key}`");
            self.input.finding(
                &DRIFT,
                &locked.key_span,
                &[key.as_bytes(), what.as_bytes()],
                message,
            );
        }
    }

    /// A file that cannot be read is a gap. An assessment that an older release began has not
    /// kept these files, so a failed read must not stop the policy.
    fn file(&mut self, row: &'a FileRow, at: &Span) -> Option<Sum> {
        *self.files.entry(&row.path).or_insert_with(|| {
            let bytes = match unreadable(row, limits::POLICY_INPUT) {
                Some(cause) => Err(cause),
                None => (self.view.read)(&row.digest).map_err(|_| "it is not in the store".into()),
            };
            let gap = |cause| self.input.gap(at, format_args!("{}: {cause}", quoted(&row.path)));
            let bytes = bytes.map_err(gap).ok()?;
            // This repeats what pnpm hashes, which keeps a byte-order mark and knows no UTF-16.
            Some(Sha256::digest(String::from_utf8_lossy(&bytes).replace("\r\n", "\n")).into())
        })
    }
}

/// Feeds `hash` the value of `key` as the npm package object-hash does, which pnpm uses.
fn hash_object(hash: &mut Sha256, key: &str, node: &Node) {
    let string = |text: &str| format!("string:{}:{text}", text.encode_utf16().count());
    match &node.value {
        Value::Null => hash.update("Null"),
        Value::Bool(value) => hash.update(format!("bool:{value}")),
        Value::Number(number) => hash.update(format!("number:{number}")),
        // YAML is read as text, and this is the only boolean that an extension has.
        Value::Text(text) => match boolean(node).filter(|_| key == "optional") {
            Some(value) => hash.update(format!("bool:{value}")),
            None => hash.update(string(text)),
        },
        Value::List(items) => {
            hash.update(format!("array:{}:", items.len()));
            items.iter().for_each(|item| hash_object(hash, "", item));
        }
        Value::Map(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|member| &member.key);
            hash.update(format!("object:{}:", members.len()));
            for Member { key, node, .. } in members {
                hash.update(string(key) + ":");
                hash_object(hash, key, node);
                hash.update(",");
            }
        }
    }
}
