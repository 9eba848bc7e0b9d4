//! Running an assessment's local roles, as its owner.

mod attempt;
mod builtin;
pub(crate) mod child;
mod command;
mod drive;
mod failure;

use std::{ffi::OsString, fmt, future, pin::Pin, sync::Arc, time::Duration};

pub(crate) use attempt::Local;
pub(crate) use drive::{drive, has_local_work, has_work};
pub(crate) use failure::Failure;

/// How often the journal is read for what other processes have written.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// Ready, with the reason, once a run should stop.
pub(crate) type Stop = Pin<Box<dyn Future<Output = &'static str> + Send>>;

/// How to run an assessment.
#[derive(Default)]
#[non_exhaustive]
pub struct Run {
    /// How many roles may run at once. The default is the number of cores, and at least 4.
    pub jobs: Option<usize>,
    /// After this long, stop the workers and return. The assessment can be resumed.
    pub deadline: Option<Duration>,
    /// Variables that command roles get, beside this process's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Return once no local role can work, and do not wait for outside ones.
    pub(crate) local_only: bool,
    /// Variables with credentials, which command roles do not inherit.
    pub(crate) hidden: Vec<String>,
    signal: Option<Signal>,
}

type Signal = Pin<Box<dyn Future<Output = ()> + Send>>;

/// How a runner starts its workers.
pub(crate) struct Workers {
    jobs: usize,
    local_only: bool,
    environment: Arc<Environment>,
}

/// How a command role's variables differ from this process's own.
struct Environment {
    added: Vec<(OsString, OsString)>,
    hidden: Vec<String>,
}

impl Run {
    /// When `signal` is ready, stop the workers and return, as at the deadline. It is first
    /// polled before any worker starts.
    pub fn until(self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { signal: Some(Box::pin(signal)), ..self }
    }

    /// The same options for a run that comes before this one. The signal stops both.
    pub(crate) fn share(&mut self) -> Self {
        let signal = Arc::new(tokio::sync::Mutex::new(self.signal.take()));
        let wait = |signal: Arc<tokio::sync::Mutex<Option<Signal>>>| -> Signal {
            Box::pin(async move {
                let mut signal = signal.lock().await;
                match signal.as_mut() {
                    Some(signal) => signal.await,
                    None => future::pending().await,
                }
                // A future must not be polled once it has ended.
                *signal = Some(Box::pin(future::ready(())));
            })
        };
        self.signal = Some(wait(signal.clone()));
        Self {
            environment: self.environment.clone(),
            hidden: self.hidden.clone(),
            signal: Some(wait(signal)),
            ..*self
        }
    }

    /// Starts the clock.
    pub(crate) fn begin(self) -> (Workers, Stop) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let signal = self.signal.unwrap_or_else(|| Box::pin(future::pending()));
        let deadline = tokio::time::sleep(self.deadline.unwrap_or(Duration::MAX));
        let stop = async {
            tokio::select! {
                () = signal => "its runner was stopped",
                () = deadline => "the run's deadline passed",
            }
        };
        let jobs = self.jobs.unwrap_or(cores.max(4)).max(1);
        (
            Workers {
                jobs,
                local_only: self.local_only,
                environment: Environment { added: self.environment, hidden: self.hidden }.into(),
            },
            Box::pin(stop),
        )
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut run = f.debug_struct("Run");
        run.field("jobs", &self.jobs).field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
