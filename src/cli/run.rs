//! The commands that drive an assessment which has begun: `run`, `resume` and `cancel`.

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Args;

use super::{
    args::GuardArgs,
    backend::Backend,
    findings::{Foremost, foremost},
    follow::{follow, is_at_rest},
    process::{own_program, told_to_stop},
    render,
    shell::Shell,
    values,
};
use crate::{
    Assessment, Assize, Config, Error, Guard, Result, Resume, Run, Verdict,
    ops::{
        assessments::{cancel::CancelAssessment, status::GetAssessment},
        routes::Performer,
    },
};

pub(crate) const UNSEALED: u8 = 4;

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

pub(crate) async fn run(
    shell: &Shell,
    id: &str,
    mut args: RunArgs,
    guard: GuardArgs,
) -> Result<ExitCode> {
    let guard = Guard::from(guard);
    if shell.has_server() {
        args.check_for_server()?;
        if guard.expect_revision.is_some() {
            return Err(Error::invalid("a server runs by itself, so `run` can expect no revision"));
        }
        let server = Backend::Server(shell.client()?);
        let view = server.perform(GetAssessment { id: id.into(), at: None }).await?;
        return outcome(shell, &server, args.follow(shell, &server, view).await?).await;
    }
    let assize = open_in_time(shell, &mut args, || shell.open_existing()).await?;
    let view = assize.run(id, args.options(), guard).await?;
    outcome(shell, &Backend::Store(assize), view).await
}

pub(crate) async fn cancel(
    shell: &Shell,
    id: String,
    reason: Option<String>,
    guard: GuardArgs,
) -> Result<ExitCode> {
    let Guard { key: idempotency_key, expect_revision } = guard.into();
    let backend = shell.or_server(shell.open_to_free()).await?;
    let cancel =
        CancelAssessment { id, reason, seen_revision: None, expect_revision, idempotency_key };
    let view = backend.perform(cancel).await?;
    // A server answers before its workers have stopped.
    shell.summary(&follow(shell, &backend, view, None).await?)
}

pub(super) async fn outcome(
    shell: &Shell,
    backend: &Backend,
    view: Assessment,
) -> Result<ExitCode> {
    let findings = match backend {
        _ if shell.output.json => Foremost::default(),
        Backend::Store(_) => crate::outwait(shell.patience, || foremost(backend, &view.id)).await?,
        // The watching was cut short, and the server may be away.
        Backend::Server(_) if !is_at_rest(&view) => Foremost::default(),
        Backend::Server(_) => foremost(backend, &view.id).await?,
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
    if shell.has_server() {
        args.run.check_for_server()?;
        if resume.has_update() {
            return Err(Error::invalid("a server takes no program from a client")
                .with_hint("run `resume --update` on the server's host"));
        }
        let server = Backend::Server(shell.client()?);
        let view = server.perform(resume.of(&args.id, args.guard.into())).await?;
        if args.no_run {
            return shell.summary(&view);
        }
        return outcome(shell, &server, args.run.follow(shell, &server, view).await?).await;
    }
    if !resume.skip.is_empty() {
        shell.store()?.release_reserve();
    }
    let assize = open_in_time(shell, &mut args.run, || shell.open_existing()).await?;
    let run = (!args.no_run).then(|| args.run.options());
    let view = assize.resume(&args.id, resume, run, args.guard.into()).await?;
    if args.no_run {
        shell.summary(&view)
    } else {
        outcome(shell, &Backend::Store(assize), view).await
    }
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

impl RunArgs {
    pub(super) fn options(self) -> Run {
        let mut run =
            Run { jobs: self.jobs.map(usize::from), deadline: self.deadline, ..Run::default() };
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

    pub(super) fn check_for_server(&self) -> Result<()> {
        match self.jobs {
            Some(_) => Err(Error::invalid("a server decides by itself how many roles run at once")),
            None => Ok(()),
        }
    }

    pub(super) async fn follow(
        &self,
        shell: &Shell,
        server: &Backend,
        view: Assessment,
    ) -> Result<Assessment> {
        follow(shell, server, view, self.deadline).await
    }
}
