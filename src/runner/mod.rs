//! Running an assessment's local roles, as its owner.

mod attempt;
mod builtin;
mod drive;

use std::{fmt, pin::Pin, time::Duration};

use assize_kernel::{Command, Digest, Frame};

use crate::{Assessment, Assize, Error, Result, Start};

/// How to run an assessment.
#[derive(Default)]
#[non_exhaustive]
pub struct Run {
    /// How many roles may run at once. The default is the number of cores, and at least 4.
    pub jobs: Option<usize>,
    /// After this long, stop the workers and return. The assessment can be resumed.
    pub deadline: Option<Duration>,
    stop: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl Run {
    /// When `signal` is ready, stop the workers and return, as at the deadline.
    pub fn until(self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { stop: Some(Box::pin(signal)), ..self }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut run = f.debug_struct("Run");
        run.field("jobs", &self.jobs).field("deadline", &self.deadline).finish_non_exhaustive()
    }
}

impl Assize {
    /// Starts an assessment and runs it.
    pub async fn assess(&self, start: Start, run: Run) -> Result<Assessment> {
        let id = self.begin(start).await?;
        self.run(&id, run).await
    }

    /// Runs the local roles and waits for the outside ones. It returns once the assessment is
    /// sealed, canceled, taken over or blocked, or once `run` says to stop.
    pub async fn run(&self, id: &str, run: Run) -> Result<Assessment> {
        let id = self.resolve(id).await?;
        let (assessment, context) =
            self.with_id(&id, |this, id| Ok(this.ledger.observe(&id)?)).await?;
        if drive::has_work(&assessment.state, &context) {
            let receipt = self.ledger.execute(&id, self.request(Command::Own)).await?;
            let ownership = receipt.ownership.ok_or_else(|| Error::internal("no ownership"))?;
            drive::drive(self, &id, ownership, run).await?;
        }
        self.status(&id).await
    }
}

/// A new fence token, of 256 random bits.
pub(crate) fn new_fence() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(Digest(bytes).to_string())
}

/// All that is ever stored of a token.
pub(crate) fn fence_digest(token: &str) -> Digest {
    Frame::new("assize.fence.v1").field(token).finish()
}
