//! The command line.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use assize::{FindingState, Severity, Status, Timestamp};
use clap::{Args, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::values;

const EXIT_CODES: &str = "\
Exit codes:
  0  SATISFIED, verified, or done
  1  FAILED, or verification found a fault
  2  Refused, or an error
  3  INDETERMINATE
  4  The run ended unsealed: blocked, canceled, stopped or taken over

An ID may be a unique prefix, or `latest`.";

/// Security assessments that survive any crash, with a verdict that anyone can recompute.
#[derive(Parser)]
#[command(name = "assize", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    /// The store's folder [default: `assize` in your data folder]
    #[arg(
        long,
        global = true,
        env = "ASSIZE_STORE",
        value_name = "DIR",
        help_heading = "Global options"
    )]
    pub(crate) store: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,
    /// What to log to standard error: off, error, warn, info or debug
    #[arg(
        long,
        global = true,
        env = "ASSIZE_LOG",
        default_value = "warn",
        value_name = "LEVEL",
        help_heading = "Global options"
    )]
    pub(crate) log: LevelFilter,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Freeze a repository, run its checks and seal a verdict
    Assess {
        #[command(flatten)]
        start: StartArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Freeze a repository and begin its assessment, running nothing yet
    Start(StartArgs),
    /// Run an assessment's local roles, and wait for its outside ones
    Run {
        id: String,
        #[command(flatten)]
        run: RunArgs,
    },
    /// List assessments, newest first
    List(ListArgs),
    /// Show where an assessment stands
    Status {
        id: String,
        /// Show it as it was at this revision
        #[arg(long, value_name = "REVISION")]
        at: Option<u64>,
    },
    /// Show an assessment's findings
    Findings(FindingsArgs),
    /// Show an assessment's journal
    Log { id: String },
    /// List the built-in policies and their rules
    Catalog,
    /// Replay the journal, and derive every conclusion again
    Verify(VerifyArgs),
}

#[derive(Args)]
pub(crate) struct StartArgs {
    /// A folder or a repository
    #[arg(default_value = ".")]
    pub(crate) path: PathBuf,
    /// Run this policy; may be repeated [default: all that apply]
    #[arg(long = "policy", value_name = "ID")]
    pub(crate) policies: Vec<String>,
    /// Show policies only this file or folder of the subject; may be repeated
    #[arg(long = "target", value_name = "PATH")]
    pub(crate) targets: Vec<PathBuf>,
    /// Assess this commit, and not the files on disk
    #[arg(long, value_name = "REV")]
    pub(crate) commit: Option<String>,
    /// Label the assessment; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = values::pair)]
    pub(crate) labels: Vec<(String, String)>,
    /// An idempotency key: repeated with it, the command continues the same assessment
    #[arg(long, value_parser = values::key)]
    pub(crate) key: Option<String>,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// How many roles may run at once [default: the number of cores, and at least 4]
    #[arg(long, short, value_name = "N")]
    pub(crate) jobs: Option<NonZeroUsize>,
    /// Stop, resumably, after a time such as 90m, or at an instant such as 2027-01-31T06:00:00Z
    #[arg(long, value_name = "TIME", value_parser = values::deadline)]
    pub(crate) deadline: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Only those with this label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = values::pair)]
    pub(crate) labels: Vec<(String, String)>,
    /// Only those of the commit whose id begins so
    #[arg(long, value_name = "ID")]
    pub(crate) commit: Option<String>,
    /// Only those that are running, blocked, sealed or canceled
    #[arg(long)]
    pub(crate) state: Option<Status>,
    /// Only those created on or after this date (UTC) or instant
    #[arg(long, value_name = "TIME", value_parser = values::from_time)]
    pub(crate) since: Option<Timestamp>,
    /// Only those created by the end of this date (UTC), or before this instant
    #[arg(long, value_name = "TIME", value_parser = values::until_time)]
    pub(crate) until: Option<Timestamp>,
    /// Continue from the page that gave this cursor
    #[arg(long)]
    pub(crate) cursor: Option<String>,
    /// How many to list [default: 50]
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
}

#[derive(Args)]
pub(crate) struct FindingsArgs {
    pub(crate) id: String,
    /// Only those that block
    #[arg(long)]
    pub(crate) blocking: bool,
    /// Only those of this severity or a higher one
    #[arg(long)]
    pub(crate) severity: Option<Severity>,
    /// Only those that are validated, rejected, unresolved or pending
    #[arg(long)]
    pub(crate) state: Option<FindingState>,
    /// Only those of this rule
    #[arg(long)]
    pub(crate) rule: Option<String>,
    /// Only those of this policy or role
    #[arg(long, value_name = "ID")]
    pub(crate) policy: Option<String>,
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// One assessment [default: the whole store]
    pub(crate) id: Option<String>,
}
