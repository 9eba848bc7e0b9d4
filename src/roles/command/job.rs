//! A command that is ready to start: its program is unpacked, and its variables and its
//! confinement are set.

use std::{
    ffi::OsString,
    fs,
    os::unix::{fs::symlink, net::UnixListener},
    path::{Path, PathBuf},
    process::Stdio,
};

use assize_kernel::{Program, Role};
use assize_recovery::{FENCE_VARIABLE, TEMP_LINK};
use assize_store::files::private_folder;
use tokio::process::Command;

use super::{
    line,
    program::{self, Blobs},
    stderr,
};
use crate::{
    Error, Result,
    confine::{Cell, Confiner, Quarters, Secrets, Terms, WITHHELD},
    system::{PROGRAM_VARIABLE, SOCKET_VARIABLE, Scratch},
};

/// Holds the command back until a first line arrives, which is sent once its process is on
/// disk. If the runner dies before that, the pipe closes and nothing runs.
const GATE: &str = r#"read -r _ && exec "$@""#;

type Variables = Vec<(OsString, OsString)>;

/// What a host gives to each command that it runs.
pub(crate) struct Environment {
    added: Variables,
    /// Variables with credentials.
    pub(crate) hidden: Vec<String>,
    /// The variables by which an unconfined command reaches the store or the server by itself.
    /// With none, it goes through its runner, as a confined one does.
    pub(crate) direct: Variables,
    /// `None` on a host that confines nothing.
    confiner: Option<Confiner>,
    /// What the model roles of the run share.
    pub(crate) library: crate::roles::model::SharedLibrary,
}

/// Where one run of a command takes place.
pub(crate) struct Site<'a> {
    pub(crate) fence: &'a str,
    /// The folder in which it starts.
    pub(crate) copy: &'a Path,
    /// A folder for its program and its home, which need not exist yet.
    pub(crate) private: &'a Path,
}

pub(crate) struct Job {
    pub(crate) command: Command,
    pub(super) fence: String,
    /// Values that must not be stored, if it prints them.
    pub(super) secrets: Vec<String>,
    /// `None` if it is not confined.
    pub(super) cell: Option<Cell>,
    /// Its way to the runner, and the folder with that socket and with its temporary files.
    pub(super) line: Option<(UnixListener, Scratch)>,
}

impl Environment {
    /// With `secrets` it confines, and keeps those from every command.
    pub(crate) fn new(added: Variables, secrets: Option<Secrets>) -> Self {
        let search_path = value_of(&added, "PATH").cloned().or_else(|| std::env::var_os("PATH"));
        let confiner = secrets.map(|it| Confiner::new(it, search_path.unwrap_or_default()));
        Self { added, hidden: vec![], direct: vec![], confiner, library: Default::default() }
    }

    pub(crate) fn confines(&self) -> bool {
        self.confiner.is_some()
    }

    /// How a role would be confined here. `None` if it would not be. It blocks.
    pub(crate) fn terms(&self, role: &Role) -> Result<Option<Terms>> {
        let program = role.program.as_ref().filter(|program| !program.unconfined);
        self.confiner.as_ref().zip(program).map(|(confiner, it)| confiner.terms(it)).transpose()
    }

    /// Prepares `words`, which are a role's command or its `version`. It blocks.
    pub(crate) fn job(
        &self,
        role: &Role,
        words: &[String],
        site: &Site,
        read: Blobs,
    ) -> Result<Job> {
        let unwritable = |cause| Error::file("write to", site.private, cause);
        let program = role.program.as_ref();
        let root = site.private.join("program");
        private_folder(site.private)?;
        program.map(|it| program::unpack(it, read, &root)).transpose().map_err(unwritable)?;
        let mut words = words.iter().map(|word| program::locate(word, program, &root));
        let tool = program::find(&words.next().unwrap_or_default()).map_err(Error::invalid)?;

        let mut command = Command::new("/bin/sh");
        command.args(["-c", GATE, "assize"]).arg(&tool).args(words).current_dir(site.copy);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.process_group(0).kill_on_drop(true);
        let mut job =
            Job { command, fence: site.fence.into(), secrets: vec![], cell: None, line: None };

        let terms = self.terms(role)?;
        if terms.is_some() || self.direct.is_empty() {
            // A store's path may be too long for the sockets that tools make among their files.
            let temp = Scratch::new()?;
            symlink(temp.path(), site.private.join(TEMP_LINK)).map_err(unwritable)?;
            job.line = Some((line::listen(temp.path()).map_err(unwritable)?, temp));
        }
        if let (Some(terms), Some(program), Some((_, temp))) = (&terms, program, &job.line) {
            let own = Own { tool: &tool, root: &root, temp: temp.path() };
            job.cell = self.confine(&mut job.command, terms, program, site, &own)?;
        }
        self.set_variables(&mut job, role, site);
        job.secrets = stderr::secrets_of(&job.command, program.map_or(&[], |it| &it.env));
        Ok(job)
    }

    fn confine(
        &self,
        command: &mut Command,
        terms: &Terms,
        program: &Program,
        site: &Site,
        own: &Own,
    ) -> Result<Option<Cell>> {
        let Some(confiner) = &self.confiner else { return Ok(None) };
        let home = site.private.join("home");
        let temp = own.temp.join("tmp");
        for folder in [&home, &temp] {
            fs::create_dir(folder).map_err(|cause| Error::file("make", folder, cause))?;
        }
        let assize = value_of(&self.added, PROGRAM_VARIABLE).map(PathBuf::from);
        let quarters = Quarters {
            tool: own.tool,
            read: [own.root].into_iter().chain(assize.as_deref()).collect(),
            copy: site.copy,
            home: &home,
            temp: &temp,
            line: own.temp,
        };
        confiner.confine(command, terms, &program.env, &quarters).map(Some)
    }

    fn set_variables(&self, job: &mut Job, role: &Role, site: &Site) {
        let command = &mut job.command;
        // The operator's token would let a role act in the operator's name.
        let withheld = WITHHELD.iter().filter(|name| name.starts_with("ASSIZE_"));
        command.envs(self.added.iter().cloned());
        for name in withheld.copied().chain(self.hidden.iter().map(String::as_str)) {
            command.env_remove(name);
        }
        match &job.line {
            Some((_, temp)) => command.env(SOCKET_VARIABLE, temp.path().join(line::SOCKET)),
            None => command.env_remove(SOCKET_VARIABLE).envs(self.direct.iter().cloned()),
        };
        command.env(FENCE_VARIABLE, site.fence);
        // If the copy lies in a repository, git must not take it for a part of it.
        command.env("GIT_CEILING_DIRECTORIES", site.copy.parent().unwrap_or(site.copy));
        if let Some(preset) = &role.preset {
            command.envs(&preset.environment);
            for name in &preset.unset {
                command.env_remove(name);
            }
        }
    }
}

/// What a job has made for its command.
struct Own<'a> {
    tool: &'a Path,
    /// The copy of its program.
    root: &'a Path,
    temp: &'a Path,
}

fn value_of<'a>(variables: &'a Variables, name: &str) -> Option<&'a OsString> {
    variables.iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
}
