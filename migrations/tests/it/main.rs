//! Creating, migrating and refusing stores.

#![allow(clippy::unwrap_used, clippy::panic)]

mod create;
mod landed;
mod migrate;
mod race;
mod refuse;
mod support;
