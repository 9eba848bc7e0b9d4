//! Where a command's operations are carried out.

use std::time::Duration;

use crate::{
    Assize, Result,
    client::Client,
    ops::routes::{Performer, Routed},
    system::patience::Wait,
};

#[derive(Clone)]
pub(crate) enum Backend {
    Store(Assize),
    Server(Client),
}

impl Backend {
    /// Waits out a store or a server that does not answer. It must be safe to repeat.
    pub(crate) async fn patiently<O: Routed + Clone>(
        &self,
        patience: Duration,
        operation: O,
    ) -> Result<O::Answer> {
        let whom = if matches!(self, Self::Store(_)) { "the store" } else { "the server" };
        Wait::new(whom, patience).repeat(|| self.perform(operation.clone())).await
    }
}

impl Performer for Backend {
    async fn perform<O: Routed>(&self, operation: O) -> Result<O::Answer> {
        match self {
            Self::Store(assize) => assize.perform(operation).await,
            Self::Server(client) => client.perform(operation).await,
        }
    }
}
