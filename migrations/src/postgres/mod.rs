//! Connections to PostgreSQL, and the schema there.

mod address;
mod dial;
mod link;
mod passfile;
mod runner;
mod service;
mod settings;
mod target;
mod tls;
mod trust;
mod url;
mod value;
mod watchdog;

pub use address::Address;
pub use link::{Link, Rows};
pub(crate) use runner::alone;
pub use runner::{inspect, open, store_lock, structural_faults};
pub use value::Call;
pub(crate) use value::value;
