//! What a caller without `disclose` is not shown. A view passes through here once, as data, and
//! only then becomes JSON, an export or a page.

mod paths;
mod views;

pub(crate) use paths::{Redactor, without_paths};

/// A view that may hold text about the host.
pub(crate) trait Redact {
    fn redact(&mut self, redactor: &Redactor);
}

impl Redact for String {
    fn redact(&mut self, redactor: &Redactor) {
        *self = redactor.cut(self);
    }
}

impl<T: Redact> Redact for Option<T> {
    fn redact(&mut self, redactor: &Redactor) {
        self.iter_mut().for_each(|item| item.redact(redactor));
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn redact(&mut self, redactor: &Redactor) {
        self.iter_mut().for_each(|item| item.redact(redactor));
    }
}

impl<K, T: Redact> Redact for std::collections::BTreeMap<K, T> {
    fn redact(&mut self, redactor: &Redactor) {
        self.values_mut().for_each(|item| item.redact(redactor));
    }
}
