//! Verifying the largest legal certificate: every limit is met at once.

use std::time::Instant;

use assize::certificate::{self, Profile, Seal};
use serde_json::{Value, json};

use crate::measure::median;

const NODES: usize = 1024;
const STEPS: usize = 256;

pub(crate) fn largest() {
    measure("20 texts", (0..20).map(|key| (format!("signal-{key}"), "x".repeat(130))).collect());
    measure(
        "150 floats",
        (0..150).map(|key| (format!("signal-{key}"), key as f64 / 8.0)).collect(),
    );
}

/// `signals` are each step's, and fill most of the evidence.
fn measure(filling: &str, signals: Value) {
    // Each step climbs through all the nodes that never ran, which are a ladder of diamonds.
    let silent = NODES - STEPS;
    let parents = |node: usize| match node {
        0 => vec![silent],
        _ if node < silent + 2 => (node.saturating_sub(4)..node).collect(),
        _ => (silent - if node < silent + 11 { 3 } else { 2 }..silent)
            .chain(node - 2..node)
            .collect(),
    };
    let name = |node: usize| format!("node-{node}");
    let edges =
        (0..NODES).map(|node| (name(node), Value::from_iter(parents(node).into_iter().map(name))));
    let edges = Value::from_iter(edges);
    let id = |n| format!("00000000-0000-4000-8000-{n:012}");
    let when = "2026-01-01T00:00:00Z";
    let step = |n: usize| {
        json!({
            "stepId": id(n), "nodeName": name(silent + n), "timestampUtc": when, "durationMs": 1.5,
            "parentStepIds": Value::from_iter((n.saturating_sub(2)..n).map(id)),
            "signals": signals, "stateHash": "0".repeat(64),
            "metadata": (0..27).fold(json!({}), |inner, _| json!({"in": inner})),
        })
    };
    let mut evidence = json!({
        "bundle": {"bundleId": id(0), "threadId": "", "steps": Value::from_iter((0..STEPS).map(step)),
            "startedAt": when, "completedAt": when, "terminalPath": "happy_path"},
        "topology": {"nodes": Value::from_iter((0..NODES).map(name)), "parentEdges": edges, "terminalNode": name(NODES - 1)},
    });
    // A whole float is two bytes shorter in canonical form.
    let size = evidence.to_string().replace(".0,", ",").replace(".0}", "}").len();
    evidence["bundle"]["threadId"] = "t".repeat((1 << 20) - size).into();
    let sealed =
        certificate::seal(evidence.to_string().as_bytes(), Seal::new(Profile::CageGovernanceV1));
    let file = sealed.unwrap().certificate.to_string();
    let time = |_| {
        let began = Instant::now();
        assert!(certificate::verify(file.as_bytes(), None).valid);
        began.elapsed().as_secs_f64() * 1e3
    };
    let edges: usize = (0..NODES).map(|node| parents(node).len()).sum();
    println!(
        "{STEPS} steps, {NODES} nodes, {edges} edges, 1 MiB, {filling} a step: {:.1} ms",
        median((0..21).map(time))
    );
}
