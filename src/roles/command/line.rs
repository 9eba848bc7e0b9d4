//! The private socket on which a command reaches its runner, which answers for that attempt alone.
//!
//! Each call is one connection: a line of JSON and a body, and then the answer as JSON. The socket
//! carries packets, since a confined command may be barred from every stream.

use std::{
    convert::Infallible,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net,
    },
    path::{Path, PathBuf},
};

use assize_kernel::limits;
use assize_recovery::fence_digest;
use futures_util::{StreamExt, stream};
use rustix::{
    fs::{Mode, OFlags},
    net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use crate::{Error, ErrorCode, Guard, Result, system::blocking};

pub(super) const SOCKET: &str = "runner";
const PACKET: usize = 32 << 10;
const LARGEST_CALL: usize = limits::REPORT + (1 << 20);
const CALLS_AT_ONCE: usize = 64;

/// What a worker may ask for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Call {
    Heartbeat,
    Record {
        records: Vec<String>,
        first_index: u64,
    },
    /// The body is its output.
    Submit,
    Fail {
        reason: String,
    },
    /// The body is what it wants to do under the lease.
    Check {
        lease: String,
    },
    /// The body is the result of what the receipt allowed.
    Report {
        lease: String,
        receipt: String,
    },
    ShowLease {
        lease: String,
    },
    CompleteLease {
        lease: String,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    pub(crate) fence: String,
    pub(crate) call: Call,
    key: Option<String>,
    expect_revision: Option<u64>,
    #[serde(skip)]
    pub(crate) body: Vec<u8>,
}

impl Request {
    pub(crate) fn new(fence: &str, call: Call, guard: Guard) -> Self {
        let Guard { key, expect_revision } = guard;
        Self { fence: fence.into(), call, key, expect_revision, body: vec![] }
    }

    pub(crate) fn with_body(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    pub(crate) fn guard(&self) -> Guard {
        Guard { key: self.key.clone(), expect_revision: self.expect_revision }
    }
}

/// Whoever answers a worker's calls: a store, a server, or a runner that passes them on.
pub(crate) trait Desk: Sync {
    fn answer(&self, request: Request) -> impl Future<Output = Result<Value>> + Send;
}

/// For a command that is no attempt.
pub(super) struct Nobody;

impl Desk for Nobody {
    async fn answer(&self, _: Request) -> Result<Value> {
        Err(ended())
    }
}

/// The attempt that a socket is for.
pub(super) struct Holder<'a> {
    pub(super) fence: &'a str,
    pub(super) lease: Option<&'a str>,
}

impl Holder<'_> {
    fn admit(&self, request: &Request) -> Result<()> {
        if fence_digest(&request.fence) != fence_digest(self.fence) {
            return Err(Error::new(ErrorCode::StaleFence, "this fence is not the attempt's own"));
        }
        match &request.call {
            Call::Check { lease }
            | Call::Report { lease, .. }
            | Call::ShowLease { lease }
            | Call::CompleteLease { lease }
                if Some(&**lease) != self.lease =>
            {
                Err(Error::new(
                    ErrorCode::Unauthorized,
                    "a confined role can use only its own lease",
                ))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn listen(folder: &Path) -> io::Result<net::UnixListener> {
    let socket = at(&folder.join(SOCKET), |socket, address| rustix::net::bind(socket, address))?;
    rustix::net::listen(&socket, libc::SOMAXCONN)?;
    let listener = net::UnixListener::from(socket);
    listener.set_nonblocking(true).map(|()| listener)
}

/// Makes a socket, and gives `attach` an address for `path` that fits however long that is.
fn at(
    path: &Path,
    attach: impl FnOnce(&OwnedFd, &SocketAddrUnix) -> rustix::io::Result<()>,
) -> io::Result<OwnedFd> {
    let folder = path.parent().unwrap_or(path);
    let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let short = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string());
    let address = SocketAddrUnix::new(short.join(path.file_name().unwrap_or_default()))?;
    let kind = SocketType::SEQPACKET;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
    attach(&socket, &address)?;
    Ok(socket)
}

/// Passes the holder's calls on to `desk`, until it is dropped.
pub(super) async fn serve(
    listener: UnixListener,
    holder: &Holder<'_>,
    desk: &impl Desk,
) -> Infallible {
    let connections = stream::poll_fn(|context| listener.poll_accept(context).map(Some));
    let serve_one = |connection: io::Result<(UnixStream, _)>| async move {
        let Ok((mut stream, _)) = connection else {
            // This process has too many files open, for the moment.
            return tokio::time::sleep(crate::roles::POLL).await;
        };
        let answer = async {
            let request = parse(receive(&mut stream).await.map_err(Error::invalid)?)?;
            holder.admit(&request)?;
            desk.answer(request).await
        };
        let answer = serde_json::to_vec(&answer.await).unwrap_or_default();
        // The caller may have gone.
        let _ = send(&mut stream, &answer).await;
    };
    connections.for_each_concurrent(CALLS_AT_ONCE, serve_one).await;
    std::future::pending().await
}

fn parse(mut bytes: Vec<u8>) -> Result<Request> {
    let end = bytes.iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |at| at + 1);
    let request: Request = serde_json::from_slice(&bytes[..end]).map_err(Error::invalid)?;
    bytes.drain(..end);
    Ok(request.with_body(bytes))
}

/// Its first packet has the length, so that a caller who is killed half way has asked for nothing.
async fn send(stream: &mut UnixStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&(bytes.len() as u64).to_be_bytes()).await?;
    for packet in bytes.chunks(PACKET) {
        stream.write_all(packet).await?;
    }
    Ok(())
}

async fn receive(stream: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut packet = vec![0; PACKET];
    let length = stream.read_u64().await?;
    if length > LARGEST_CALL as u64 {
        return Err(io::Error::other(format!("a call may have {} MiB", LARGEST_CALL >> 20)));
    }
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < length {
        // A short read would make tokio wait for news, though more packets are queued.
        stream.readable().await?;
        match stream.try_read(&mut packet) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(read) => bytes.extend_from_slice(&packet[..read]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(bytes)
}

/// A command's end of the socket at this path.
pub(crate) struct Runner(pub(crate) PathBuf);

impl Desk for Runner {
    async fn answer(&self, request: Request) -> Result<Value> {
        let mut bytes = serde_json::to_vec(&request).map_err(Error::internal)?;
        bytes.push(b'\n');
        bytes.extend(request.body);
        let path = self.0.clone();
        let connect =
            move || Ok(at(&path, |socket, address| rustix::net::connect(socket, address)));
        let socket = blocking(connect).await?;
        let exchange = async {
            let stream = net::UnixStream::from(socket?);
            stream.set_nonblocking(true)?;
            let mut stream = UnixStream::from_std(stream)?;
            send(&mut stream, &bytes).await?;
            receive(&mut stream).await
        };
        // An attempt ends with its runner.
        let answer = exchange.await.map_err(|cause| ended().caused_by(cause))?;
        serde_json::from_slice(&answer).map_err(Error::internal)?
    }
}

fn ended() -> Error {
    Error::new(ErrorCode::StaleFence, "no runner answers for this attempt any more")
}
