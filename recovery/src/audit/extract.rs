//! What a baseline needs of a bundle, as one blob, so that its file may be gone by the time that
//! the findings are compared: the subject's manifest, two NULs, and each change's payload.

use assize_kernel::{Event, Manifest, State, apply};
use assize_store::Error;

use super::Bundle;

/// No row of a manifest is empty, and JSON has no NUL.
const DIVIDER: &[u8] = b"\0\0";

impl Bundle {
    pub fn extract(&self) -> Vec<u8> {
        let mut bytes = self.manifest.as_ref().map(|it| it.encode()).unwrap_or_default();
        bytes.extend(DIVIDER);
        bytes.extend(&self.changes);
        bytes
    }
}

/// The sealed state and the subject's manifest, from an [`extract`](Bundle::extract).
pub fn read_extract(bytes: &[u8]) -> Result<(State, Manifest), Error> {
    let damaged = || Error::corrupt("a baseline's extract of its bundle cannot be read");
    let start = bytes.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1);
    let manifest = bytes[..start].strip_suffix(DIVIDER).and_then(Manifest::decode);
    let mut state = State::default();
    let events = serde_json::Deserializer::from_slice(&bytes[start..]).into_iter::<Event>();
    for (revision, event) in (1..).zip(events) {
        apply(&mut state, revision, &event.map_err(|_| damaged())?);
    }
    Ok((state, manifest.ok_or_else(damaged)?))
}
