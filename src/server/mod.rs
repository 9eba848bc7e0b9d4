//! `assize serve`: the HTTP API, MCP and the workbench, on one port.

mod api;
mod connection;
mod events;
mod guard;
mod incoming;
mod metrics;
mod openapi;
mod route;
#[cfg(test)]
mod tests;
mod trust;
mod workbench;

use std::{fmt, net::SocketAddr, sync::Arc};

use tokio::{net::TcpListener, sync::Semaphore};

use self::{guard::Guard, route::Route};
use crate::{Assize, Error, ErrorCode, Hosting, Result, mcp, remote::Host};

/// What every request shares.
struct Shared {
    assize: Assize,
    host: Host,
    guard: Guard,
    routes: Vec<Route>,
    mcp: mcp::Service,
    connections: Arc<Semaphore>,
    large_bodies: Arc<Semaphore>,
}

/// A server that has its port, and answers once it is [`run`](Self::run).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    shared: Shared,
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

impl Server {
    /// Listens at `HOST:PORT`. Port 0 picks a free one.
    pub async fn bind(assize: Assize, listen: &str, hosting: Hosting) -> Result<Self> {
        assize.require(crate::Permission::Admin)?;
        let unbound = |cause: std::io::Error| {
            let taken = cause.kind() == std::io::ErrorKind::AddrInUse;
            let code = if taken { ErrorCode::Unavailable } else { ErrorCode::InvalidRequest };
            Error::new(code, format!("cannot listen at {listen}: {cause}"))
                .with_hint("--listen takes HOST:PORT")
        };
        let listener = TcpListener::bind(listen).await.map_err(unbound)?;
        let address = listener.local_addr().map_err(unbound)?;
        let shared = Shared {
            assize: assize.as_operator(),
            host: Host::new(hosting),
            guard: Guard::default(),
            routes: api::routes()
                .into_iter()
                .chain(trust::routes())
                .chain(workbench::routes())
                .collect(),
            mcp: mcp::over_http(),
            connections: Semaphore::new(connection::MOST).into(),
            large_bodies: Semaphore::new(incoming::LARGE_AT_ONCE).into(),
        };
        let name = listen.rsplit_once(':').map_or(listen, |(name, _)| name);
        Ok(Self { listener, address, shared }.allow_host(name))
    }

    /// Answers under this host name too, beside `localhost` and any IP address.
    pub fn allow_host(mut self, name: &str) -> Self {
        self.shared.guard.allow_host(name);
        self
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// An address of it, for a client on this host.
    pub fn url(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("http://localhost:{}", self.address.port()),
            false => format!("http://{}", self.address),
        }
    }

    /// A link that signs one browser in to the workbench as the operator, within the hour.
    pub fn sign_in_link(&self) -> Result<String> {
        Ok(format!("{}/sign-in?code={}", self.url(), self.shared.guard.new_link()?))
    }

    /// Serves until `stop` is ready. It then answers the requests in hand, stops its workers and
    /// records their interruption.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let shared = Arc::new(self.shared);
        let stop = async {
            stop.await;
            shared.host.stop();
        };
        let keep = shared.host.keep(shared.assize.clone(), true);
        tokio::join!(stop, keep, connection::accept(self.listener, &shared));
    }
}
