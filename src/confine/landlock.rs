//! A Landlock ruleset, and its way onto a new process.

use std::{fs::File, io, path::Path};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::{
    fs::{Mode, OFlags},
    thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities},
};
use seccompiler::BpfProgram;
use tokio::process::Command;

use crate::{Error, Result};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// The parts of `/proc` that tell of the machine. The rest tells of other processes.
const MACHINE: [&str; 9] =
    ["cgroups", "cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "sys", "uptime", "version"];

/// The newest version of Landlock that adds something which is used here, and that this kernel has.
pub(super) fn newest_abi() -> ABI {
    let versions = [ABI::V9, ABI::V6, ABI::V5, ABI::V3, ABI::V2, ABI::V1];
    versions.into_iter().find(|abi| handling(*abi).is_ok()).unwrap_or(ABI::Unsupported)
}

/// A ruleset that denies all that this version can, or an error if the kernel has an older one.
fn handling(abi: ABI) -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = ruleset.handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V6 { ruleset.scope(Scope::from_all(abi)) } else { Ok(ruleset) }
}

pub(super) struct Rules {
    abi: ABI,
    ruleset: RulesetCreated,
}

/// It must be kept while the command runs. `/proc` makes an entry anew once nobody has it open, and
/// no rule covers the new one.
pub(crate) struct Cell {
    held: Vec<File>,
}

impl Cell {
    /// Holds the `/proc` folder of the command's first process too.
    pub(crate) fn hold(&mut self, pid: i32) {
        self.held.extend(File::open(format!("/proc/{pid}")));
    }
}

impl Rules {
    pub(super) fn new(abi: ABI) -> Result<Self> {
        Ok(Self { abi, ruleset: handling(abi).and_then(Ruleset::create).map_err(refused)? })
    }

    pub(super) fn read(&mut self, places: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        self.allow(places, AccessFs::from_read(self.abi))
    }

    pub(super) fn write(&mut self, places: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        // A device of its own making would be a way to the whole disk.
        self.allow(
            places,
            AccessFs::from_all(self.abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        )
    }

    /// Allows connections to the sockets in a folder.
    pub(super) fn connect(&mut self, folder: &Path) -> Result<()> {
        if self.abi >= ABI::V9 {
            self.allow([folder], AccessFs::ResolveUnix.into())
        } else {
            Ok(())
        }
    }

    /// A place that does not exist is left out.
    fn allow(
        &mut self,
        places: impl IntoIterator<Item: AsRef<Path>>,
        access: BitFlags<AccessFs>,
    ) -> Result<()> {
        (&mut self.ruleset).add_rules(path_beneath_rules(places, access)).map(drop).map_err(refused)
    }

    /// Has the command's process take on these rules and `filter`, before it runs anything.
    #[expect(unsafe_code, reason = "a process can restrict only itself, between fork and exec")]
    pub(super) fn impose(mut self, command: &mut Command, filter: BpfProgram) -> Result<Cell> {
        let machine = MACHINE.map(|name| Path::new("/proc").join(name));
        let cell = Cell { held: machine.iter().flat_map(File::open).collect() };
        self.read(&machine)?;
        self.write(DEVICES)?;

        let mut ruleset = Some(self.ruleset);
        let enter = move || {
            close_inherited()?;
            let denied = || io::Error::from(io::ErrorKind::PermissionDenied);
            restrict(ruleset.take().ok_or_else(denied)?).ok_or_else(denied)?;
            drop_capabilities()?;
            seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
        };
        // SAFETY: `enter` only makes system calls. It takes no lock and allocates nothing.
        unsafe { command.pre_exec(enter) };
        Ok(cell)
    }
}

/// Landlock does not look at a file that is open already, such as one that a wrapper left open.
#[expect(unsafe_code, reason = "no crate in use wraps `close_range`")]
fn close_inherited() -> io::Result<()> {
    // SAFETY: the call takes three numbers, and only marks descriptors to be closed by `exec`.
    let result =
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn restrict(ruleset: RulesetCreated) -> Option<()> {
    let own =
        rustix::fs::open(c"/proc/self", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let ruleset = ruleset.add_rule(PathBeneath::new(own, AccessFs::ReadFile | AccessFs::ReadDir));
    let status = ruleset.ok()?.restrict_self().ok()?;
    (status.ruleset == RulesetStatus::FullyEnforced && status.no_new_privs).then_some(())
}

/// Root keeps only its right to pass over a file's mode, which Landlock outranks. Without it, root
/// could not use a folder that it was given and that another user owns.
fn drop_capabilities() -> io::Result<()> {
    let kept = capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(set_capabilities(None, sets)?)
}

fn refused(cause: RulesetError) -> Error {
    Error::unavailable(format!("the command cannot be confined: {cause}"), false)
}
