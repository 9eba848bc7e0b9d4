//! Goes through jobs and steps in the order in which they run, and follows values between them.

use std::collections::{BTreeMap, HashMap};

use super::{
    checkout::Workspace,
    clean_path, expression,
    scope::{Scope, Values},
    shell::{self, Script},
    template,
    threats::{Taint, Threats},
};
use crate::{
    policy::{
        actions::model::{Action, Job, Step, Target, Uses, Workflow, entries, has_expression},
        report::Input,
    },
    syntax::{Node, Value},
};

/// How the repository's own workflows call a reusable workflow or a local action.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Call {
    /// The privileged threats under which it runs.
    privileged: Threats,
    /// Those that are tainted.
    inputs: BTreeMap<String, Taint>,
}

/// By the path of a workflow, or of an action's folder.
pub(super) type Calls = BTreeMap<String, Call>;

pub(super) struct Walk<'a, 'i> {
    input: &'a mut Input<'i>,
    calls: &'a mut Calls,
    scope: Scope,
    /// The threats under which this file runs with the repository's secrets.
    privileged: Threats,
}

impl<'a, 'i> Walk<'a, 'i> {
    pub(super) fn new(input: &'a mut Input<'i>, called: &Call, calls: &'a mut Calls) -> Self {
        let mut scope = Scope::default();
        for (name, taint) in &called.inputs {
            scope.inputs.add(&[name], *taint);
        }
        Self { input, calls, scope, privileged: called.privileged }
    }

    pub(super) fn action(mut self, action: &Action) {
        for (name, default) in &action.defaults {
            let taint = self.taint(default);
            self.scope.inputs.add(&[name], taint);
        }
        self.steps(&action.steps, &[], Threats::ALL);
    }

    pub(super) fn workflow(mut self, workflow: &Workflow) {
        let triggers = &workflow.triggers;
        let own = triggers.iter().fold(Threats::NONE, |all, trigger| all | Threats::of(trigger));
        self.privileged = self.privileged | (own & Threats::privileged());
        // Another repository may call it under any event.
        let is_called =
            triggers.is_empty() || triggers.iter().any(|it| it.event == "workflow_call");
        let start = if is_called { Threats::ALL } else { own };
        self.scope.workflow_env = self.variables(workflow.env);

        let mut reached = HashMap::new();
        for job in in_order(&workflow.jobs) {
            let mut reach = start & expression::admitted(self.input, &self.scope, job.condition);
            // A job is skipped along with one that it needs, unless it asks about their status.
            if !asks_for_status(job) {
                for need in &job.needs {
                    reach = reach & reached.get(&need.to_lowercase()).copied().unwrap_or(start);
                }
            }
            reached.insert(job.id.to_lowercase(), reach);
            self.job(job, reach);
        }
    }

    fn job(&mut self, job: &Job, reach: Threats) {
        self.scope.steps = Values::default();
        self.scope.job_env = Values::default();
        self.scope.matrix = Values::default();
        if let Some(matrix) = job.matrix {
            self.matrix(matrix, &[]);
        }
        self.scope.job_env = self.variables(job.env);
        self.call(job.uses.as_ref(), job.with, reach);
        self.steps(&job.steps, &job.identity.0, reach);
        for output in entries(job.outputs) {
            let taint = self.taint(&output.node).only(reach);
            if !taint.is_clean() {
                self.scope.needs.add(&[job.id, "outputs", &output.key], taint);
            }
        }
    }

    /// Each item of a list is one value of the variable at `path`.
    fn matrix(&mut self, node: &Node, path: &[&str]) {
        match &node.value {
            Value::List(items) => items.iter().for_each(|item| self.matrix(item, path)),
            Value::Map(members) => {
                for member in members.iter() {
                    match (path, &*member.key) {
                        ([], "exclude") => {}
                        ([], "include") | ([_, _], _) => self.matrix(&member.node, path),
                        (_, key) => self.matrix(&member.node, &[path, &[key]].concat()),
                    }
                }
            }
            _ => {
                let taint = self.taint(node).serialised();
                if !taint.is_clean() {
                    self.scope.matrix.add(path, taint);
                }
            }
        }
    }

    fn steps(&mut self, steps: &[Step], owner: &[u8], job_reach: Threats) {
        let mut workspace = Workspace::new(owner);
        for step in steps {
            self.scope.step_env = self.variables(step.env);
            let reach = job_reach & expression::admitted(self.input, &self.scope, step.condition);
            let mut script = Script::default();
            if let Some(node) = template::script(step)
                && let Some(text) = self.input.text(node, "a script")
            {
                let expansions = expression::expansions(self.input, &self.scope, node);
                template::check(self.input, owner, &expansions, reach);
                if step.run.is_some() && self.is_needed(text, reach) {
                    script = Script::read(text, &expansions, &self.scope);
                }
            }
            if let Some(with) = step.with.filter(|with| is_computed(with))
                && (template::script_input(step).is_some() || step.is("actions/checkout"))
            {
                self.input.gap(&with.span, "the names of the action's inputs are computed");
            }
            if (reach & self.privileged).any() {
                workspace.check(self.input, &self.scope, step, &script, reach & self.privileged);
            }
            self.call(step.uses.as_ref(), step.with, reach);
            self.scope.step_env = Values::default();
            self.pass_on(step, &script, reach);
        }
    }

    /// Most scripts are in no privileged job and pass nothing on, so their commands do not matter.
    fn is_needed(&self, script: &str, reach: Threats) -> bool {
        (reach & self.privileged).any()
            || ["GITHUB_OUTPUT", "GITHUB_ENV", "::set-output"].iter().any(|it| script.contains(it))
    }

    /// Notes the variables and the outputs that a step leaves to later ones.
    fn pass_on(&mut self, step: &Step, script: &Script, reach: Threats) {
        for (name, taint) in script.exports.iter().filter(|(_, taint)| !taint.is_clean()) {
            let before = self.scope.env(&[name.to_lowercase()]);
            self.scope.job_env.add(&[name], before | taint.only(reach));
        }
        let Some(id) = step.id else { return };
        for (name, taint) in script.outputs.iter().filter(|(_, taint)| !taint.is_clean()) {
            self.scope.steps.add(&[id, "outputs", name], taint.only(reach));
        }
        let branch = Threats::BRANCH & reach;
        let code = Taint { code: branch, ..Taint::default() };
        if step.is("xt0rted/pull-request-comment-branch") {
            self.scope.steps.add(&[id, "outputs", "head_sha"], code);
            self.scope.steps.add(&[id, "outputs", "head_ref"], Taint { text: branch, ..code });
        } else if step.is("actions/github-script") {
            let text = template::script(step).and_then(Node::text).unwrap_or_default();
            let reads_only_base = text.contains(".base.") && !text.contains(".head");
            if text.contains(".head.") || (shell::asks_for_pull_request(text) && !reads_only_base) {
                self.scope.steps.add(&[id, "outputs"], code);
            }
        }
    }

    /// Notes what a job or a step gives to a workflow or an action of this repository.
    fn call(&mut self, uses: Option<&Uses>, with: Option<&Node>, reach: Threats) {
        let Some(Uses { target: Target::Local(path), .. }) = uses else { return };
        let call = self.calls.entry(clean_path(path)).or_default();
        let privileged = reach & self.privileged;
        call.privileged = call.privileged | privileged;
        for argument in entries(with) {
            let given = expression::taint(self.input, &self.scope, &argument.node);
            let taint = Taint { text: given.text & reach, ..given.only(privileged) };
            if !taint.is_clean() {
                *call.inputs.entry(argument.key.to_lowercase()).or_default() |= taint;
            }
        }
    }

    /// An `env`: a mapping, or one expression that gives one.
    fn variables(&mut self, env: Option<&Node>) -> Values {
        let mut values = Values::default();
        if let Some(node) = env {
            values.add(&[], self.taint(node).serialised());
        }
        for member in entries(env) {
            let taint = self.taint(&member.node);
            if has_expression(&member.key) {
                values.add(&[], taint.serialised());
            } else {
                values.add(&[&member.key], taint);
            }
        }
        values
    }

    fn taint(&mut self, node: &Node) -> Taint {
        expression::taint(self.input, &self.scope, node)
    }
}

fn is_computed(with: &Node) -> bool {
    with.text().is_some() || entries(Some(with)).iter().any(|it| has_expression(&it.key))
}

fn asks_for_status(job: &Job) -> bool {
    let condition = job.condition.and_then(Node::text).unwrap_or_default().to_lowercase();
    let condition: String = condition.split_whitespace().collect();
    ["always()", "cancelled()", "failure()", "success()"].iter().any(|it| condition.contains(it))
}

/// Each job after those that it needs. Jobs that need each other come last.
fn in_order<'a>(jobs: &'a [Job<'a>]) -> Vec<&'a Job<'a>> {
    let mut needed_by: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, job) in jobs.iter().enumerate() {
        for need in &job.needs {
            needed_by.entry(need.to_lowercase()).or_default().push(index);
        }
    }
    let mut waiting: Vec<_> = jobs.iter().map(|job| job.needs.len()).collect();
    let mut order: Vec<_> = (0..jobs.len()).filter(|&index| waiting[index] == 0).collect();
    let mut next = 0;
    while let Some(&done) = order.get(next) {
        for index in needed_by.remove(&jobs[done].id.to_lowercase()).unwrap_or_default() {
            waiting[index] -= 1;
            if waiting[index] == 0 {
                order.push(index);
            }
        }
        next += 1;
    }
    order.extend((0..jobs.len()).filter(|&index| waiting[index] > 0));
    order.into_iter().map(|index| &jobs[index]).collect()
}
