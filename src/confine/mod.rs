//! Keeping a command to what it was given, by means that need no privilege. Landlock limits its
//! files, and a filter of system calls closes what an older Landlock leaves open.

mod filter;
mod installations;
mod landlock;
mod places;
#[cfg(test)]
mod tests;
mod variables;

use std::{
    ffi::OsString,
    fs,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use ::landlock::ABI;
use assize_kernel::{Program, Restriction};
use assize_recovery::process;
use tokio::process::Command;

use self::{installations::Installations, landlock::Rules};
use crate::{Error, Result};

pub(crate) use self::{
    landlock::Cell,
    places::{Secrets, on_host},
    variables::{WITHHELD, matches as names_variable},
};

/// What all the confined commands of one run share.
pub(crate) struct Confiner {
    abi: ABI,
    secrets: Secrets,
    search_path: OsString,
    /// Finding them reads every folder of `PATH`, so it is done once.
    installed: OnceLock<Vec<PathBuf>>,
}

/// What a program's keys come to on this host.
pub(crate) struct Terms {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    pub(crate) enforced: Vec<Restriction>,
}

/// What one command gets for itself. It may lie in the store's folder.
pub(crate) struct Quarters<'a> {
    /// The file that it starts.
    pub(crate) tool: &'a Path,
    pub(crate) read: Vec<&'a Path>,
    pub(crate) copy: &'a Path,
    pub(crate) home: &'a Path,
    pub(crate) temp: &'a Path,
    /// The folder with the socket on which its runner listens.
    pub(crate) line: &'a Path,
}

impl Confiner {
    pub(crate) fn new(secrets: Secrets, search_path: OsString) -> Self {
        Self { abi: landlock::newest_abi(), secrets, search_path, installed: OnceLock::new() }
    }

    /// Refuses a program that could not be kept from the store. It blocks.
    pub(crate) fn terms(&self, program: &Program) -> Result<Terms> {
        if self.abi == ABI::Unsupported {
            let why = "this kernel has no Landlock, so it cannot keep the command from the store";
            return Err(Error::invalid(why).with_hint(
                "to run it with your own rights, set `sandbox = false` in its role, or for the \
                 whole host give --no-sandbox or set ASSIZE_NO_SANDBOX=1",
            ));
        }
        self.secrets.check(program)?;
        let read = places::all_on_host(&program.read, program);
        let write = places::all_on_host(&program.write, program);

        // Before Landlock could tell one socket from another, a command gets all of them or none.
        let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|it| it.file_type().is_socket());
        let holds = [
            (Restriction::Files, true),
            (Restriction::Variables, true),
            (Restriction::Network, program.offline),
            (Restriction::Sockets, self.abi >= ABI::V9 || !write.iter().any(is_socket)),
            (Restriction::Signals, self.abi >= ABI::V6),
            (Restriction::Lifetime, process::can_mark()),
        ];
        let enforced = holds.into_iter().filter(|(_, holds)| *holds).map(|(it, _)| it).collect();
        Ok(Terms { read, write, enforced })
    }

    /// Has `command` start within `terms`, and see only the variables that every command needs and
    /// those that `env` names. It blocks.
    pub(crate) fn confine(
        &self,
        command: &mut Command,
        terms: &Terms,
        env: &[String],
        own: &Quarters,
    ) -> Result<Cell> {
        for place in terms.write.iter().filter(|place| !place.exists()) {
            fs::create_dir_all(place).map_err(|cause| Error::file("make", place, cause))?;
        }
        let mut read = self.installed().to_vec();
        read.extend(Installations::of_tool(own.tool));
        read.extend(variables::certificates());
        read.extend_from_slice(&terms.read);
        places::link_into(own.home, read.iter().chain(&terms.write))
            .map_err(|cause| Error::file("write to", own.home, cause))?;
        read.extend(places::SYSTEM.map(PathBuf::from));

        let mut rules = Rules::new(self.abi)?;
        rules.read(self.secrets.leave_out(&read))?;
        rules.read(&own.read)?;
        rules.write(&terms.write)?;
        rules.write([own.copy, own.home, own.temp])?;
        rules.connect(own.line)?;

        command.env_clear().envs(variables::passed_on(env));
        command.envs(variables::pinned_versions(&self.search_path));
        command.env("HOME", own.home).env("TMPDIR", own.temp);
        rules.impose(command, filter::compile(self.abi, &terms.enforced)?)
    }

    fn installed(&self) -> &[PathBuf] {
        self.installed.get_or_init(|| Installations::on_path(&self.search_path))
    }
}
