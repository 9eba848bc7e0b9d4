//! Streams other than assessments. Each has its own state, and changes of its own.

use assize_kernel::Event;
use assize_store::{Error, Head, Reader, Writer};
use serde::{Serialize, de::DeserializeOwned};

use crate::{entry, now, replay::unchain};

/// The state of one kind of stream.
pub(crate) trait Fold: Default {
    /// An enum, serialised under the name of its variant.
    type Change: Serialize + DeserializeOwned;

    /// Takes in the next event, or says why it cannot follow those before it.
    fn step(&mut self, event: Event<Self::Change>) -> Result<(), String>;
}

/// A stream's state at a head. Every entry up to there has been checked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Folded<F> {
    pub(crate) state: F,
    pub(crate) head: Head,
}

impl<F: Fold> Folded<F> {
    pub(crate) fn load(reader: &Reader, stream: &str) -> Result<Self, Error> {
        let mut folded = Self::default();
        folded.catch_up(reader, stream).map(|()| folded)
    }

    /// After an error, the head is that of the last sound entry.
    pub(crate) fn catch_up(&mut self, reader: &Reader, stream: &str) -> Result<(), Error> {
        loop {
            let page = reader.page(stream, self.head.revision)?;
            for entry in &page.entries {
                let event = unchain(stream, self.head, entry, false).map_err(Error::corrupt)?;
                if kind(&event.change) != entry.kind {
                    return Err(Error::corrupt("its `kind` column does not match its payload"));
                }
                self.state.step(event).map_err(Error::corrupt)?;
                self.head = entry.head;
            }
            if !page.more {
                return Ok(());
            }
        }
    }
}

/// Appends a change at the stream's head.
pub(crate) fn append<C: Serialize>(
    writer: &Writer,
    stream: &str,
    actor: &str,
    change: C,
) -> Result<Head, Error> {
    let (head, kind) = (writer.head(stream)?.unwrap_or_default(), kind(&change));
    Ok(entry::append(writer, stream, head, &kind, &Event::new(now(), actor, change), None)?.0)
}

fn kind(change: &impl Serialize) -> String {
    let value = serde_json::to_value(change).unwrap_or_default();
    value.as_object().and_then(|variant| variant.keys().next().cloned()).unwrap_or_default()
}

/// Whether a stream's name is an assessment's: a UUID in lower case.
pub fn is_assessment(stream: &str) -> bool {
    stream.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && stream.bytes().all(|byte| matches!(byte, b'-' | b'0'..=b'9' | b'a'..=b'f'))
}
