//! Who may do what. Like the kernel, it has no I/O, clock or randomness.

mod fold;
pub mod repository;
pub mod token;

pub use fold::{Fold, Refusal, check_name};
