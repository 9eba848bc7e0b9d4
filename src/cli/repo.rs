//! `assize repo`: registering repositories, and assessing them all.

use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode, time::Duration};

use clap::{Args, Subcommand};
use serde_json::json;
use tokio::sync::watch;

use super::{
    args::KeyArg,
    output::{self, Page},
    process::{own_program, told_to_stop},
    shell::Shell,
    standing::{self, StatusArgs},
    values,
};
use crate::{
    Assize, Repository, RepositorySettings, Result, Run,
    text::{Escaped, parse},
};

#[derive(Subcommand)]
pub(crate) enum RepoCommand {
    /// Register a folder under a name
    Add {
        /// Its name
        name: String,
        /// Its folder
        path: PathBuf,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Change a registration, and keep its history
    Set {
        /// Its name
        name: String,
        /// Its folder
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
        /// Use no configuration
        #[arg(long, conflicts_with = "config")]
        no_config: bool,
        /// Stop fetching
        #[arg(long, conflicts_with = "fetch")]
        no_fetch: bool,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// List the registrations
    List,
    /// Show where each repository stands
    Status(StatusArgs),
    /// Assess the tip of each repository's own branch, one after another
    Assess(AssessArgs),
    /// Refuse new assessments of a repository
    Disable {
        /// Its name
        name: String,
        #[command(flatten)]
        key: KeyArg,
    },
}

#[derive(Args)]
pub(crate) struct SettingsArgs {
    /// The configuration of its assessments, which each start reads anew
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The branch of which a run must be to count [default: the one that is checked out]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Fetch from origin before each start by its name
    #[arg(long)]
    fetch: bool,
    /// For how long a run says how it stands [default: 8d]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    max_age: Option<Duration>,
    #[command(flatten)]
    key: KeyArg,
}

impl SettingsArgs {
    fn at(&self, path: Option<PathBuf>) -> RepositorySettings {
        RepositorySettings {
            path,
            config: self.config.clone().map(Some),
            branch: self.branch.clone(),
            fetch: self.fetch.then_some(true),
            max_age: self.max_age,
        }
    }
}

#[derive(Args)]
pub(crate) struct AssessArgs {
    /// The repositories [default: all that are enabled]
    names: Vec<String>,
    /// Leave blocking findings for a person to accept or deny
    #[arg(long)]
    review: bool,
    /// How many roles may run at once [default: the number of cores, and at least 4]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop each run, resumably, after a time such as 90m
    #[arg(long, value_name = "TIME", value_parser = values::deadline)]
    deadline: Option<Duration>,
}

pub(crate) async fn run(shell: &Shell, command: RepoCommand) -> Result<ExitCode> {
    let changed = match command {
        RepoCommand::Add { name, path, settings } => {
            let key = settings.key.key.as_deref();
            shell.open().await?.add_repository_with(&name, settings.at(Some(path)), key).await?
        }
        RepoCommand::Set { name, path, no_config, no_fetch, settings } => {
            let mut changes = settings.at(path);
            changes.config = changes.config.or(no_config.then_some(None));
            changes.fetch = changes.fetch.or(no_fetch.then_some(false));
            let assize = shell.open_existing().await?;
            assize.set_repository(&name, changes, settings.key.key.as_deref()).await?
        }
        RepoCommand::Disable { name, key } => {
            shell.open_with_hint().await?.disable_repository(&name, key.key.as_deref()).await?
        }
        RepoCommand::List => {
            let all = shell.read().await?.repositories().await?;
            return shell.print(&json!({"repositories": all}), 0, |page, _| table(page, &all));
        }
        RepoCommand::Status(args) => return standing::status(shell, args).await,
        RepoCommand::Assess(args) => return assess(shell, args).await,
    };
    shell.print(&changed, 0, |page, one| table(page, std::slice::from_ref(one)))
}

fn table(page: &mut Page, all: &[Repository]) {
    let rows = all.iter().map(|it| {
        let config = it.config.as_ref().map(|file| file.display().to_string()).unwrap_or_default();
        let state = if it.enabled { "enabled" } else { "disabled" };
        let branch =
            it.branch.clone().unwrap_or_default() + if it.fetch { " (fetched)" } else { "" };
        [
            it.name.clone(),
            state.into(),
            branch,
            it.max_age.clone(),
            it.path.display().to_string(),
            config,
        ]
    });
    page.titled_table(["NAME", "STATE", "BRANCH", "MAX AGE", "PATH", "CONFIGURATION"], rows);
}

/// A repository that cannot be assessed does not keep the others from it.
async fn assess(shell: &Shell, args: AssessArgs) -> Result<ExitCode> {
    let assize = shell.open_existing().await?.with_patience(shell.patience);
    let mut chosen = assize.repository_status(&args.names).await?;
    chosen.retain(|standing| standing.enabled || !args.names.is_empty());
    let stopped = stop_signal();
    let mut has_ended_all = true;
    for name in chosen.iter().map(|standing| &standing.name) {
        if *stopped.borrow() {
            has_ended_all = false;
            break;
        }
        let mut stopped = stopped.clone();
        let mut run =
            Run { jobs: args.jobs.map(usize::from), deadline: args.deadline, ..Run::default() };
        run.environment.extend(own_program());
        let run = run.until(async move { _ = stopped.wait_for(|stopped| *stopped).await });
        let (has_ended, outcome) = match assess_one(&assize, name, args.review, run).await {
            Ok(outcome) => outcome,
            Err(error) => (false, format!("refused: {error}")),
        };
        has_ended_all &= has_ended;
        shell.live.clear();
        output::note(Escaped(format!("{name}: {outcome}")));
    }
    let names: Vec<_> = chosen.into_iter().map(|standing| standing.name).collect();
    let standings =
        if names.is_empty() { vec![] } else { assize.repository_status(&names).await? };
    let code = match standing::exit_code(&standings) {
        0 if !has_ended_all => super::run::UNSEALED,
        code => code,
    };
    standing::print(shell, &standings, code)
}

/// Whether it was sealed, and what became of it in words.
async fn assess_one(
    assize: &Assize,
    name: &String,
    review: bool,
    run: Run,
) -> Result<(bool, String)> {
    // Runs that take longer than the pause between two calls must not pile up.
    let standing = assize.repository_status(std::slice::from_ref(name)).await?;
    for id in standing.iter().filter_map(|standing| standing.running.as_ref()) {
        if assize.status(id).await?.owned {
            return Ok((false, format!("skipped, since assessment {id} is still running")));
        }
    }
    let view = assize.assess_repository(name, review, run).await?;
    Ok((view.verdict.is_some(), format!("{} in assessment {}", view.word(), view.id)))
}

/// True from the first Ctrl-C or SIGTERM on. A second one ends the process.
fn stop_signal() -> watch::Receiver<bool> {
    let (tell, stopped) = watch::channel(false);
    let first = told_to_stop();
    tokio::spawn(async move {
        first.await;
        let second = told_to_stop();
        tell.send_replace(true);
        second.await;
        std::process::exit(super::run::UNSEALED.into())
    });
    stopped
}
