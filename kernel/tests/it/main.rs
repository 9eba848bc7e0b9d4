//! The kernel, through its public interface alone.

#![allow(clippy::panic, clippy::unwrap_used)]

mod admission;
mod attempts;
mod audit;
mod cancel;
mod comparison;
mod due;
mod fixture;
mod gate;
mod journal;
mod lifecycle;
mod models;
mod pinned;
mod plans;
mod programs;
mod resume;
mod review;
mod rules;
mod simulation;
mod text;
mod transfer;
mod units;
mod validation;
mod verdict;
