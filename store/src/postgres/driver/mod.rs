//! Connections to PostgreSQL, made as libpq would make them.

mod address;
mod dial;
mod link;
mod passfile;
mod service;
mod settings;
mod target;
mod tls;
mod trust;
mod url;
mod value;

pub use address::Address;
pub use link::Link;
pub(crate) use link::Rows;
pub(crate) use value::Call;
