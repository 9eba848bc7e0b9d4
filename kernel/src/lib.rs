//! The state machine of an assessment. It has no I/O, clock, randomness, async or SQL.

#[macro_use]
mod named;

mod digest;
pub mod limits;
mod manifest;
mod severity;

pub use digest::{Digest, Frame, NotADigest};
pub use manifest::{FileKind, FileRow, Manifest, is_clean_path, path_bytes, path_text};
pub use named::UnknownName;
pub use severity::Severity;
