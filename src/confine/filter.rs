//! The system calls that a confined command is refused, because Landlock does not see them.

use std::collections::BTreeMap;

use assize_kernel::Restriction;
use landlock::ABI;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen,
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::{Error, Result};

/// On x86-64, a call's number with this bit is the same call for programs of the x32 kind.
const X32: i64 = 0x4000_0000;
/// The bits of a socket's type that are no flags.
const SOCKET_KIND: u64 = 0xf;

/// An argument's position, and how it compares with a value.
type Test = (u8, SeccompCmpOp, libc::c_int);

/// For each call, the cases in which it is refused. With no case, it always is.
#[derive(Default)]
struct Refused(BTreeMap<i64, Vec<SeccompRule>>);

pub(super) fn compile(abi: ABI, enforced: &[Restriction]) -> Result<BpfProgram> {
    let compile = || {
        let calls = refused(abi, enforced)?.0;
        let twins = calls.clone().into_iter().map(|(call, cases)| (call | X32, cases));
        let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
        let processor = std::env::consts::ARCH.try_into()?;
        let all = calls.into_iter().chain(twins).collect();
        SeccompFilter::new(all, SeccompAction::Allow, refusal, processor)?.try_into()
    };
    compile().map_err(|why: BackendError| Error::invalid(format!("it cannot be confined: {why}")))
}

fn refused(abi: ABI, enforced: &[Restriction]) -> Result<Refused, BackendError> {
    let mut calls = Refused::default();
    // A ring makes calls that no filter sees, and the keyrings hold the user's secrets.
    for call in
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]
    {
        calls.always(call);
    }

    // The limit on locks marks the attempt's processes, and other processes' limits are not its own.
    let locks = libc::RLIMIT_LOCKS as libc::c_int;
    let sets = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?;
    calls.when(libc::SYS_setrlimit, &[(0, Eq, locks)])?;
    for test in [(1, Eq, locks), (0, Ne, 0)] {
        calls.add(libc::SYS_prlimit64, vec![condition(&test)?, sets.clone()])?;
    }

    if enforced.contains(&Restriction::Network) {
        calls.when(libc::SYS_socket, &[(0, Ne, libc::AF_UNIX), (0, Ne, libc::AF_NETLINK)])?;
    }
    if abi < ABI::V9 && enforced.contains(&Restriction::Sockets) {
        // Docker, D-Bus, ssh-agent and PostgreSQL listen on streams, and the runner for packets.
        for kind in [libc::SOCK_STREAM, libc::SOCK_DGRAM, libc::SOCK_RAW] {
            let tests = [(0, Eq, libc::AF_UNIX), (1, MaskedEq(SOCKET_KIND), kind)];
            calls.when(libc::SYS_socket, &tests)?;
        }
    }
    if abi < ABI::V3 {
        refuse_truncation(&mut calls)?;
    }
    Ok(calls)
}

/// The first two versions of Landlock let any file be emptied, unless it is opened for writing.
fn refuse_truncation(calls: &mut Refused) -> Result<(), BackendError> {
    calls.always(libc::SYS_truncate);
    calls.always(libc::SYS_openat2);
    let mask = MaskedEq((libc::O_TRUNC | libc::O_ACCMODE).cast_unsigned().into());
    for flags in [libc::O_TRUNC | libc::O_RDONLY, libc::O_TRUNC | libc::O_ACCMODE] {
        calls.when(libc::SYS_openat, &[(2, mask.clone(), flags)])?;
        #[cfg(target_arch = "x86_64")]
        calls.when(libc::SYS_open, &[(1, mask.clone(), flags)])?;
    }
    Ok(())
}

impl Refused {
    fn always(&mut self, call: i64) {
        self.0.insert(call, vec![]);
    }

    fn when(&mut self, call: i64, all: &[Test]) -> Result<(), BackendError> {
        self.add(call, all.iter().map(condition).collect::<Result<_, _>>()?)
    }

    fn add(&mut self, call: i64, all: Vec<SeccompCondition>) -> Result<(), BackendError> {
        self.0.entry(call).or_default().push(SeccompRule::new(all)?);
        Ok(())
    }
}

fn condition((argument, comparison, value): &Test) -> Result<SeccompCondition, BackendError> {
    let value = value.cast_unsigned().into();
    SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, comparison.clone(), value)
}
