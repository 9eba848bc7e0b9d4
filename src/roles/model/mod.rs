//! The five model roles of a deep assessment. They propose and prove; only the kernel decides.

mod attempt;
mod briefing;
mod call;
mod plan;
#[cfg_attr(not(feature = "http-client"), path = "no_protocols.rs")]
mod protocols;
mod provider;
mod repair;
mod reply;
pub(crate) mod roles;
mod source;
mod tokens;

pub(crate) use attempt::{is_current, upgrade, work};
pub(crate) use plan::Settings;
