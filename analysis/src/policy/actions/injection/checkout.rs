//! The rule about a privileged job that checks out an outsider's code and runs it.

use std::collections::HashMap;

use assize_kernel::Severity;

use super::{
    clean_path, expression, programs,
    scope::Scope,
    shell::{Command, Script},
    threats::Threats,
};
use crate::{
    policy::{
        Rule,
        actions::model::{Step, entries, has_expression},
        report::{Input, quoted},
    },
    syntax::{Node, Span},
};

pub(super) const RULE: Rule = Rule {
    id: "untrusted-checkout",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-829",
    summary: "A privileged job checks out a pull request's code and runs it",
    why: "The author of the pull request can read the job's secrets, use its token and poison \
        the default branch's caches.",
    fix: "Run the code under `pull_request`, and pass only its results to the privileged job. \
        Or limit the job to branches of this repository.",
};

/// Checkouts that one job may hold at a time.
const HELD: usize = 64;

struct Checkout {
    span: Span,
    /// What it checks out, or the command that does.
    what: String,
    /// Empty for the root of the workspace.
    folder: String,
    threats: Threats,
    /// Whether its files may also lie where a later checkout does not replace them.
    is_copied: bool,
}

/// The outsider's code that a job holds, as its steps go by.
pub(super) struct Workspace<'a> {
    owner: &'a [u8],
    /// Those that nothing has run yet.
    checkouts: Vec<Checkout>,
    /// The names under which `git fetch` has stored such code.
    fetched: HashMap<String, Threats>,
}

impl<'a> Workspace<'a> {
    pub(super) fn new(owner: &'a [u8]) -> Self {
        Self { owner, checkouts: Vec::new(), fetched: HashMap::new() }
    }

    /// Checks a step that runs under the privileged threats in `reach`.
    pub(super) fn check(
        &mut self,
        input: &mut Input,
        scope: &Scope,
        step: &Step,
        script: &Script,
        reach: Threats,
    ) {
        if step.is("actions/checkout") {
            return self.checkout_action(input, scope, step, reach);
        }
        // Code in a folder of its own is in play once a step names that folder.
        for checkout in &mut self.checkouts {
            if !checkout.folder.is_empty() && mentions(step, &checkout.folder) {
                checkout.folder.clear();
            }
        }
        if let Some(run) = step.run {
            for command in &script.commands {
                let threats = self.checked_out_by(command) & reach;
                if threats.any() {
                    let what = command.words[..command.words.len().min(3)].join(" ");
                    let what = what.split(" $").next().unwrap_or_default().into();
                    let span = run.span.clone();
                    self.hold(
                        input,
                        Checkout { span, what, folder: String::new(), threats, is_copied: false },
                    );
                } else if programs::command_runs_tree(&command.words) {
                    self.run(input, reach);
                } else if matches!(command.words[0].as_str(), "cp" | "mv" | "rsync") {
                    for checkout in self.checkouts.iter_mut().filter(|it| it.folder.is_empty()) {
                        checkout.is_copied = true;
                    }
                }
            }
        } else if programs::action_runs_tree(step) {
            self.run(input, reach);
        }
    }

    fn checkout_action(&mut self, input: &mut Input, scope: &Scope, step: &Step, reach: Threats) {
        let path = step.argument("path").and_then(Node::text).unwrap_or_default();
        let folder = if has_expression(path) { String::new() } else { clean_path(path) };
        for node in ["ref", "repository"].into_iter().filter_map(|name| step.argument(name)) {
            let taint = expression::taint(input, scope, node);
            let threats = taint.code | taint.text;
            if (threats & reach).any() {
                let what = node.text().unwrap_or_default().trim().into();
                let threats = threats & reach;
                return self.hold(
                    input,
                    Checkout { span: node.span.clone(), what, folder, threats, is_copied: false },
                );
            }
            // An approved commit is the same in whichever repository it is looked for.
            if (threats & Threats::COMMIT).any() {
                break;
            }
        }
        let replaces = step.condition.is_none() && step.argument("clean").is_none();
        if replaces && path.is_empty() {
            self.checkouts.retain(|checkout| checkout.is_copied);
        }
    }

    /// The threats under which a command puts an outsider's code in the working tree.
    fn checked_out_by(&mut self, command: &Command) -> Threats {
        let words: Vec<_> = command.words.iter().map(String::as_str).collect();
        let arguments = match words[..] {
            ["gh" | "hub", "pr", "checkout", ..] => return Threats::BRANCH,
            ["gh", "repo", "clone", ..] => return command.taint.code,
            ["git", ref arguments @ ..] => arguments,
            _ => return Threats::NONE,
        };
        let mut threats = command.taint.code;
        for name in
            arguments.iter().flat_map(|word| [*word, word.split('/').next().unwrap_or(word)])
        {
            threats = threats | self.fetched.get(name).copied().unwrap_or_default();
        }
        for (index, argument) in arguments.iter().enumerate() {
            match *argument {
                "checkout" | "switch" | "reset" | "restore" | "merge" | "pull" | "rebase"
                | "cherry-pick" | "worktree" | "clone" => return threats,
                "fetch" => {
                    let names = arguments.iter().filter_map(|word| Some(word.split_once(':')?.1));
                    for name in names.chain(["FETCH_HEAD"]) {
                        self.fetched.insert(name.trim_start_matches("refs/heads/").into(), threats);
                    }
                    break;
                }
                "remote" => {
                    if let Some(["add", name, ..]) = arguments.get(index + 1..) {
                        self.fetched.insert((*name).into(), threats);
                    }
                    break;
                }
                _ => {}
            }
        }
        Threats::NONE
    }

    fn hold(&mut self, input: &mut Input, checkout: Checkout) {
        if self.checkouts.len() == HELD {
            input.gap(&checkout.span, format_args!("a job is past the limit of {HELD} checkouts"));
        } else if self.checkouts.last().is_none_or(|last| last.span != checkout.span) {
            self.checkouts.push(checkout);
        }
    }

    /// Reports the checkouts that a command which runs under `reach` may execute.
    fn run(&mut self, input: &mut Input, reach: Threats) {
        let is_run = |it: &mut Checkout| it.folder.is_empty() && (it.threats & reach).any();
        for Checkout { span, what, threats, .. } in self.checkouts.extract_if(.., is_run) {
            let message = format!(
                "{} checks out an outsider's code under `{}`, and the job then runs it",
                quoted(&what),
                (threats & reach).event(),
            );
            input.finding(&RULE, &span, &[self.owner, what.as_bytes()], message);
        }
    }
}

/// Whether a step names a folder, or works in one that is computed.
fn mentions(step: &Step, folder: &str) -> bool {
    let values = entries(step.env).iter().chain(entries(step.with)).map(|it| &it.node);
    let mut texts = (values.chain(step.run).filter_map(Node::text))
        .chain(step.working_directory)
        .chain(step.uses.as_ref().map(|uses| uses.reference));
    let top = folder.split('/').next().unwrap_or(folder);
    top.contains(ends_name)
        || step.working_directory.is_some_and(has_expression)
        || texts.any(|text| text.lines().any(|line| has_path(line.trim(), top)))
}

/// Whether a line has `name` where it may be a path: not as prose, nor as the `pr` of `gh pr`.
fn has_path(line: &str, name: &str) -> bool {
    let only_prints = line.starts_with("echo ") && !line.contains(['>', '|', ';', '&', '(', '`']);
    if only_prints || line.starts_with('#') {
        return false;
    }
    let mut is_subcommand = false;
    for word in line.split_whitespace() {
        if word.split(ends_name).any(|it| it == name) && !(is_subcommand && word == name) {
            return true;
        }
        is_subcommand = matches!(word.rsplit(['(', '`']).next(), Some("gh" | "git" | "hub"));
    }
    false
}

fn ends_name(letter: char) -> bool {
    !letter.is_alphanumeric() && !"_-.".contains(letter)
}
