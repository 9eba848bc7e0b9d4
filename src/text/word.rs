//! Text that is part of the program, such as a rule's advice, in answers that can be read back.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use serde::{Deserialize, Deserializer};

use crate::Result;

/// Under this name, serde does not try to borrow it from its input.
pub(crate) type Word = &'static str;

/// Each distinct word is kept once, for good. A server of any version has only so many.
fn intern(text: String) -> Word {
    static KNOWN: Mutex<BTreeSet<Word>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let word = known.get(&*text).copied().unwrap_or_else(|| text.leak());
    known.insert(word);
    word
}

pub(crate) fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Word, D::Error> {
    String::deserialize(input).map(intern)
}

pub(crate) fn read_optional<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Word>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.map(intern))
}
