//! The five model roles of a deep assessment. They propose and prove; only the kernel decides.

mod attempt;
mod briefing;
mod call;
mod conversation;
mod exempt;
mod imports;
mod library;
mod parts;
mod plan;
#[cfg_attr(not(feature = "http-client"), path = "no_protocols.rs")]
mod protocols;
mod provider;
mod repair;
mod reply;
mod reuse;
pub(crate) mod roles;
mod said;
mod scanner;
mod source;
mod survey;
mod tokens;
mod tools;

pub(crate) use attempt::{is_current, upgrade, work};
pub(crate) use exempt::Exempt;
pub(crate) use library::SharedLibrary;
pub(crate) use plan::Settings;
pub(crate) use survey::{Before, Survey};
