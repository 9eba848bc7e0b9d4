//! A task whose records wait in a file, since they may be too many to hold in memory.

use std::{
    fmt,
    io::{self, BufWriter, Cursor, Read, Seek, Write},
    path::Path,
};

use assize_kernel::Attempt;
use assize_recovery::Assessment;
use serde::{
    Deserialize, Deserializer,
    de::{Error as _, SeqAccess, Visitor},
};
use serde_json::value::RawValue;
use tempfile::{SpooledTempFile, spooled_tempfile_in};

use super::task::{Task, each_record};
use crate::{Assize, Error, Result};

/// Bytes of records that need no file.
const IN_MEMORY: usize = 4 << 20;
/// JSON escapes the quotes in a text, so this can only be the task's own member.
const NO_RECORDS: &str = r#","records":[]"#;

/// An attempt's records, as the items of a JSON list. All were checked before a worker sees any,
/// and handing them over needs no store. Their file has no name, so nothing is ever left of it.
pub(crate) struct Records {
    file: SpooledTempFile,
    is_empty: bool,
}

impl Records {
    /// Like [`Task::new`], and the task's own `records` stay empty. It blocks.
    pub(crate) fn with_task(
        assize: &Assize,
        assessment: &Assessment,
        attempt: &Attempt,
        fence: String,
        copy: bool,
    ) -> Result<(Task, Self)> {
        let task = Task::without_records(assize, assessment, attempt, fence, copy)?;
        let folder = assize.folder();
        let unwritten = |cause| Error::file("write to", folder, cause);
        let mut spool = Spool::new(folder);
        each_record(assize, assessment, attempt, |record| spool.push(record).map_err(unwritten))?;
        Ok((task, spool.finish().map_err(unwritten)?))
    }

    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// `json`, which holds their task in compact form, with them in their place.
    pub(crate) fn within(self, mut json: String) -> io::Result<impl Read + Send> {
        let at = json.find(NO_RECORDS).ok_or_else(|| io::Error::other("it holds no task"))?;
        let rest = json.split_off(at + NO_RECORDS.len() - 1);
        Ok(Cursor::new(json).chain(self.file).chain(Cursor::new(rest)))
    }
}

/// Reads a JSON list into this host's temporary folder.
impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(list: D) -> Result<Self, D::Error> {
        list.deserialize_seq(Spool::new(&std::env::temp_dir()))
    }
}

/// Records on their way into the file.
struct Spool {
    file: BufWriter<SpooledTempFile>,
    separator: &'static str,
}

impl Spool {
    fn new(folder: &Path) -> Self {
        Self { file: BufWriter::new(spooled_tempfile_in(IN_MEMORY, folder)), separator: "" }
    }

    fn push(&mut self, record: &RawValue) -> io::Result<()> {
        let before = std::mem::replace(&mut self.separator, ",");
        write!(self.file, "{before}{}", record.get())
    }

    fn finish(self) -> io::Result<Records> {
        let mut file = self.file.into_inner()?;
        file.rewind()?;
        Ok(Records { file, is_empty: self.separator.is_empty() })
    }
}

impl<'de> Visitor<'de> for Spool {
    type Value = Records;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of records")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Records, A::Error> {
        while let Some(record) = list.next_element::<Box<RawValue>>()? {
            self.push(&record).map_err(A::Error::custom)?;
        }
        self.finish().map_err(A::Error::custom)
    }
}
