//! A rough reading of a `run` script: its commands, and what it passes on to later steps.

use std::collections::HashMap;

use super::{
    expression::Expansion,
    fields,
    scope::Scope,
    threats::{Taint, Threats},
    words::{assignment, commands, commands_by_line, is_among, name_at, substitutions},
};

/// Commands whose output is their input, or a part of it.
const RELAYS: &str = ": cat cut echo head printf sort tail tee uniq";

pub(super) struct Command {
    /// Its name and arguments, without quotes.
    pub(super) words: Vec<String>,
    /// Of the line that it stands on.
    pub(super) taint: Taint,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) commands: Vec<Command>,
    /// What it writes to `GITHUB_OUTPUT`.
    pub(super) outputs: Vec<(String, Taint)>,
    /// What it writes to `GITHUB_ENV`.
    pub(super) exports: Vec<(String, Taint)>,
}

impl Script {
    pub(super) fn read(text: &str, expansions: &[Expansion], scope: &Scope) -> Self {
        // Each expression becomes a variable, so that its operators are not taken for the shell's.
        let mut variables = HashMap::new();
        let mut plain = String::new();
        let mut passed = 0;
        for (index, expansion) in expansions.iter().enumerate() {
            plain += &text[passed..expansion.range.start];
            plain += &format!("${{{index}_}}");
            variables.insert(format!("{index}_"), expansion.value.taint);
            passed = expansion.range.end;
        }
        plain += &text[passed..];

        let mut script = Self::default();
        let mut printed = Printed::default();
        let plain = plain.replace("\\\n", " ");
        let lines: Vec<_> = plain.lines().map(str::trim).collect();
        for (line, commands) in lines.iter().copied().zip(commands_by_line(&lines)) {
            if line.starts_with('#') && commands.is_empty() {
                continue;
            }
            let taint = line_taint(line, &variables, scope);
            if let Some((name, _)) = assignment(line.trim_start_matches("export ")) {
                // The line may be one branch of an `if`, but a value made from itself replaces it.
                let before = variables.get(name).filter(|_| !names_in(line).any(|it| it == name));
                variables.insert(name.into(), taint | before.copied().unwrap_or_default());
            }
            printed.read(line, taint, &mut script);
            script.commands.extend(commands.into_iter().map(|words| Command { words, taint }));
        }
        script
    }
}

/// The `name=value` lines that a script has printed, until it is known where they go.
#[derive(Default)]
struct Printed {
    values: Vec<(String, Taint)>,
    /// Inside `{ ... } >> file`.
    in_group: bool,
    /// The name that the last `name<<EOF` began.
    open: Option<String>,
}

impl Printed {
    fn read(&mut self, line: &str, taint: Taint, script: &mut Script) {
        let mut words = line.split([' ', '"', '\'']);
        if let Some((_, rest)) = line.split_once("::set-output name=") {
            script.outputs.push((name_at(rest).into(), taint));
        } else if line.contains("echo") || line.contains("printf") || line.contains(">>") {
            if let Some((name, is_open)) = words.find_map(assignment) {
                self.open = is_open.then(|| name.into());
                self.values.push((name.into(), taint));
            } else if let Some(name) = &self.open
                && !taint.is_clean()
            {
                self.values.push((name.clone(), taint));
            }
        }
        if line.contains("GITHUB_OUTPUT") {
            script.outputs.append(&mut self.values);
        } else if line.contains("GITHUB_ENV") {
            script.exports.append(&mut self.values);
        }
        self.in_group = (self.in_group || line.starts_with('{')) && !line.starts_with('}');
        if !self.in_group {
            self.values.clear();
        }
    }
}

/// The variables that a line reads, but for those that it filters, as `${name//x/y}` does.
fn names_in(line: &str) -> impl Iterator<Item = &str> {
    line.split('$').skip(1).filter_map(|rest| {
        let bare = rest.trim_start_matches('{').trim_start_matches("env:");
        let name = name_at(bare).split('-').next()?;
        let is_filtered = rest.starts_with('{') && bare[name.len()..].starts_with("//");
        (!is_filtered).then_some(name)
    })
}

fn line_taint(line: &str, variables: &HashMap<String, Taint>, scope: &Scope) -> Taint {
    let taint_of = |text: &str| {
        let mut taint = Taint::default();
        for name in names_in(text) {
            taint |= match variables.get(name) {
                Some(taint) => *taint,
                None if name == "GITHUB_HEAD_REF" => fields::github(&["head_ref".into()]),
                None => scope.env(&[name.to_lowercase()]),
            };
        }
        taint
    };
    let (outside, inside) = substitutions(line);
    let mut taint = taint_of(&outside);
    for inner in inside {
        let mut given = taint_of(inner);
        // What another program makes of a text is not known.
        if !commands(inner).iter().all(|words| is_among(RELAYS, &words[0])) {
            given.text = Threats::NONE;
        }
        taint |= given;
    }
    if asks_for_pull_request(line) && line.contains("head") {
        taint.code = taint.code | Threats::BRANCH;
    }
    taint.within(line)
}

/// Whether a script looks up a pull request through GitHub's API.
pub(super) fn asks_for_pull_request(script: &str) -> bool {
    ["gh pr view", "/pulls/", "pulls.get("].iter().any(|call| script.contains(call))
}
