//! Signed heads of a whole store. Kept elsewhere, they show a cut tail or a rewritten history.

use std::{io::Write, path::Path};

use assize_kernel::{Digest, Time};
use assize_store::{Head, Store, now};
use serde::{Deserialize, Serialize};

use super::{
    Fault, PublicKey, SigningKey,
    signed::{Header, SignedReader, SignedWriter},
};
use crate::Error;

const PAGE: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Heading {
    store: String,
    at: Time,
    /// The digest of each row of the migration history.
    migrations: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    stream: String,
    revision: u64,
    digest: Digest,
}

impl Header for Heading {
    const KIND: &str = "checkpoint";
    const LONGEST_LINE: usize = 4096;
    type Line = Line;
}

/// Writes a checkpoint, and gives the number of streams in it.
pub fn write_checkpoint(
    store: &Store,
    key: &SigningKey,
    out: &mut dyn Write,
) -> Result<u64, Error> {
    let migrations = store.schema().history.iter().map(|row| row.digest.clone()).collect();
    let heading = Heading { store: store.schema().store_id().into(), at: now(), migrations };
    let mut file = SignedWriter::new(out, key, heading)?;
    let mut after = String::new();
    let mut count = 0;
    loop {
        let page: Vec<Line> = store.read(|reader| {
            let line = |stream: String| {
                let Head { revision, digest } = reader.last(&stream)?.unwrap_or_default();
                Ok::<_, Error>(Line { stream, revision, digest })
            };
            reader.streams(&after, PAGE)?.into_iter().map(line).collect()
        })?;
        page.iter().try_for_each(|line| file.line(line))?;
        let Some(last) = page.last() else { break };
        after = last.stream.clone();
        count += page.len() as u64;
    }
    // No head is vouched for that a power cut could still take back.
    store.make_durable()?;
    file.finish().map(|()| count)
}

/// A checkpoint whose signature has been checked.
pub struct Checkpoint {
    pub signer: PublicKey,
    heading: Heading,
    /// Of one stream only, if that is all that was asked for.
    heads: Vec<(Box<str>, Head)>,
}

impl Checkpoint {
    pub fn read(path: &Path, only: Option<&str>) -> Result<Self, Error> {
        let mut file = SignedReader::<Heading>::open(path)?;
        let mut heads = Vec::new();
        while let Some(Line { stream, revision, digest }) = file.next()? {
            if only.is_none_or(|wanted| wanted == stream) {
                heads.push((stream.into(), Head { revision, digest }));
            }
        }
        Ok(Self { signer: file.signer, heading: file.header, heads })
    }

    pub fn head_of(&self, stream: &str) -> Option<Head> {
        self.heads.iter().find(|(name, _)| **name == *stream).map(|(_, head)| *head)
    }

    /// Each way in which the store fails to extend this checkpoint.
    pub fn faults(&self, store: &Store) -> Result<Vec<Fault>, Error> {
        if self.heading.store != store.schema().store_id() {
            return Ok(vec![Fault::of_store("the checkpoint is of another store")]);
        }
        let mut faults = Vec::new();
        let history = store.schema().history.iter().map(|row| &row.digest);
        if !history.take(self.heading.migrations.len()).eq(&self.heading.migrations) {
            faults.push(Fault::of_store("the migration history is not the checkpoint's"));
        }
        for page in self.heads.chunks(PAGE) {
            store.read(|reader| {
                for (stream, head) in page {
                    // A row too damaged to read is no match either, and replay names the damage.
                    let found = reader.head_at(stream, head.revision).ok().flatten();
                    faults.extend(mismatch(stream, *head, found));
                }
                Ok::<_, Error>(())
            })?;
        }
        Ok(faults)
    }
}

pub(crate) fn mismatch(stream: &str, signed: Head, found: Option<Head>) -> Option<Fault> {
    let why = match found {
        Some(head) if head == signed => return None,
        Some(_) => "the journal up to here is not the one that the checkpoint signed",
        None => "the checkpoint has this entry, and the journal does not",
    };
    Some(Fault::at(stream, signed.revision, why))
}
