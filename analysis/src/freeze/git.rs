//! Runs git's plumbing so that a repository's configuration can start no program.

use std::{
    env,
    ffi::OsStr,
    fmt::Display,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{FreezeError, GitError};

const SETTINGS: [&str; 6] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.excludesFile=/dev/null",
    "core.ignoreCase=false",
    "core.untrackedCache=false",
    "core.useReplaceRefs=false",
];

const ENVIRONMENT: [(&str, &str); 6] = [
    ("GIT_NO_LAZY_FETCH", "1"),
    // Stops the same fetch in a git that is too old for the variable above.
    ("GIT_ALLOW_PROTOCOL", ""),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("LC_ALL", "C"),
];

/// How the names of the variables begin by which an operator tells git how to reach a remote.
const FOR_THE_NETWORK: [&str; 6] =
    ["GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_", "GIT_HTTP_", "GIT_ALLOW_PROTOCOL"];

/// How much of git's complaint an error repeats.
const COMPLAINT_BYTES: u64 = 2000;

#[derive(Clone, Debug)]
pub(super) struct Repository {
    /// The top of the work tree, or the bare repository.
    pub(super) top: PathBuf,
    /// The way from the top to the subject: empty, or ending in `/`.
    pub(super) prefix: Vec<u8>,
    pub(super) bare: bool,
}

impl Repository {
    /// Finds the repository around `root` without git, which a plain folder must not need.
    pub(super) fn around(root: &Path) -> Result<Option<Self>, FreezeError> {
        let has_git = |folder: &Path| folder.join(".git").symlink_metadata().is_ok();
        let looks_bare = !has_git(root)
            && root.join("HEAD").is_file()
            && ["objects", "refs"].iter().all(|name| root.join(name).is_dir());
        let outer = root.ancestors().find(|folder| has_git(folder)).map(|top| {
            let inner = root.iter().skip(top.iter().count());
            let prefix = inner.flat_map(|part| [part.as_bytes(), b"/"].concat()).collect();
            Self { top: top.into(), prefix, bare: false }
        });
        // A change can commit the files of a bare repository, and so choose what `HEAD` means.
        if looks_bare && !outer.as_ref().map_or(Ok(false), |outer| outer.tracks("HEAD"))? {
            return Ok(Some(Self { top: root.into(), prefix: vec![], bare: true }));
        }
        if outer.as_ref().is_some_and(|outer| outer.prefix.starts_with(b".git/")) {
            return Err(FreezeError::Invalid(format!("{} is inside .git", root.display())));
        }
        Ok(outer)
    }

    /// Whether the index has the subject's file of this name.
    fn tracks(&self, name: &str) -> Result<bool, FreezeError> {
        let wanted = [&self.prefix, name.as_bytes()].concat();
        let mut is_tracked = false;
        self.records(&["ls-files", "-z"], |path| {
            is_tracked |= path == wanted;
            Ok(())
        })?;
        Ok(is_tracked)
    }

    /// Refuses a repository whose index and ignore rules describe some other folder.
    pub(super) fn check_work_tree(&self) -> Result<(), FreezeError> {
        let top = self.line(&["rev-parse", "--show-toplevel"])?.unwrap_or_default();
        if super::as_path(&top).canonicalize().is_ok_and(|top| top == self.top) {
            return Ok(());
        }
        Err(self.error("its work tree is set to another folder"))
    }

    /// The id of the commit that `revision` names, if there is one.
    pub(super) fn resolve(&self, revision: &str) -> Result<Option<String>, FreezeError> {
        // Two steps, because a suffix would become part of the text in `:/text`.
        let Some(object) = self.object(revision)? else { return Ok(None) };
        self.object(format!("{object}^{{commit}}"))
    }

    /// The id of the object that `name` names, if there is one.
    fn object(&self, name: impl AsRef<OsStr>) -> Result<Option<String>, FreezeError> {
        let [command, verify, quiet] = ["rev-parse", "--verify", "--quiet"].map(OsStr::new);
        let id = self.line(&[command, verify, quiet, name.as_ref()])?;
        Ok(id.filter(|id| is_object_id(id)).and_then(|id| String::from_utf8(id).ok()))
    }

    /// The commit at `HEAD`; `None` before the first one.
    pub(super) fn head(&self) -> Result<Option<String>, FreezeError> {
        let head = self.object("HEAD^{commit}")?;
        if head.is_none()
            && (self.line(&["rev-parse", "--verify", "--quiet", "HEAD"])?.is_some()
                || self.line(&["symbolic-ref", "--quiet", "HEAD"])?.is_none())
        {
            return Err(self.error("HEAD names a commit that is missing or damaged"));
        }
        Ok(head)
    }

    /// The branch at `HEAD`; `None` if it is detached.
    pub(super) fn branch(&self) -> Result<Option<String>, FreezeError> {
        let name = self.target_of("HEAD")?.unwrap_or_default();
        Ok(name.strip_prefix("refs/heads/").map(String::from))
    }

    /// The reference that a symbolic one stands for.
    pub(super) fn target_of(&self, name: &str) -> Result<Option<String>, FreezeError> {
        let target = self.line(&["symbolic-ref", "--quiet", name])?;
        Ok(target.map(|name| String::from_utf8_lossy(&name).into()))
    }

    /// Whether a commit has the subject's folder.
    pub(super) fn has_subject(&self, commit: &str) -> Result<bool, FreezeError> {
        Ok(self.prefix.is_empty() || self.subject_tree(commit)?.is_some())
    }

    /// The id of the subject's folder in a commit.
    pub(super) fn subject_tree(&self, commit: &str) -> Result<Option<String>, FreezeError> {
        self.object(OsStr::from_bytes(&[commit.as_bytes(), b":", &self.prefix].concat()))
    }

    /// Runs a command that may reach a remote, and so may start the operator's ssh or credential
    /// helper. It can ask nobody for a password, and is ended after `limit`.
    pub(super) fn run_with_network(
        &self,
        args: &[&str],
        limit: Duration,
    ) -> Result<(), FreezeError> {
        let mut command = self.command(args);
        let is_wanted = |name: &OsStr| {
            FOR_THE_NETWORK.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()))
        };
        command.env_remove("GIT_ALLOW_PROTOCOL").env_remove("GIT_NO_LAZY_FETCH");
        command.envs(env::vars_os().filter(|(name, _)| is_wanted(name)));
        command.env("GIT_TERMINAL_PROMPT", "0").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let child = command.spawn().map_err(|cause| self.cannot_run(cause))?;
        let group = Pid::from_child(&child);
        let (send, ended) = mpsc::channel();
        thread::spawn(move || send.send(child.wait_with_output()));
        let why = match ended.recv_timeout(limit) {
            Ok(Ok(output)) if output.status.success() => return Ok(()),
            Ok(Ok(output)) => one_line(&output.stderr),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => {
                let _ = kill_process_group(group, Signal::TERM);
                format!("git did not finish in {} seconds", limit.as_secs())
            }
        };
        let message = format!("cannot fetch into {}: {why}", self.top.display());
        Err(FreezeError::Git(GitError { message, source: None }))
    }

    /// The end of a sentence on how a shallow clone gets `revision`. Empty for any other.
    pub(super) fn fetch_advice(&self, revision: &str) -> Result<String, FreezeError> {
        if self.line(&["rev-parse", "--is-shallow-repository"])?.is_none_or(|is| is != b"true") {
            return Ok(String::new());
        }
        let fetch = if is_object_id(revision.as_bytes()) {
            format!("--depth=1 origin {revision}")
        } else {
            // A shallow clone usually follows one branch, so `--unshallow` alone is not enough.
            "--unshallow --tags origin '+refs/heads/*:refs/remotes/origin/*'".into()
        };
        Ok(format!("; it is a shallow clone, so run `git fetch {fetch}`"))
    }

    /// A command's one line of output; `None` for exit status 1, which is git's quiet "no".
    fn line(&self, args: &[impl AsRef<OsStr>]) -> Result<Option<Vec<u8>>, FreezeError> {
        let mut output = self.command(args).output().map_err(|cause| self.cannot_run(cause))?;
        output.stdout.pop();
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(1) => Ok(None),
            _ => Err(self.complaint(&output.stderr)),
        }
    }

    /// Passes each NUL-terminated record of a command's output to `each`.
    pub(super) fn records(
        &self,
        args: &[impl AsRef<OsStr>],
        mut each: impl FnMut(&[u8]) -> Result<(), FreezeError>,
    ) -> Result<(), FreezeError> {
        self.stream(args, &[], |output| {
            output
                .split(0)
                .try_for_each(|record| each(&record.map_err(|cause| self.io_error(cause))?))
        })
    }

    /// Runs a command on `input` while `consume` reads all of its output.
    pub(super) fn stream<T>(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        consume: impl FnOnce(&mut dyn BufRead) -> Result<T, FreezeError>,
    ) -> Result<T, FreezeError> {
        let mut command = self.command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| self.cannot_run(cause))?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(self.error("git's pipes did not open"));
        };
        thread::scope(|scope| {
            // A failed write means that git has ended, which its status reports.
            scope.spawn(move || stdin.write_all(input));
            let complaint = scope.spawn(move || {
                let mut text = Vec::new();
                let _ = stderr.by_ref().take(COMPLAINT_BYTES).read_to_end(&mut text);
                let _ = io::copy(&mut stderr, &mut io::sink());
                text
            });
            // Dropping the reader closes the pipe, which ends a git that has more to write.
            let result = consume(&mut BufReader::with_capacity(1 << 16, stdout));
            let status = child.wait().map_err(|cause| self.io_error(cause))?;
            let complaint = complaint.join().unwrap_or_default();
            match result {
                Ok(_) if !status.success() => Err(self.complaint(&complaint)),
                Err(FreezeError::Git(mut ours)) if !complaint.is_empty() => {
                    ours.message += &format!(" ({})", one_line(&complaint));
                    Err(FreezeError::Git(ours))
                }
                result => result,
            }
        })
    }

    fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new("git");
        for (name, _) in env::vars_os() {
            // The user's configuration stays: it is where `safe.directory` is granted.
            let bytes = name.as_bytes();
            if bytes.starts_with(b"GIT_") && !bytes.starts_with(b"GIT_CONFIG_") {
                command.env_remove(name);
            }
        }
        // Git would otherwise pass over a damaged repository for the one around it.
        command.env("GIT_CEILING_DIRECTORIES", self.top.parent().unwrap_or(&self.top));
        // `-C`, since a relative entry of PATH must not find a `git` inside the subject.
        command.envs(ENVIRONMENT).arg("--no-pager").arg("-C").arg(&self.top);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        command
    }

    pub(super) fn error(&self, why: impl Display) -> FreezeError {
        self.error_from(why, None)
    }

    pub(super) fn io_error(&self, cause: io::Error) -> FreezeError {
        self.error_from(cause.to_string(), Some(cause))
    }

    fn cannot_run(&self, cause: io::Error) -> FreezeError {
        self.error_from(format!("git did not start: {cause}"), Some(cause))
    }

    fn error_from(&self, why: impl Display, source: Option<io::Error>) -> FreezeError {
        let message = format!("cannot read the git repository {}: {why}", self.top.display());
        FreezeError::Git(GitError { message, source })
    }

    fn complaint(&self, stderr: &[u8]) -> FreezeError {
        self.error(if stderr.is_empty() { "git failed".into() } else { one_line(stderr) })
    }
}

fn one_line(stderr: &[u8]) -> String {
    String::from_utf8_lossy(stderr).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_object_id(id: &[u8]) -> bool {
    matches!(id.len(), 40 | 64) && id.iter().all(u8::is_ascii_hexdigit)
}

/// Splits `A B C<tab>PATH`, the record of both `ls-tree` and `ls-files --stage`.
pub(super) fn split_record<const N: usize>(record: &[u8]) -> Option<([&str; N], &[u8])> {
    let mut halves = record.splitn(2, |&byte| byte == b'\t');
    let mut written = str::from_utf8(halves.next()?).ok()?.split(' ');
    let mut words = [""; N];
    for word in &mut words {
        *word = written.next()?;
    }
    written.next().is_none().then_some((words, halves.next()?))
}
