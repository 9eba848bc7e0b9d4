//! A transaction's writes, held back so that those of many commands go in a few statements.

use std::{collections::BTreeMap, mem::take};

use assize_kernel::AttemptId;

use assize_migrations::postgres::Call;

use crate::{Head, Heartbeat, Moved, NewEntry};

const APPEND: &str = "WITH added AS (
        INSERT INTO journal (stream, revision, kind, key, digest, payload, body)
        SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[], $4::bytea[], $5::bytea[], $6::text[], $7::bytea[])
        RETURNING stream, revision, digest
    )
    INSERT INTO heads SELECT DISTINCT ON (stream) * FROM added ORDER BY stream, revision DESC
    ON CONFLICT (stream) DO UPDATE SET revision = excluded.revision, digest = excluded.digest";

type Entry = (String, i64, String, Option<[u8; 32]>, [u8; 32], String, Option<Vec<u8>>);

const BEAT: &str = "INSERT INTO heartbeats
    SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::bigint[])
    ON CONFLICT (stream, attempt) DO UPDATE
    SET at = excluded.at, age = excluded.age, boot = excluded.boot, uptime = excluded.uptime";

enum Write {
    Entry(Entry),
    Heartbeat((String, i64), Heartbeat),
    Blob(Call),
    Other(Call),
}

/// What a query reads, so that the writes which cannot change its answer may stay held back.
#[derive(Clone, Copy)]
pub(crate) enum Reads<'a> {
    Anything,
    Blobs,
    /// The entry that has this fence in its payload.
    Fence(&'a str),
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
    pub(super) fn append(&mut self, stream: &str, head: Head, entry: &NewEntry) {
        let NewEntry { kind, key, payload, body } = *entry;
        self.bytes += payload.len() + body.map_or(0, <[u8]>::len);
        let (revision, key, body) =
            (head.revision.cast_signed(), key.map(|it| it.0), body.map(Vec::from));
        self.own.push(Write::Entry((
            stream.into(),
            revision,
            kind.into(),
            key,
            head.digest.0,
            payload.into(),
            body,
        )));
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
        let (saved, own) = (take(&mut self.saved), take(&mut self.own));
        let undone = !succeeded && (saved || !own.is_empty());
        if succeeded {
            self.kept.extend(own);
        } else {
            self.moved.truncate(self.moved_before_job);
            self.ready.extend(saved.then(|| Call::new("ROLLBACK TO job")));
        }
        self.ready.extend(saved.then(|| Call::new("RELEASE job")));
        self.moved_before_job = self.moved.len();
        undone
    }

    /// What must be sent before a query or a commit.
    pub(super) fn drain(&mut self, reads: Reads) -> Vec<Call> {
        let mut calls = take(&mut self.ready);
        let mut held = self.kept.iter().chain(&self.own);
        let is_needed = match reads {
            Reads::Anything => true,
            Reads::Blobs => held.any(|write| matches!(write, Write::Blob(_))),
            Reads::Fence(fence) => held
                .any(|write| matches!(write, Write::Entry((.., text, _)) if text.contains(fence))),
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
    let (mut columns, mut others) =
        <((Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>), Vec<_>)>::default();
    let mut beats = BTreeMap::new();
    for write in writes {
        match write {
            Write::Heartbeat(of, beat) => _ = beats.insert(of, beat),
            Write::Entry(entry) => columns.extend([entry]),
            Write::Blob(call) | Write::Other(call) => others.push(call),
        }
    }
    let (streams, revisions, kinds, keys, digests, payloads, bodies) = columns;
    let append = (!streams.is_empty()).then(|| {
        Call::new(APPEND)
            .and(streams)
            .and(revisions)
            .and(kinds)
            .and(keys)
            .and(digests)
            .and(payloads)
            .and(bodies)
    });
    append.into_iter().chain(beat_statement(beats)).chain(others)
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
