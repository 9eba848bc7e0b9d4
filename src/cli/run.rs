//! The commands that start and run an assessment.

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Args;

use super::{
    args::GuardArgs,
    audit::signing,
    findings::{Foremost, foremost},
    gate, output,
    process::{own_program, told_to_stop},
    render,
    shell::Shell,
    values,
};
use crate::{
    Assessment, Assize, Baseline, Config, Error, Result, Resume, Run, Start, Timestamp, Verdict,
    text::parse,
};

pub(crate) const UNSEALED: u8 = 4;

#[derive(Args)]
pub(crate) struct StartArgs {
    /// A folder or a repository
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The configuration to use. A subject's own is never read unless it is named here
    #[arg(long, env = "ASSIZE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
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

#[derive(Args, Default)]
pub(crate) struct RunArgs {
    /// How many roles may run at once [default: the number of cores, and at least 4]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop, resumably, after a time such as 90m, or at an instant such as 2027-01-31T06:00:00Z
    #[arg(long, value_name = "TIME", value_parser = values::deadline)]
    deadline: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct ResumeArgs {
    /// The assessment's id, a prefix of it, or `latest`
    id: String,
    /// Take over from a live or stalled runner too, and fail every running attempt
    #[arg(long)]
    force: bool,
    /// Reopen the roles, but run nothing
    #[arg(long)]
    no_run: bool,
    /// Give up this role, and those after it, as a gap; may be repeated
    #[arg(long, value_name = "ROLE")]
    skip: Vec<String>,
    /// Freeze this role's program anew, from --config, and start its work over; may be repeated
    #[arg(long, value_name = "ROLE", requires = "config")]
    update: Vec<String>,
    /// The configuration for --update
    #[arg(long, env = "ASSIZE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Give a role a new timeout, such as scan=4h; may be repeated
    #[arg(long = "timeout", value_name = "ROLE=TIME", value_parser = values::timeout)]
    timeouts: Vec<(String, Duration)>,
    /// Add to a deep assessment's budget
    #[arg(long, value_name = "N")]
    add_tokens: Option<u64>,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    guard: GuardArgs,
}

pub(crate) async fn assess(shell: &Shell, start: StartArgs, run: RunArgs) -> Result<ExitCode> {
    let (assize, start) = open_to_start(shell, start).await?;
    let folder = start.path.clone();
    let keyed_at = start.key.as_ref().map(|_| Timestamp::now());
    let view = assize.assess(start, options(run)).await?;
    hint_at_repeat(&view, keyed_at);
    gate::hint_at_unread_reports(&folder, &view);
    outcome(shell, &assize, view).await
}

pub(crate) async fn start(shell: &Shell, args: StartArgs) -> Result<ExitCode> {
    let (assize, start) = open_to_start(shell, args).await?;
    let keyed_at = start.key.as_ref().map(|_| Timestamp::now());
    let view = assize.start_with(start, options(RunArgs::default())).await?;
    hint_at_repeat(&view, keyed_at);
    shell.summary(&view)
}

/// `keyed_at` is when a request with a key was made.
fn hint_at_repeat(view: &Assessment, keyed_at: Option<Timestamp>) {
    if keyed_at.is_some_and(|asked| view.created_at.as_millisecond() < asked.as_millisecond()) {
        output::hint("the key continued an earlier assessment of the same files");
    }
}

pub(crate) async fn preflight(shell: &Shell, args: StartArgs) -> Result<ExitCode> {
    let (assize, start) = open_for(shell, args).await?;
    shell.print(&assize.preflight(start).await?, 0, render::preflight)
}

pub(crate) async fn run(
    shell: &Shell,
    id: &str,
    mut args: RunArgs,
    guard: GuardArgs,
) -> Result<ExitCode> {
    let assize = open_in_time(shell, &mut args, || shell.open_existing()).await?;
    outcome(shell, &assize, assize.run(id, options(args), guard.into()).await?).await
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

async fn open_for(shell: &Shell, args: StartArgs) -> Result<(Assize, Start)> {
    let mut start = Start::new(args.path);
    let own = start.path.join("assize.toml");
    match args.config {
        Some(file) => start.config = Config::load(file)?,
        None if own.exists() => output::hint(format_args!(
            "{0} was not read, since a subject never configures its own assessment; \
                 if you trust it, add --config {0}",
            own.display()
        )),
        None => {}
    }
    start.policies = args.policies;
    start.scanners = args.scanners;
    start.targets = args.targets;
    start.commit = args.commit;
    start.reports = args.reports;
    args.gate.add_to(&mut start)?;
    start.labels = args.labels.into_iter().collect();
    start.key = args.key;
    // A mistake should not leave a new store behind.
    let store = shell.store()?;
    if !store.exists().await? {
        start = start.prechecked(store).await?;
    }
    let assize = shell.open().await?.with_patience(shell.patience);
    // The key that signs here is trusted for a baseline too.
    let has_bundle = matches!(start.baseline, Some(Baseline::Bundle(_)));
    Ok((if has_bundle { signing(assize)? } else { assize }, start))
}

async fn outcome(shell: &Shell, assize: &Assize, view: Assessment) -> Result<ExitCode> {
    let findings = if shell.output.json {
        Foremost::default()
    } else {
        crate::outwait(shell.patience, || foremost(assize, &view.id)).await?
    };
    let code = match view.verdict {
        Some(Verdict::Satisfied) => 0,
        Some(Verdict::Failed) => 1,
        Some(Verdict::Indeterminate) => 3,
        None => UNSEALED,
    };
    shell.print(&view, code, |page, view| render::outcome(page, view, &findings, &shell.invocation))
}

pub(crate) async fn resume(shell: &Shell, mut args: ResumeArgs) -> Result<ExitCode> {
    let mut resume = Resume::default();
    resume.force = args.force;
    resume.skip = args.skip;
    resume.reason = args.reason;
    resume.add_tokens = args.add_tokens.unwrap_or(0);
    resume.timeouts = args.timeouts.into_iter().collect();
    match args.config {
        Some(file) if !args.update.is_empty() => {
            resume = resume.updating(args.update, Config::load(file)?);
        }
        Some(file) if std::env::var_os("ASSIZE_CONFIG").is_none_or(|usual| usual != file) => {
            let error =
                Error::invalid("the plan is frozen, so --config alone would change nothing");
            return Err(error.with_hint("--update ROLE takes that role's program from it"));
        }
        _ => {}
    }
    if !resume.skip.is_empty() {
        shell.store()?.release_reserve();
    }
    let assize = open_in_time(shell, &mut args.run, || shell.open_existing()).await?;
    let run = (!args.no_run).then(|| options(args.run));
    let view = assize.resume(&args.id, resume, run, args.guard.into()).await?;
    if args.no_run { shell.summary(&view) } else { outcome(shell, &assize, view).await }
}

/// Waits for the store no longer than the run's deadline, and takes the wait off that.
async fn open_in_time<F: Future<Output = Result<Assize>>>(
    shell: &Shell,
    run: &mut RunArgs,
    open: impl FnMut() -> F,
) -> Result<Assize> {
    let began = Instant::now();
    let patience = run.deadline.map_or(shell.patience, |deadline| deadline.min(shell.patience));
    let assize = crate::outwait(patience, open).await?;
    run.deadline = run.deadline.map(|deadline| deadline.saturating_sub(began.elapsed()));
    Ok(assize.with_patience(shell.patience))
}

fn options(args: RunArgs) -> Run {
    let mut run =
        Run { jobs: args.jobs.map(usize::from), deadline: args.deadline, ..Run::default() };
    run.environment.extend(own_program());
    // The handlers are set when this is first polled, so Ctrl-C still ends a freeze at once.
    run.until(async {
        told_to_stop().await;
        // Stopping needs the store, which may not answer. A second signal does not wait for it.
        let again = told_to_stop();
        tokio::spawn(async {
            again.await;
            std::process::exit(UNSEALED.into())
        });
    })
}
