//! Where a command's operations are carried out.

use crate::{
    Assize, Result,
    client::Client,
    ops::routes::{Performer, Routed},
};

#[derive(Clone)]
pub(crate) enum Backend {
    Store(Assize),
    Server(Client),
}

impl Performer for Backend {
    async fn perform<O: Routed>(&self, operation: O) -> Result<O::Answer> {
        match self {
            Self::Store(assize) => assize.perform(operation).await,
            Self::Server(client) => client.perform(operation).await,
        }
    }
}
