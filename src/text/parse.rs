//! Times, pairs and JSON, as the configuration and the command line write them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, civil::Date, tz::TimeZone};
use url::Url;

use crate::{Error, Result, Timestamp};

/// A positive length of time, such as `30s`, `1h 30m` or `2d`.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    let exact = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let length = text.parse().ok().and_then(exact).filter(SignedDuration::is_positive);
    let expected = || Error::invalid("expected a length of time such as 30s, 90m or 2d");
    length.map(SignedDuration::unsigned_abs).ok_or_else(expected)
}

/// JSON as users save it. Duplicate keys and deep nesting are refused.
pub(crate) fn json(bytes: &[u8]) -> Result<serde_json::Value> {
    assize_analysis::json::parse(bytes)
        .map_err(|why| Error::invalid(format!("this is not JSON: {why}")))
}

/// A name, `=` and a value.
pub(crate) fn pair(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let expected = || Error::invalid("expected a name, `=` and a value");
    pair.map(|(name, value)| (name.into(), value.into())).ok_or_else(expected)
}

/// An RFC 3339 instant, or the start of a date in UTC.
pub(crate) fn from_time(text: &str) -> Result<Timestamp> {
    text.parse().or_else(|_| midnight(Date::strptime("%F", text)))
}

/// An RFC 3339 instant, or the end of a date in UTC.
pub(crate) fn until_time(text: &str) -> Result<Timestamp> {
    text.parse().or_else(|_| midnight(Date::strptime("%F", text).and_then(Date::tomorrow)))
}

fn midnight(date: Result<Date, jiff::Error>) -> Result<Timestamp> {
    let expected = "expected a date such as 2027-01-31, or an instant such as 2027-01-31T06:00:00Z";
    date.and_then(|date| TimeZone::UTC.to_timestamp(date.into()))
        .map_err(|_| Error::invalid(expected))
}

pub(crate) fn millis(length: Duration) -> u64 {
    length.as_millis().max(1).try_into().unwrap_or(u64::MAX)
}

/// An address under which paths can be put. One with a password is refused, so it may be shown.
pub(crate) fn base_url(text: &str) -> Result<Url> {
    let fits = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    };
    let expected = "expected an http:// or https:// address, with no user, password or query";
    Url::parse(text).ok().filter(fits).ok_or_else(|| Error::invalid(expected))
}
