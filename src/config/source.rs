//! The configuration's text: reading its values, with errors that name their line.

use std::{fmt::Display, path::Path, str::FromStr};

use assize_kernel::Time;
use toml::{Spanned, Value};

use crate::{
    Error, Result, Timestamp,
    text::{parse, time, toml_file},
};

pub(super) struct Source<'a> {
    pub(super) text: &'a str,
    pub(super) path: &'a Path,
}

impl Source<'_> {
    pub(super) fn error<T>(&self, value: &Spanned<T>, message: impl Display) -> Error {
        toml_file::error_at(self.text, self.path, value.span().start, message)
    }

    /// Gives a place to an error that has none, and keeps its hint.
    pub(super) fn locate<T>(&self, value: &Spanned<T>, error: Error) -> Error {
        let located = self.error(value, &error);
        match (error.advice(), error.hint()) {
            (Some(advice), _) => located.advising(advice),
            (None, Some(hint)) => located.with_hint(hint),
            (None, None) => located,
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
        read(&text).map(time::of).map_err(|why| self.error(value, why))
    }
}
