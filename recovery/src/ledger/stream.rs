//! Streams other than assessments. Each has its own state, and changes of its own.

use std::sync::Arc;

use assize_governance::Fold;
use assize_kernel::{Event, Idempotency};
use assize_store::{Head, JournalEntry, Reader, Writer};
use serde::Serialize;

use super::{Ledger, Session, decode, entry, session::same_request};
use crate::Error;

/// A stream's state. It is valid at this head, and at no other.
#[derive(Clone, Debug, Default)]
pub struct Folded<F> {
    pub state: F,
    pub head: Head,
}

pub fn stream_of<F: Fold>(name: &str) -> String {
    [F::PREFIX, name].concat()
}

impl<F: Fold> Folded<F> {
    /// Folds the changes up to `target`, and the last record.
    pub(crate) fn catch_up(
        &mut self,
        reader: &Reader,
        stream: &str,
        target: Head,
    ) -> Result<(), assize_store::Error> {
        let changes = entry::changes(reader, stream, self.head, target)?;
        let revisions = (self.head.revision + 1..=target.revision).rev();
        let mut changed = changes.iter().rev().map(|change| change.head.revision);
        let record = revisions.into_iter().find(|&revision| changed.next() != Some(revision));
        let record = record.map(|revision| entry::checked(reader, stream, revision)).transpose()?;
        for entry in changes.iter().chain(&record) {
            self.state.apply(entry.head.revision, decode(stream, entry)?);
        }
        self.head = target;
        Ok(())
    }
}

/// The names of all streams of one kind, in order.
pub fn names<F: Fold>(reader: &Reader) -> Result<Vec<String>, assize_store::Error> {
    let mut names = Vec::new();
    let mut after = F::PREFIX.to_owned();
    loop {
        let mut page = reader.streams(&after, 64)?;
        names.extend(page.iter().filter_map(|stream| Some(stream.strip_prefix(F::PREFIX)?.into())));
        match page.pop().filter(|last| last.starts_with(F::PREFIX)) {
            Some(last) => after = last,
            None => return Ok(names),
        }
    }
}

impl Ledger {
    /// The state of a stream, which is the default if it has no entry.
    pub fn folded<F: Fold>(&self, reader: &Reader, name: &str) -> Result<Arc<Folded<F>>, Error> {
        self.cache().folded(reader, &stream_of::<F>(name))
    }
}

impl Session<'_> {
    pub fn folded<F: Fold>(&self, name: &str) -> Result<Arc<Folded<F>>, Error> {
        self.cache.folded(self.writer, &stream_of::<F>(name))
    }

    /// Appends an event, if it may follow those before it, with the text that it cites.
    pub fn extend<F: Fold>(
        &self,
        name: &str,
        event: Event<F::Change>,
        body: Option<&[u8]>,
    ) -> Result<Arc<Folded<F>>, Error> {
        let stream = stream_of::<F>(name);
        let before = self.cache.folded::<F>(self.writer, &stream)?;
        before.state.check(&event, body)?;
        let (head, _) = entry::append(
            self.writer,
            &stream,
            before.head,
            &kind(&event.change),
            &event,
            body,
            None,
        )?;
        Ok(self.cache.update_folded(stream, before, |folded| {
            folded.state.apply(head.revision, event);
            folded.head = head;
        }))
    }

    /// The entry that this key and request wrote before.
    pub fn earlier(
        &self,
        stream: &str,
        idempotency: Option<Idempotency>,
    ) -> Result<Option<JournalEntry>, Error> {
        let Some(idempotency) = idempotency else { return Ok(None) };
        let Some(first) = self.writer.keyed(stream, &idempotency.key)? else { return Ok(None) };
        same_request(stream, &first, idempotency)?;
        self.writer.confirm()?;
        Ok(Some(first))
    }
}

/// Appends a change that needs no check.
pub(crate) fn append<C: Serialize>(
    writer: &Writer,
    stream: &str,
    event: &Event<C>,
) -> Result<(), assize_store::Error> {
    let head = writer.head(stream)?.unwrap_or_default();
    entry::append(writer, stream, head, &kind(&event.change), event, None, None).map(drop)
}

/// The name of a variant, which is the first string of its JSON.
pub fn kind(change: &impl Serialize) -> String {
    let json = serde_json::to_string(change).unwrap_or_default();
    json.split('"').nth(1).unwrap_or_default().into()
}

/// Whether a stream's name is an assessment's: a UUID in lower case.
pub fn is_assessment(stream: &str) -> bool {
    stream.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && stream.bytes().all(|byte| matches!(byte, b'-' | b'0'..=b'9' | b'a'..=b'f'))
}
