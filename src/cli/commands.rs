//! Each command: build a request, call the library, print what comes back.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use assize::{
    Assessment, Assize, Config, Entry, Error, ErrorCode, Finding, FindingFilter, Location, Notice,
    Query, Result, Resume, Run, Start, Timestamp, Verdict, worker::Client,
};

use clap::CommandFactory;
use serde::Serialize;

use crate::{
    access, agent,
    args::{Cli, Command, FindingsArgs, ListArgs, ResumeArgs, RunArgs, StartArgs},
    attempt, audit, cert, diagnostics, gate, lease,
    live::Live,
    output::{self, Output, Page, Plain},
    process::{own_program, told_to_stop},
    render, serve, store,
};

const UNSEALED: u8 = 4;

/// What every command shares.
pub(crate) struct Shell {
    pub(crate) store: Location,
    pub(crate) output: Output,
    pub(crate) live: Live,
    /// How a printed command begins, so that it finds this store again.
    invocation: String,
    token: Option<String>,
}

pub(crate) async fn run(cli: Cli, output: Output) -> Result<ExitCode> {
    let shell = Shell::new(cli.store, cli.token, output)?;
    let result = shell.dispatch(cli.command).await;
    shell.live.clear();
    result
}

impl Shell {
    fn new(named: Option<PathBuf>, token: Option<String>, output: Output) -> Result<Self> {
        let inherited = std::env::var_os("ASSIZE_STORE").map(PathBuf::from);
        let invocation = match named.as_ref().filter(|_| named != inherited) {
            Some(store) if store::is_url(store) => "assize --store postgres://…".into(),
            Some(store) => format!("assize --store {}", Plain(quoted(&store.to_string_lossy()))),
            None => "assize".into(),
        };
        Ok(Self {
            store: store::location(named.map_or_else(store::data_folder, Ok)?)?,
            output,
            live: Live::new(),
            invocation,
            token,
        })
    }

    async fn dispatch(&self, command: Command) -> Result<ExitCode> {
        match command {
            Command::Assess { start, run } => {
                let (assize, start) = self.open_for(start).await?;
                let (folder, keyed, began) =
                    (start.path.clone(), start.key.is_some(), Timestamp::now());
                let view = assize.assess(start, run_options(run)).await?;
                if keyed && view.created_at.as_second() < began.as_second() {
                    output::hint(
                        "the key continued an earlier assessment, and the files were not read again",
                    );
                }
                gate::hint_at_unread_reports(&folder, &view);
                self.outcome(&assize, view).await
            }
            Command::Start(start) => {
                let (assize, start) = self.open_for(start).await?;
                self.summary(&assize.start_with(start, run_options(RunArgs::default())).await?)
            }
            Command::Preflight(start) => {
                let (assize, start) = self.open_for(start).await?;
                self.print(&assize.preflight(start).await?, 0, render::preflight)
            }
            Command::Run { id, run, guard } => {
                let assize = self.open().await?;
                self.outcome(&assize, assize.run(&id, run_options(run), guard.into()).await?).await
            }
            Command::Resume(args) => self.resume(args).await,
            Command::Cancel { id, reason, guard } => {
                self.summary(&self.open().await?.cancel(&id, reason, guard.into()).await?)
            }
            Command::Attempt { server, command } => attempt::run(self, server, command).await,
            Command::List(args) => self.list(args).await,
            Command::Status { id, at } => {
                let assize = self.open().await?;
                let view = match at {
                    Some(revision) => assize.status_at(&id, revision).await?,
                    None => assize.status(&id).await?,
                };
                self.print(&view, 0, |page, view| render::status(page, view, &self.invocation))
            }
            Command::Findings(args) => self.findings(args).await,
            Command::Diff { old, new } => {
                self.print(&self.open().await?.diff(&old, &new).await?, 0, gate::diff)
            }
            Command::Risk(command) => gate::risk(self, command).await,
            Command::Init { path } => gate::init(self, path),
            Command::Log { id, follow } => self.log(&id, follow).await,
            Command::Catalog => self.print(&assize::catalog(), 0, render::catalog),
            Command::Verify(args) => audit::verify(self, args).await,
            Command::Export(args) => audit::export(self, args).await,
            Command::Checkpoint { output } => audit::checkpoint(self, output).await,
            Command::Key(command) => audit::key(self, command).await,
            Command::Store(command) => store::run(self, command).await,
            Command::Repo(command) => access::repo(self, command).await,
            Command::Token(command) => access::token(self, command).await,
            Command::Serve(args) => serve::serve(self, args).await,
            Command::Lease(command) => lease::run(self, command).await,
            Command::Gateway { lease, upstream } => lease::gateway(self, &lease, &upstream).await,
            Command::Agent(command) => agent::run(self, command).await,
            Command::Cert(command) => cert::run(self, command),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "assize", &mut script);
                let script = String::from_utf8_lossy(&script);
                self.print(&serde_json::json!({"script": script}), 0, |page, _| {
                    page.line(script.trim_end())
                })
            }
            Command::Mcp => serve::mcp(self).await,
            Command::Worker(args) => serve::worker(self, args).await,
        }
    }

    pub(crate) async fn open(&self) -> Result<Assize> {
        let live = self.live.clone();
        self.open_observed(move |notice| live.show(notice)).await
    }

    pub(crate) async fn open_observed(
        &self,
        observer: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Assize> {
        let assize = Assize::open_observed(self.store.clone(), observer).await?;
        match &self.token {
            Some(token) => assize.with_token(token).await,
            None => Ok(assize),
        }
    }

    pub(crate) fn client(&self, server: &str) -> Result<Client> {
        let none = || {
            Error::new(ErrorCode::Unauthorized, "a server needs a token with the permission `work`")
                .with_hint("set ASSIZE_TOKEN")
        };
        Client::new(server, self.token.as_deref().ok_or_else(none)?)
    }

    /// For a command that a mistyped path would otherwise let succeed, on a new and empty store.
    pub(crate) async fn open_existing(&self) -> Result<Assize> {
        if !self.store.exists().await? {
            let why = format!("there is no store in {}", self.store);
            return Err(Error::new(ErrorCode::NotFound, why));
        }
        self.open().await
    }

    pub(crate) fn print<T: Serialize>(
        &self,
        value: &T,
        code: u8,
        render: impl FnOnce(&mut Page, &T),
    ) -> Result<ExitCode> {
        self.live.clear();
        Ok(self.output.result(value, code, render))
    }

    async fn open_for(&self, args: StartArgs) -> Result<(Assize, Start)> {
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
        start.targets = args.targets;
        start.commit = args.commit;
        start.reports = args.reports;
        args.gate.add_to(&mut start);
        start.labels = args.labels.into_iter().collect();
        start.key = args.key;
        // A mistake should not leave a new store behind.
        if let Some(folder) = self.store.as_folder()
            && !self.store.exists().await?
        {
            start.check(folder).await?;
        }
        Ok((self.open().await?, start))
    }

    pub(crate) fn summary(&self, view: &Assessment) -> Result<ExitCode> {
        self.print(view, 0, |page, view| render::summary(page, view, &self.invocation))
    }

    async fn outcome(&self, assize: &Assize, view: Assessment) -> Result<ExitCode> {
        let findings = match self.output.json {
            true => vec![],
            false => assize.findings_with_source(&view.id).await?,
        };
        let code = match view.verdict {
            Some(Verdict::Satisfied) => 0,
            Some(Verdict::Failed) => 1,
            Some(Verdict::Indeterminate) => 3,
            None => UNSEALED,
        };
        self.print(&view, code, |page, view| {
            render::outcome(page, view, &findings, &self.invocation)
        })
    }

    async fn resume(&self, args: ResumeArgs) -> Result<ExitCode> {
        let mut resume = Resume::default();
        (resume.force, resume.skip, resume.reason) = (args.force, args.skip, args.reason);
        resume.add_tokens = args.add_tokens.unwrap_or(0);
        resume.timeouts = args.timeouts.into_iter().collect();
        let run = (!args.no_run).then(|| run_options(args.run));
        let assize = self.open().await?;
        let view = assize.resume(&args.id, resume, run, args.guard.into()).await?;
        if args.no_run { self.summary(&view) } else { self.outcome(&assize, view).await }
    }

    async fn list(&self, args: ListArgs) -> Result<ExitCode> {
        let mut query = Query::default();
        (query.labels, query.commit, query.state) = (args.labels, args.commit, args.state);
        (query.since, query.until) = (args.since, args.until);
        (query.cursor, query.limit) = (args.cursor, args.limit);
        self.print(&self.open().await?.list(query).await?, 0, render::listing)
    }

    async fn findings(&self, args: FindingsArgs) -> Result<ExitCode> {
        #[derive(Serialize)]
        struct Findings {
            findings: Vec<Finding>,
        }
        let assize = self.open().await?;
        let mut findings = match self.output.json {
            true => assize.findings(&args.id).await?,
            false => assize.findings_with_source(&args.id).await?,
        };
        let mut filter = FindingFilter::default();
        (filter.blocking, filter.severity, filter.state) =
            (args.blocking, args.severity, args.state);
        (filter.rule, filter.policy, filter.text) = (args.rule, args.policy, args.text);
        findings.retain(|finding| filter.matches(finding));
        self.print(&Findings { findings }, 0, |page, Findings { findings }| {
            findings.iter().for_each(|finding| diagnostics::finding(page, finding));
            let blocking = findings.iter().filter(|finding| finding.blocking).count();
            page.line(format_args!(
                "{}, {blocking} blocking",
                render::count(findings.len(), "finding")
            ));
        })
    }

    async fn log(&self, id: &str, follow: bool) -> Result<ExitCode> {
        #[derive(Serialize)]
        struct Log {
            entries: Vec<Entry>,
        }
        let assize = self.open().await?;
        let id = assize.status(id).await?.id;
        let (mut entries, mut after, mut ended) = (Vec::new(), 0, false);
        loop {
            let page = assize.log(&id, after).await?;
            match page.last() {
                Some(last) => (after, ended) = (last.revision, last.is_last()),
                None if ended || !follow => break,
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
            // JSON is one document, so it waits for the end. Lines are printed as they come.
            if self.output.json {
                entries.extend(page);
            } else {
                let mut lines = Page::default();
                render::entries(&mut lines, &page);
                if let Err(error) = output::print(&lines) {
                    return Ok(output::after_write(Err(error), 0));
                }
            }
        }
        self.print(&Log { entries }, 0, |_, _| {})
    }
}

fn run_options(args: RunArgs) -> Run {
    let mut run = Run::default();
    (run.jobs, run.deadline) = (args.jobs.map(usize::from), args.deadline);
    run.environment.extend(own_program());
    // The handlers are set when this is first polled, so Ctrl-C still ends a freeze at once.
    run.until(async { told_to_stop().await })
}

/// A word as a shell must be given it.
pub(crate) fn quoted(word: &str) -> String {
    match word.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
