//! The configuration's text: reading its values, with errors that name their line.

use std::{fmt::Display, fs::File, io::Read, path::Path, str::FromStr};

use assize_kernel::Time;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use crate::{Error, ErrorCode, Result, Timestamp, parse, view};

const LARGEST_FILE: u64 = 4 << 20;

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::file("read", path, cause))? as u64 > LARGEST_FILE {
        let why = format!("{} is past the limit of {} MiB", path.display(), LARGEST_FILE >> 20);
        return Err(Error::new(ErrorCode::LimitExceeded, why));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        (_, encoding, true) => {
            Err(Error::invalid(format!("{} is not valid {}", path.display(), encoding.name())))
        }
    }
}

pub(crate) fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|error| Source { text, path }.syntax(&error))
}

pub(super) struct Source<'a> {
    pub(super) text: &'a str,
    pub(super) path: &'a Path,
}

impl Source<'_> {
    fn at(&self, offset: usize, message: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Error::invalid(format!("{}, line {line}: {message}", self.path.display()))
    }

    pub(super) fn error<T>(&self, value: &Spanned<T>, message: impl Display) -> Error {
        self.at(value.span().start, message)
    }

    /// Gives a place to an error that has none, and keeps its hint.
    pub(super) fn locate<T>(&self, value: &Spanned<T>, error: Error) -> Error {
        error.hint().into_iter().fold(self.error(value, &error), Error::with_hint)
    }

    pub(super) fn syntax(&self, error: &toml::de::Error) -> Error {
        let message = error.message();
        let located = self.at(error.span().map_or(0, |span| span.start), message);
        // Serde words it as "unknown field `a`, expected one of `b`, `c`".
        let mut names = message.split('`').skip(1).step_by(2);
        match names.next().filter(|_| message.starts_with("unknown field")) {
            Some(unknown) => located.suggest(unknown, names),
            None => located,
        }
    }

    pub(super) fn word<T: FromStr<Err: Display>>(&self, text: &Spanned<String>) -> Result<T> {
        text.get_ref().parse().map_err(|why| self.error(text, why))
    }

    pub(super) fn glob(&self, pattern: &Spanned<String>) -> Result<()> {
        let text = pattern.get_ref();
        if !assize_kernel::is_clean_path(text) {
            let error = self.error(pattern, format!("`{text}` can match no file"));
            return Err(
                error.with_hint("paths are relative to the subject; write a folder as `name/**`")
            );
        }
        assize_kernel::glob(text).map(drop).map_err(|why| self.error(pattern, why))
    }

    pub(super) fn millis(&self, text: &Spanned<String>) -> Result<u64> {
        parse::duration(text.get_ref()).map(parse::millis).map_err(|why| self.error(text, why))
    }

    /// A TOML date or instant, or the same in quotes.
    pub(super) fn time(
        &self,
        value: &Spanned<Value>,
        read: fn(&str) -> Result<Timestamp>,
    ) -> Result<Time> {
        let text = match value.get_ref() {
            Value::Datetime(datetime) => datetime.to_string(),
            other => other.as_str().unwrap_or_default().into(),
        };
        read(&text).map(view::time).map_err(|why| self.error(value, why))
    }
}
