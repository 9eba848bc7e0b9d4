//! The command line.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use assize::{FindingState, Guard, Severity, Status, Timestamp, parse};
use clap::{Args, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::{
    access::{RepoCommand, TokenCommand},
    audit::{ExportArgs, KeyCommand, VerifyArgs},
    serve::{ServeArgs, WorkerArgs},
    store::StoreCommand,
    values,
};

const EXIT_CODES: &str = "\
Exit codes:
  0  SATISFIED, verified, or done
  1  FAILED, or verification found a fault
  2  Refused, or an error
  3  INDETERMINATE
  4  The run ended unsealed: blocked, canceled, stopped or taken over

An assessment's ID may be a unique prefix, or `latest`.";

/// Security assessments that survive any crash, with a verdict that anyone can recompute.
#[derive(Parser)]
#[command(name = "assize", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    /// The store's folder, or a postgres:// URL [default: `assize` in your data folder]
    #[arg(
        long,
        global = true,
        env = "ASSIZE_STORE",
        hide_env_values = true,
        value_name = "DIR|URL",
        help_heading = "Global options"
    )]
    pub(crate) store: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,
    /// Act as this token, with only its permissions
    #[arg(
        long,
        global = true,
        env = "ASSIZE_TOKEN",
        hide_env_values = true,
        help_heading = "Global options"
    )]
    pub(crate) token: Option<String>,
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
    /// Say what a start would run, or why it cannot, and store nothing
    Preflight(StartArgs),
    /// Run an assessment's local roles, and wait for its outside ones
    Run {
        /// The assessment's id, a prefix of it, or `latest`
        id: String,
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        guard: GuardArgs,
    },
    /// Reopen the roles that failed or were interrupted, and run
    Resume(ResumeArgs),
    /// Stop an assessment for good, keeping its partial evidence
    Cancel {
        /// The assessment's id, a prefix of it, or `latest`
        id: String,
        /// Why, for the journal
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        guard: GuardArgs,
    },
    /// Do a role's work from any program
    Attempt {
        /// Go through `assize serve` at this address, and not to a store
        #[arg(long, global = true, env = "ASSIZE_SERVER", value_name = "URL")]
        server: Option<String>,
        #[command(subcommand)]
        command: AttemptCommand,
    },
    /// List assessments, newest first
    List(ListArgs),
    /// Show where an assessment stands
    Status {
        /// The assessment's id, a prefix of it, or `latest`
        id: String,
        /// Show it as it was at this revision
        #[arg(long, value_name = "REVISION")]
        at: Option<u64>,
    },
    /// Show an assessment's findings
    Findings(FindingsArgs),
    /// Show the findings that are new, fixed and unchanged between two assessments
    Diff {
        /// The earlier assessment
        old: String,
        /// The later one
        new: String,
    },
    /// Decide a finding that waits in a risk review
    #[command(subcommand)]
    Risk(crate::gate::RiskCommand),
    /// Write a commented assize.toml that lists the policies that apply
    Init {
        /// The folder to write it for, and into
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// Show an assessment's journal
    Log {
        /// The assessment's id, a prefix of it, or `latest`
        id: String,
        /// Go on printing entries until the assessment is sealed or canceled
        #[arg(long, short)]
        follow: bool,
    },
    /// List the built-in policies and their rules
    Catalog,
    /// Replay the journal, and derive every conclusion again
    Verify(VerifyArgs),
    /// Write a sealed assessment for other people and tools
    Export(ExportArgs),
    /// Sign the head of every stream, to keep elsewhere
    Checkpoint {
        /// The file to write
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// The key that signs checkpoints and exports
    #[command(subcommand)]
    Key(KeyCommand),
    /// Migrate, back up, restore, copy, import, rebuild and prune
    #[command(subcommand)]
    Store(StoreCommand),
    /// Register the repositories that a server offers
    #[command(subcommand)]
    Repo(RepoCommand),
    /// Make and revoke the tokens that a server asks for
    #[command(subcommand)]
    Token(TokenCommand),
    /// Run assessments, and serve the HTTP API, MCP and the workbench
    Serve(ServeArgs),
    /// Serve the MCP tools on standard input and output
    Mcp,
    /// Run a role's command on this host, for a server on another
    Worker(WorkerArgs),
    /// Bound what an agent may do for one task
    #[command(subcommand)]
    Lease(crate::lease::LeaseCommand),
    /// Stand before an MCP server, and judge each call of a tool under a lease
    Gateway {
        /// The lease's id
        #[arg(long, env = "ASSIZE_LEASE", value_name = "ID")]
        lease: String,
        /// The server's program and its arguments
        #[arg(last = true, required = true)]
        upstream: Vec<String>,
    },
    /// Register agents, decide their requests and keep their scores
    #[command(subcommand)]
    Agent(crate::agent::AgentCommand),
    /// Seal and verify execution certificates, with no store
    #[command(subcommand)]
    Cert(crate::cert::CertCommand),
    /// Print a shell's completions, such as for `source <(assize completions bash)`
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(crate) struct StartArgs {
    /// A folder or a repository
    #[arg(default_value = ".")]
    pub(crate) path: PathBuf,
    /// The configuration to use. A subject's own is never read unless it is named here
    #[arg(long, env = "ASSIZE_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Run this policy; may be repeated [default: all that apply]
    #[arg(long = "policy", value_name = "ID")]
    pub(crate) policies: Vec<String>,
    /// Show policies only this file or folder of the subject; may be repeated
    #[arg(long = "target", value_name = "PATH")]
    pub(crate) targets: Vec<PathBuf>,
    /// Assess this commit, and not the files on disk
    #[arg(long, value_name = "REV")]
    pub(crate) commit: Option<String>,
    /// Read a scanner's report, of the kind npm-audit, gitleaks or sarif; may be repeated
    #[arg(long = "report", value_name = "KIND=FILE", value_parser = values::report)]
    pub(crate) reports: Vec<(assize::ReportKind, PathBuf)>,
    #[command(flatten)]
    pub(crate) gate: crate::gate::GateArgs,
    /// Label the assessment; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse::pair)]
    pub(crate) labels: Vec<(String, String)>,
    /// An idempotency key: repeated with it, the command continues the same assessment
    #[arg(long, value_parser = values::key)]
    pub(crate) key: Option<String>,
}

#[derive(Args, Default)]
pub(crate) struct RunArgs {
    /// How many roles may run at once [default: the number of cores, and at least 4]
    #[arg(long, short, value_name = "N")]
    pub(crate) jobs: Option<NonZeroUsize>,
    /// Stop, resumably, after a time such as 90m, or at an instant such as 2027-01-31T06:00:00Z
    #[arg(long, value_name = "TIME", value_parser = values::deadline)]
    pub(crate) deadline: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct KeyArg {
    /// An idempotency key: repeated with it, the command applies once
    #[arg(long, value_parser = values::key)]
    pub(crate) key: Option<String>,
}

#[derive(Args)]
pub(crate) struct GuardArgs {
    #[command(flatten)]
    key: KeyArg,
    /// Refuse unless the assessment is at this revision
    #[arg(long, value_name = "N")]
    expect_revision: Option<u64>,
}

impl From<GuardArgs> for Guard {
    fn from(args: GuardArgs) -> Self {
        let mut guard = Self::default();
        (guard.key, guard.expect_revision) = (args.key.key, args.expect_revision);
        guard
    }
}

#[derive(Args)]
pub(crate) struct ResumeArgs {
    /// The assessment's id, a prefix of it, or `latest`
    pub(crate) id: String,
    /// Take over from a live or stalled runner too, and fail every running attempt
    #[arg(long)]
    pub(crate) force: bool,
    /// Reopen the roles, but run nothing
    #[arg(long)]
    pub(crate) no_run: bool,
    /// Give up this role, and those after it, as a gap; may be repeated
    #[arg(long, value_name = "ROLE")]
    pub(crate) skip: Vec<String>,
    /// Give a role a new timeout, such as scan=4h; may be repeated
    #[arg(long = "timeout", value_name = "ROLE=TIME", value_parser = values::timeout)]
    pub(crate) timeouts: Vec<(String, Duration)>,
    /// Add to a deep assessment's budget
    #[arg(long, value_name = "N")]
    pub(crate) add_tokens: Option<u64>,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT")]
    pub(crate) reason: Option<String>,
    #[command(flatten)]
    pub(crate) run: RunArgs,
    #[command(flatten)]
    pub(crate) guard: GuardArgs,
}

#[derive(Subcommand)]
pub(crate) enum AttemptCommand {
    /// Start an attempt of an outside role, and print its task
    Claim {
        /// The assessment's id, a prefix of it, or `latest`
        id: String,
        /// The role to work on
        #[arg(long)]
        role: String,
        /// A random token of your own, of 16 bytes or more, which makes the claim safe to repeat
        #[arg(long, allow_hyphen_values = true)]
        fence: Option<String>,
        /// Write no copy of the subject
        #[arg(long)]
        no_copy: bool,
        /// Refuse unless the assessment is at this revision
        #[arg(long, value_name = "N")]
        expect_revision: Option<u64>,
    },
    /// Renew the attempt's lease
    Heartbeat(FenceArg),
    /// Save each JSON line of standard input, for the role's next attempt
    Record {
        #[command(flatten)]
        fence: FenceArg,
        #[command(flatten)]
        guard: GuardArgs,
    },
    /// Complete the attempt with the contribution or report on standard input
    Submit {
        #[command(flatten)]
        fence: FenceArg,
        #[command(flatten)]
        guard: GuardArgs,
    },
    /// Give the attempt up, or acknowledge a cancellation
    Fail {
        #[command(flatten)]
        fence: FenceArg,
        /// What went wrong
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        guard: GuardArgs,
    },
}

#[derive(Args)]
pub(crate) struct FenceArg {
    /// The fence from the task
    #[arg(long, env = "ASSIZE_FENCE", hide_env_values = true, allow_hyphen_values = true)]
    pub(crate) fence: String,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Only those with this label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse::pair)]
    pub(crate) labels: Vec<(String, String)>,
    /// Only those of the commit whose id begins so
    #[arg(long, value_name = "ID")]
    pub(crate) commit: Option<String>,
    /// Only those that are running, blocked, sealed or canceled
    #[arg(long)]
    pub(crate) state: Option<Status>,
    /// Only those created on or after this date (UTC) or instant
    #[arg(long, value_name = "TIME", value_parser = parse::from_time)]
    pub(crate) since: Option<Timestamp>,
    /// Only those created by the end of this date (UTC), or before this instant
    #[arg(long, value_name = "TIME", value_parser = parse::until_time)]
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
    /// The assessment's id, a prefix of it, or `latest`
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
    /// Only those whose rule, path or message holds this text
    #[arg(long)]
    pub(crate) text: Option<String>,
}
