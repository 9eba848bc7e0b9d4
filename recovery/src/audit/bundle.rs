//! One sealed assessment in one signed file, which replays with no store.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
    path::Path,
    sync::Arc,
};

use assize_kernel::{Digest, FileRow, Manifest, Subject};
use assize_store::{JournalEntry, Scope, Store, Writer};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::{
    Audit, Checkpoint, Fault, PublicKey, SigningKey, StoreChange,
    checkpoint::mismatch,
    entry_line::{EntryLine, append},
    evidence::{check_manifests, manifests_of},
    replay::{Evidence, Replay},
    signed::{Header, SignedReader, SignedWriter},
    store_history::imported_summary,
};
use crate::{
    Error,
    ledger::{Assessment, is_assessment},
};

/// The subject's, that of its kept files, and that of a change.
const MOST_MANIFESTS: usize = 3;

#[derive(Serialize, Deserialize)]
struct Heading {
    assessment: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Line {
    /// In Base64.
    Manifest(String),
    Entry(EntryLine),
}

impl Header for Heading {
    const KIND: &str = "bundle";
    const LONGEST_LINE: usize = 512 << 20;
    type Line = Line;
}

/// Writes the bundle of a sealed assessment, which the caller has verified.
pub fn write_bundle(
    store: &Store,
    assessment: &Assessment,
    with_text: bool,
    key: &SigningKey,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let id = &assessment.id;
    let mut file = SignedWriter::new(out, key, Heading { assessment: id.clone() })?;
    for digest in manifests_of(&assessment.state.plan.subject).collect::<BTreeSet<_>>() {
        let bytes = store.read(|reader| reader.blob(&digest))?;
        file.line(&Line::Manifest(BASE64_STANDARD.encode(bytes)))?;
    }
    EntryLine::each(store, id, with_text, |entry| file.line(&Line::Entry(entry)))?;
    file.finish()
}

/// The manifests that a bundle brought. It has no source, and no report.
#[derive(Default)]
struct Bundled(BTreeMap<Digest, Arc<Manifest>>);

impl Evidence for Bundled {
    fn manifest(&self, digest: &Digest) -> Result<Arc<Manifest>, String> {
        self.0.get(digest).cloned().ok_or_else(|| format!("manifest {digest} is not in the bundle"))
    }

    fn subject(&self, subject: &Subject) -> Result<(), String> {
        manifests_of(subject).try_for_each(|digest| self.manifest(&digest).map(drop))?;
        check_manifests(subject, self).map(drop)
    }

    fn files(&self, _: &[FileRow]) -> Result<(), String> {
        Ok(())
    }

    fn text_is_optional(&self) -> bool {
        true
    }
}

/// A bundle whose signature holds, replayed.
pub struct Bundle {
    pub signer: PublicKey,
    /// As far as it was sound.
    pub assessment: Assessment,
    pub audit: Audit,
    /// The files of its subject.
    pub manifest: Option<Arc<Manifest>>,
    /// In a change, the files that it touched.
    pub diff: Option<Arc<Manifest>>,
    /// The text of each contribution, by revision, if it was exported with that.
    pub texts: BTreeMap<u64, Vec<u8>>,
    /// The payloads of all entries but its records.
    pub(crate) changes: Vec<u8>,
}

impl Bundle {
    /// The id of the assessment that a bundle claims to hold.
    pub fn id(path: &Path) -> Result<String, Error> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            let why = "a bundle is read more than once, so it must be a regular file";
            return Err(Error::BadFile(path.into(), why.into()));
        }
        Ok(SignedReader::<Heading>::open(path)?.header.assessment)
    }

    pub fn read(path: &Path, checkpoint: Option<&Checkpoint>) -> Result<Self, Error> {
        Self::replay(path, checkpoint, None)
    }

    /// Adds this bundle to a store, from its file. False if the store had it already.
    pub fn import(&self, store: &Store, path: &Path, actor: Arc<str>) -> Result<bool, Error> {
        let id = self.assessment.id.clone();
        let head = self.assessment.head;
        let path = path.to_owned();
        let signer = self.signer;
        let written = store.write_in(Scope::blobs(), move |writer| {
            match writer.head(&id)? {
                Some(stored) if stored == head => return Ok(writer.confirm().map(|()| false)?),
                Some(_) => return Err(Error::Diverged(id)),
                None => {}
            }
            // The file is read again, so that memory stays bounded, and so it is checked again.
            let again = Self::replay(&path, None, Some(writer))?;
            if !again.audit.faults.is_empty()
                || (again.assessment.head, again.signer) != (head, signer)
            {
                return Err(Error::BadFile(path, "it changed while it was read".into()));
            }
            writer.add_summary(&imported_summary(&again.assessment))?;
            StoreChange::Imported { assessment: id, head: head.digest, signer }
                .append(writer, &actor)?;
            Ok(true)
        });
        written.wait()
    }

    fn replay(
        path: &Path,
        checkpoint: Option<&Checkpoint>,
        into: Option<&Writer>,
    ) -> Result<Self, Error> {
        let mut file = SignedReader::<Heading>::open(path)?;
        let id = file.header.assessment.clone();
        let malformed = |why: &str| Error::BadFile(path.into(), why.into());
        if !is_assessment(&id) {
            return Err(malformed("it names no assessment"));
        }
        let mut replay = Replay::new(&id);
        let mut evidence = Bundled::default();
        let mut faults = vec![];
        let signed = checkpoint.and_then(|signed| signed.head_of(&id));
        let mut found = None;
        let mut changes = Vec::new();
        let mut texts = BTreeMap::new();
        while let Some(line) = file.next()? {
            match line {
                Line::Manifest(text) => {
                    let bytes = BASE64_STANDARD.decode(text).ok();
                    let manifest = bytes.as_deref().and_then(Manifest::decode);
                    let both = bytes.zip(manifest).filter(|_| evidence.0.len() < MOST_MANIFESTS);
                    let (bytes, manifest) =
                        both.ok_or_else(|| malformed("a manifest is damaged"))?;
                    let digest = Digest::of(&bytes);
                    if let Some(writer) = into {
                        writer.put_blob(&digest, &bytes)?;
                    }
                    evidence.0.insert(digest, manifest.into());
                }
                // The rest is still read, since a bad signature is the better explanation.
                Line::Entry(_) if !faults.is_empty() => {}
                Line::Entry(line) => {
                    let previous = replay.assessment.head;
                    let entry = JournalEntry::from(line);
                    if entry.kind != "recorded" {
                        changes.extend(&entry.payload);
                    }
                    if entry.kind == "contribution_admitted" {
                        texts.extend(entry.body.clone().map(|text| (entry.head.revision, text)));
                    }
                    if signed.is_some_and(|signed| signed.revision == entry.head.revision) {
                        found.get_or_insert(entry.head);
                    }
                    match (replay.step(&entry, &evidence), into) {
                        (Ok(fence), Some(writer)) => append(writer, &id, previous, &entry, fence)?,
                        (Ok(_), None) => {}
                        (Err(why), _) => faults.push(Fault::at(&id, previous.revision + 1, why)),
                    }
                }
            }
        }

        let assessment = replay.assessment;
        if faults.is_empty() {
            if assessment.state.seal().is_none() {
                faults.push(Fault::at(
                    &id,
                    assessment.head.revision,
                    "the journal ends with no seal",
                ));
            }
            if let Some(fault) = signed.and_then(|signed| mismatch(&id, signed, found)) {
                faults.push(fault);
            }
        }
        let audit = Audit { streams: 1, entries: assessment.head.revision, faults };
        let base = assessment.state.plan.subject.base.as_ref();
        let diff = base.and_then(|base| evidence.0.get(&base.diff)).cloned();
        let manifest = evidence.0.remove(&assessment.state.plan.subject.digest);
        Ok(Self { signer: file.signer, assessment, audit, manifest, diff, texts, changes })
    }
}
