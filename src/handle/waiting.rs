//! Calls to the store that wait out its passing errors, if their handle is patient.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use assize_recovery::{Error, Receipt, Request, Session};
use assize_store::Scope;

use crate::{
    Assize, DEFAULT_PATIENCE, Result,
    system::patience::{Stop, Wait},
};

/// Which of a handle's calls wait, and for how long.
#[derive(Clone, Debug)]
pub(crate) enum Patience {
    /// Only the runs that it starts.
    InRuns(Duration),
    Always(Duration),
    /// It is the handle of one run.
    UntilStopped(Duration, Stop),
}

impl Default for Patience {
    fn default() -> Self {
        Self::InRuns(DEFAULT_PATIENCE)
    }
}

impl Patience {
    pub(crate) fn limit(&self) -> Duration {
        let (Self::InRuns(limit) | Self::Always(limit) | Self::UntilStopped(limit, _)) = self;
        *limit
    }
}

impl Assize {
    /// Sets how long a run waits for a store that fails in a way that may pass. The default is ten
    /// minutes. From then on, a worker's calls through this handle wait too, and apply once.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: Patience::Always(patience), ..self }
    }

    /// The same store, for callers that repeat a request by themselves.
    pub(crate) fn impatient(&self) -> Self {
        Self { patience: Patience::InRuns(self.patience.limit()), ..self.clone() }
    }

    /// The same store, for one run.
    pub(crate) fn until_stopped(&self, stop: Stop) -> Self {
        Self { patience: Patience::UntilStopped(self.patience.limit(), stop), ..self.clone() }
    }

    pub(crate) fn wait(&self) -> Wait {
        let (limit, run) = match &self.patience {
            Patience::InRuns(_) => (Duration::ZERO, None),
            Patience::Always(limit) => (*limit, None),
            Patience::UntilStopped(limit, stop) => (*limit, Some(stop.clone())),
        };
        Wait::new("the store", limit).within(run)
    }

    /// Like [`blocking`](Self::blocking), for work that is safe to repeat.
    pub(crate) async fn patiently<T: Send + 'static>(
        &self,
        mut work: impl FnMut(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking(move |this| this.wait().repeat_blocking(|| work(this))).await
    }

    /// Gives one command to an assessment.
    pub(crate) async fn command(&self, id: &str, request: Request) -> Result<Receipt, Error> {
        let scope = Scope::of(id, request.idempotency);
        let id = id.to_owned();
        self.commit(scope, move |session| session.execute(&id, request)).await
    }

    /// Commits a command once, however often it is tried. If a commit is in doubt, the next try
    /// looks for its entry before it decides anything.
    pub(crate) async fn commit(
        &self,
        scope: Scope,
        command: impl FnOnce(&Session) -> Result<Receipt, Error> + Clone + Send + 'static,
    ) -> Result<Receipt, Error> {
        if matches!(self.patience, Patience::InRuns(_)) {
            return self.ledger.write(scope, command).await;
        }
        let last_try = Arc::new(Mutex::new(None::<Receipt>));
        let mut wait = self.wait();
        loop {
            let command = command.clone();
            let slot = last_try.clone();
            let tried = self.ledger.write(scope.clone(), move |session| {
                let mut receipt = slot.lock().unwrap_or_else(PoisonError::into_inner);
                if !receipt.as_ref().map_or(Ok(false), |it| session.has_applied(it))? {
                    // It may hold an ownership, whose lock this try needs.
                    *receipt = None;
                    *receipt = Some(command(session)?);
                }
                Ok(())
            });
            match tried.await {
                Ok(()) => break,
                Err(error) if error.is_passing() && wait.pause(&error).await => {}
                Err(error) => return Err(error),
            }
        }
        let receipt = last_try.lock().unwrap_or_else(PoisonError::into_inner).take();
        receipt.ok_or(Error::Store(assize_store::Error::Stopped))
    }
}
