//! Reading a TOML file, with errors that name their line.

use std::{fmt::Display, fs::File, io::Read, path::Path};

use assize_kernel::text_of;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorCode, Result};

const LARGEST_FILE: u64 = 4 << 20;

pub(crate) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::file("read", path, cause))? as u64 > LARGEST_FILE {
        let why = format!("{} is past the limit of {} MiB", path.display(), LARGEST_FILE >> 20);
        return Err(Error::new(ErrorCode::LimitExceeded, why));
    }
    let text =
        text_of(&bytes).map_err(|why| Error::invalid(format!("{}: {why}", path.display())))?;
    Ok(text.into())
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let message = error.message();
        let located = error_at(text, path, error.span().map_or(0, |span| span.start), message);
        // Serde words it as "unknown field `a`, expected one of `b`, `c`".
        let mut names = message.split('`').skip(1).step_by(2);
        match names.next().filter(|_| message.starts_with("unknown field")) {
            Some(unknown) => located.suggest(unknown, names),
            None => located,
        }
    })
}

pub(crate) fn error_at(text: &str, path: &Path, offset: usize, message: impl Display) -> Error {
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    Error::invalid(format!("{}, line {line}: {message}", path.display()))
}
