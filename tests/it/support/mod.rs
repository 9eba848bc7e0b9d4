//! What the tests share, by topic. No test file takes a helper from another.

pub(crate) mod commands;
pub(crate) mod evidence;
pub(crate) mod exports;
pub(crate) mod leases;
pub(crate) mod mock;
pub(crate) mod models;
mod sandbox;
pub(crate) mod scene;
pub(crate) mod served;
pub(crate) mod subjects;
pub(crate) mod units;

pub(crate) use sandbox::{
    Background, Sandbox, has_landlock, new_postgres, postgres_script, project, skipped, until,
};
