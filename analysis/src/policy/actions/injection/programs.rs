//! Which commands and actions run code from the working tree.

use super::{template, words::is_among};
use crate::{
    policy::actions::model::{Step, Target},
    syntax::Node,
};

/// Commands that run nothing from the working tree.
const INERT: &str = ": [ [[ basename break case cat cd chmod continue cp curl cut date diff \
    dirname du echo esac exit false for gh git grep head jq ls mkdir mv printf pwd read rm set \
    sha256sum sleep sort tail tee test touch tr true uniq wc";

/// Actions that build the working tree, or load code or plugins that it names.
const BUILDERS: &[&str] = &[
    "actions/jekyll-build-pages",
    "andresz1/size-limit-action",
    "ansible/ansible-lint",
    "bahmutov/npm-install",
    "borales/actions-yarn",
    "bridgecrewio/checkov-action",
    "changesets/action",
    "chromaui/action",
    "cloudflare/wrangler-action",
    "cycjimmy/semantic-release-action",
    "cypress-io/github-action",
    "davidanson/markdownlint-cli2-action",
    "docker/bake-action",
    "docker/build-push-action",
    "github/codeql-action/autobuild",
    "github/super-linter",
    "github/super-linter/slim",
    "golangci/golangci-lint-action",
    "goreleaser/goreleaser-action",
    "gradle/actions/dependency-submission",
    "oxsecurity/megalinter",
    "pre-commit/action",
    "preactjs/compressed-size-action",
    "pyo3/maturin-action",
    "pypa/cibuildwheel",
    "ramsey/composer-install",
    "reviewdog/action-eslint",
    "reviewdog/action-rubocop",
    "reviewdog/action-stylelint",
    "super-linter/super-linter",
    "super-linter/super-linter/slim",
    "tauri-apps/tauri-action",
    "wagoid/commitlint-github-action",
    "wearerequired/lint-action",
    "withastro/action",
];

/// Inputs that make an action run a command or an installer.
const BUILD_INPUTS: [&str; 6] =
    ["arguments", "bundler-cache", "cmd", "command", "run", "run_install"];

pub(super) fn command_runs_tree(words: &[String]) -> bool {
    let Some((name, arguments)) = words.split_first() else { return false };
    let runs: fn(&str) -> bool = match name.as_str() {
        "find" => |word| word.starts_with("-exec") || word.starts_with("-ok"),
        "rsync" => |word| has_flag(word, 'e') || word.starts_with("--rs"),
        "sed" => sed_runs,
        _ => return !is_among(INERT, name),
    };
    // The words end at a `$(`, and any option may follow it.
    arguments.iter().any(|word| runs(word) || word.ends_with('$'))
}

fn has_flag(word: &str, letter: char) -> bool {
    word.strip_prefix('-').is_some_and(|flags| !flags.starts_with('-') && flags.contains(letter))
}

/// Whether an argument names a file of `sed` commands, or may hold the command or flag `e`.
fn sed_runs(word: &str) -> bool {
    let executes = |run: &str| run.contains('e') && run.chars().all(|c| "egiImMp".contains(c));
    let script = word.strip_prefix("-e").unwrap_or(word);
    has_flag(word, 'f')
        || word.starts_with("--fi")
        || script.split(|c: char| !c.is_alphabetic()).any(executes)
}

pub(super) fn action_runs_tree(step: &Step) -> bool {
    let Some(uses) = &step.uses else { return false };
    if step.is("actions/github-script") {
        let script = template::script(step).and_then(Node::text).unwrap_or_default();
        let mut loads = ["require(", "import("].iter().flat_map(|call| script.split(call).skip(1));
        return script.contains("exec.") || loads.any(|argument| !is_module_name(argument));
    }
    let is_on = |name| step.argument(name).is_some_and(|value| value.text() != Some("false"));
    // `$/` takes an action from the workflow's own commit, but that too may build the tree.
    matches!(uses.target, Target::Local(_))
        || BUILDERS.iter().any(|action| step.is(action))
        || uses.reference.starts_with("oxsecurity/megalinter/flavors/")
        || BUILD_INPUTS.into_iter().any(is_on)
}

/// Whether a call's whole argument is a literal such as `'node:fs'`, and not a path.
fn is_module_name(call: &str) -> bool {
    let Some((argument, _)) = call.split_once(')') else { return false };
    let unquoted = |quote| argument.trim().strip_prefix(quote)?.strip_suffix(quote);
    ['\'', '"', '`'].into_iter().find_map(unquoted).is_some_and(|name| {
        !name.starts_with(['.', '/'])
            && !name.contains(":/")
            && !name.contains("..")
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "@/:._-".contains(c))
    })
}
