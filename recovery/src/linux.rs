//! All that only Linux gives: processes, boots and namespaces as `/proc` shows them, and one option
//! of sockets.

use std::{fs, io, os::fd::AsFd, sync::LazyLock};

use assize_kernel::Time;
use assize_store::Uptime;
use rustix::{
    process::{Pid, Resource, Rlimit, getrlimit, prlimit},
    time::{ClockId, clock_gettime},
};

/// What to name when processes cannot be read.
pub(crate) const PROCESSES: &str = "/proc";

/// A live process, as `/proc/PID/stat` shows it.
pub(crate) struct Stat {
    pub(crate) pid: i32,
    pub(crate) group: i32,
    pub(crate) started: u64,
    pub(crate) ended: bool,
}

/// Has the system close a TCP connection whose peer takes nothing that was sent for this long.
pub fn close_if_unread(socket: impl AsFd, millis: u32) -> io::Result<()> {
    Ok(rustix::net::sockopt::set_tcp_user_timeout(socket, millis)?)
}

pub(crate) fn stat(pid: i32) -> io::Result<Stat> {
    let line = fs::read(format!("/proc/{pid}/stat"))?;
    // The name, in parentheses, may hold anything. The fields after it count from 3.
    let tail = line.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let fields: Vec<_> = str::from_utf8(tail).unwrap_or_default().split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3).copied();
    let read = || {
        let ended = matches!(field(3)?, "Z" | "X") && field(20)?.parse::<u32>().ok()? <= 1;
        Some(Stat { pid, group: field(5)?.parse().ok()?, started: field(22)?.parse().ok()?, ended })
    };
    read().ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Every process but this one, which may itself have been started by a worker.
pub(crate) fn other_processes() -> io::Result<Vec<Stat>> {
    let pids =
        fs::read_dir(PROCESSES)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let others = pids.filter(|&pid: &i32| pid > 1 && pid.cast_unsigned() != std::process::id());
    Ok(others.filter_map(|pid| stat(pid).ok()).collect())
}

/// The `NAME=value` pairs with which a process started, each ended by a NUL.
pub(crate) fn environment(pid: i32) -> io::Result<Vec<u8>> {
    fs::read(format!("/proc/{pid}/environ"))
}

/// Whether [`set_mark`] can work. A limit can only be lowered.
pub(crate) fn has_no_mark() -> bool {
    getrlimit(Resource::Locks).maximum.is_none()
}

/// Gives a process a number that all its descendants inherit. It is kept as its limit on file
/// locks, which Linux has not enforced since 2.4.
pub(crate) fn set_mark(pid: i32, mark: u64) -> io::Result<()> {
    let pid = Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidInput)?;
    prlimit(Some(pid), Resource::Locks, Rlimit { current: Some(mark), maximum: Some(mark) })?;
    Ok(())
}

pub(crate) fn mark(pid: i32) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    let soft_and_hard = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
    soft_and_hard.split_whitespace().nth(1)?.parse().ok()
}

fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into())
}

/// Names the boot and the namespace within which a pid and a start time mean one process.
pub(crate) fn boot_of_pids() -> io::Result<String> {
    Ok(format!("{} {}", boot_id()?, fs::read_link("/proc/self/ns/pid")?.display()))
}

/// `None` on a system that does not name its boots.
pub(crate) fn uptime() -> Option<Uptime> {
    static BOOT: LazyLock<Option<String>> = LazyLock::new(|| {
        // A container may have an uptime of its own.
        let namespace = fs::read_link("/proc/self/ns/time").unwrap_or_default();
        Some(format!("{} {}", boot_id().ok()?, namespace.display()))
    });
    let time = clock_gettime(ClockId::Monotonic);
    Some(Uptime { boot: BOOT.clone()?, time: Time(time.tv_sec * 1000 + time.tv_nsec / 1_000_000) })
}
