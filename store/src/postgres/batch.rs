//! A transaction's writes, held back so that those of many commands go in a few statements.

use std::{collections::BTreeMap, mem::take};

use assize_kernel::AttemptId;

use super::Call;
use crate::{Head, Heartbeat, Moved, NewEntry, engine::Reads};

const APPEND: &str = "WITH added AS (
        INSERT INTO journal (stream, revision, kind, key, digest, payload, body, fence)
        SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[], $4::bytea[], $5::bytea[], $6::text[], $7::bytea[], $8::bytea[])
        RETURNING stream, revision, digest
    )
    INSERT INTO heads SELECT DISTINCT ON (stream) * FROM added ORDER BY stream, revision DESC
    ON CONFLICT (stream) DO UPDATE SET revision = excluded.revision, digest = excluded.digest";

/// A row of the journal.
pub(super) struct Appended {
    pub(super) stream: String,
    pub(super) head: Head,
    kind: String,
    pub(super) key: Option<[u8; 32]>,
    pub(super) payload: String,
    pub(super) body: Option<Vec<u8>>,
    fence: Option<[u8; 32]>,
}

const BEAT: &str = "INSERT INTO heartbeats
    SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::bigint[])
    ON CONFLICT (stream, attempt) DO UPDATE
    SET at = excluded.at, age = excluded.age, boot = excluded.boot, uptime = excluded.uptime";

enum Write {
    Append(Appended),
    Heartbeat((String, i64), Heartbeat),
    Blob(Call),
    Other(Call),
}

#[derive(Default)]
pub(super) struct Batch {
    /// Statements whose order is settled.
    ready: Vec<Call>,
    /// The writes of the jobs that have succeeded.
    kept: Vec<Write>,
    /// Those of the job that is running.
    own: Vec<Write>,
    /// Whether that job has had to send some, and so has a savepoint.
    saved: bool,
    /// Of all that is held.
    pub(super) bytes: usize,
    pub(super) moved: Vec<Moved>,
    moved_before_job: usize,
}

impl Batch {
    pub(super) fn append(&mut self, stream: &str, head: Head, entry: NewEntry) {
        let NewEntry { kind, key, payload, body, fence } = entry;
        self.bytes += payload.len() + body.map_or(0, <[u8]>::len);
        self.own.push(Write::Append(Appended {
            stream: stream.into(),
            head,
            kind: kind.into(),
            key: key.map(|key| key.0),
            payload: payload.into(),
            body: body.map(Vec::from),
            fence: fence.map(|fence| fence.0),
        }));
        let moved = Moved { stream: stream.into(), changed: kind != "recorded" };
        if self.moved[self.moved_before_job..].last() != Some(&moved) {
            self.moved.push(moved);
        }
    }

    pub(super) fn beat(&mut self, stream: &str, attempt: AttemptId, beat: Heartbeat) {
        self.own.push(Write::Heartbeat((stream.into(), attempt.0 as i64), beat));
    }

    pub(super) fn defer(&mut self, call: Call) {
        self.bytes += call.bytes();
        self.own.push(Write::Other(call));
    }

    pub(super) fn defer_blob(&mut self, call: Call) {
        self.bytes += call.bytes();
        self.own.push(Write::Blob(call));
    }

    /// Sends a call before the writes that are held, and so outside any new savepoint.
    pub(super) fn precede(&mut self, call: Call) {
        self.ready.push(call);
    }

    /// Gives true if it undid anything.
    pub(super) fn end_job(&mut self, succeeded: bool) -> bool {
        let saved = take(&mut self.saved);
        let own = take(&mut self.own);
        let undone = !succeeded && (saved || !own.is_empty());
        if succeeded {
            self.kept.extend(own);
        } else {
            self.moved.truncate(self.moved_before_job);
            if saved {
                self.ready.push(Call::new("ROLLBACK TO job"));
            }
        }
        if saved {
            self.ready.push(Call::new("RELEASE job"));
        }
        self.moved_before_job = self.moved.len();
        undone
    }

    /// The record that it holds, if there is no other write but perhaps its attempt's heartbeat.
    pub(super) fn into_lone_record(self) -> Option<(Appended, Option<(i64, Heartbeat)>)> {
        let mut writes = self.kept.into_iter();
        let (entry, beat) = match (writes.next()?, writes.next(), writes.next()) {
            (Write::Append(entry), None, _) => (entry, None),
            (Write::Append(entry), Some(Write::Heartbeat((_, attempt), beat)), None) => {
                (entry, Some((attempt, beat)))
            }
            _ => return None,
        };
        (self.ready.is_empty() && entry.kind == "recorded").then_some((entry, beat))
    }

    /// What must be sent before a query or a commit.
    pub(super) fn drain(&mut self, reads: Reads) -> Vec<Call> {
        let mut calls = take(&mut self.ready);
        let mut held = self.kept.iter().chain(&self.own);
        let is_needed = match reads {
            Reads::Anything => true,
            Reads::Blobs => held.any(|write| matches!(write, Write::Blob(_))),
            Reads::Fence(fence) => held
                .any(|write| matches!(write, Write::Append(entry) if entry.fence == Some(fence.0))),
        };
        if !is_needed {
            return calls;
        }
        calls.extend(statements(take(&mut self.kept)));
        if !self.own.is_empty() && !std::mem::replace(&mut self.saved, true) {
            calls.push(Call::new("SAVEPOINT job"));
        }
        calls.extend(statements(take(&mut self.own)));
        self.bytes = 0;
        calls
    }
}

/// The entries in one statement, the heartbeats in another, and then the rest.
fn statements(writes: Vec<Write>) -> impl Iterator<Item = Call> {
    let mut entries = Vec::new();
    let mut beats = BTreeMap::new();
    let mut others = Vec::new();
    for write in writes {
        match write {
            Write::Heartbeat(of, beat) => _ = beats.insert(of, beat),
            Write::Append(entry) => entries.push(entry),
            Write::Blob(call) | Write::Other(call) => others.push(call),
        }
    }
    append_statement(entries).into_iter().chain(beat_statement(beats)).chain(others)
}

fn append_statement(mut entries: Vec<Appended>) -> Option<Call> {
    fn column<T>(entries: &mut [Appended], cell: impl Fn(&mut Appended) -> T) -> Vec<T> {
        entries.iter_mut().map(cell).collect()
    }

    if entries.is_empty() {
        return None;
    }
    let call = Call::new(APPEND)
        .and(column(&mut entries, |it| take(&mut it.stream)))
        .and(column(&mut entries, |it| it.head.revision.cast_signed()))
        .and(column(&mut entries, |it| take(&mut it.kind)))
        .and(column(&mut entries, |it| it.key))
        .and(column(&mut entries, |it| it.head.digest.0))
        .and(column(&mut entries, |it| take(&mut it.payload)))
        .and(column(&mut entries, |it| it.body.take()))
        .and(column(&mut entries, |it| it.fence));
    Some(call)
}

fn beat_statement(beats: BTreeMap<(String, i64), Heartbeat>) -> Option<Call> {
    if beats.is_empty() {
        return None;
    }
    let row = |((stream, attempt), beat): ((String, i64), Heartbeat)| {
        let (boot, uptime) = beat.uptime.map(|it| (it.boot, it.time.0)).unzip();
        (stream, attempt, beat.at.0, beat.age_ms.map(u64::cast_signed), boot, uptime)
    };
    let columns: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        beats.into_iter().map(row).collect();
    let (streams, attempts, times, ages, boots, uptimes) = columns;
    Some(Call::new(BEAT).and(streams).and(attempts).and(times).and(ages).and(boots).and(uptimes))
}
