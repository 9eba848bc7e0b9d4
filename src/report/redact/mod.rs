//! What a caller without `disclose` is not shown. A view passes through here once, as data, and
//! only then becomes JSON, an export or a page.

mod views;

pub(crate) use self::views::cut_if_outside;
use crate::text::Redactor;

/// What an operation answers with. A new kind of answer does not compile until it says which of
/// its text to redact, or is declared [`verbatim`].
pub(crate) trait Redact {
    /// Whether there is nothing to redact, so that no redactor need be made.
    const VERBATIM: bool = false;

    fn redact(&mut self, redactor: &Redactor);
}

/// Declares answers that are given as they are.
macro_rules! verbatim {
    ($($answer:ty),+) => {$(
        impl $crate::report::redact::Redact for $answer {
            const VERBATIM: bool = true;

            fn redact(&mut self, _: &$crate::text::Redactor) {}
        }
    )+};
}
pub(crate) use verbatim;

impl Redact for String {
    fn redact(&mut self, redactor: &Redactor) {
        *self = redactor.cut(self);
    }
}

/// Text that has nothing to cut stays shared.
impl Redact for std::sync::Arc<str> {
    fn redact(&mut self, redactor: &Redactor) {
        let cut = redactor.cut(self);
        if cut != **self {
            *self = cut.into();
        }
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
