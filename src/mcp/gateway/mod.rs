//! An MCP server that stands before another, and judges each call of a tool.
//!
//! It passes messages on as JSON, so that it loses nothing of a tool's definition, its result or an
//! error. It offers tools alone: resources and prompts are not judged, so none is passed on.

#[cfg(feature = "http-client")]
mod remote;
mod session;
mod upstream;

use serde_json::Value;
use tokio::{
    io::{AsyncWriteExt, BufReader},
    sync::mpsc,
};

pub(crate) use self::{
    session::{Session, failure},
    upstream::Address,
};
use crate::{
    Assize, Error, ErrorCode, Result,
    ops::{leases::tools::OfferedTools, routes::Performer},
    text::parse,
};

/// Messages that may wait for a slow client.
pub(crate) const BACKLOG: usize = 256;

/// What every client of one gateway shares.
#[derive(Clone)]
pub(crate) struct Gateway<P> {
    /// The store or the server that has the lease.
    judge: P,
    lease: String,
    upstream: Address,
}

impl<P: Performer> Gateway<P> {
    /// Fails unless the caller may act under the lease.
    pub(crate) async fn new(judge: P, lease: &str, upstream: Address) -> Result<Self> {
        judge.perform(OfferedTools { lease: lease.into(), names: vec![] }).await?;
        Ok(Self { judge, lease: lease.into(), upstream })
    }

    /// Serves one client on standard input and output, until it leaves or the upstream ends.
    pub(crate) async fn on_stdio(&self) -> Result<()> {
        let (out, mut outgoing) = mpsc::channel::<Value>(BACKLOG);
        let session = Session::open(self.clone(), out.clone())?;
        let write = async {
            let mut stdout = tokio::io::stdout();
            while let Some(message) = outgoing.recv().await {
                stdout.write_all(format!("{message}\n").as_bytes()).await?;
                stdout.flush().await?;
            }
            std::io::Result::Ok(())
        };
        let read = async move {
            let mut input = BufReader::new(tokio::io::stdin());
            loop {
                let line = tokio::select! {
                    line = upstream::next_line(&mut input) => line.map_err(Error::invalid)?,
                    () = session.ended() => {
                        return Err(Error::new(ErrorCode::Unavailable, "the upstream server has ended"));
                    }
                };
                match line.as_deref().map(parse::json) {
                    Some(Ok(message)) => session.receive(message, out.clone()).await,
                    Some(Err(why)) => _ = out.send(failure(Value::Null, -32700, why)).await,
                    None => {
                        session.finish().await;
                        return Ok(());
                    }
                }
            }
        };
        // Writing ends once the session and its calls have nothing more to say.
        tokio::join!(read, write).0
    }
}

impl Assize {
    /// Starts `upstream`, an MCP server, and serves on standard input and output those of its
    /// tools that the lease maps. It returns once the input ends, or `stop` is ready.
    pub async fn serve_gateway(
        &self,
        lease: &str,
        upstream: &[String],
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let gateway = Gateway::new(self.clone(), lease, Address::Program(upstream.into())).await?;
        tokio::select! { result = gateway.on_stdio() => result, () = stop => Ok(()) }
    }
}
