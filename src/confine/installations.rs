//! What programs need beside their own files, such as a virtual environment and its Python. The
//! folder above a `bin` may as well be a home or a checkout, so it is seldom given whole.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsStr,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

/// Each shows that its folder is an installation and nothing else: conda, pyenv and its like,
/// Homebrew, Go, or a Java runtime.
const SIGNS: [&str; 5] = ["conda-meta", "shims", "Cellar", "go.env", "lib/jrt-fs.jar"];
/// What any other folder gives to the programs in its `bin`.
const LIBRARIES: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// The same, unless the folder is the user's home or `~/.local`, where these hold private data.
const DATA: [&str; 3] = ["share", "etc", "conf"];
/// Their links are many, and lead nowhere but to the system's folders.
const DISTRIBUTION: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
const LONGEST_FIRST_LINE: u64 = 256;

#[derive(Default)]
pub(super) struct Installations {
    places: BTreeSet<PathBuf>,
    visited: BTreeSet<PathBuf>,
}

impl Installations {
    /// All that the folders of a `PATH` lead to.
    pub(super) fn on_path(search_path: &OsStr) -> Vec<PathBuf> {
        let mut found = Self::default();
        for folder in env::split_paths(search_path).filter(|folder| folder.is_absolute()) {
            if is_private(&folder) {
                continue;
            }
            found.add_folder(&folder);
        }
        found.places.into_iter().collect()
    }

    /// What one program needs, and the interpreter that its first line names.
    pub(super) fn of_tool(tool: &Path) -> BTreeSet<PathBuf> {
        let mut found = Self::default();
        for program in interpreter(tool).iter().map(PathBuf::as_path).chain([tool]) {
            found.add_program(program);
            found.add_target(program);
        }
        found.places
    }

    /// A folder of programs.
    fn add_folder(&mut self, folder: &Path) {
        if DISTRIBUTION.iter().any(|it| folder == *it) || !self.visited.insert(folder.into()) {
            return;
        }
        self.places.insert(folder.into());
        self.add_modules(folder);
        if let Some(prefix) = folder.parent().filter(|_| is_bin(folder)) {
            self.add_prefix(prefix);
        }
        if folder.join("rustup").exists() {
            self.places.extend(env::home_dir().map(|home| home.join(".rustup")));
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // Most links are other names for a program in the same folder.
            let leaves = |target: PathBuf| target.components().count() > 1;
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && fs::read_link(entry.path()).is_ok_and(leaves)
            {
                self.add_target(&entry.path());
            }
        }
    }

    /// The program that a link leads to.
    fn add_target(&mut self, link: &Path) {
        if let Ok(real) = link.canonicalize() {
            self.add_program(&real);
        }
    }

    fn add_program(&mut self, program: &Path) {
        if program.is_file() {
            self.places.insert(program.into());
            self.add_modules(program);
            program.parent().filter(|it| is_bin(it)).into_iter().for_each(|it| self.add_folder(it));
        }
    }

    /// A Node package loads the packages beside it.
    fn add_modules(&mut self, path: &Path) {
        let outermost = path.ancestors().filter(|it| it.ends_with("node_modules")).last();
        self.places.extend(outermost.map(PathBuf::from));
    }

    /// The folder above a `bin`.
    fn add_prefix(&mut self, prefix: &Path) {
        let is_private = is_private(prefix);
        if !is_private && SIGNS.iter().any(|sign| prefix.join(sign).exists()) {
            self.places.insert(prefix.into());
            return;
        }
        let parts = LIBRARIES.iter().chain(DATA.iter().filter(|_| !is_private));
        self.places.extend(parts.map(|name| prefix.join(name)).filter(|part| part.exists()));

        let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
        let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
        if let Some((_, python)) = pairs.find(|(key, _)| key.trim() == "home") {
            self.add_folder(python.trim().as_ref());
        }
    }
}

fn is_bin(folder: &Path) -> bool {
    ["bin", "sbin", "shims", "condabin"].iter().any(|name| folder.ends_with(name))
}

/// Whether it is the user's `~/.local` or home, or lies above them.
fn is_private(folder: &Path) -> bool {
    let home = env::home_dir().unwrap_or_default();
    let homes = [home.canonicalize().unwrap_or_default(), home];
    folder.parent().is_none() || homes.iter().any(|home| home.join(".local").starts_with(folder))
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(LONGEST_FIRST_LINE)).read_line(&mut line).ok()?;
    line.strip_prefix("#!")?.split_whitespace().next().map(PathBuf::from)
}
