//! Parsers of the values that flags take.

use std::time::Duration;

use assize::Timestamp;
use jiff::{SignedDuration, Span, SpanRelativeTo, civil::Date, tz::TimeZone};

const TIME: &str = "expected a date such as 2027-01-31, or an instant such as 2027-01-31T06:00:00Z";

pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("expected a name, `=` and a value")
}

/// An empty key is nearly always a variable that was not set, and would join unrelated runs.
pub(crate) fn key(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("a key cannot be empty") } else { Ok(text.into()) }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let exact = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let length = text.parse().ok().and_then(exact).filter(SignedDuration::is_positive);
    length
        .map(SignedDuration::unsigned_abs)
        .ok_or("expected a length of time such as 30s, 90m or 2d")
}

pub(crate) fn deadline(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<Timestamp>() {
        Ok(instant) => Ok(Timestamp::now().duration_until(instant).try_into().unwrap_or_default()),
        Err(_) => duration(text),
    }
}

/// An instant, or the start of a date.
pub(crate) fn from_time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().or_else(|_| midnight(Date::strptime("%F", text)))
}

/// An instant, or the end of a date.
pub(crate) fn until_time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().or_else(|_| midnight(Date::strptime("%F", text).and_then(Date::tomorrow)))
}

fn midnight(date: Result<Date, jiff::Error>) -> Result<Timestamp, &'static str> {
    date.and_then(|date| TimeZone::UTC.to_timestamp(date.into())).map_err(|_| TIME)
}
