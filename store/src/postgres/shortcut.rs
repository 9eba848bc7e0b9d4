//! One round trip for a lone record. It is decided against the stream as this host's last commit
//! left it, and sent in a statement that writes only if all of that still holds.

use std::{collections::HashMap, time::Instant};

use assize_kernel::Time;

use super::{
    Call, Link, PostgresTransaction, Server,
    batch::Appended,
    news,
    schema::SHARE_STORE,
    transaction::{Begun, limit_stalls, of_commit},
};
use crate::{
    Error, Head, Heartbeat, Moved, Reader, Scope, Writer,
    engine::{LockedStream, Transaction},
    job::Job,
};

/// A wrong guess costs a round trip and the cached state, so this many commits make none after it.
const PAUSE: u32 = 64;

/// An update looks again at a row that was changed after its snapshot, so the stream's lock need
/// not come before that. The store's clock must be within 100 ms of the one that was assumed.
const APPEND_IF: &str = "WITH clock AS (
        SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now
    ), moved AS (
        UPDATE heads SET revision = $2, digest = $3
        WHERE stream = $1 AND revision = $2::bigint - 1 AND digest = $7
            AND (SELECT pg_try_advisory_xact_lock($8))
            AND (SELECT digest FROM migrations ORDER BY version DESC LIMIT 1) = $9
            AND (SELECT abs(now - $10) <= 100 FROM clock)
            AND NOT EXISTS (SELECT FROM journal WHERE key = $4)
        RETURNING stream, revision, digest
    ), added AS (
        INSERT INTO journal (stream, revision, kind, key, digest, payload, body)
        SELECT stream, revision, 'recorded', $4, digest, $5, $6 FROM moved
    ), beat AS (
        INSERT INTO heartbeats SELECT stream, $11, $12, $13, $14, $15 FROM moved
        WHERE $11::bigint IS NOT NULL
        ON CONFLICT (stream, attempt) DO UPDATE
        SET at = excluded.at, age = excluded.age, boot = excluded.boot, uptime = excluded.uptime
    )
    SELECT now, pg_notify($16, $17) FROM moved, clock";

/// A stream and the store's clock, at the end of a transaction.
pub(super) struct Seen {
    name: String,
    stream: LockedStream,
    clock: (Time, Instant),
}

impl Seen {
    pub(super) fn in_transaction(transaction: &PostgresTransaction, name: &str) -> Option<Self> {
        let stream = transaction.stream(name)?;
        Some(Self { name: name.into(), stream, clock: (transaction.now(), Instant::now()) })
    }
}

#[derive(Default)]
pub(super) struct Shortcut {
    seen: Option<Seen>,
    paused_for: u32,
}

impl Shortcut {
    /// Notes what a commit by the usual way has left.
    pub(super) fn remember(&mut self, seen: Option<Seen>) {
        self.paused_for = self.paused_for.saturating_sub(1);
        self.seen = seen.filter(|_| self.paused_for == 0);
    }

    /// False if nothing was written, and the job must go the usual way.
    pub(super) fn commit(
        &mut self,
        server: &Server,
        link: &Link,
        job: &mut dyn Job,
    ) -> Result<bool, Error> {
        let (Some(seen), Scope::Record(name, key)) = (self.seen.take(), job.scope()) else {
            return Ok(false);
        };
        let Some(before) = seen.stream.head.filter(|_| seen.name == *name) else {
            return Ok(false);
        };
        let Seen { name, mut stream, clock } = seen;
        let key = *key;
        stream.unused_keys = key.into_iter().collect();
        let assumed = Begun { clock, locked: Some(HashMap::from([(name.clone(), stream)])) };
        let rehearsal = PostgresTransaction::rehearsal(server, link, assumed);
        let succeeded =
            job.run(&Writer(Reader { transaction: &rehearsal, opened: &server.opened }));
        rehearsal.end_job(succeeded);

        let after = Seen::in_transaction(&rehearsal, &name);
        let record = rehearsal.into_writes().and_then(|writes| writes.into_lone_record());
        let (Some(after), Some((entry, beat))) = (after, record) else { return Ok(false) };
        if entry.key != key.map(|key| key.0) {
            return Ok(false);
        }
        let append = append_if(server, before, after.clock.0, entry, beat);
        let calls = [
            Call::new("BEGIN"),
            limit_stalls(server),
            Call::new(SHARE_STORE),
            append,
            Call::new("COMMIT"),
        ];
        let answers = link.pipeline(&calls).map_err(|error| of_commit(error.into()))?;
        let Some(row) = answers[3].iter().next() else {
            self.paused_for = PAUSE;
            return Ok(false);
        };
        self.seen = row.get(0).ok().map(|now| Seen { clock: (Time(now), Instant::now()), ..after });
        Ok(true)
    }
}

fn append_if(
    server: &Server,
    before: Head,
    now: Time,
    entry: Appended,
    beat: Option<(i64, Heartbeat)>,
) -> Call {
    let lock = server.lock_of(entry.stream.as_bytes());
    let news = news::line(&Moved { stream: entry.stream.clone(), changed: false });
    let (attempt, beat) = beat.unzip();
    let uptime = beat.as_ref().and_then(|beat| beat.uptime.clone());
    let (boot, uptime) = uptime.map(|it| (it.boot, it.time.0)).unzip();
    Call::new(APPEND_IF)
        .and(entry.stream)
        .and(entry.head.revision.cast_signed())
        .and(entry.head.digest.0)
        .and(entry.key)
        .and(entry.payload)
        .and(entry.body)
        .and(before.digest.0)
        .and(lock)
        .and(server.history.clone())
        .and(now.0)
        .and(attempt)
        .and(beat.as_ref().map(|beat| beat.at.0))
        .and(beat.and_then(|beat| beat.age_ms).map(u64::cast_signed))
        .and(boot)
        .and(uptime)
        .and(news::channel(server))
        .and(news)
}
