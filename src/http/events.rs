//! An assessment's journal as server-sent events.

use std::time::Duration;

use axum::{
    http::StatusCode,
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::{
    extract::{Params, Permitted},
    respond::Answer,
};
use crate::{
    Entry, Error, Result,
    ops::{Caller, assessments::log::ListEntries},
    run::Follower,
};

/// How often an idle stream sends a comment, so that proxies keep it, and checks its token again.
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

pub(super) async fn follow(
    Permitted(caller, _): Permitted<ListEntries>,
    Params(asked): Params<FollowEvents>,
) -> Answer {
    let after = asked.last_event_id.or(asked.after).unwrap_or(0);
    let assessment = caller.assize.load(&asked.id).await?;
    if assessment.state.is_final() && after >= assessment.head.revision {
        // It is how a browser is told not to connect again.
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    if after > assessment.head.revision {
        return Err(Error::invalid(format!("the assessment has no revision {after}")).into());
    }
    let id = assessment.id.clone();
    let follower = caller.server()?.follow(&id);
    let pages = stream::try_unfold(
        Following { caller, follower, id, after, has_ended: false },
        Following::next,
    );
    let events = pages.map_ok(|entries| stream::iter(entries.into_iter().map(event))).try_flatten();
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // nginx would otherwise hold the events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

fn event(entry: Entry) -> Result<Event> {
    Event::default().id(entry.revision.to_string()).json_data(entry).map_err(Error::internal)
}

struct Following {
    caller: Caller,
    follower: Follower,
    id: String,
    after: u64,
    has_ended: bool,
}

impl Following {
    /// Waits for more entries. `None` once the assessment, the caller's token or the server has ended.
    async fn next(mut self) -> Result<Option<(Vec<Entry>, Self)>> {
        while !self.has_ended && self.caller.assize.recheck().await.is_ok() {
            let entries = self.caller.call(ListEntries::after(&self.id, self.after)).await?.entries;
            if let Some(last) = entries.last() {
                self.after = last.revision;
                self.has_ended = last.is_last();
                return Ok(Some((entries, self)));
            }
            let stopped = self.caller.server()?.stopped();
            tokio::select! {
                () = stopped => break,
                _ = timeout(KEEP_ALIVE, self.follower.grown()) => {}
            }
        }
        Ok(None)
    }
}
