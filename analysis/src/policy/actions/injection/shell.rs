//! A rough reading of a `run` script: its commands, and what it passes on to later steps.

use std::collections::HashMap;

use super::{
    expression::Expansion,
    fields,
    scope::Scope,
    threats::{Taint, Threats},
};

/// Words that come before a command's name.
const KEYWORDS: &str = "if then elif else fi do done while until ! { } time sudo export local";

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
        for line in plain.replace("\\\n", " ").lines().map(str::trim) {
            if line.starts_with('#') {
                continue;
            }
            let taint = line_taint(line, &variables, scope);
            if let Some((name, _)) = assignment(line.trim_start_matches("export ")) {
                // The line may be one branch of an `if`, but a value made from itself replaces it.
                let before = variables.get(name).filter(|_| !names_in(line).any(|it| it == name));
                variables.insert(name.into(), taint | before.copied().unwrap_or_default());
            }
            printed.read(line, taint, &mut script);
            script
                .commands
                .extend(commands(line).into_iter().map(|words| Command { words, taint }));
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
            } else if let Some(name) = self.open.as_ref().filter(|_| !taint.is_clean()) {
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

/// The name that `name=` or `name<<` begins with, and whether it is the second form.
fn assignment(text: &str) -> Option<(&str, bool)> {
    let name = name_at(text);
    let rest = &text[name.len()..];
    let is_open = rest.starts_with("<<");
    let is_name = (1..=256).contains(&name.len()) && !name.starts_with('-');
    (is_name && (is_open || rest.starts_with('='))).then_some((name, is_open))
}

fn name_at(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default()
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
    let mut taint = Taint::default();
    for name in names_in(line) {
        taint |= match variables.get(name) {
            Some(taint) => *taint,
            None if name == "GITHUB_HEAD_REF" => fields::github(&["head_ref".into()]),
            None => scope.env(&[name.to_lowercase()]),
        };
    }
    // What another program makes of a text is not known.
    if line.contains("$(") || line.contains('`') {
        taint.text = Threats::NONE;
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

/// The words of each command on a line, also of those inside `$( )`.
fn commands(line: &str) -> Vec<Vec<String>> {
    let mut parts = vec![String::new()];
    // The quote that is open, and the one around each open bracket.
    let mut quote = None;
    let mut outer = Vec::new();
    let mut last = ' ';
    for letter in line.chars() {
        let mut next = None;
        match (letter, quote) {
            _ if last == '\\' => {}
            ('"' | '\'', None) => quote = Some(letter),
            (_, Some(open)) if letter == open => quote = None,
            ('#', None) if last == ' ' => break,
            ('(', None | Some('"')) if quote.is_none() || last == '$' => {
                outer.push(quote.take());
                next = Some("");
            }
            (')', None) => {
                quote = outer.pop().flatten();
                // What follows is the rest of the outer command, and `:` does nothing.
                next = Some(": ");
            }
            ('&', None) if last == '>' => {}
            (';' | '|' | '&' | '`', None) => next = Some(""),
            _ => {}
        }
        match (next, parts.last_mut()) {
            (None, Some(part)) if !matches!(letter, '"' | '\'') => part.push(letter),
            (Some(start), _) => parts.push(start.into()),
            _ => {}
        }
        last = letter;
    }
    let comes_first =
        |word: &&str| KEYWORDS.split(' ').any(|it| it == *word) || assignment(word).is_some();
    let words = |part: &String| -> Vec<String> {
        part.split_whitespace().skip_while(comes_first).map(Into::into).collect()
    };
    parts.iter().map(words).filter(|words| !words.is_empty()).collect()
}
