//! Registered repositories, which remote callers name in place of a path.

pub(crate) mod assess;
pub(crate) mod disable;
pub(crate) mod list;
pub(crate) mod register;
pub(crate) mod status;
pub(crate) mod waivers;
pub(crate) mod withdraw;
