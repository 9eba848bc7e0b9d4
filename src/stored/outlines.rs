//! The lines of an assessment's frozen files, as far as the store has them.

use std::io;

use assize_analysis::Outline;
use assize_kernel::{FileRow, Manifest, Subject, limits};
use assize_store::Reader;

use crate::{Error, Result};

pub(crate) struct Outlines<'a> {
    reader: &'a Reader<'a>,
    /// The files whose bytes are stored.
    kept: Manifest,
    /// Those of which only an outline is.
    outlined: Manifest,
}

impl<'a> Outlines<'a> {
    pub(crate) fn new(reader: &'a Reader<'a>, subject: &Subject) -> Result<Self> {
        // A prune erases outlines, and no bundle brings them.
        let outlined = match subject.outlines {
            Some(digest) if reader.has_blob(&digest)? => reader.manifest(&digest)?,
            _ => Manifest::default(),
        };
        Ok(Self { reader, kept: reader.manifest(&subject.kept)?, outlined })
    }

    pub(crate) fn get(&self, file: &FileRow) -> io::Result<Option<Outline>> {
        let read = |row: Option<&FileRow>| match row {
            Some(row) if self.reader.has_blob(&row.digest)? => {
                self.reader.blob(&row.digest).map(Some)
            }
            _ => Ok(None),
        };
        let kept = self.kept.get(&file.path).filter(|row| can_outline(row));
        if let Some(bytes) = read(kept).map_err(Error::from)? {
            return Ok(Some(Outline::new(&bytes)));
        }
        let stored = read(self.outlined.get(&file.path)).map_err(Error::from)?;
        Ok(stored.map(|bytes| Outline::decode(&bytes)))
    }
}

pub(crate) fn can_outline(file: &FileRow) -> bool {
    file.kind.is_regular() && file.size <= limits::POLICY_INPUT as u64
}
