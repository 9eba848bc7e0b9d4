//! Several opens at once.

use std::{
    env,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    process::{Command, Stdio},
    sync::{
        Barrier,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
};

use assize_store::{migrations::VERSION, sqlite::open};
use tempfile::TempDir;

use super::support::*;

const FOLDER: &str = "ASSIZE_TEST_FOLDER";
const RACERS: usize = 6;

/// Opens a store. Gives the last digest of its history, and how many steps this open took.
fn race(folder: &Path) -> String {
    let steps = AtomicU32::new(0);
    let count = |doing: &str, _, _| {
        steps.fetch_add(u32::from(doing == "migrating"), Relaxed);
    };
    let history = open(folder, &count).unwrap().1.history;
    format!("{} {}", history.last().unwrap().digest, steps.into_inner())
}

fn in_threads(folder: &Path) -> Vec<String> {
    let start = Barrier::new(RACERS);
    thread::scope(|scope| {
        let racer = || {
            start.wait();
            race(folder)
        };
        [(); RACERS].map(|()| scope.spawn(racer)).map(|thread| thread.join().unwrap()).into()
    })
}

#[test]
#[ignore = "one of the processes of the tests in this module"]
fn racer() {
    if let Some(folder) = env::var_os(FOLDER) {
        eprintln!("ready");
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        eprint!("{}", race(folder.as_ref()));
    }
}

fn in_processes(folder: &Path) -> Vec<String> {
    let (wait, start) = io::pipe().unwrap();
    let children = [(); RACERS].map(|()| {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "schema::race::racer", "--ignored", "--nocapture"])
            .env(FOLDER, folder)
            .stdin(wait.try_clone().unwrap())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        child
    });
    drop(start);
    let outputs = children.map(|child| child.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    outputs.map(|output| String::from_utf8(output.stderr).unwrap()).into()
}

#[test]
fn first_opens_make_one_store() {
    for run in [in_threads, in_processes].repeat(5) {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("not/yet/there");
        assert_eq!(run(&folder), vec![race(&folder); RACERS]);
    }
}

#[test]
fn one_migrates_and_the_others_wait() {
    for run in [in_threads, in_processes].repeat(5) {
        let folder = holding(V1);
        let mut results = run(folder.path());
        results.sort();
        let digest = opened(&folder).history.pop().unwrap().digest;
        assert_eq!(results.pop().unwrap(), format!("{digest} {}", VERSION - 1));
        assert_eq!(results, vec![format!("{digest} 0"); RACERS - 1]);
        assert_eq!(backups(&folder).len(), VERSION as usize - 1);
    }
}
