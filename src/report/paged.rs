//! What a server has worked out for one page, kept so that the next pages need not do it again.

use std::{
    any::Any,
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use assize_kernel::{AttemptId, Time};
use assize_recovery::STORE_STREAM;
use assize_store::{Head, Reader};

use crate::{Result, text::Redactor};

/// Bytes that are kept. What was used last is kept whatever its size.
const BUDGET: usize = 64 << 20;
const ENTRIES: usize = 32;

/// All that the pages depend on.
#[derive(PartialEq)]
pub(crate) struct Key {
    pub(crate) version: Version,
    /// The request, less its cursor.
    pub(crate) asked: String,
    pub(crate) actor: Arc<str>,
    pub(crate) may_disclose: bool,
    pub(crate) redactor: Option<Redactor>,
}

/// An assessment and its text, as they are now.
#[derive(PartialEq)]
pub(crate) struct Version {
    id: String,
    head: Option<Head>,
    /// A prune erases text, and adds an entry to the store's own stream alone.
    store: Option<Head>,
}

impl Version {
    pub(crate) fn read(reader: &Reader, id: &str) -> Result<Self> {
        Ok(Self { id: id.into(), head: reader.head(id)?, store: reader.head(STORE_STREAM)? })
    }
}

struct Entry {
    key: Key,
    value: Arc<dyn Any + Send + Sync>,
    weight: usize,
}

/// How many records each attempt of an assessment had saved by a revision, and when it saved the last.
#[derive(Clone, Default)]
pub(crate) struct RecordCounts {
    pub(crate) revision: u64,
    pub(crate) by_attempt: BTreeMap<AttemptId, (u64, Time)>,
}

/// In both lists, what was used last comes last.
#[derive(Default)]
pub(crate) struct Paged {
    entries: Mutex<VecDeque<Entry>>,
    record_counts: Mutex<VecDeque<(String, RecordCounts)>>,
}

impl Paged {
    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn record_counts(&self, id: &str) -> RecordCounts {
        let all = self.record_counts.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|(of, _)| of == id).map(|(_, counts)| counts.clone()).unwrap_or_default()
    }

    pub(crate) fn keep_record_counts(&self, id: String, counts: RecordCounts) {
        let mut all = self.record_counts.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(of, _)| *of != id);
        if all.len() >= ENTRIES {
            all.pop_front();
        }
        all.push_back((id, counts));
    }

    pub(crate) fn get<T: Any + Send + Sync>(&self, key: &Key) -> Option<Arc<T>> {
        let mut entries = self.entries();
        let at = entries.iter().position(|entry| entry.key == *key)?;
        let entry = entries.remove(at)?;
        let value = entry.value.clone();
        entries.push_back(entry);
        value.downcast().ok()
    }

    pub(crate) fn forget(&self, key: &Key) {
        self.entries().retain(|entry| entry.key != *key);
    }

    /// `weight` is about how many bytes the value takes.
    pub(crate) fn keep<T: Any + Send + Sync>(&self, key: Key, value: Arc<T>, weight: usize) {
        let mut entries = self.entries();
        let weight = weight + key.asked.len();
        let is_outdated =
            |old: &Key| old.version.id == key.version.id && old.version != key.version;
        entries.retain(|old| old.key != key && !is_outdated(&old.key));
        let mut total = weight + entries.iter().map(|entry| entry.weight).sum::<usize>();
        while (total > BUDGET || entries.len() >= ENTRIES)
            && let Some(oldest) = entries.pop_front()
        {
            total -= oldest.weight;
        }
        entries.push_back(Entry { key, value, weight });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(asked: usize) -> Key {
        let version = Version { id: "a".into(), head: None, store: None };
        let asked = asked.to_string();
        Key { version, asked, actor: "ci".into(), may_disclose: true, redactor: None }
    }

    #[test]
    fn nothing_is_given_to_another_caller_or_after_a_change() {
        let paged = Paged::default();
        paged.keep(key(0), Arc::new(7), 1);
        assert_eq!(paged.get(&key(0)), Some(Arc::new(7)));
        let edits: [fn(&mut Key); 6] = [
            |key| key.actor = "other".into(),
            |key| key.may_disclose = false,
            |key| key.redactor = Some(Redactor::default()),
            |key| key.version.id = "b".into(),
            |key| key.version.head = Some(Head::default()),
            |key| key.version.store = Some(Head::default()),
        ];
        for edit in edits {
            let mut other = key(0);
            edit(&mut other);
            assert_eq!(paged.get::<i32>(&other), None);
        }
    }

    #[test]
    fn what_is_kept_is_bounded_in_number_and_in_size() {
        let paged = Paged::default();
        (0..100).for_each(|asked| paged.keep(key(asked), Arc::new(()), 1));
        assert_eq!(paged.entries().len(), ENTRIES);
        (0..100).for_each(|asked| paged.keep(key(asked), Arc::new(()), BUDGET / 3));
        assert_eq!(paged.entries().len(), 2);
        paged.keep(key(0), Arc::new(()), 2 * BUDGET);
        assert_eq!(paged.entries().len(), 1);
    }
}
