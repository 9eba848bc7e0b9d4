//! Reading what users write, and writing text that is safe to show.

mod escaped;
pub(crate) mod parse;
mod paths;
pub(crate) mod schema;
pub(crate) mod time;
pub(crate) mod toml_file;
pub(crate) mod word;

use assize_kernel::path_bytes;
use globset::{GlobSet, GlobSetBuilder};

use crate::{Error, Result};

pub use escaped::Escaped;
pub(crate) use paths::{Redactor, without_paths};
pub use time::Expiry;
pub(crate) use word::Word;

pub(crate) fn glob_set(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(assize_kernel::glob(pattern).map_err(Error::invalid)?);
    }
    set.build().map_err(Error::invalid)
}

/// A manifest's path for people, with U+FFFD for bytes that are not UTF-8.
pub(crate) fn display_path(path: &str) -> String {
    String::from_utf8_lossy(&path_bytes(path)).into_owned()
}
