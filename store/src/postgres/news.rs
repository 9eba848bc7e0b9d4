//! Telling every host which streams have grown, by NOTIFY and LISTEN.

use super::{Call, Link, Server};
use crate::{Error, Moved, engine::Listener};

/// A payload must be shorter than 8,000 bytes.
const FULL: usize = 7000;

/// It begins with `!` if the stream grew by more than records.
pub(super) fn line(Moved { stream, changed }: &Moved) -> String {
    format!("{}{stream:.200}\n", if *changed { '!' } else { '.' })
}

pub(super) fn announce(server: &Server, moved: &[Moved]) -> Option<Call> {
    let mut payloads = Vec::<String>::new();
    for line in moved.iter().map(line) {
        match payloads.last_mut().filter(|last| last.len() < FULL) {
            Some(last) => *last += &line,
            None => payloads.push(line),
        }
    }
    let call = Call::new("SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload");
    (!payloads.is_empty()).then(|| call.and(channel(server)).and(payloads))
}

pub(super) fn channel(server: &Server) -> String {
    format!("assize_{}", server.id().replace(|it: char| !it.is_ascii_alphanumeric(), ""))
}

pub(super) struct Subscription(Link);

impl Subscription {
    pub(super) fn new(server: &Server) -> Result<Self, Error> {
        let link = server.address.reconnect()?;
        link.script(&format!("LISTEN {}", channel(server)))?;
        Ok(Self(link))
    }
}

impl Listener for Subscription {
    fn heard(&self) -> Option<Vec<Moved>> {
        if self.0.is_closed() {
            return None;
        }
        let mut streams = std::collections::BTreeMap::new();
        for payload in self.0.notifications() {
            for (mark, stream) in payload.lines().filter_map(|line| line.split_at_checked(1)) {
                *streams.entry(stream.to_owned()).or_default() |= mark == "!";
            }
        }
        Some(streams.into_iter().map(|(stream, changed)| Moved { stream, changed }).collect())
    }
}
