//! Where a worker's calls go.

use serde::de::DeserializeOwned;

use super::shell::Shell;
use crate::{
    Assize, Error, Result,
    client::Client,
    roles::command::line::{Desk, Request, Runner},
};

pub(super) enum Line<'a> {
    Store(Assize),
    Server(Client),
    Runner(&'a Runner),
}

impl<'a> Line<'a> {
    /// The server, a confined role's runner, or else the store that `open` gives.
    pub(super) async fn here(
        shell: &'a Shell,
        open: impl Future<Output = Result<Assize>>,
    ) -> Result<Self> {
        if shell.has_server() {
            return shell.client().map(Self::Server);
        }
        match &shell.runner {
            Some(runner) => Ok(Self::Runner(runner)),
            None => open.await.map(Self::Store),
        }
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let answer = match self {
            Self::Store(assize) => assize.answer(request).await,
            Self::Server(client) => client.answer(request).await,
            Self::Runner(runner) => runner.answer(request).await,
        };
        serde_json::from_value(answer?).map_err(Error::internal)
    }
}
