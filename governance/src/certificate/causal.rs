//! Whether each step's parents are steps that came before it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Code, Issue,
    schema::{items, text, time},
};

/// `at` is the place of the list of steps.
pub(super) fn issues(steps: &[Value], at: &str) -> Vec<Issue> {
    let mut issues = Vec::new();
    let mut index = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for (n, step) in steps.iter().enumerate() {
        let id = text(&step["stepId"]);
        index.entry(id).or_insert(n);
        if !seen.insert(id.to_ascii_lowercase()) {
            let why = "an earlier step has this id";
            issues.push(Issue::new(Code::DuplicateStepId, format!("{at}/{n}/stepId"), why));
        }
    }
    let times: Vec<_> = steps.iter().map(|step| time(&step["timestampUtc"])).collect();
    let mut parents = vec![Vec::new(); steps.len()];
    for (n, step) in steps.iter().enumerate() {
        let mut add = |code, place, why| {
            issues.push(Issue::new(code, format!("{at}/{n}/parentStepIds/{place}"), why));
        };
        own_faults(step).for_each(|(code, place, why)| add(code, place, why));
        for (place, id) in items(&step["parentStepIds"]).iter().enumerate() {
            let Some(&parent) = index.get(text(id)) else {
                add(Code::MissingParent, place, "no step has this id");
                continue;
            };
            parents[n].push(parent);
            if parent >= n {
                add(Code::FutureParent, place, "a parent must come before its child");
            }
            if times[parent] > times[n] {
                add(Code::TimestampInversion, place, "its time is after its child's");
            }
        }
    }
    let cycle =
        |n| Issue::new(Code::CausalCycle, format!("{at}/{n}"), "its ancestors form a cycle");
    issues.extend(first_in_cycle(&parents).map(cycle));
    issues
}

/// What one step shows by itself, each with its place among the parents.
pub(super) fn own_faults(step: &Value) -> impl Iterator<Item = (Code, usize, &'static str)> {
    let mut seen = BTreeSet::new();
    let own = &step["stepId"];
    items(&step["parentStepIds"]).iter().enumerate().filter_map(move |(place, id)| {
        if seen.insert(text(id)) {
            (id == own).then_some((Code::SelfParent, place, "a step is not its own parent"))
        } else {
            Some((Code::DuplicateParent, place, "this parent is named twice"))
        }
    })
}

/// Takes away each step whose parents are gone. What is left is in a cycle, or under one.
fn first_in_cycle(parents: &[Vec<usize>]) -> Option<usize> {
    let mut left = vec![true; parents.len()];
    loop {
        let mut progress = false;
        for (n, own) in parents.iter().enumerate() {
            if left[n] && own.iter().all(|&parent| !left[parent]) {
                left[n] = false;
                progress = true;
            }
        }
        if !progress {
            return left.iter().position(|&left| left);
        }
    }
}
