//! A role whose work is cut into units. A unit's result is stored under a key of all that went into
//! it, so that no later assessment does the same work again.
//!
//! `layout` says what each unit sees, and `key` what it is known by. `spare` finds the units that
//! need no run, `output` stores what a run gave, and `gather` makes one contribution of it all.

mod gather;
mod key;
mod layout;
mod merge;
mod output;
mod spare;

pub(crate) use self::{
    gather::{check_keys, gathered},
    layout::{Layout, Sight, paths_of, sight_of, unit_rows},
    merge::Merger,
    output::{Output, finish},
    spare::reusable,
};
