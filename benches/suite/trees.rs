//! Real repositories, which `ASSIZE_BENCH_TREES` names in the manner of `PATH`.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
};

use crate::{
    measure::{assize, by_turns, median, run, scratch},
    steps::ROLE,
};

const ROUNDS: usize = 11;

pub(crate) fn all() {
    let Some(trees) = env::var_os("ASSIZE_BENCH_TREES") else {
        return println!("skipped: ASSIZE_BENCH_TREES is not set");
    };
    for tree in env::split_paths(&trees) {
        let tree = tree.canonicalize().unwrap();
        println!("{}", tree.file_name().unwrap().display());
        first_assessment(&tree);
        beside_zizmor(&tree);
        second_assessment(&tree);
    }
}

fn first_assessment(tree: &Path) {
    let assess = |_| run(assize(scratch().path(), &["assess"]).arg(tree), "");
    let runs: Vec<_> = (0..ROUNDS).map(assess).collect();
    let ms = median(runs.iter().map(|run| run.ms));
    let mb = median(runs.iter().map(|run| run.peak_mb));
    println!(
        "  all policies, new store: {ms:.0} ms, {mb:.0} MB, {} files",
        runs[0].json["subject"]["files"]
    );
}

fn beside_zizmor(tree: &Path) {
    if which::which("zizmor").is_err() {
        return println!("  zizmor is not on the PATH");
    }
    let zizmor = || {
        let mut zizmor = Command::new("zizmor");
        zizmor.args(["--offline", "--format=json"]).arg(tree.join(".github/workflows"));
        let scan = run(zizmor.stderr(Stdio::null()), "");
        assert!(scan.json.is_array(), "zizmor failed");
        scan.ms
    };
    let assess = |folder: &Path| run(assize(folder, &["assess"]).arg(tree), "").ms;
    let used = scratch();
    assess(used.path());
    for store in ["new", "used"] {
        let [own, theirs] = by_turns(ROUNDS, |side| match (side, store) {
            (0, "new") => assess(scratch().path()),
            (0, _) => assess(used.path()),
            _ => zizmor(),
        });
        println!("  {store} store: {own:.0} ms, zizmor {theirs:.0} ms, ratio {:.2}", own / theirs);
    }
}

/// With a worker in the plan, every file is kept.
fn second_assessment(tree: &Path) {
    let folder = scratch();
    fs::write(folder.path().join("c.toml"), ROLE).unwrap();
    let [first, second] = [(); 2].map(|()| {
        run(assize(folder.path(), &["start", "--config", "c.toml"]).arg(tree), "");
        let status = run(&mut assize(folder.path(), &["store", "status"]), "");
        (status.number("blobs"), status.number("bytes"))
    });
    let blobs = second.0 - first.0;
    let bytes = second.1 - first.1;
    println!(
        "  all files kept: {:.1} MB; again: {blobs} more blobs, {bytes} more bytes",
        first.1 / 1e6
    );
}
