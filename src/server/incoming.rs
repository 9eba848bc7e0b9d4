//! Reading a request: its parameters, and a body that is neither too large nor too slow.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    http::request::Parts,
};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout_at},
};

use super::Shared;
use crate::{Error, ErrorCode, Result, schema};

/// Bytes of a JSON request or a form. Only a worker's output may be larger.
pub(super) const USUAL: usize = 1 << 20;
pub(super) const LARGE_AT_ONCE: usize = 4;
/// How long a body may pause. It must also average [`SLOWEST`] once this much time has passed.
const PATIENCE: Duration = Duration::from_secs(5);
/// Bytes a second.
const SLOWEST: usize = 16 << 10;

/// The members of a request that travel as headers.
pub(super) const HEADERS: [(&str, &str); 3] = [
    ("idempotency_key", "Idempotency-Key"),
    ("assize_fence", "Assize-Fence"),
    ("last_event_id", "Last-Event-ID"),
];

pub(super) struct Incoming {
    pub(super) shared: Arc<Shared>,
    pub(super) head: Parts,
    /// The path's parameters, and the headers that the route takes.
    pub(super) named: Vec<(String, String)>,
    pub(super) body: Body,
    /// Held until the answer, since the body stays in memory until then.
    pub(super) large: Option<OwnedSemaphorePermit>,
}

impl Incoming {
    /// The path, the headers and the query, as one value.
    pub(super) fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        self.with_pairs(self.head.uri.query().unwrap_or_default().as_bytes())
    }

    /// The path and a posted form, as one value.
    pub(super) async fn form<T: DeserializeOwned>(&mut self) -> Result<T> {
        let bytes = self.bytes(USUAL).await?;
        self.with_pairs(&bytes)
    }

    /// An empty value counts as absent, since that is what a form sends.
    fn with_pairs<T: DeserializeOwned>(&self, encoded: &[u8]) -> Result<T> {
        let mut pairs: Vec<(String, String)> =
            serde_urlencoded::from_bytes(encoded).map_err(Error::invalid)?;
        pairs.retain(|(_, value)| !value.is_empty());
        pairs.extend(self.named.iter().cloned());
        let all = serde_urlencoded::to_string(pairs).map_err(Error::invalid)?;
        let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(all.as_bytes()));
        serde_path_to_error::deserialize(pairs).map_err(Error::invalid)
    }

    /// The path, the headers and a JSON body, as one value.
    pub(super) async fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        if self.head.uri.query().is_some_and(|query| !query.is_empty()) {
            return Err(Error::invalid("this route takes its options in a JSON body, not a query"));
        }
        let bytes = self.bytes(USUAL).await?;
        let mut value = if bytes.is_empty() { json!({}) } else { crate::parse::json(&bytes)? };
        let members =
            value.as_object_mut().ok_or_else(|| Error::invalid("the body is no object"))?;
        members.extend(self.named.drain(..).map(|(name, text)| (name, Value::String(text))));
        schema::read(value)
    }

    pub(super) async fn bytes(&mut self, limit: usize) -> Result<Vec<u8>> {
        let (began, mut bytes) = (Instant::now(), Vec::new());
        self.make_room(self.body.size_hint().lower().try_into().unwrap_or(usize::MAX), limit)?;
        loop {
            let earned = Duration::from_secs((bytes.len() / SLOWEST) as u64);
            let deadline = (began + earned).min(Instant::now()) + PATIENCE;
            let slow = |_| Error::new(ErrorCode::DeadlineExceeded, "the body came too slowly");
            let Some(frame) = timeout_at(deadline, self.body.frame()).await.map_err(slow)? else {
                return Ok(bytes);
            };
            let frame =
                frame.map_err(|cause| Error::invalid(format!("the body broke off: {cause}")))?;
            if let Some(data) = frame.data_ref() {
                self.make_room(bytes.len() + data.len(), limit)?;
                bytes.extend_from_slice(data);
            }
        }
    }

    fn make_room(&mut self, size: usize, limit: usize) -> Result<()> {
        if size > limit {
            let why = format!("the body is past the limit of {} MiB", limit >> 20);
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        if size > USUAL && self.large.is_none() {
            let busy =
                |_| Error::new(ErrorCode::Unavailable, "too many large bodies are on their way");
            self.large = Some(self.shared.large_bodies.clone().try_acquire_owned().map_err(busy)?);
        }
        Ok(())
    }
}
