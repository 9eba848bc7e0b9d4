//! Registered repositories, which remote callers name in place of a path.

pub(crate) mod add;
pub(crate) mod disable;
pub(crate) mod list;
