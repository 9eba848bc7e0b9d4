//! A tree is edited at random, by edits that each know which findings they make new or fix.
//! The baseline and `diff` must say the same.

use std::{collections::BTreeMap, fs, path::Path};

use assize::{Assize, Baseline, Finding, ReportKind, Run, Start};
use fastrand::Rng;
use serde_json::json;

const SEEDS: u64 = 12;
const ROUNDS: usize = 8;
/// Few, so that many findings have the same line.
const CALLS: [&str; 3] = ["eval(a)", "eval(b)", "eval(c)"];

/// A function of four lines, of which the second may be a finding that reaches to the fourth.
#[derive(Clone)]
struct Function {
    name: u32,
    body: u32,
    call: Option<String>,
    indent: usize,
    is_severe: bool,
    /// Two edits of one function could add up to something ambiguous.
    is_edited: bool,
}

#[derive(Default)]
struct Tree {
    files: BTreeMap<String, Vec<Function>>,
    /// The names of the functions whose findings this round made new, and of those that it fixed.
    new: Vec<u32>,
    fixed: Vec<u32>,
    /// The calls that this round added and removed. One that is both may have only moved.
    added: Vec<String>,
    removed: Vec<String>,
}

fn function(rng: &mut Rng, call: Option<String>) -> Function {
    Function {
        name: rng.u32(..),
        body: rng.u32(..),
        call,
        indent: 2,
        is_severe: false,
        is_edited: true,
    }
}

impl Tree {
    fn random(rng: &mut Rng) -> Self {
        let mut tree = Self::default();
        for _ in 0..4 {
            let one = |rng: &mut Rng| {
                let call = (rng.u8(..4) > 0).then(|| CALLS[rng.usize(..3)].into());
                function(rng, call)
            };
            tree.files.insert(format!("{}.js", rng.u32(..)), (0..5).map(|_| one(rng)).collect());
        }
        tree
    }

    fn path(&self, rng: &mut Rng) -> String {
        rng.choice(self.files.keys()).unwrap().clone()
    }

    fn insert(&mut self, rng: &mut Rng, function: Function) {
        let path = if rng.u8(..5) == 0 { format!("{}.js", rng.u32(..)) } else { self.path(rng) };
        let file = self.files.entry(path).or_default();
        file.insert(rng.usize(..=file.len()), function);
    }

    fn edit(&mut self, rng: &mut Rng) {
        let path = self.path(rng);
        let file = self.files.get_mut(&path).unwrap();
        let Some(at) = rng.choice(0..file.len()).filter(|&at| !file[at].is_edited) else { return };
        let one = &mut file[at];
        one.is_edited = true;
        match (rng.u8(..9), one.call.clone()) {
            (0, _) => {
                let file = self.files.remove(&path).unwrap();
                self.files.insert(format!("lib/{}.js", rng.u32(..)), file);
            }
            (1, _) => one.body = rng.u32(..),
            (2, _) => one.indent = rng.usize(..8),
            (3, _) => {
                let moved = file.remove(at);
                self.insert(rng, moved);
            }
            (4, Some(call)) if !self.removed.contains(&call) => {
                let copy = Function { name: rng.u32(..), body: rng.u32(..), ..one.clone() };
                self.new.push(copy.name);
                self.added.push(call);
                self.insert(rng, copy);
            }
            (5, Some(call)) if !self.added.contains(&call) => {
                one.call = None;
                self.fixed.push(one.name);
                self.removed.push(call);
            }
            (6, Some(call)) if !self.added.contains(&call) => {
                one.call = Some(format!("eval(v{})", rng.u32(..)));
                self.fixed.push(one.name);
                self.new.push(one.name);
                self.removed.push(call);
            }
            (7, Some(_)) if !one.is_severe => {
                one.is_severe = true;
                self.new.push(one.name);
            }
            _ => {
                let harmless = function(rng, None);
                self.insert(rng, harmless);
            }
        }
    }

    /// Writes the tree and its report. Each result's message is its function's name.
    fn write(&self, folder: &Path, rng: &mut Rng) {
        let _ = fs::remove_dir_all(folder.join("repo"));
        fs::create_dir_all(folder.join("repo/lib")).unwrap();
        let mut results = Vec::new();
        for (path, functions) in &self.files {
            let mut text = String::new();
            for (index, Function { name, body, call, indent, is_severe, .. }) in
                functions.iter().enumerate()
            {
                let line = call.as_deref().unwrap_or("safe()");
                text +=
                    &format!("function f{name}() {{\n{:indent$}{line}\n  use({body})\n}}\n", "");
                if call.is_some() {
                    let region = json!({"startLine": 4 * index + 2, "endLine": 4 * index + 4});
                    results.push(json!({
                        "ruleId": "eval",
                        "level": if *is_severe { "error" } else { "warning" },
                        "message": {"text": name.to_string()},
                        "partialFingerprints": {"primaryLocationLineHash": rng.u32(..).to_string()},
                        "locations": [{"physicalLocation": {"artifactLocation": {"uri": path}, "region": region}}],
                    }));
                }
            }
            fs::write(folder.join("repo").join(path), text).unwrap();
        }
        rng.shuffle(&mut results);
        let run = json!({"tool": {"driver": {"name": "scan"}}, "results": results});
        fs::write(
            folder.join("scan.sarif"),
            json!({"version": "2.1.0", "runs": [run]}).to_string(),
        )
        .unwrap();
    }
}

fn names<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<u32> {
    sorted(findings.into_iter().map(|it| it.message["scan: ".len()..].parse().unwrap()).collect())
}

fn sorted(mut names: Vec<u32>) -> Vec<u32> {
    names.sort_unstable();
    names
}

#[tokio::test]
async fn exactly_what_is_new_blocks_and_exactly_what_went_is_fixed() {
    let scratch = tempfile::tempdir().unwrap();
    let assize = Assize::open(scratch.path().join("store")).await.unwrap();
    let assess = async |baseline: Option<&String>| {
        let mut start = Start::new(scratch.path().join("repo"));
        start.reports.push((ReportKind::Sarif, scratch.path().join("scan.sarif")));
        start.baseline = baseline.cloned().map(Baseline::Assessment);
        assize.assess(start, Run::default()).await.unwrap().id
    };
    let seeds = std::env::var("ASSIZE_TEST_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let mut tree = Tree::random(rng);
        tree.write(scratch.path(), rng);
        let mut old = assess(None).await;
        for round in 0..ROUNDS {
            tree = Tree { files: tree.files, ..Tree::default() };
            tree.files.values_mut().flatten().for_each(|function| function.is_edited = false);
            (0..rng.u8(1..10)).for_each(|_| tree.edit(rng));
            tree.write(scratch.path(), rng);

            let new = assess(Some(&old)).await;
            let findings = assize.findings(&new).await.unwrap();
            let diff = assize.diff(&old, &new).await.unwrap();
            let found = [
                names(findings.iter().filter(|it| it.blocking)),
                names(&diff.new),
                names(&diff.fixed),
            ];
            let expected = [&tree.new, &tree.new, &tree.fixed].map(|names| sorted(names.clone()));
            assert_eq!(found, expected, "seed {seed}, round {round}");
            old = new;
        }
    }
}
