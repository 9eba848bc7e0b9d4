//! The commands that start an assessment: `assess`, `start` and `preflight`.

use std::{path::PathBuf, process::ExitCode};

use clap::Args;

use super::{
    audit::signing,
    backend::Backend,
    gate, output, render,
    run::{RunArgs, outcome},
    shell::Shell,
    start_remote::Ready,
    values,
};
use crate::{Assessment, Assize, Baseline, Config, Error, Result, Start, Timestamp, text::parse};

#[derive(Args)]
pub(crate) struct StartArgs {
    /// A folder or a repository
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The configuration to use. A subject's own is never read unless it is named here
    #[arg(long, env = "ASSIZE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// With a server, the registered repository whose configuration assesses the files
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    /// Have the server assess its own copy of that repository, and not the files here
    #[arg(long, requires = "repository", conflicts_with = "path")]
    no_upload: bool,
    /// Run this policy; may be repeated [default: all that apply]
    #[arg(long = "policy", value_name = "ID")]
    policies: Vec<String>,
    /// Run a scanner: zizmor, semgrep, bandit, gitleaks, trivy, osv-scanner, grype or npm-audit;
    /// may be repeated
    #[arg(long = "scanner", value_name = "NAME")]
    scanners: Vec<String>,
    /// Show policies only this file or folder of the subject; may be repeated
    #[arg(long = "target", value_name = "PATH")]
    targets: Vec<PathBuf>,
    /// Assess this commit, and not the files on disk
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// Read a scanner's report, of the kind npm-audit, gitleaks or sarif; may be repeated
    #[arg(long = "report", value_name = "KIND=FILE", value_parser = values::report)]
    reports: Vec<(crate::ReportKind, PathBuf)>,
    #[command(flatten)]
    gate: gate::GateArgs,
    /// Label the assessment; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse::pair)]
    labels: Vec<(String, String)>,
    /// An idempotency key: repeated with it, the command continues the same assessment
    #[arg(long, value_parser = values::key)]
    key: Option<String>,
}

impl StartArgs {
    /// It has no configuration yet.
    fn into_start(self) -> Result<Start> {
        let mut start = Start::new(self.path);
        start.policies = self.policies;
        start.scanners = self.scanners;
        start.targets = self.targets;
        start.commit = self.commit;
        start.reports = self.reports;
        self.gate.add_to(&mut start)?;
        start.labels = self.labels.into_iter().collect();
        start.key = self.key;
        Ok(start)
    }
}

pub(crate) async fn assess(shell: &Shell, args: StartArgs, run: RunArgs) -> Result<ExitCode> {
    let folder = Some(args.path.clone()).filter(|_| !args.no_upload);
    let (backend, view) = if shell.has_server() {
        run.check_for_server()?;
        let ready = send(shell, args).await?;
        let view = run.follow(shell, &ready.server, ready.start(shell).await?).await?;
        (ready.server, view)
    } else {
        let (assize, start) = open_to_start(shell, args).await?;
        let keyed_at = keyed_at(&start);
        let view = assize.assess(start, run.options()).await?;
        hint_at_repeat(&view, keyed_at);
        (Backend::Store(assize), view)
    };
    folder.iter().for_each(|folder| gate::hint_at_unread_reports(folder, &view));
    outcome(shell, &backend, view).await
}

pub(crate) async fn start(shell: &Shell, args: StartArgs) -> Result<ExitCode> {
    if shell.has_server() {
        return shell.summary(&send(shell, args).await?.start(shell).await?);
    }
    let (assize, start) = open_to_start(shell, args).await?;
    let keyed_at = keyed_at(&start);
    let view = assize.start_with(start, RunArgs::default().options()).await?;
    hint_at_repeat(&view, keyed_at);
    shell.summary(&view)
}

pub(crate) async fn preflight(shell: &Shell, args: StartArgs) -> Result<ExitCode> {
    let preflight = if shell.has_server() {
        send(shell, args).await?.preflight().await?
    } else {
        let (assize, start) = open_for(shell, args).await?;
        assize.preflight(start).await?
    };
    shell.print(&preflight, 0, render::preflight)
}

/// The time of a request that has a key.
fn keyed_at(start: &Start) -> Option<Timestamp> {
    start.key.as_ref().map(|_| Timestamp::now())
}

fn hint_at_repeat(view: &Assessment, keyed_at: Option<Timestamp>) {
    if keyed_at.is_some_and(|asked| view.created_at.as_millisecond() < asked.as_millisecond()) {
        output::hint("the key continued an earlier assessment of the same files");
    }
}

async fn send(shell: &Shell, mut args: StartArgs) -> Result<Ready> {
    let Some(repository) = args.repository.take() else {
        return Err(Error::invalid("a server assesses only its registered repositories")
            .with_hint("add --repository NAME, or give --store to assess on this host"));
    };
    if args.config.is_some() || !args.scanners.is_empty() {
        return Err(Error::invalid("a server uses the configuration that is registered with it")
            .with_hint("leave out --config, ASSIZE_CONFIG and --scanner"));
    }
    let uploads = !args.no_upload;
    Ready::new(shell, args.into_start()?, repository, uploads).await
}

/// A registered repository whose configuration cannot be loaded must not keep its last verdict.
async fn open_to_start(shell: &Shell, args: StartArgs) -> Result<(Assize, Start)> {
    let (folder, config) = (args.path.clone(), args.config.clone());
    let opened = open_for(shell, args).await;
    if let Some(file) = config.filter(|_| opened.is_err())
        && let Err(error) = Config::load(&file)
        && let Ok(assize) = shell.open_existing().await
    {
        assize.note_broken_config(&folder, &file, &error).await;
    }
    opened
}

async fn open_for(shell: &Shell, mut args: StartArgs) -> Result<(Assize, Start)> {
    if args.repository.is_some() {
        return Err(Error::invalid("--repository is for a server").with_hint(
            "give --server or set ASSIZE_SERVER; on a store, use `assize repo assess`",
        ));
    }
    let own = args.path.join("assize.toml");
    if args.config.is_none() && own.exists() {
        output::hint(format_args!(
            "{0} was not read, since a subject never configures its own assessment; \
             if you trust it, add --config {0}",
            own.display()
        ));
    }
    let config = args.config.take().map(Config::load).transpose()?.unwrap_or_default();
    let start = Start { config, ..args.into_start()? };
    // A mistyped command should not leave a new store behind.
    let store = shell.store()?;
    let (assize, start) = if store.exists().await? {
        (shell.open().await?, start)
    } else {
        start.check_and_create(store, shell.open()).await?
    };
    let assize = assize.with_patience(shell.patience);
    // The key that signs here is trusted for a baseline too.
    let has_bundle = matches!(start.baseline, Some(Baseline::Bundle(_)));
    Ok((if has_bundle { signing(assize)? } else { assize }, start))
}
