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
// Without the command line, some of what only a surface uses has no user.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// Each of these imports only from those that are listed before it. See docs/architecture.md.
mod error;

mod text;

mod system;

pub mod certificate;
mod confine;
mod presets;
mod stored;

mod report;

mod handle;

mod effects;
mod roles;

mod config;

mod plan;
mod run;

mod audit;

mod ops;

#[cfg(feature = "http-client")]
mod client;
#[cfg(feature = "server")]
mod http;
#[cfg(feature = "mcp")]
mod mcp;

#[cfg(feature = "server")]
mod web;

#[cfg(feature = "server")]
mod serve;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

/// Task leases and trust: what an agent may do, decided just before each effect.
///
/// An effect that goes around the guard, the gateway and the broker is not protected.
pub mod authority {
    pub use assize_governance::{
        lease::{Code, Delta, Request, Ruling},
        trust::{Light, Observation},
    };

    #[cfg(feature = "http-client")]
    pub use crate::effects::{Broker, Executed};
    pub use crate::{
        effects::{Checked, Derive, Fact, Lease, LeaseEntry, LoggedDecision, Pending, Receipt},
        ops::{
            agents::register::Registration,
            leases::list::{LeaseQuery, Leases, ListedLease},
        },
        report::view::{Agent, Intent, Signal},
    };
}

/// The worker protocol: what a worker is given, and what it gives back.
pub mod worker {
    #[cfg(feature = "http-client")]
    pub use crate::client::{Client, Work};
    pub use crate::roles::worker::{Anchor, Candidate, Contract, Task};
}

/// The sizes past which a worker's input is refused.
pub mod limits {
    pub use assize_kernel::limits::{CONTRIBUTION, RECORD, REPORT};
}

pub use assize_governance::token::Permission;
pub use assize_kernel::{
    AttemptState, Cause, CoverageStatus, FindingState, Missing, Mode, Partial, ReportKind,
    Restriction, Severity, Stage, Status, Verdict, Waiver, model::Sensitivity,
};
pub use assize_recovery::{NotAKey, PublicKey, SigningKey};
pub use audit::Allowance;
pub use config::Config;
pub use error::{Error, ErrorCode, Result};
pub use handle::{Assize, Guard, Location, Notice, new_signing_key};
/// The type of every time in this API.
#[doc(no_inline)]
pub use jiff::Timestamp;
pub use ops::{
    assessments::{
        decide_risk::Decision,
        history::{History, Milestone, MilestoneKind},
        list::Query,
        resume::Resume,
    },
    attempts::claim::Claim,
    audit::verify::Verify,
    catalog::{Catalog, Choice, Policy, Rule, catalog},
    repositories::{register::RepositorySettings, waivers::WaiverQuery},
};
pub use plan::{Baseline, Expected, Profile, Start};
pub use report::{
    export::{Export, Format},
    view::{
        AlsoFound, Approval, Assessment, Attempt, Awaited, Backup, Budget, Check, Checkpoint,
        Coverage, Decided, Diff, Egress, Entry, Exception, Excerpt, Fault, Finding, FindingFilter,
        FirstSeen, FlowStep, Gate, Imported, Launch, Listed, ListedWaiver, Listing, Migration,
        MigrationPlan, Point, Preflight, Problem, ProblemKind, Program, Pruned, Rebuilt, Recipient,
        Repository, Rerun, RerunResult, Restored, Role, Scope, SentFile, Standing, StoreStatus,
        Subject, Tally, Token, Unexamined, Units, Update, Usage, Verification, Withdrawal,
    },
};
pub use roles::outside::Receipt;
pub use run::{Hosting, Run};
#[cfg(feature = "server")]
pub use serve::Server;
pub use system::{
    SIGNING_KEY_VARIABLE,
    patience::{DEFAULT_PATIENCE, outwait},
};
// The manual knows `Escaped` as `Plain`.
pub use text::{Escaped as Plain, Expiry};
