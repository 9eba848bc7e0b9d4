//! The sizes and the cursors of pages.

use crate::{Error, Result};

pub(crate) const LARGEST: usize = 1000;

pub(super) fn limit(asked: Option<usize>, usual: usize) -> Result<usize> {
    let size = asked.unwrap_or(usual);
    if !(1..=LARGEST).contains(&size) {
        return Err(Error::invalid(format!("a page holds 1 to {LARGEST} items")));
    }
    Ok(size)
}

/// The place at which a page begins.
pub(super) fn cursor(given: Option<&str>) -> Result<usize> {
    let unknown = |_| Error::invalid("this cursor is not one that a page gave");
    given.map_or(Ok(0), str::parse).map_err(unknown)
}
