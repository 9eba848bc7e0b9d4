//! Path patterns, compiled when a path first needs one.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use globset::{Glob, GlobBuilder, GlobMatcher};

/// Patterns that stay compiled.
const KEPT: usize = 4096;

/// A path pattern in which `*` stays within a folder and `**` crosses folders.
pub fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build()
}

/// `None` for a pattern that is no glob. One assessment asks its gate many times, so matchers are
/// kept by their pattern's text, on which alone they depend.
pub(super) fn matcher(pattern: &str) -> Option<Arc<GlobMatcher>> {
    static COMPILED: Mutex<BTreeMap<String, Arc<GlobMatcher>>> = Mutex::new(BTreeMap::new());
    let compiled = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(matcher) = compiled().get(pattern) {
        return Some(matcher.clone());
    }
    let matcher = Arc::new(glob(pattern).ok()?.compile_matcher());
    let mut compiled = compiled();
    if compiled.len() == KEPT {
        compiled.pop_last();
    }
    compiled.insert(pattern.into(), matcher.clone());
    Some(matcher)
}
