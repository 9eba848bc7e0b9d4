//! Events to and from the journal's bytes.

use assize_kernel::{Change, Digest, EVENT_FORMAT, Event};
use assize_store::{
    Error, Head, JournalEntry, NewEntry, Reader, Writer,
    migrations::{self, Reason},
};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

pub fn decode<C: DeserializeOwned>(stream: &str, entry: &JournalEntry) -> Result<Event<C>, Error> {
    let place = || format!("entry {} of {stream}", entry.head.revision);
    match serde_json::from_slice::<Event<C>>(&entry.payload) {
        Ok(event) if event.format == EVENT_FORMAT => Ok(event),
        Ok(event) => {
            let why = format!("{} has format {}, from a newer Assize", place(), event.format);
            Err(migrations::Error::Unsupported(why).into())
        }
        Err(error) => {
            let why = format!("{} cannot be read: {error}", place());
            Err(Error::corrupt(Reason::caused_by(why, error)))
        }
    }
}

/// What the `fence` column of an assessment's entry holds.
pub(crate) fn fence_of(change: &Change) -> Option<Digest> {
    match change {
        Change::AttemptStarted { fence, .. } => Some(*fence),
        _ => None,
    }
}

/// Gives the new head and the size of the payload.
pub(crate) fn append<C: Serialize>(
    writer: &Writer,
    stream: &str,
    head: Head,
    kind: &str,
    event: &Event<C>,
    body: Option<&[u8]>,
    fence: Option<Digest>,
) -> Result<(Head, usize), Error> {
    let payload = serde_json::to_string(event)
        .map_err(|error| Error::corrupt(Reason::caused_by(error.to_string(), error)))?;
    let key = event.idempotency.map(|idempotency| idempotency.key);
    let size = payload.len();
    let entry = NewEntry { kind, key, payload: payload.into(), body, fence };
    Ok((writer.append(stream, head, entry)?, size))
}

fn broken(stream: &str, revision: u64) -> Error {
    Error::corrupt(format!("the chain of {stream} breaks at entry {revision}"))
}

/// The entries other than records between two heads, each checked against the one before it.
pub(crate) fn changes(
    reader: &Reader,
    stream: &str,
    mut from: Head,
    to: Head,
) -> Result<Vec<JournalEntry>, Error> {
    let entries = reader.changes(stream, from.revision, to.revision)?;
    for entry in &entries {
        check_link(reader, stream, from, entry)?;
        from = entry.head;
    }
    if from != to && reader.head_at(stream, to.revision)? != Some(to) {
        return Err(broken(stream, to.revision));
    }
    Ok(entries)
}

/// One entry that must be there, checked against the one before it.
pub(crate) fn checked(reader: &Reader, stream: &str, revision: u64) -> Result<JournalEntry, Error> {
    let entry = reader.entry(stream, revision)?.ok_or_else(|| broken(stream, revision))?;
    check_link(reader, stream, Head::default(), &entry).map(|()| entry)
}

/// `known` saves a query if it is the head before `entry`.
pub(super) fn check_link(
    reader: &Reader,
    stream: &str,
    known: Head,
    entry: &JournalEntry,
) -> Result<(), Error> {
    let before = entry.head.revision.saturating_sub(1);
    let previous =
        if before == known.revision { Some(known) } else { reader.head_at(stream, before)? };
    if previous.map(|head| head.next(stream, &entry.payload)) != Some(entry.head) {
        return Err(broken(stream, entry.head.revision));
    }
    Ok(())
}

/// The text beside an entry. `None` if it had none, or if that was erased.
pub fn body(reader: &Reader, stream: &str, revision: u64) -> Result<Option<Vec<u8>>, Error> {
    let Some(text) = reader.body(stream, revision)? else { return Ok(None) };
    let Some(entry) = reader.entry(stream, revision)? else { return Ok(None) };
    if decode::<IgnoredAny>(stream, &entry)?.body != Some(Digest::of(&text)) {
        return Err(Error::corrupt(format!(
            "the text of entry {revision} of {stream} was changed"
        )));
    }
    Ok(Some(text))
}
