//! Security assessments that survive any crash, with a verdict that anyone can recompute.
//!
//! [`Assize`] does all that the `assize` command does. It needs a tokio runtime with its I/O and
//! time drivers, and it never touches the terminal.
//!
//! ```
//! use assize::{Assize, Run, Start, Verdict};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let (store, repository) = (scratch.path().join("store"), scratch.path().join("repository"));
//! # std::fs::create_dir(&repository)?;
//! std::fs::write(repository.join("package.json"), r#"{"scripts": {"install": "./get.sh"}}"#)?;
//!
//! let assize = Assize::open(store).await?;
//! let assessment = assize.assess(Start::new(repository), Run::default()).await?;
//! assert_eq!(assessment.verdict, Some(Verdict::Failed));
//!
//! let findings = assize.findings(&assessment.id).await?;
//! assert_eq!(findings[0].rule.as_deref(), Some("install-script"));
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

pub mod authority;
mod catalog;
pub mod certificate;
mod config;
mod deep;
mod error;
mod export;
mod http;
mod mcp;
mod notice;
mod outlines;
mod page;
#[doc(hidden)]
pub mod parse;
mod patience;
mod plain;
mod planning;
mod presets;
mod prose;
mod redact;
mod remote;
mod runner;
mod schema;
mod server;
mod service;
mod view;
pub mod worker;

/// The sizes past which a worker's input is refused.
pub mod limits {
    pub use assize_kernel::limits::{CONTRIBUTION, RECORD, REPORT};
}

pub use assize_governance::token::Permission;
pub use assize_kernel::model::Sensitivity;
pub use assize_kernel::{
    AttemptState, Cause, CoverageStatus, FindingState, Missing, Mode, ReportKind, Severity, Stage,
    Status, Verdict, Waiver,
};
pub use assize_recovery::{NotAKey, PublicKey, SigningKey};
pub use catalog::{Catalog, Choice, Policy, Rule, catalog};
pub use config::Config;
pub use error::{Error, ErrorCode, Result};
pub use export::{Export, Format};
/// The type of every time in this API.
#[doc(no_inline)]
pub use jiff::Timestamp;
pub use notice::Notice;
pub use patience::{DEFAULT_PATIENCE, outwait};
pub use plain::Plain;
pub use remote::Hosting;
pub use runner::Run;
pub use server::Server;
pub use service::{
    Assize, Baseline, Claim, Decision, Expected, Expiry, FindingFilter, Guard, Location, Profile,
    Query, Receipt, Repository, Resume, Start, Token, Verify, new_signing_key,
};
pub use view::{
    AlsoFound, Approval, Assessment, Attempt, Backup, Budget, Check, Checkpoint, Coverage, Diff,
    Egress, Entry, Exception, Excerpt, Fault, Finding, FlowStep, Gate, Imported, Listed, Listing,
    Migration, MigrationPlan, Preflight, Pruned, Rebuilt, Recipient, Restored, Role, SentFile,
    StoreStatus, Subject, Tally, Unexamined, Usage, Verification,
};

/// The variable from which the command takes a token. Local roles never inherit it.
const TOKEN_VARIABLE: &str = "ASSIZE_TOKEN";

/// The variable that names the server of a remote worker's commands.
const SERVER_VARIABLE: &str = "ASSIZE_SERVER";

/// The variable from which the command takes its patience. Command roles get their runner's.
const PATIENCE_VARIABLE: &str = "ASSIZE_PATIENCE";

/// The variable from which the command takes a signing key. Command roles never inherit it.
pub const SIGNING_KEY_VARIABLE: &str = "ASSIZE_SIGNING_KEY";
