//! The sizes past which input is refused, or becomes a gap.

const MIB: usize = 1 << 20;

/// Files in a subject.
pub const FILES: usize = 1_000_000;
/// Bytes of one file that must be kept.
pub const KEPT_FILE: usize = 512 * MIB;
/// Bytes of one file that a policy reads.
pub const POLICY_INPUT: usize = 64 * MIB;
/// Bytes of a scanner's report.
pub const REPORT: usize = 256 * MIB;
/// Files of all the programs of one configuration.
pub const PROGRAM_FILES: usize = 10_000;
/// Bytes of those files.
pub const PROGRAM_BYTES: usize = 256 * MIB;
/// Bytes of a worker's contribution.
pub const CONTRIBUTION: usize = 16 * MIB;
/// Bytes of one record.
pub const RECORD: usize = MIB;
/// Findings in one assessment.
pub const FINDINGS: usize = 100_000;
/// Depth of JSON and YAML.
pub const NESTING: usize = 128;
/// Keys and values of a JSON or YAML file. A contribution's fields take four bytes or more for each.
pub const NODES: usize = CONTRIBUTION / 4;
/// Punctuation marks of one YAML scalar or bracketed collection, which the parser may hold whole.
pub const YAML_LOOKAHEAD: usize = 1_000_000;
/// Nodes that YAML aliases may add to a file.
pub const ALIAS_NODES: usize = 100_000;
/// Bytes of a name that a worker puts in the journal: an id, weakness, control or condition.
pub const NAME: usize = 200;
/// Calls of a model in one attempt, with its retries.
pub const CALLS: usize = 256;
/// Files of which an attempt's tools may show something.
pub const SLICE_REQUESTS: usize = 10_000;
/// Bytes of a reason that a person gives.
pub const REASON: usize = 4096;
