//! Instants and expiries, between the journal's milliseconds and the text of requests and answers.

use std::{str::FromStr, time::Duration};

use assize_kernel::Time;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize, Serializer};

use super::parse;
use crate::{Error, Result, Timestamp};

pub(crate) fn timestamp(time: Time) -> Timestamp {
    let nearest = if time.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_millisecond(time.0).unwrap_or(nearest)
}

pub(crate) fn of(timestamp: Timestamp) -> Time {
    Time(timestamp.as_millisecond())
}

/// Always with three decimal places, so that times sort as text.
pub(crate) fn write<S: Serializer>(at: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{at:.3}"))
}

pub(crate) fn write_optional<S: Serializer>(
    at: &Option<Timestamp>,
    out: S,
) -> Result<S::Ok, S::Error> {
    match at {
        Some(at) => write(at, out),
        None => out.serialize_none(),
    }
}

/// A length of time, as [`parse::duration`] reads it.
pub(crate) fn length_text(length: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(length).unwrap_or(SignedDuration::MAX))
}

/// When something that is granted ends.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub enum Expiry {
    /// At this instant.
    At(Timestamp),
    /// This long after it is granted.
    After(Duration),
}

impl Expiry {
    pub(crate) fn time(self) -> Time {
        match self {
            Self::At(instant) => of(instant),
            Self::After(length) => assize_recovery::now().plus(parse::millis(length)),
        }
    }
}

/// A length of time, an instant, or the end of a date in UTC.
impl FromStr for Expiry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let expected = "expected a length of time such as 7d, or a date such as 2027-01-31";
        let read = parse::until_time(text).map(Self::At);
        read.or_else(|_| parse::duration(text).map(Self::After))
            .map_err(|_| Error::invalid(expected))
    }
}

/// An expiry in a request, where it is text such as `7d`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct ExpiryText(pub(crate) Expiry);

impl TryFrom<String> for ExpiryText {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse().map(Self)
    }
}

impl From<ExpiryText> for String {
    fn from(expiry: ExpiryText) -> Self {
        match expiry.0 {
            Expiry::At(instant) => instant.to_string(),
            Expiry::After(length) => length_text(length),
        }
    }
}
