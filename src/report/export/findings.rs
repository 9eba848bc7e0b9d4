//! Which findings an export has, and in which order.

use std::cmp::Reverse;

use crate::{
    Finding,
    report::{
        redact::Redact,
        view::{FindingList, Rank},
    },
    text::Redactor,
};

/// The findings of an export, in its order. They are built only as they are written.
pub(crate) struct Findings<'a> {
    list: FindingList<'a>,
    pub(super) ranks: Vec<Rank>,
    redactor: Option<&'a Redactor>,
}

impl<'a> Findings<'a> {
    /// Those that block come first, and disproved ones are left out.
    pub(crate) fn new(list: FindingList<'a>, redactor: Option<&'a Redactor>) -> Self {
        let mut ranks: Vec<_> = list.ranks().filter(|rank| !rank.rejected).collect();
        ranks.sort_by_key(|it| (!it.blocking, it.waiver.is_some(), Reverse(it.severity)));
        Self { list, ranks, redactor }
    }

    pub(super) fn at(&self, ranks: &[Rank]) -> impl Iterator<Item = Finding> {
        self.list.at(ranks).map(|mut finding| {
            self.redactor.inspect(|redactor| finding.redact(redactor));
            finding
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Finding> {
        self.at(&self.ranks)
    }
}
