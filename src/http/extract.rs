//! Reading a request: its parameters, and a body that is neither too large nor too slow.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::request::Parts,
};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout_at},
};

use super::{Shared, respond::Refused};
use crate::{
    Error, ErrorCode, Result,
    ops::{Caller, Operation},
    text::{parse, schema},
};

/// Bytes of a JSON request or a form. Only a worker's output may be larger.
pub(crate) const USUAL: usize = 1 << 20;
/// How long a body may pause. It must also average [`SLOWEST`] once this much time has passed.
const PATIENCE: Duration = Duration::from_secs(5);
/// Bytes a second.
const SLOWEST: usize = 16 << 10;

/// The members of one route's request that travel as headers, each with its header.
#[derive(Clone)]
pub(super) struct InHeaders(pub(super) Arc<[(&'static str, &'static str)]>);

/// A caller with the permission that `O` needs. Put it first, so that nothing is read for another.
pub(crate) struct Permitted<O>(pub(crate) Caller, pub(crate) PhantomData<O>);

impl<O: Operation, S: Sync> FromRequestParts<S> for Permitted<O> {
    type Rejection = Refused;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Refused> {
        let caller =
            head.extensions.get::<Caller>().ok_or_else(|| Error::internal("there is no caller"))?;
        caller.assize.require(O::NEEDS)?;
        Ok(Self(caller.clone(), PhantomData))
    }
}

/// The path, the headers and the query, as one value.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Refused;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Refused> {
        let members = path_and_headers(head).await?;
        Ok(Self(from_pairs(head.uri.query().unwrap_or_default().as_bytes(), members)?))
    }
}

/// The path and a posted form, as one value.
pub(crate) struct Form<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Arc<Shared>> for Form<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, Refused> {
        let (mut head, body) = request.into_parts();
        let members = path_and_headers(&mut head).await?;
        Ok(Self(from_pairs(&Limited::<USUAL>::read(body, shared).await?.bytes, members)?))
    }
}

/// The path, the headers and a JSON body, as one value.
pub(super) struct Posted<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<Shared>> for Posted<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, Refused> {
        let (mut head, body) = request.into_parts();
        let members = path_and_headers(&mut head).await?;
        if head.uri.query().is_some_and(|query| !query.is_empty()) {
            let why = "this route takes its options in a JSON body, not a query";
            return Err(Error::invalid(why).into());
        }
        let bytes = Limited::<USUAL>::read(body, shared).await?.bytes;
        let mut value = if bytes.is_empty() { json!({}) } else { parse::json(&bytes)? };
        let object =
            value.as_object_mut().ok_or_else(|| Error::invalid("the body is no object"))?;
        object.extend(members.into_iter().map(|(name, text)| (name, Value::String(text))));
        Ok(Self(schema::read(value)?))
    }
}

async fn path_and_headers(head: &mut Parts) -> Result<Vec<(String, String)>> {
    let path = RawPathParams::from_request_parts(head, &()).await.map_err(Error::invalid)?;
    let mut members: Vec<_> = path.iter().map(|(name, text)| (name.into(), text.into())).collect();
    for &(name, header) in head.extensions.get::<InHeaders>().iter().flat_map(|it| &*it.0) {
        if let Some(value) = head.headers.get(header) {
            // It is nearly always a variable that was not set, and must not pass for no header.
            if value.is_empty() {
                return Err(Error::invalid(format!("{header} cannot be empty")));
            }
            let unfit = |_| Error::invalid(format!("{header} is not UTF-8"));
            members.push((name.into(), str::from_utf8(value.as_bytes()).map_err(unfit)?.into()));
        }
    }
    Ok(members)
}

/// An empty value counts as absent, since that is what a form sends.
fn from_pairs<T: DeserializeOwned>(encoded: &[u8], members: Vec<(String, String)>) -> Result<T> {
    let given: Vec<_> =
        form_urlencoded::parse(encoded).filter(|(_, value)| !value.is_empty()).collect();
    if let Some((name, _)) =
        given.iter().find(|(name, _)| members.iter().any(|(taken, _)| taken == name))
    {
        return Err(Error::invalid(format!("duplicate field `{name}`")));
    }
    let all = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(&given)
        .extend_pairs(members)
        .finish();
    let pairs = serde_html_form::Deserializer::from_bytes(all.as_bytes());
    serde_path_to_error::deserialize(pairs).map_err(|error| {
        let name = error.path().to_string();
        let is_repeated = given.iter().filter(|(other, _)| *other == name).count() > 1;
        // The crate's own words for a list in place of one value do not name the cause.
        if is_repeated && error.inner().to_string() == "unsupported value" {
            return Error::invalid(format!("duplicate field `{name}`"));
        }
        Error::invalid(error)
    })
}

/// A body of at most `LIMIT` bytes, which did not trickle in.
pub(crate) struct Limited<const LIMIT: usize> {
    pub(crate) bytes: Vec<u8>,
    /// To be held until the answer, since the body stays in memory until then.
    room: Option<OwnedSemaphorePermit>,
}

impl<const LIMIT: usize> FromRequest<Arc<Shared>> for Limited<LIMIT> {
    type Rejection = Refused;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, Refused> {
        Ok(Self::read(request.into_body(), shared).await?)
    }
}

impl<const LIMIT: usize> Limited<LIMIT> {
    pub(crate) async fn read(mut body: Body, shared: &Shared) -> Result<Self> {
        let began = Instant::now();
        let mut read = Self { bytes: Vec::new(), room: None };
        read.make_room(body.size_hint().lower().try_into().unwrap_or(usize::MAX), shared)?;
        loop {
            let earned = Duration::from_secs((read.bytes.len() / SLOWEST) as u64);
            let deadline = (began + earned).min(Instant::now()) + PATIENCE;
            let slow = |_| Error::new(ErrorCode::DeadlineExceeded, "the body came too slowly");
            let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(slow)? else {
                return Ok(read);
            };
            let frame =
                frame.map_err(|cause| Error::invalid(format!("the body broke off: {cause}")))?;
            if let Some(data) = frame.data_ref() {
                read.make_room(read.bytes.len() + data.len(), shared)?;
                read.bytes.extend_from_slice(data);
            }
        }
    }

    fn make_room(&mut self, size: usize, shared: &Shared) -> Result<()> {
        if size > LIMIT {
            let why = format!("the body is past the limit of {} MiB", LIMIT >> 20);
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        if size > USUAL && self.room.is_none() {
            let busy =
                |_| Error::new(ErrorCode::Unavailable, "too many large bodies are on their way");
            self.room = Some(shared.large_bodies.clone().try_acquire_owned().map_err(busy)?);
        }
        Ok(())
    }
}
