//! Whether a topology allows the edges that ran, and which terminal path the steps give.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Code, Issue,
    report::escaped,
    schema::{items, text},
};

/// What [`terminal_path`] reads of a step.
pub(super) const DECISIVE: [&str; 6] = [
    "/signals/cbf_verdict",
    "/signals/safetyStatus",
    "/signals/iteration_limit_reached",
    "/metadata/loop_breaker",
    "/signals/loopCount",
    "/signals/nemo_verdict",
];

/// `at` is the place of the evidence.
pub(super) fn issues(steps: &[Value], topology: &Value, at: &str) -> Vec<Issue> {
    let nodes: BTreeMap<_, _> = items(&topology["nodes"]).iter().map(text).zip(0..).collect();
    let mut issues = Vec::new();
    let mut find = |name: &str, path: &dyn Fn() -> String| {
        let unknown = || Issue::new(Code::UnknownNode, path(), format!("`{name:.80}` is no node"));
        nodes.get(name).copied().or_else(|| {
            issues.push(unknown());
            None
        })
    };
    let mut parents = vec![Vec::new(); nodes.len()];
    for (name, possible) in topology["parentEdges"].as_object().into_iter().flatten() {
        let path = || format!("{at}/topology/parentEdges/{}", escaped(name));
        let possible = items(possible).iter().filter_map(|it| find(text(it), &path)).collect();
        if let Some(node) = find(name, &path) {
            parents[node] = possible;
        }
    }
    for member in ["terminalNode", "interruptNode", "attestationNodes"] {
        let named = &topology[member];
        for name in named.as_str().into_iter().chain(items(named).iter().map(text)) {
            find(name, &|| format!("{at}/topology/{member}"));
        }
    }
    let place = |n| format!("{at}/bundle/steps/{n}");
    let ran: Vec<_> = (steps.iter().enumerate())
        .map(|(n, step)| find(text(&step["nodeName"]), &|| place(n) + "/nodeName"))
        .collect();

    let mut latest = vec![None; nodes.len()];
    for (n, (step, own)) in steps.iter().zip(ran).enumerate() {
        let Some(own) = own else { continue };
        let mut climb = Climb {
            parents: &parents,
            latest: &latest,
            own,
            marks: vec![Mark::Unseen; nodes.len()],
            legal: BTreeSet::new(),
            cycle: false,
        };
        climb.above(own);
        if climb.cycle {
            let why = "the nodes above it form a cycle of which none ran before it";
            issues.push(Issue::new(Code::UnresolvableContractionCycle, place(n), why));
        }
        for (index, id) in items(&step["parentStepIds"]).iter().enumerate() {
            if !climb.legal.contains(text(id)) {
                let path = format!("{}/parentStepIds/{index}", place(n));
                let why = "it is not the latest step of a nearest possible parent";
                issues.push(Issue::new(Code::IllegalExecutedEdge, path, why));
            }
        }
        latest[own] = Some(text(&step["stepId"]));
    }
    issues
}

#[derive(Clone, Copy)]
enum Mark {
    Unseen,
    OnBranch,
    Done,
}

/// The search for one step's legal parents. It enters a node once, so diamonds cost nothing.
struct Climb<'a> {
    parents: &'a [Vec<usize>],
    /// The id of each node's latest step.
    latest: &'a [Option<&'a str>],
    own: usize,
    marks: Vec<Mark>,
    legal: BTreeSet<&'a str>,
    cycle: bool,
}

impl Climb<'_> {
    fn above(&mut self, node: usize) {
        for &parent in &self.parents[node] {
            match (self.marks[parent], self.latest[parent]) {
                (Mark::Done, _) => continue,
                (_, Some(step)) => {
                    self.legal.insert(step);
                }
                _ if parent == self.own => {}
                (Mark::OnBranch, _) => {
                    self.cycle = true;
                    continue;
                }
                (Mark::Unseen, _) => {
                    self.marks[parent] = Mark::OnBranch;
                    self.above(parent);
                }
            }
            self.marks[parent] = Mark::Done;
        }
    }
}

pub(super) fn terminal_path(steps: &[Value], topology: &Value) -> &'static str {
    let ran = |node: &str| steps.iter().any(|step| step["nodeName"] == node);
    let any = |pointer: &str, holds: fn(&Value) -> bool| {
        steps.iter().filter_map(|step| step.pointer(pointer)).any(holds)
    };
    let blocks = |verdict: &Value| verdict == "BLOCK" || verdict == "BLOCKED";
    let is_set = |flag: &Value| !(flag.is_null() || flag == false || flag == 0.0 || flag == "");
    let [cbf, safety, limit, breaker, loops, nemo] = DECISIVE;
    if ran(text(&topology["terminalNode"])) {
        "happy_path"
    } else if any(cbf, blocks) || any(safety, |status| status == "BLOCKED") {
        "cbf_block"
    } else if any(limit, is_set)
        || any(breaker, is_set)
        || any(loops, |count| count.as_f64() >= Some(3.0))
        || (ran("evaluator") && ran("explainer"))
    {
        "loop_breaker"
    } else if any(nemo, blocks) || steps.len() <= 2 {
        "nemo_block"
    } else {
        "unknown"
    }
}
