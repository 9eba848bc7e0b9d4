//! Who may do what. Like the kernel, it has no I/O, clock or randomness.

pub mod certificate;
mod fold;
pub mod lease;
pub mod repository;
pub mod token;
pub mod trust;

use assize_kernel::Time;
pub use fold::{Fold, Refusal, check_name};

/// Whether a clock is too far behind a time that has passed to be anything but wrong. By such a
/// clock, whatever expires would last too long.
fn is_far_behind(now: Time, past: Time) -> bool {
    const HOUR_MS: u64 = 60 * 60 * 1000;
    past.since(now) > HOUR_MS
}

/// Whether a path has a `..` part, in any spelling that a provider might decode.
fn climbs(path: &str) -> bool {
    let decoded =
        path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    decoded.split(['/', '\\']).any(|part| part == "..")
}

/// Whether an actor is this agent, by its token or as a user of the host.
fn is_actor(agent: &str, actor: &str) -> bool {
    actor.split_once(':').map_or(actor, |(_, user)| user) == agent
}
