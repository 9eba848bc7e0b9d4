//! The numbered SQL. The runner is tested in the store, on real databases.

#![allow(clippy::unwrap_used)]

mod landed;
