//! What a check found. Each result stands apart, and so does each thing that is not claimed.

use std::{collections::BTreeMap, fmt};

use assize_kernel::named;
use serde::Serialize;
use serde_json::Value;

named! {
    /// The kind of an [`Issue`].
    #[non_exhaustive]
    #[allow(missing_docs, reason = "the manual has them as a table")]
    pub enum Code {
        InvalidJson = "INVALID_JSON",
        DuplicateKey = "DUPLICATE_KEY",
        UnsafeNumber = "UNSAFE_NUMBER",
        TooLarge = "TOO_LARGE",
        TooDeep = "TOO_DEEP",
        TooManyItems = "TOO_MANY_ITEMS",
        TooManySteps = "TOO_MANY_STEPS",
        TooManyNodes = "TOO_MANY_NODES",
        TooManyEdges = "TOO_MANY_EDGES",
        UnknownBundleType = "UNKNOWN_BUNDLE_TYPE",
        UnknownVersion = "UNKNOWN_VERSION",
        UnknownProfile = "UNKNOWN_PROFILE",
        UnknownSchema = "UNKNOWN_SCHEMA",
        UnknownProtectedSet = "UNKNOWN_PROTECTED_SET",
        UnknownMember = "UNKNOWN_MEMBER",
        MissingMember = "MISSING_MEMBER",
        InvalidValue = "INVALID_VALUE",
        InvalidUuid = "INVALID_UUID",
        InvalidParentIds = "INVALID_PARENT_IDS",
        InvalidStateHash = "INVALID_STATE_HASH",
        InvalidTimestamp = "INVALID_TIMESTAMP",
        DuplicateStepId = "DUPLICATE_STEP_ID",
        MissingParent = "MISSING_PARENT",
        DuplicateParent = "DUPLICATE_PARENT",
        SelfParent = "SELF_PARENT",
        FutureParent = "FUTURE_PARENT",
        TimestampInversion = "TIMESTAMP_INVERSION",
        CausalCycle = "CAUSAL_CYCLE",
        UnknownNode = "UNKNOWN_NODE",
        IllegalExecutedEdge = "ILLEGAL_EXECUTED_EDGE",
        UnresolvableContractionCycle = "UNRESOLVABLE_CONTRACTION_CYCLE",
        TerminalPathMismatch = "TERMINAL_PATH_MISMATCH",
        TerminalPathUnknown = "TERMINAL_PATH_UNKNOWN",
        CertificateHashMismatch = "CERTIFICATE_HASH_MISMATCH",
        OpeningMismatch = "OPENING_MISMATCH",
        OpeningsUnusable = "OPENINGS_UNUSABLE",
    }
}

impl Code {
    /// Whether it says that something is past a limit.
    pub fn is_limit(self) -> bool {
        (Self::TooLarge..=Self::TooManyEdges).contains(&self)
    }
}

/// One thing that is wrong. Its text may quote the document.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Issue {
    /// Its kind.
    pub code: Code,
    /// Where, as a JSON pointer.
    pub path: String,
    /// What, for people.
    pub message: String,
}

impl Issue {
    pub(super) fn new(code: Code, path: impl ToString, message: impl ToString) -> Self {
        Self { code, path: path.to_string(), message: message.to_string() }
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = if self.path.is_empty() { "" } else { " at " };
        write!(f, "{}{at}{}: {}", self.code, self.path, self.message)
    }
}

/// A key, as a part of a JSON pointer.
pub(super) fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

named! {
    /// The result of one check.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Outcome {
        /// It found nothing wrong.
        Valid = "valid",
        /// It found an issue.
        Invalid = "invalid",
        /// It does not apply, or an earlier check stopped it.
        #[default]
        NotPerformed = "not-performed",
        /// There is no topology.
        NotSupplied = "not-supplied",
        /// A certificate says nothing of it.
        NotClaimed = "not-claimed",
    }
}

named! {
    /// What openings show of a certificate.
    #[non_exhaustive]
    pub enum Disclosure {
        /// It is intact, and nothing was opened.
        Authentic = "AUTHENTIC",
        /// It is intact, and each opening matches its commitment.
        Verified = "VERIFIED",
        /// It is intact, and the openings are malformed or another certificate's.
        Unverifiable = "UNVERIFIABLE",
        /// It has an issue, or an opening does not match.
        Invalid = "INVALID",
    }
}

/// The result of each check.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Checks {
    /// It is within every limit.
    pub resource_safety: Outcome,
    /// It has one RFC 8785 form, which loses nothing.
    pub canonical_form: Outcome,
    /// It has the members and constants of its version, and no others.
    pub schema: Outcome,
    /// Each parent is an earlier step.
    pub causality: Outcome,
    /// The topology allows each edge, and gives the terminal path.
    pub topology: Outcome,
    /// Its hash is that of its content.
    pub integrity: Outcome,
}

/// What even a valid certificate does not show.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct NotClaimed {
    /// That a state hash is the hash of any state.
    pub state_hash_verification: Outcome,
    /// Who made it. Anyone can seal one.
    pub producer_authentication: Outcome,
    /// That it has every step that ran.
    pub completeness: Outcome,
}

/// What a check of a bundle or a certificate found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether there is no issue.
    pub valid: bool,
    /// What is wrong.
    pub issues: Vec<Issue>,
    /// What is odd, and allowed.
    pub warnings: Vec<Issue>,
    /// The result of each check.
    pub checks: Checks,
    /// What was not checked, and cannot be.
    pub not_claimed: NotClaimed,
    /// `None` for a bundle.
    pub disclosure: Option<Disclosure>,
    /// The values whose openings match, by their place in the certificate.
    pub disclosed: BTreeMap<String, Value>,
}

impl Report {
    pub(super) fn new() -> Self {
        let not_claimed = NotClaimed {
            state_hash_verification: Outcome::NotPerformed,
            producer_authentication: Outcome::NotPerformed,
            completeness: Outcome::NotClaimed,
        };
        let (issues, warnings, checks, disclosed) = Default::default();
        Self { valid: true, issues, warnings, checks, not_claimed, disclosure: None, disclosed }
    }

    /// Takes one check's issues, and gives its outcome.
    pub(super) fn add(&mut self, issues: impl IntoIterator<Item = Issue>) -> Outcome {
        let before = self.issues.len();
        self.issues.extend(issues);
        self.valid = self.issues.is_empty();
        if self.issues.len() == before { Outcome::Valid } else { Outcome::Invalid }
    }

    /// Takes the issue that stopped a document from being read.
    pub(super) fn unread(mut self, issue: Issue) -> Self {
        let is_limit = issue.code.is_limit();
        let outcome = self.add([issue]);
        if is_limit {
            self.checks.resource_safety = outcome;
        } else {
            self.checks.canonical_form = outcome;
        }
        self
    }
}
