//! Readers' connections, between two reads.

use std::sync::{Mutex, MutexGuard, PoisonError};

const MOST_IDLE: usize = 16;

pub(crate) struct Pool<C>(Mutex<Vec<C>>);

impl<C> Default for Pool<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C> Pool<C> {
    fn idle(&self) -> MutexGuard<'_, Vec<C>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take(&self) -> Option<C> {
        self.idle().pop()
    }

    pub(crate) fn give_back(&self, connection: C) {
        let mut idle = self.idle();
        if idle.len() < MOST_IDLE {
            idle.push(connection);
        }
    }

    pub(crate) fn clear(&self) {
        self.idle().clear();
    }
}
