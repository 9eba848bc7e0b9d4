//! Owning assessments and driving them on, for the command line and the server alike.

mod base;
mod chores;
mod comparison;
mod drive;
mod host;
mod own;
mod steps;
mod supervisor;
mod trace;

use std::{
    ffi::OsString,
    fmt, future,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use crate::{
    Assize, Error, Result,
    handle::{Inputs, NewBlobs},
    roles::Environment,
    system::{STORE_VARIABLE, patience::Stop},
};

pub use host::Hosting;
pub(crate) use host::{Follower, Host, Workload};
pub(crate) use own::Reopened;

/// How to run an assessment.
#[derive(Default)]
#[non_exhaustive]
pub struct Run {
    /// How many roles may run at once. The default is the number of cores, and at least 4.
    pub jobs: Option<usize>,
    /// After this long, stop the workers and return. The assessment can be resumed.
    pub deadline: Option<Duration>,
    /// Variables that every command role gets. `ASSIZE` names a program that they may run.
    pub environment: Vec<(OsString, OsString)>,
    /// Return once no local role can work, and do not wait for outside ones.
    pub(crate) local_only: bool,
    /// Variables with credentials, which command roles do not inherit.
    pub(crate) hidden: Vec<String>,
    pub(crate) signal: Option<Signal>,
    /// What the start before it has just written.
    pub(crate) just_stored: NewBlobs,
}

pub(crate) type Signal = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A run that is under way.
#[derive(Clone)]
pub(crate) struct Runner {
    /// It waits out the store, until the run is stopped.
    pub(crate) assize: Assize,
    stop: Stop,
    jobs: usize,
    local_only: bool,
    environment: Arc<Environment>,
    inputs: Arc<Inputs>,
}

impl Run {
    /// When `signal` is ready, stop the workers and return, as at the deadline. It is first
    /// polled before any worker starts.
    pub fn until(self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { signal: Some(Box::pin(signal)), ..self }
    }

    /// Starts the clock, and gives `work` its runner. At the signal or the deadline, `work` is told
    /// to stop, and is still awaited.
    pub(crate) async fn carry_out<T, F: Future<Output = Result<T>>>(
        self,
        assize: &Assize,
        work: impl FnOnce(Runner) -> F,
    ) -> Result<T> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let stop = Stop::default();
        let secrets = assize.confines.then(|| assize.secrets());
        let mut environment = Environment::new(self.environment, secrets);
        environment.hidden = self.hidden;
        environment.direct.push((STORE_VARIABLE.into(), assize.address().into()));
        let mut work = pin!(work(Runner {
            assize: assize.until_stopped(stop.clone()),
            stop: stop.clone(),
            jobs: self.jobs.unwrap_or(cores.max(4)).max(1),
            local_only: self.local_only,
            environment: environment.into(),
            inputs: Inputs::new(self.just_stored).into(),
        }));
        let signal = self.signal.unwrap_or_else(|| Box::pin(future::pending()));
        tokio::select! {
            biased;
            () = signal => stop.request("its runner was stopped"),
            () = tokio::time::sleep(self.deadline.unwrap_or(Duration::MAX)) => {
                stop.request("the run's deadline passed");
            }
            done = &mut work => return done.map_err(|error| ended_by(&stop, error)),
        }
        work.await.map_err(|error| ended_by(&stop, error))
    }
}

/// Says that a run is over, if it ended while its store was away.
fn ended_by(stop: &Stop, error: Error) -> Error {
    if stop.reason().is_none() || !error.is_retryable() {
        return error;
    }
    error
        .reworded(|why| format!("the run stopped while it waited for the store: {why}"))
        .with_hint("finished work is kept; resume the assessment once the store is back")
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut run = f.debug_struct("Run");
        run.field("jobs", &self.jobs).field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
