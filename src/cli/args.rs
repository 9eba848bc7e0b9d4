//! The list of commands, and the options that many of them share.

use std::{path::PathBuf, time::Duration};

use clap::{
    Args, CommandFactory, FromArgMatches, Parser, Subcommand, builder::FalseyValueParser,
    parser::ValueSource,
};
use tracing::level_filters::LevelFilter;

use super::{
    access::TokenCommand,
    agent::AgentCommand,
    attempt::AttemptCommand,
    audit::{KeyCommand, VerifyArgs},
    cert::CertCommand,
    export::ExportArgs,
    gate::RiskCommand,
    gateway::GatewayArgs,
    help,
    lease::LeaseCommand,
    read::{FindingsArgs, ListArgs},
    repo::RepoCommand,
    run::{ResumeArgs, RunArgs},
    serve::{ServeArgs, WorkerArgs},
    standing::WaiversArgs,
    start::StartArgs,
    store::StoreCommand,
    values,
};
use crate::Guard;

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
    /// Go through `assize serve` at this address, and not to a store. It needs a token
    #[arg(
        long,
        global = true,
        env = "ASSIZE_SERVER",
        value_name = "URL",
        help_heading = "Global options"
    )]
    pub(crate) server: Option<String>,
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
    /// How long a run or a worker waits for a store, a server or a model that does not answer
    #[arg(
        long,
        global = true,
        env = "ASSIZE_PATIENCE",
        default_value = "10m",
        value_name = "TIME",
        value_parser = values::patience,
        help_heading = "Global options"
    )]
    pub(crate) patience: Duration,
    /// Run roles with your own rights and variables, as a host without Landlock must
    #[arg(
        long,
        global = true,
        env = "ASSIZE_NO_SANDBOX",
        value_parser = FalseyValueParser::new(),
        help_heading = "Global options"
    )]
    pub(crate) no_sandbox: bool,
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

impl Cli {
    /// A `--store` on the command line outranks a server in the environment.
    pub(crate) fn read() -> Result<Self, clap::Error> {
        let matches = help::grouped(Self::command()).try_get_matches()?;
        let mut cli = Self::from_arg_matches(&matches)?;
        let is_typed = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        let is_of_worker = matches!(cli.command, Command::Attempt(_) | Command::Worker(_));
        if is_typed("store") && !is_of_worker {
            if is_typed("server") {
                let why = "give `--store` or `--server`, and not both\n";
                return Err(clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, why));
            }
            // A token in the environment belongs to that server.
            if cli.server.take().is_some_and(|url| !url.is_empty()) && !is_typed("token") {
                cli.token = None;
            }
        }
        let is_server = matches!(cli.command, Command::Serve(_)) && !is_typed("server");
        cli.server.take_if(|url| url.is_empty() || is_server);
        Ok(cli)
    }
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
    #[command(subcommand)]
    Attempt(AttemptCommand),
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
    /// Show when a finding came, moved and went, and who decided what
    History {
        /// The assessment's id, a prefix of it, or `latest`
        id: String,
        /// The finding's id, such as c1.3
        finding: String,
    },
    /// Show the findings that are new, fixed and unchanged between two assessments
    Diff {
        /// The earlier assessment
        old: String,
        /// The later one
        new: String,
    },
    /// Decide the findings that wait in a risk review, or withdraw an acceptance
    #[command(subcommand)]
    Risk(RiskCommand),
    /// List the exceptions and acceptances of registered repositories, by expiry
    Waivers(WaiversArgs),
    /// Measure how well the configured models find a set of planted flaws
    Evaluate {
        /// The configuration that has the provider and the budget
        #[arg(long, env = "ASSIZE_CONFIG", value_name = "FILE")]
        config: PathBuf,
    },
    /// Write an assize.toml to start from, with the scanners that fit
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
    /// Register repositories, assess them all, and show where each stands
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
    Lease(LeaseCommand),
    /// Stand before an MCP server, and judge each call of a tool under a lease
    Gateway(GatewayArgs),
    /// Register agents, decide their requests and keep their scores
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Seal and verify execution certificates, with no store
    #[command(subcommand)]
    Cert(CertCommand),
    /// Print a shell's completions, such as for `source <(assize completions bash)`
    Completions { shell: clap_complete::Shell },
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
        Self { key: args.key.key, expect_revision: args.expect_revision }
    }
}
