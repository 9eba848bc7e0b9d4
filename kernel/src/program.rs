//! What a command role runs, and what it may reach while it does.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Digest, FileRow, Role, Time, is_clean_path, is_default, is_name};

/// The files and settings of a command, beside its words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    /// Its frozen files. Each path leads from the configuration's folder, and may begin with `../`.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<FileRow>,
    /// The paths, as its commands write them, that stand for frozen files or folders.
    #[serde(skip_serializing_if = "is_default")]
    pub named: BTreeSet<String>,
    /// A command that prints the version of its tool.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Vec<String>,
    /// The names of the variables that it gets. One that ends in `*` is a prefix.
    #[serde(skip_serializing_if = "is_default")]
    pub env: Vec<String>,
    /// Places of the host, as they were written.
    #[serde(skip_serializing_if = "is_default")]
    pub read: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub write: Vec<String>,
    /// The configuration's folder, if one of those places is relative to it.
    #[serde(skip_serializing_if = "is_default")]
    pub beside: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub offline: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub unconfined: bool,
}

impl Program {
    /// How many folders its files reach above the configuration's.
    pub fn height(&self) -> usize {
        self.files.iter().map(|file| climb(&file.path).0).max().unwrap_or(0)
    }

    /// Whether a word of its commands names one of its files or places, and so nothing in the subject.
    pub fn owns(&self, word: &str) -> bool {
        let mut own = self.named.iter().chain(&self.read).chain(&self.write);
        path_in(word).is_some_and(|path| own.any(|own| own == path))
    }

    pub(crate) fn has_clean_paths(&self) -> bool {
        self.files.iter().all(|file| file.kind.is_regular() && is_clean_path(climb(&file.path).1))
    }
}

/// The path that begins with `./` or `../` in a word such as `./x` or `--option=./x`.
pub fn path_in(word: &str) -> Option<&str> {
    let value = word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |it| it.1);
    (value.starts_with("./") || value.starts_with("../")).then_some(value)
}

/// A relative path with no empty or `.` part, and with `..` only at its beginning.
pub fn tidy(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// How often a path begins with `../`, and the rest of it.
fn climb(path: &str) -> (usize, &str) {
    let rest = path.trim_start_matches("../");
    ((path.len() - rest.len()) / "../".len(), rest)
}

named! {
    /// One thing that the kernel enforced on an attempt's processes.
    #[non_exhaustive]
    pub enum Restriction {
        /// They could read and write only what they were given, and inspect no other process.
        Files = "files",
        /// They saw only the variables that they were given.
        Variables = "variables",
        /// They could open no connection.
        Network = "network",
        /// They could reach no service of the host through its Unix socket.
        Sockets = "sockets",
        /// They could signal no other process.
        Signals = "signals",
        /// None of them could outlive the attempt.
        Lifetime = "lifetime",
    }
}

/// What a runner found and enforced when it started a command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The digest of the file that the command's first word led to.
    pub executable: Option<Digest>,
    /// What the role's `version` printed, on one line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Empty if it ran unconfined.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enforced: Vec<Restriction>,
}

impl Launch {
    pub(crate) fn is_well_formed(&self) -> bool {
        self.version.as_deref().is_none_or(is_name)
    }
}

/// A program that another took the place of, while the assessment ran.
#[derive(Clone, Debug, PartialEq)]
pub struct Replaced {
    /// The role as it was until then.
    pub role: Role,
    pub actor: String,
    pub at: Time,
    pub revision: u64,
}
