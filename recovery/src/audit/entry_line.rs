//! A journal's entry, as a line of a signed file.

use std::str::Utf8Error;

use assize_kernel::Digest;
use assize_store::{Head, JournalEntry, NewEntry, Store, Writer, migrations::Reason};
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EntryLine {
    revision: u64,
    kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Digest>,
    digest: Digest,
    payload: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body: Option<String>,
}

impl EntryLine {
    /// Gives `write` each entry of a stream.
    pub(crate) fn each(
        store: &Store,
        id: &str,
        with_text: bool,
        mut write: impl FnMut(Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let text = |bytes| String::from_utf8(bytes).map_err(|error| not_text(error.utf8_error()));
        let mut after = 0;
        loop {
            let page = store.read(|reader| reader.page(id, after))?;
            for JournalEntry {
                head: Head { revision, digest }, kind, key, payload, body, ..
            } in page.entries
            {
                let body = body.filter(|_| with_text).map(text).transpose()?;
                write(Self { revision, kind, key, digest, payload: text(payload)?, body })?;
                after = revision;
            }
            if !page.more {
                return Ok(());
            }
        }
    }
}

impl From<EntryLine> for JournalEntry {
    fn from(EntryLine { revision, kind, key, digest, payload, body }: EntryLine) -> Self {
        let body = body.map(String::into_bytes);
        Self {
            head: Head { revision, digest },
            kind,
            key,
            payload: payload.into(),
            body,
            fence: None,
        }
    }
}

/// Appends an entry of a file, with the fence that its replay gave.
pub(crate) fn append(
    writer: &Writer,
    id: &str,
    previous: Head,
    entry: &JournalEntry,
    fence: Option<Digest>,
) -> Result<(), Error> {
    let payload = str::from_utf8(&entry.payload).map_err(not_text)?;
    let entry = NewEntry {
        kind: &entry.kind,
        key: entry.key,
        payload: payload.into(),
        body: entry.body.as_deref(),
        fence,
    };
    writer.append(id, previous, entry)?;
    Ok(())
}

fn not_text(cause: Utf8Error) -> assize_store::Error {
    assize_store::Error::corrupt(Reason::caused_by(cause.to_string(), cause))
}
