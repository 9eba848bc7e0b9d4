//! The rule about an outsider's text that is expanded into a script.

use assize_kernel::Severity;

use super::{expression::Expansion, threats::Threats};
use crate::{
    policy::{
        Rule,
        actions::model::Step,
        report::{Input, identity, quoted},
    },
    syntax::Node,
};

pub(super) const RULE: Rule = Rule {
    id: "template-injection",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-94",
    summary: "Text that an outsider controls is expanded into a script",
    why: "GitHub pastes the text in before the script runs, so its author can run any command.",
    fix: "Put the expression in the step's `env`, and read the variable as `\"$NAME\"` in a \
        shell, or as `process.env.NAME` in `github-script`.",
};

/// Actions that run one of their inputs as a script.
const SCRIPTS: [(&str, &str); 8] = [
    ("actions/github-script", "script"),
    ("addnab/docker-run-action", "run"),
    ("amadevus/pwsh-script", "script"),
    ("appleboy/ssh-action", "script"),
    ("azure/cli", "inlineScript"),
    ("azure/powershell", "inlineScript"),
    ("mikefarah/yq", "cmd"),
    ("nick-fields/retry", "command"),
];

/// The script that a step runs.
pub(super) fn script<'a>(step: &Step<'a>) -> Option<&'a Node> {
    step.run.or_else(|| step.argument(script_input(step)?))
}

/// The input that a step's action runs as a script.
pub(super) fn script_input(step: &Step) -> Option<&'static str> {
    SCRIPTS.iter().find(|(action, _)| step.is(action)).map(|(_, input)| *input)
}

/// Checks the expansions in a script that runs under the threats in `reach`.
pub(super) fn check(input: &mut Input, owner: &[u8], expansions: &[Expansion], reach: Threats) {
    for Expansion { expression, span, value, .. } in expansions {
        let threats = value.taint.text & reach;
        if threats.any() {
            let message = format!(
                "{} is expanded into a script, and an outsider controls it under `{}`",
                quoted(expression),
                threats.event(),
            );
            let what = expression.as_bytes();
            input.finding_as(identity(&[what], []), &RULE, span, &[owner, what], message);
        }
    }
}
