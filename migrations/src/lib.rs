//! The schema, as numbered SQL, and the runner that backs up, verifies and records each step.

mod backup;
mod check;
mod connect;
mod copy;
mod db;
mod error;
mod files;
mod history;
pub mod postgres;
mod reading;
mod reserve;
mod runner;
mod steps;
mod swap;

pub use backup::{VerifiedBackup, back_up, back_up_snapshot};
pub use check::{Schema, inspect, inspect_file, structural_faults};
pub use connect::{connect, connect_read_only};
pub use copy::{copy_to_folder, copy_to_postgres};
pub use db::{Db, Params, Row};
pub use error::{Error, IoContext, is_passing};
pub use files::{lock_file, lock_to_read, private_folder, sync_folder};
pub use history::Migration;
pub use reading::{Reading, peek};
pub use reserve::{is_short_of_room, keep_reserve, release_reserve};
pub use runner::{BACKUPS, DATABASE, open, open_if_current};
pub use steps::VERSION;
pub use swap::{scrub, swap, sync_log};

/// Told what long work is doing, and how many of how many units are done (0 of 0: not known).
pub type Progress<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);
