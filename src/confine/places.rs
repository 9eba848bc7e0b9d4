//! The places of the host that a confined command is given, and those that it never is.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs, io,
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
};

use assize_kernel::Program;

use crate::{Error, Result};

/// `/etc/resolv.conf` is often a link into one of the last two.
pub(super) const SYSTEM: [&str; 14] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/etc",
    "/sys",
    "/nix/store",
    "/gnu/store",
    "/etc/resolv.conf",
    "/run/systemd/resolve",
    "/run/NetworkManager",
];

/// Where a place of a program's `read` or `write` is on this host. A relative one is nowhere on a
/// host that lacks the configuration's folder.
pub(crate) fn on_host(place: &str, program: &Program) -> Option<PathBuf> {
    let path = Path::new(place);
    let whole = match path.strip_prefix("~") {
        Ok(rest) => env::home_dir()?.join(rest),
        Err(_) if path.is_absolute() => path.into(),
        Err(_) => program.beside.as_ref().map(Path::new).filter(|it| it.is_dir())?.join(path),
    };
    Some(whole.components().collect())
}

pub(super) fn all_on_host(places: &[String], program: &Program) -> Vec<PathBuf> {
    places.iter().filter_map(|place| on_host(place, program)).collect()
}

/// The real paths of stores, keys and passwords.
#[derive(Clone, Debug)]
pub(crate) struct Secrets(Vec<PathBuf>);

impl Secrets {
    /// These places, and those where any Assize of this user would look for a store or a password.
    pub(crate) fn with(places: impl IntoIterator<Item = PathBuf>) -> Self {
        let named = |variable| env::var_os(variable).map(PathBuf::from);
        let mut all: Vec<_> = places.into_iter().collect();
        all.extend(
            ["ASSIZE_STORE", "PGPASSFILE", "PGSSLKEY", "PGSERVICEFILE"].into_iter().flat_map(named),
        );
        all.extend(named("XDG_DATA_HOME").map(|data| data.join("assize")));
        let system = named("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
        all.push(system.join("pg_service.conf"));
        if let Some(home) = env::home_dir() {
            let usual = [".local/share/assize", ".pgpass", ".pg_service.conf", ".postgresql"];
            all.extend(usual.map(|name| home.join(name)));
        }
        Self(all.iter().flat_map(fs::canonicalize).filter(|it| it != "/dev/null").collect())
    }

    pub(crate) fn and(&self, place: &Path) -> Self {
        Self(self.0.iter().cloned().chain(place.canonicalize()).collect())
    }

    /// Whether a real path is a secret, or lies in one.
    pub(crate) fn hold(&self, real: &Path) -> bool {
        self.0.iter().any(|secret| real.starts_with(secret))
    }

    fn under(&self, real: &Path) -> Option<&PathBuf> {
        self.0.iter().find(|secret| secret.starts_with(real))
    }

    /// Refuses a program whose places cannot be given without a secret.
    pub(crate) fn check(&self, program: &Program) -> Result<()> {
        let read = all_on_host(&program.read, program);
        let write = &all_on_host(&program.write, program);
        if let Some(place) = read.iter().chain(write).find(|place| self.hold(&real(place))) {
            let place = place.display();
            return Err(Error::invalid(format!(
                "{place} cannot be given, since it is a store's or holds a password"
            )));
        }
        let shows_processes = |place: &PathBuf| Path::new("/proc").starts_with(real(place));
        if read.iter().chain(write).any(shows_processes) && env::args_os().any(is_credential) {
            let why = "/proc cannot be given, since it shows the password or token in this command";
            return Err(Error::invalid(why).with_hint("give it in ASSIZE_STORE or ASSIZE_TOKEN"));
        }
        // Landlock cannot take a right back further down, and new files need it on the folder itself.
        for place in write {
            if let Some(secret) = self.under(&real(place)) {
                let place = place.display();
                let why = format!("`write` cannot give {place}, which holds {}", secret.display());
                return Err(Error::invalid(why).with_hint("name a folder beside that one"));
            }
        }
        Ok(())
    }

    /// The same places, where one that holds a secret gives way to all else that it holds.
    pub(super) fn leave_out(&self, places: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut left: Vec<_> = places.iter().flat_map(fs::canonicalize).collect();
        let mut safe = BTreeSet::new();
        while let Some(place) = left.pop() {
            if self.hold(&place) {
                continue;
            }
            if self.under(&place).is_none() {
                safe.insert(place);
                continue;
            }
            // A link is judged by where it leads, when it is used.
            let entries = fs::read_dir(place).into_iter().flatten().flatten();
            let plain = entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_symlink()));
            left.extend(plain.map(|entry| entry.path()));
        }
        safe
    }
}

/// Whether a word of the runner's command line is, or announces, a token or a URL with a password.
fn is_credential(word: OsString) -> bool {
    let word = word.to_string_lossy();
    let url = word.split_once("://").map(|(_, rest)| rest);
    let user = url.and_then(|rest| rest.split_once('@')).map(|(user, _)| user);
    word.split('=').next() == Some("--token")
        || user.is_some_and(|user| user.contains(':'))
        || url.is_some_and(|rest| rest.contains("password="))
}

/// The path with its links followed, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            name => real.push(name),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

/// Shows each place of the user's home at the same spot in `private`, where tools will look for it.
pub(super) fn link_into<'a>(
    private: &Path,
    places: impl Iterator<Item = &'a PathBuf>,
) -> io::Result<()> {
    let Some(home) = env::home_dir() else { return Ok(()) };
    let is_plain = |path: &&Path| {
        path.file_name().is_some() && path.components().all(|it| matches!(it, Component::Normal(_)))
    };
    let inner = places.filter_map(|place| place.strip_prefix(&home).ok()).filter(is_plain);
    let mut linked: Option<&Path> = None;
    for path in inner.collect::<BTreeSet<_>>() {
        let target = home.join(path);
        if linked.is_some_and(|above| path.starts_with(above)) || !target.exists() {
            continue;
        }
        let link = private.join(path);
        fs::create_dir_all(link.parent().unwrap_or(private))?;
        symlink(target, link)?;
        linked = Some(path);
    }
    Ok(())
}
