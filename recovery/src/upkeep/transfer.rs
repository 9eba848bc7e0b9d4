//! An unfinished assessment in one signed file, with all that another store needs to go on with it.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use assize_kernel::{Command, Digest, FileRow, Manifest, Subject};
use assize_store::{Head, JournalEntry, Reader, Store};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::needed::{Needed, load};
use crate::{
    Error,
    audit::{
        EntryLine, Evidence, Header, PublicKey, Replay, SignedReader, SignedWriter, SigningKey,
        StoreChange, append, check_manifests, imported_summary,
    },
    ledger::{Assessment, Request, Session, is_assessment},
};

#[derive(Serialize, Deserialize)]
struct Heading {
    assessment: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Line {
    /// In Base64.
    Blob(String),
    /// Begins the entries of an assessment. One that has ended is a baseline.
    Stream {
        id: String,
        ended: bool,
    },
    Entry(EntryLine),
}

impl Header for Heading {
    const KIND: &str = "transfer";
    const LONGEST_LINE: usize = 768 << 20;
    type Line = Line;
}

/// Writes an assessment that was handed over, after any baseline that it must still be compared with.
pub fn write_transfer(
    store: &Store,
    assessment: &Assessment,
    key: &SigningKey,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let state = &assessment.state;
    let baseline = state.plan.gate.baseline.as_ref();
    let baseline =
        baseline.filter(|baseline| state.lacks_comparison() && baseline.bundle.is_none());
    let mut needed = Needed::default();
    let earlier = store.read(|reader| {
        let earlier = baseline.map(|it| load(reader, &it.assessment)).transpose()?.flatten();
        earlier.iter().chain([assessment]).try_for_each(|one| needed.add(reader, one, false))?;
        Ok::<_, Error>(earlier)
    })?;

    let mut file = SignedWriter::new(out, key, Heading { assessment: assessment.id.clone() })?;
    for digest in &needed.blobs {
        // A baseline may have been pruned.
        let read =
            |reader: &Reader| reader.has_blob(digest)?.then(|| reader.blob(digest)).transpose();
        if let Some(bytes) = store.read(read)? {
            file.line(&Line::Blob(BASE64_STANDARD.encode(bytes)))?;
        }
    }
    for Assessment { id, state, .. } in earlier.iter().chain([assessment]) {
        file.line(&Line::Stream { id: id.clone(), ended: state.is_final() })?;
        EntryLine::each(store, id, true, |entry| file.line(&Line::Entry(entry)))?;
    }
    file.finish()
}

/// A transfer file whose signature holds.
#[derive(Clone)]
pub struct Transfer {
    path: PathBuf,
    pub id: String,
    pub signer: PublicKey,
}

impl Transfer {
    /// `None` for any other kind of file.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        // It is read twice, which a pipe cannot be.
        let mut file = match path.is_file().then(|| SignedReader::<Heading>::open(path)) {
            None | Some(Err(Error::OtherFile(..))) => return Ok(None),
            Some(opened) => opened?,
        };
        while file.next()?.is_some() {}
        Ok(Some(Self { path: path.into(), id: file.header.assessment, signer: file.signer }))
    }

    /// Replays the file into the store, and takes its work up. False if the store had done so.
    pub fn import(&self, session: &Session, actor: &Arc<str>) -> Result<bool, Error> {
        let mut file = SignedReader::<Heading>::open(&self.path)?;
        if (file.signer, &file.header.assessment) != (self.signer, &self.id) {
            return Err(self.unfit("it changed while it was read"));
        }
        let writer = session.writer;
        let mut streams = Vec::<Incoming>::new();
        while let Some(line) = file.next()? {
            match line {
                Line::Blob(text) => {
                    let bytes = BASE64_STANDARD.decode(text).map_err(|why| self.unfit(why))?;
                    writer.put_blob(&Digest::of(&bytes), &bytes)?;
                }
                Line::Stream { id, ended } if is_assessment(&id) => {
                    streams.push(Incoming {
                        had: writer.head(&id)?,
                        replay: Replay::new(&id),
                        ended,
                    });
                }
                Line::Stream { .. } => return Err(self.unfit("it names no assessment")),
                Line::Entry(entry) => {
                    let stream =
                        streams.last_mut().ok_or_else(|| self.unfit("it has no stream"))?;
                    self.add(session, stream, &entry.into())?;
                }
            }
        }
        if streams.last().is_none_or(|last| last.ended || last.replay.assessment.id != self.id) {
            return Err(self.unfit("it does not hold the assessment that it names"));
        }
        let mut taken_up = false;
        for stream in &streams {
            taken_up = self.take_up(session, stream, actor)?;
        }
        writer.confirm()?;
        Ok(taken_up)
    }

    /// The store may have the beginning of the journal, if it handed the work over itself.
    fn add(
        &self,
        session: &Session,
        stream: &mut Incoming,
        entry: &JournalEntry,
    ) -> Result<(), Error> {
        let writer = session.writer;
        let previous = stream.replay.assessment.head;
        let evidence = Brought { reader: writer, erased: stream.ended };
        let fence = stream.replay.step(entry, &evidence);
        let fence =
            fence.map_err(|why| self.unfit(format!("entry {}: {why}", previous.revision + 1)))?;
        let id = &stream.replay.assessment.id;
        if stream.had.is_none_or(|had| had.revision < entry.head.revision) {
            append(writer, id, previous, entry, fence)
        } else if writer.head_at(id, entry.head.revision)? == Some(entry.head) {
            Ok(())
        } else {
            Err(Error::Diverged(id.clone()))
        }
    }

    fn take_up(
        &self,
        session: &Session,
        stream: &Incoming,
        actor: &Arc<str>,
    ) -> Result<bool, Error> {
        let writer = session.writer;
        let assessment = &stream.replay.assessment;
        let Assessment { id, state, head, .. } = assessment;
        if !(if stream.ended { state.is_final() } else { state.is_handed_over() }) {
            return Err(self.unfit(format!("{id} was not handed over")));
        }
        let summary =
            if stream.ended { imported_summary(assessment) } else { assessment.summary() };
        match stream.had {
            None => writer.add_summary(&summary)?,
            Some(had) if had.revision < head.revision => {
                writer.set_status(id, summary.status, summary.verdict)?;
            }
            Some(had) if stream.ended || had.revision > head.revision => return Ok(false),
            Some(_) => {}
        }
        if stream.ended {
            let signer = self.signer;
            StoreChange::Imported { assessment: id.clone(), head: head.digest, signer }
                .append(writer, actor)?;
        } else {
            let signer = self.signer.to_string();
            session.execute(id, Request::new(actor, Command::Receive { signer }))?;
        }
        Ok(true)
    }

    fn unfit(&self, why: impl ToString) -> Error {
        Error::BadFile(self.path.clone(), why.to_string())
    }
}

struct Incoming {
    replay: Replay,
    ended: bool,
    /// How much of it the store had before.
    had: Option<Head>,
}

/// The blobs of the store, with those that the file brought.
struct Brought<'a> {
    reader: &'a Reader<'a>,
    erased: bool,
}

impl Evidence for Brought<'_> {
    fn manifest(&self, digest: &Digest) -> Result<Arc<Manifest>, String> {
        self.reader.manifest(digest).map(Arc::new).map_err(|error| error.to_string())
    }

    fn subject(&self, subject: &Subject) -> Result<(), String> {
        subject.base.iter().try_for_each(|base| self.manifest(&base.diff).map(drop))?;
        self.files(check_manifests(subject, self)?.rows())
    }

    fn files(&self, files: &[FileRow]) -> Result<(), String> {
        let digests: Vec<_> = files.iter().filter(|_| !self.erased).map(|it| it.digest).collect();
        match self.reader.missing_blobs(&digests).map_err(|error| error.to_string())?.first() {
            Some(digest) => Err(format!("blob {digest} is not in the file")),
            None => Ok(()),
        }
    }

    fn text_is_optional(&self) -> bool {
        self.erased
    }
}
