//! A task whose records wait in a file, since they may be too many to hold in memory.

use std::io::{self, BufWriter, Cursor, Read, Seek, Write};

use assize_kernel::Attempt;
use assize_recovery::Assessment;
use tempfile::{SpooledTempFile, spooled_tempfile_in};

use super::task::{Task, each_record};
use crate::{Assize, Error, Result};

/// Bytes of records that need no file.
const IN_MEMORY: usize = 4 << 20;
/// JSON escapes the quotes in a text, so this can only be the task's own member.
const NO_RECORDS: &str = r#","records":[]"#;

/// An attempt's records, as the items of a JSON list. All were checked before a worker sees any,
/// and handing them over needs no store. Their file has no name, so nothing is ever left of it.
pub(crate) struct Records(SpooledTempFile);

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
        let mut file = BufWriter::new(spooled_tempfile_in(IN_MEMORY, folder));
        let mut separator = "";
        each_record(assize, assessment, attempt, |record| {
            let before = std::mem::replace(&mut separator, ",");
            write!(file, "{before}{}", record.get()).map_err(unwritten)
        })?;
        let mut file = file.into_inner().map_err(|error| unwritten(error.into_error()))?;
        file.rewind().map_err(unwritten)?;
        Ok((task, Self(file)))
    }

    /// `json`, which holds their task in compact form, with them in their place.
    pub(crate) fn within(self, mut json: String) -> io::Result<impl Read + Send> {
        let at = json.find(NO_RECORDS).ok_or_else(|| io::Error::other("it holds no task"))?;
        let rest = json.split_off(at + NO_RECORDS.len() - 1);
        Ok(Cursor::new(json).chain(self.0).chain(Cursor::new(rest)))
    }
}
