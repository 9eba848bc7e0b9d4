//! Parsers of the values that flags take.

use std::{path::PathBuf, time::Duration};

use crate::{ReportKind, Timestamp, text::parse};

/// An empty key is nearly always a variable that was not set, and would join unrelated runs.
pub(crate) fn key(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("a key cannot be empty") } else { Ok(text.into()) }
}

pub(crate) fn timeout(text: &str) -> crate::Result<(String, Duration)> {
    let (role, length) = parse::pair(text)?;
    Ok((role, parse::duration(&length)?))
}

pub(crate) fn report(text: &str) -> Result<(ReportKind, PathBuf), String> {
    let pair = text.split_once('=').filter(|(_, file)| !file.is_empty());
    let (kind, file) = pair.ok_or("expected a kind, `=` and a file, as in sarif=scan.sarif")?;
    Ok((kind.parse::<ReportKind>().map_err(|error| error.to_string())?, file.into()))
}

pub(crate) fn deadline(text: &str) -> crate::Result<Duration> {
    match text.parse::<Timestamp>() {
        Ok(instant) => Ok(Timestamp::now().duration_until(instant).try_into().unwrap_or_default()),
        Err(_) => parse::duration(text),
    }
}

pub(crate) fn patience(text: &str) -> crate::Result<Duration> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse::duration(text) }
}
