//! Calling other servers.

use std::{error::Error as _, net::IpAddr, time::Duration};

use reqwest::{Client, Response, Url, redirect::Policy};

use crate::{Error, ErrorCode, Result};

/// Shorter than the time after which `assize serve` closes an idle connection.
const IDLE: Duration = Duration::from_secs(4);
const CONNECTING: Duration = Duration::from_secs(10);

/// Each segment is escaped, so none can lead out of `base`.
pub(crate) fn under<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Whether the clock is set after 1970. The libraries for HTTP and TLS take that for granted.
pub(crate) fn has_date() -> bool {
    assize_recovery::now().0 > 0
}

/// A client for one server. It follows no redirect, which would take a credential elsewhere.
pub(crate) fn client(url: &Url) -> Result<Client> {
    // An embedding program may have chosen a provider already, such as one with post-quantum keys.
    #[allow(deprecated, reason = "ring needs only a C compiler, and builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("assize/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(CONNECTING)
        .pool_idle_timeout(IDLE);
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    } else if !has_date() {
        let why = "the clock is set before 1970, so no certificate can be checked";
        return Err(Error::new(ErrorCode::Unavailable, why));
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(unreachable)
}

pub(crate) async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if bytes.len() + chunk.len() > limit {
            let why = format!("the answer is past the limit of {} KiB", limit >> 10);
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        bytes.extend(chunk);
    }
    Ok(bytes)
}

/// Reads server-sent events from the pieces of a body.
#[derive(Default)]
pub(crate) struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
}

impl Events {
    /// The data of the events that this piece completes.
    pub(crate) fn push(&mut self, piece: &[u8]) -> Vec<String> {
        let mut events = Vec::new();
        for part in piece.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(part);
            if !part.ends_with(b"\n") {
                break;
            }
            let line = std::mem::take(&mut self.line);
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data.extend(data);
            } else if line.trim_ascii().is_empty() && !self.data.is_empty() {
                events.push(
                    String::from_utf8_lossy(std::mem::take(&mut self.data).trim_ascii()).into(),
                );
            }
        }
        events
    }

    /// The bytes of the event that is not complete yet.
    pub(crate) fn held(&self) -> usize {
        self.line.len() + self.data.len()
    }
}

/// The innermost cause is the one that says what to mend.
pub(crate) fn unreachable(error: reqwest::Error) -> Error {
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let server = error.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
    let why = format!("no answer from {server}: {}", cause.unwrap_or(&error));
    // A certificate that is not trusted stays so.
    let may_pass = !cause.is_some_and(is_of_tls);
    Error::unavailable(why, may_pass).caused_by(error.without_url())
}

fn is_of_tls(cause: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error does not give what it wraps as its source.
    match cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(inner) => is_of_tls(inner),
        None => cause.is::<rustls::Error>(),
    }
}
