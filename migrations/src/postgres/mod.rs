//! Connections to PostgreSQL, and the schema there.

mod address;
mod link;
mod runner;
mod tls;
mod value;

pub use address::Address;
pub use link::{Link, Rows};
pub(crate) use runner::alone;
pub use runner::{inspect, open, store_lock, structural_faults};
pub use value::Call;
pub(crate) use value::value;
