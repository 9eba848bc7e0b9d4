//! Creating, migrating and refusing stores in a folder.

mod create;
mod migrate;
mod race;
mod refuse;
mod support;
