//! The five model roles of a deep assessment. They propose and prove; only the kernel decides.

mod attempt;
mod briefing;
mod call;
mod plan;
mod provider;
mod repair;
mod reply;
pub(crate) mod roles;
mod source;
mod tokens;

pub(crate) use attempt::{upgrade, work};
pub(crate) use plan::{Settings, Survey};
use source::Source;
