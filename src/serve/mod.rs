//! A server: the HTTP API, MCP and the workbench on one port, beside the host that runs assessments.

mod connection;
pub(crate) mod gateway;
mod mcp;
#[cfg(test)]
mod tests;

use std::{fmt, net::SocketAddr, sync::Arc};

use tokio::net::TcpListener;

use crate::{
    Assize, Error, ErrorCode, Hosting, Permission, Result,
    error::Advice,
    http::{self, Shared, api},
    run::Host,
    web,
};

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

pub(crate) async fn listen_at(place: &str) -> Result<(TcpListener, SocketAddr)> {
    let unbound = |cause: std::io::Error| {
        let taken = cause.kind() == std::io::ErrorKind::AddrInUse;
        let code = if taken { ErrorCode::Unavailable } else { ErrorCode::InvalidRequest };
        Error::new(code, format!("cannot listen at {place}: {cause}"))
            .advising(Advice::ListenAddress)
            .caused_by(cause)
    };
    let listener = TcpListener::bind(place).await.map_err(unbound)?;
    let address = listener.local_addr().map_err(unbound)?;
    Ok((listener, address))
}

impl Server {
    /// Listens at `HOST:PORT`. Port 0 picks a free one.
    pub async fn bind(assize: Assize, listen: &str, hosting: Hosting) -> Result<Self> {
        assize.require(Permission::Admin)?;
        let (listener, address) = listen_at(listen).await?;
        let shared = Shared::new(assize.as_operator(), Host::new(hosting))?;
        let name = listen.rsplit_once(':').map_or(listen, |(name, _)| name);
        Ok(Self { listener, address, shared }.allow_host(name))
    }

    /// Answers under this host name too, beside `localhost` and any IP address.
    pub fn allow_host(mut self, name: &str) -> Self {
        self.shared.access.allow_host(name);
        self
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// An address of it, for a client on this host.
    pub fn url(&self) -> String {
        if self.address.ip().is_unspecified() {
            format!("http://localhost:{}", self.address.port())
        } else {
            format!("http://{}", self.address)
        }
    }

    /// A link that signs one browser in to the workbench as the operator, within the hour.
    pub fn sign_in_link(&self) -> Result<String> {
        Ok(format!("{}/sign-in?code={}", self.url(), self.shared.access.new_link()?))
    }

    /// Serves until `stop` is ready. It then answers the requests in hand, stops its workers and
    /// records their interruption.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let shared = Arc::new(self.shared);
        let stop = async {
            stop.await;
            shared.host.stop();
        };
        let routes = api::routes(&shared).merge(mcp::routes(&shared)).merge(web::routes(&shared));
        let router = http::guarded(routes, &shared, web::refusal);
        let supervise = shared.host.supervise(shared.assize.clone(), true);
        let open = Some(&shared.metrics.connections);
        let accept = connection::accept(self.listener, router, || shared.host.stopped(), open);
        tokio::join!(stop, supervise, accept);
    }
}
