//! An assessment's journal as server-sent events.

use std::time::Duration;

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::incoming::Incoming;
use crate::{Error, Result, remote::Caller};

/// A comment is sent this often, so that proxies keep the connection and a dead one is noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Sends each entry of the journal as an event whose id is its revision, until the assessment is
/// sealed or canceled.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowEvents {
    /// The assessment's id.
    id: String,
    /// Begin after this revision.
    after: Option<u64>,
    /// Begin after this revision, whatever `after` says.
    last_event_id: Option<u64>,
}

pub(super) async fn follow(caller: Caller, incoming: Incoming) -> Result<Response> {
    let asked: FollowEvents = incoming.parameters()?;
    let after = asked.last_event_id.or(asked.after).unwrap_or(0);
    let assessment = caller.assize.load(&asked.id).await?;
    if assessment.state.is_final() && after >= assessment.head.revision {
        // It is how a browser is told not to connect again.
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    if after > assessment.head.revision {
        return Err(Error::invalid(format!("the assessment has no revision {after}")));
    }
    let start = Some((caller.host.follow(&assessment.id), assessment.id.clone(), caller, after));
    let events = stream::try_unfold(start, async |following| {
        let Some((mut follower, id, caller, mut after)) = following else { return Ok(None) };
        let (mut text, mut ended) = (String::new(), false);
        while text.is_empty() {
            if caller.assize.recheck().await.is_err() {
                return Ok(None);
            }
            for entry in caller.redacted(caller.assize.log(&id, after).await?).await? {
                (after, ended) = (entry.revision, entry.is_last());
                let data = serde_json::to_string(&entry).map_err(Error::internal)?;
                text += &format!("id: {after}\ndata: {data}\n\n");
            }
            if text.is_empty() {
                tokio::select! {
                    () = caller.host.stopped() => return Ok(None),
                    grown = timeout(KEEP_ALIVE, follower.grown()) => text.extend(grown.err().map(|_| ":\n\n")),
                }
            }
        }
        Ok::<_, Error>(Some((text, (!ended).then_some((follower, id, caller, after)))))
    });
    Ok(([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response())
}
