//! `security/github-actions-injection`: the ways in which an outsider runs code in a workflow.

mod checkout;
mod expression;
mod fields;
mod guards;
mod programs;
mod scope;
mod shell;
mod template;
#[cfg(test)]
mod tests;
mod threats;
mod walk;
mod words;

use std::io;

use assize_kernel::counted;

use self::walk::{Call, Calls, Walk};
use super::{
    applies, is_action, is_workflow,
    model::{Action, Workflow},
    workflows,
};
use crate::{
    policy::{Policy, View, report::Report},
    syntax::yaml,
};

pub(in crate::policy) const POLICY: Policy = Policy {
    id: "security/github-actions-injection",
    version: 1,
    summary: "GitHub workflows run no text or code that an outsider controls",
    rules: &[template::RULE, checkout::RULE],
    honours_targets: true,
    reads: |path| is_workflow(path) || is_action(path),
    applies,
    examine,
};

/// How many calls deep a value is followed through workflows and actions.
const CALL_DEPTH: usize = 20;

/// What a file is given shows only once its callers are read, so the files are read until that
/// settles. Once is enough where no file gives another anything of an outsider's.
fn examine(view: &View, report: &mut Report) -> io::Result<()> {
    let mut known = Calls::new();
    let mut of_workflows = read_workflows(view, &known)?;
    for _ in 0..=CALL_DEPTH {
        let (so_far, mut calls) = of_workflows.clone();
        *report = so_far;
        read_actions(view, report, &known, &mut calls)?;
        calls.retain(|_, call| *call != Call::default());
        if calls == known {
            return Ok(());
        }
        // Usually only actions are given anything, and the workflows need no second reading.
        if workflows(view).any(|row| calls.get(&row.path) != known.get(&row.path)) {
            of_workflows = read_workflows(view, &calls)?;
        }
        known = calls;
    }
    report.gaps.push(format!(
        "workflows and actions call each other past the limit of {CALL_DEPTH} levels"
    ));
    Ok(())
}

/// Gives what is found in them, and the calls that they make.
fn read_workflows(view: &View, known: &Calls) -> io::Result<(Report, Calls)> {
    let mut report = Report::new(POLICY.id);
    let mut calls = Calls::new();
    let uncalled = Call::default();
    let mut read = 0;
    for row in workflows(view) {
        let called = known.get(&row.path).unwrap_or(&uncalled);
        let was_read = report.check(view, row, yaml::read, |input, root| {
            if let Some(workflow) = Workflow::read(input, root) {
                Walk::new(input, called, &mut calls).workflow(&workflow);
            }
        })?;
        if was_read {
            read += 1;
        }
    }
    report.notes.push(format!("read {}", counted(read, "workflow")));
    Ok((report, calls))
}

fn read_actions(
    view: &View,
    report: &mut Report,
    known: &Calls,
    calls: &mut Calls,
) -> io::Result<()> {
    let uncalled = Call::default();
    let mut read = 0;
    let mut action_gaps = Vec::new();
    for row in view.rows().filter(|row| is_action(&row.path)) {
        let folder = row.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let called = known.get(folder).unwrap_or(&uncalled);
        let before = report.gaps.len();
        let was_read = report.check(view, row, yaml::read, |input, root| {
            let action = Action::read(input, root);
            Walk::new(input, called, calls).action(&action);
        })?;
        if was_read {
            read += 1;
        }
        action_gaps.push((folder, report.gaps.split_off(before)));
    }
    if read > 0 {
        report.notes.push(format!("read {}", counted(read, "local action")));
    }
    // A broken action that nothing calls, such as a test's fixture, runs nowhere.
    for (folder, gaps) in action_gaps {
        if calls.contains_key(folder) {
            report.gaps.extend(gaps);
        } else {
            let notes = gaps.iter().map(|gap| format!("unused action not fully checked: {gap}"));
            report.notes.extend(notes);
        }
    }
    Ok(())
}

/// A relative path as the manifest spells it.
fn clean_path(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split(['/', '\\']) {
        match name {
            "" | "." => {}
            ".." => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    names.join("/")
}
