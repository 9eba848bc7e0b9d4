//! All that a command did to the files in one folder, read from strace's log of it.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

use super::disk::{Disk, Effect, Name, is_modelled};
use crate::support::Sandbox;

/// With `?`, an architecture may lack it.
const CALLS: &str = "trace=fsync,fdatasync,write,pwrite64,ftruncate,copy_file_range,?open,openat,\
                     ?mkdir,mkdirat,?rename,?renameat,renameat2,?link,linkat,?unlink,unlinkat,?rmdir";

pub(super) struct Tape {
    pub(super) before: Disk,
    pub(super) effects: Vec<Effect>,
    /// The value of the command's reply.
    pub(super) answer: Value,
}

impl Tape {
    /// Runs `assize`, which must succeed.
    pub(super) fn record(sandbox: &Sandbox, folder: &str, args: &[&str]) -> Self {
        let here = sandbox.path("").canonicalize().unwrap();
        let root = here.join(folder);
        let before = Disk::read(&root);

        // It logs each call that succeeded on one line, with every string whole and in hex.
        let mut command = Command::new("strace");
        command.args(["-f", "-qq", "-y", "-z", "-xx", "-s16777216", "-o", "trace", "-e", CALLS]);
        let product = sandbox.command(args);
        command.arg(product.get_program()).args(args).arg("--json").current_dir(&here);
        command.env_clear().envs(product.get_envs().filter_map(|(name, it)| Some((name, it?))));
        command.stderr(Stdio::null()).stdout(File::create(here.join("reply")).unwrap());
        let status = command.status().expect("these tests need strace");
        assert!(status.success(), "{args:?}: {}", sandbox.read("reply"));

        let mut reader = Reader { here, root, disk: before.clone(), effects: vec![] };
        for line in fs::read_to_string(sandbox.path("trace")).unwrap().lines() {
            reader.follow(line);
        }
        let is_complete = reader.disk.files() == Disk::read(&reader.root).files();
        assert!(is_complete, "{args:?} changed a file by a call that is not modelled");
        let answer = serde_json::from_str::<Value>(&sandbox.read("reply")).unwrap()["value"].take();
        Self { before, effects: reader.effects, answer }
    }
}

struct Reader {
    /// The command's working folder.
    here: PathBuf,
    root: PathBuf,
    /// As the command sees it.
    disk: Disk,
    effects: Vec<Effect>,
}

impl Reader {
    /// Takes a line such as `17 fsync(3<\x2f\x61>) = 0`.
    fn follow(&mut self, line: &str) -> Option<()> {
        let (call, rest) = line.split_once(' ')?.1.trim_start().split_once('(')?;
        let (arguments, result) = rest.rsplit_once(" = ")?;
        let arguments: Vec<_> = arguments.trim_end().strip_suffix(')')?.split(", ").collect();
        let effect = match (call, &arguments[..]) {
            ("write", [file, ..]) if opened(file)? == self.here.join("reply") => Effect::Answer,
            ("fsync" | "fdatasync", [file]) => Effect::Sync(self.node(file)?),
            ("ftruncate", [file, size]) => Effect::Resize(self.node(file)?, size.parse().ok()?),
            ("pwrite64", [file, bytes, _, offset]) => {
                Effect::Write(self.node(file)?, offset.parse().ok()?, unhex(bytes))
            }
            // These two only ever append, or the comparison with the real files would fail.
            ("write", [file, bytes, _]) => {
                let file = self.node(file)?;
                Effect::Write(file, self.disk.bytes(file).len(), unhex(bytes))
            }
            ("copy_file_range", [from, _, to, ..]) => {
                let (from, to) = (self.node(from)?, self.node(to)?);
                let (offset, length) = (self.disk.bytes(to).len(), result.parse().ok()?);
                Effect::Write(to, offset, self.disk.bytes(from)[offset..][..length].to_vec())
            }
            ("open", [_, flags, ..]) | ("openat", [_, _, flags, ..]) => {
                let name = self.name(&opened(result)?)?;
                match self.disk.find(&name) {
                    None => Effect::Link(name, self.disk.new_file()),
                    Some(file) if flags.contains("O_TRUNC") => Effect::Resize(file, 0),
                    Some(_) => return None,
                }
            }
            _ => self.change_of_name(call, &arguments)?,
        };
        self.disk.apply(&effect);
        self.effects.push(effect);
        Some(())
    }

    fn change_of_name(&mut self, call: &str, arguments: &[&str]) -> Option<Effect> {
        // A path is relative to the folder before it, if there is one.
        let (mut folder, mut names) = (self.here.clone(), Vec::new());
        for argument in arguments {
            if argument.starts_with('"') {
                names.push(self.name(&folder.join(path(argument)))?);
            } else if let Some(named) = opened(argument) {
                folder = named;
            }
        }
        Some(match (call, &names[..]) {
            ("mkdir" | "mkdirat", [name]) => Effect::Link(name.clone(), self.disk.new_folder()),
            ("unlink" | "unlinkat" | "rmdir", [name]) => Effect::Unlink(name.clone()),
            ("link" | "linkat", [from, to]) => Effect::Link(to.clone(), self.disk.find(from)?),
            ("rename" | "renameat" | "renameat2", [from, to]) => {
                Effect::Rename { from: from.clone(), to: to.clone(), node: self.disk.find(from)? }
            }
            _ => return None,
        })
    }

    fn node(&self, descriptor: &str) -> Option<usize> {
        self.disk.resolve(opened(descriptor)?.strip_prefix(&self.root).ok()?)
    }

    fn name(&self, path: &Path) -> Option<Name> {
        let path = path.strip_prefix(&self.root).ok().filter(|path| is_modelled(path))?;
        Some(Name { folder: self.disk.resolve(path.parent()?)?, name: path.file_name()?.into() })
    }
}

/// The path of a descriptor such as `3<\x2f\x61>`, unless its file was deleted.
fn opened(descriptor: &str) -> Option<PathBuf> {
    Some(path(descriptor.split_once('<')?.1.strip_suffix('>')?))
}

fn path(hex: &str) -> PathBuf {
    String::from_utf8_lossy(&unhex(hex)).into_owned().into()
}

fn unhex(text: &str) -> Vec<u8> {
    let pairs = text.trim_matches('"').split("\\x").skip(1);
    pairs.map(|pair| u8::from_str_radix(pair, 16).unwrap()).collect()
}
