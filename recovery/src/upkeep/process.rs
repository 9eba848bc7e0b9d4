//! Stopping a worker's processes, and never one that merely reuses a pid.

use std::{
    collections::BTreeSet,
    io, thread,
    time::{Duration, Instant},
};

use assize_kernel::Digest;
use assize_store::Process;
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    ledger::{FENCE_VARIABLE, fence_digest},
    linux::{self, Stat, stat},
};

/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);
/// A process that outlasts this after KILL is stuck in the kernel, or is not ours to signal.
const PATIENCE: Duration = Duration::from_secs(10);

/// What will tell the process `pid` from any later one with that number.
pub fn identify(pid: u32) -> io::Result<Process> {
    let pid = pid.try_into().map_err(io::Error::other)?;
    Ok(Process { pid, started: stat(pid)?.started, boot: linux::boot_of_pids()? })
}

/// Whether [`mark`] can work.
pub fn can_mark() -> bool {
    linux::has_no_mark()
}

/// Marks a process that has started no other yet. Its descendants are then known as the attempt's,
/// even if they leave its group and clear their variables.
pub fn mark(leader: &Process, fence: &Digest) -> io::Result<()> {
    linux::set_mark(leader.pid, mark_of(fence))
}

/// Far above any real limit, and below the number that means none.
fn mark_of(fence: &Digest) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| fence.0[index])) >> 2 | 1 << 61
}

/// The processes of one attempt: its group, and any that left it but still carry its fence or mark.
pub struct Worker {
    leader: Process,
    fence: Digest,
    /// The group's number is known to be still the worker's. Linux reuses none while it has members.
    holds_group: bool,
}

impl Worker {
    /// A worker that was recorded earlier, perhaps by a process that has died.
    pub fn recorded(leader: Process, fence: Digest) -> Self {
        Self { leader, fence, holds_group: false }
    }

    /// A child of this process that is running, or was until a moment ago.
    pub fn own(leader: Process, fence: Digest) -> Self {
        Self { leader, fence, holds_group: true }
    }

    fn members(&mut self, everyone: &[Stat]) -> Vec<i32> {
        let Process { pid, started, .. } = self.leader;
        let since: Vec<_> = everyone.iter().filter(|other| other.started >= started).collect();
        let fenced: BTreeSet<_> =
            since.iter().map(|p| p.pid).filter(|&p| carries(p, &self.fence)).collect();
        let mut group = since.iter().filter(|other| other.group == pid);
        self.holds_group = match everyone.iter().find(|other| other.pid == pid) {
            Some(leader) => leader.started == started,
            None => group.any(|member| self.holds_group || fenced.contains(&member.pid)),
        };
        let ours = |p: &Stat| fenced.contains(&p.pid) || (self.holds_group && p.group == pid);
        since.into_iter().filter(|p| !p.ended && ours(p)).map(|p| p.pid).collect()
    }
}

fn carries(pid: i32, fence: &Digest) -> bool {
    if linux::mark(pid) == Some(mark_of(fence)) {
        return true;
    }
    let environment = linux::environment(pid).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|entry| {
        let token =
            entry.strip_prefix(FENCE_VARIABLE.as_bytes()).and_then(|rest| rest.strip_prefix(b"="));
        token.is_some_and(|token| fence_digest(token) == *fence)
    })
}

/// Sends TERM, then KILL after a few seconds, and returns once all are gone. It blocks.
pub fn stop(mut workers: Vec<Worker>) -> io::Result<()> {
    if workers.is_empty() {
        return Ok(());
    }
    let boot = linux::boot_of_pids()?;
    workers.retain(|worker| worker.leader.boot == boot);
    let began = Instant::now();
    let mut told = BTreeSet::new();
    loop {
        let everyone = linux::other_processes()?;
        let left: Vec<_> =
            workers.iter_mut().flat_map(|worker| worker.members(&everyone)).collect();
        let waited = began.elapsed();
        match left.first() {
            None => return Ok(()),
            Some(pid) if waited > GRACE + PATIENCE => {
                return Err(io::Error::other(format!("process {pid} does not stop")));
            }
            // What a worker starts in order to clean up is given the rest of the grace.
            Some(_)
                if waited < GRACE && !told.is_empty() && left.iter().any(|p| told.contains(p)) => {}
            Some(_) => {
                for pid in left {
                    told.insert(pid);
                    // A stopped process acts on TERM only once it is continued.
                    signal(pid, if waited < GRACE { Signal::TERM } else { Signal::KILL });
                    signal(pid, Signal::CONT);
                }
            }
        }
        thread::sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
}

fn signal(pid: i32, signal: Signal) {
    // It may have ended by itself since the scan.
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = kill_process(pid, signal);
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        os::unix::process::CommandExt,
        process::{Child, Command, Stdio},
    };

    use super::*;

    /// Starts a group, and gives the pid that its script prints.
    fn group(script: &str, token: &str) -> (Child, Process, i32) {
        let mut command = Command::new("sh");
        command.args(["-c", script]).env(FENCE_VARIABLE, token).process_group(0);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let leader = identify(child.id()).unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        (child, leader, line.trim().parse().unwrap())
    }

    fn is_alive(pid: i32) -> bool {
        stat(pid).is_ok_and(|stat| !stat.ended)
    }

    #[test]
    fn a_reused_pid_is_left_alone() {
        let (mut child, leader, pid) = group("echo $$; exec sleep 30", "stranger");
        let earlier = Process { started: leader.started - 1, ..leader.clone() };
        let other_boot = Process { boot: "another".into(), ..leader.clone() };
        for record in [earlier, other_boot] {
            stop(vec![Worker::recorded(record, fence_digest("reused"))]).unwrap();
            assert!(is_alive(pid));
        }
        stop(vec![Worker::recorded(leader, fence_digest("reused"))]).unwrap();
        assert!(!is_alive(pid));
        child.wait().unwrap();
    }

    #[test]
    fn a_group_with_no_leader_is_stopped_only_if_it_carries_the_fence() {
        let (mut child, leader, orphan) = group("sh -c 'echo $$; sleep 30; :' &", "leaderless");
        child.wait().unwrap();
        stop(vec![Worker::recorded(leader.clone(), fence_digest("another"))]).unwrap();
        assert!(is_alive(orphan));
        stop(vec![Worker::recorded(leader, fence_digest("leaderless"))]).unwrap();
        assert!(!is_alive(orphan));
    }
}
