//! Freezing the reports that come with a request.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use assize_kernel::{FileKind, FileRow, Report, limits, path_text};

use super::BlobSink;
use crate::{Error, ErrorCode, Result, Start, planning::Supplied};

/// Freezes the given reports, and lists them with those that roles will print.
pub(super) fn freeze(start: &Start, sink: &BlobSink) -> Result<Vec<Supplied>> {
    let mut supplied = Vec::new();
    for (kind, path) in &start.reports {
        let report = match read(path) {
            Ok(Some(bytes)) => {
                let name = path_text(path.file_name().unwrap_or_default().as_encoded_bytes());
                let (size, digest) = (bytes.len() as u64, sink.add(bytes)?);
                Ok(Report::Given(FileRow { path: name, kind: FileKind::File, size, digest }))
            }
            Ok(None) => {
                let (path, limit) = (path.display(), limits::REPORT >> 20);
                let why = format!("{path} is past the limit of {limit} MiB for a report");
                return Err(Error::new(ErrorCode::LimitExceeded, why));
            }
            // A scanner that crashed leaves no file. The other checks are still worth having.
            Err(cause) => Err(format!("{}: the report cannot be read: {cause}", path.display())),
        };
        supplied.push(Supplied { kind: *kind, report });
    }
    supplied.extend(start.config.roles.iter().filter_map(|role| {
        Some(Supplied { kind: role.prints?, report: Ok(Report::FromRole(role.id.clone())) })
    }));
    Ok(supplied)
}

/// `None` if it is past the limit. It may be a pipe, whose size is known only at its end.
fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let (file, most) = (File::open(path)?, limits::REPORT as u64);
    let size = file.metadata()?.len();
    if size > most {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(most + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limits::REPORT).then_some(bytes))
}
