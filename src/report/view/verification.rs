//! What an audit found.

use assize_recovery::{self as recovery, Audit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Program;
use crate::{PublicKey, Verdict};

/// The result of audit replay.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Verification {
    /// Whether no fault was found.
    pub valid: bool,
    /// Whether a checkpoint vouches for the journal. A chain alone cannot show a cut tail.
    pub anchored: bool,
    /// The assessment, if one was verified alone.
    pub id: Option<String>,
    /// Its verdict as replay gives it. `None` if it is unsealed or has a fault.
    pub verdict: Option<Verdict>,
    /// Who signed the bundle, or else the checkpoint.
    #[schemars(with = "Option<String>")]
    pub signer: Option<PublicKey>,
    /// Whether every signer is one of the keys that the caller gave.
    pub signer_checked: bool,
    /// How many streams were replayed.
    pub streams: u64,
    /// How many entries were found sound.
    pub entries: u64,
    /// What each command role ran, if one assessment was verified and its journal is sound.
    pub programs: Vec<Program>,
    /// Whether its plan was held to a configuration.
    pub config_checked: bool,
    /// The policies that it left out, where only the subject's files could show that to be right.
    pub left_out_on_trust: Vec<String>,
    /// One for each role that contributed, if a rerun was asked for.
    pub reruns: Vec<Rerun>,
    /// All that is wrong. A stream's replay ends at its first fault.
    pub faults: Vec<Fault>,
}

/// What came of running a role again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rerun {
    /// The role's id.
    pub role: String,
    /// How it compares with the journal.
    pub result: RerunResult,
    /// What differs, or why it was not run.
    pub reason: Option<String>,
}

assize_kernel::named! {
    /// How a role's second run compares with its first.
    #[non_exhaustive]
    pub enum RerunResult {
        /// It gave the same findings, proofs and gaps.
        Reproduced = "REPRODUCED",
        /// It gave others, or failed. That is a fault.
        Differs = "DIFFERS",
        /// What it contributed is taken on trust.
        NotRerun = "NOT_RERUN",
    }
}

/// Something that an audit found wrong.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fault {
    /// `None` for a fault of the store or bundle as a whole.
    pub stream: Option<String>,
    /// The entry at which it shows.
    pub revision: Option<u64>,
    /// What is wrong.
    pub message: String,
}

impl Fault {
    pub(crate) fn new(recovery::Fault { stream, revision, message, .. }: recovery::Fault) -> Self {
        Self { stream, revision, message }
    }
}

impl Verification {
    pub(crate) fn add_fault(&mut self, message: String) {
        self.valid = false;
        self.faults.push(Fault { stream: None, revision: None, message });
    }

    pub(crate) fn new(audit: Audit) -> Self {
        Self {
            valid: audit.faults.is_empty(),
            anchored: false,
            id: None,
            verdict: None,
            signer: None,
            signer_checked: false,
            streams: audit.streams,
            entries: audit.entries,
            programs: vec![],
            config_checked: false,
            left_out_on_trust: vec![],
            reruns: vec![],
            faults: audit.faults.into_iter().map(Fault::new).collect(),
        }
    }
}
