//! Splits the lines of a shell script into commands and their words.

use std::collections::HashMap;

/// Words that come before a command's name.
const KEYWORDS: &str = "if then elif else fi do done while until ! { } time sudo export local";

/// Commands that read a here-document as shell commands.
const SHELLS: &str = ". bash dash eval ksh sh source ssh su zsh";

/// The name that `name=` or `name<<` begins with, and whether it is the second form.
pub(super) fn assignment(text: &str) -> Option<(&str, bool)> {
    let name = name_at(text);
    let rest = &text[name.len()..];
    let is_open = rest.starts_with("<<");
    let is_name = (1..=256).contains(&name.len()) && !name.starts_with('-');
    (is_name && (is_open || rest.starts_with('='))).then_some((name, is_open))
}

pub(super) fn name_at(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default()
}

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// A line without its outermost `$( )` and backquotes, and what each of those holds.
pub(super) fn substitutions(line: &str) -> (String, Vec<&str>) {
    let mut outside = String::new();
    let mut inside = Vec::new();
    let mut rest = line;
    while let Some(letter) = rest.chars().next() {
        let (inner, after) = if let Some(opened) = rest.strip_prefix("$(") {
            split_at_closing(opened)
        } else if let Some(opened) = rest.strip_prefix('`') {
            opened.split_once('`').unwrap_or((opened, ""))
        } else {
            rest = &rest[letter.len_utf8()..];
            outside.push(letter);
            if letter == '\\' {
                rest = rest.strip_prefix(['\\', '`']).or(rest.strip_prefix("$(")).unwrap_or(rest);
            }
            continue;
        };
        inside.push(inner);
        outside.push(' ');
        rest = after;
    }
    (outside, inside)
}

/// The text before and after the `)` that closes a bracket which is already open.
fn split_at_closing(text: &str) -> (&str, &str) {
    let mut depth = 0_usize;
    let mut quote = None;
    for (index, letter) in text.char_indices() {
        match (letter, quote) {
            ('"' | '\'', None) => quote = Some(letter),
            (_, Some(open)) if letter == open => quote = None,
            ('(', None) => depth += 1,
            (')', None) if depth == 0 => return (&text[..index], &text[index + 1..]),
            (')', None) => depth -= 1,
            _ => {}
        }
    }
    (text, "")
}

/// A here-document that is data to the command that reads it.
struct Document {
    end: String,
    /// Whether the shell runs the substitutions in it, as it does unless `end` is quoted.
    expands: bool,
}

impl Document {
    fn opened_by(line: &str, commands: &[Vec<String>]) -> Option<Self> {
        let is_shell = |word: &String| is_among(SHELLS, word.rsplit('/').next().unwrap_or(word));
        if commands.iter().flatten().any(is_shell) {
            return None;
        }
        // After these, `<<` is nearly always part of a quoted text.
        let mut readers = commands.iter().filter(|words| !is_among("echo printf", &words[0]));
        let opening = readers.find_map(|words| {
            let start = words.iter().position(|word| word.starts_with("<<"))?;
            Some(words[start..].join(" "))
        })?;
        let end = name_at(opening[2..].trim_start_matches(['-', ' ', '\\']));
        let spelled = line.split_once("<<")?.1.trim_start_matches(['-', ' ']);
        let expands = !spelled.starts_with(['"', '\'', '\\']);
        (!end.is_empty()).then(|| Self { end: end.into(), expands })
    }
}

/// The commands that each line runs.
pub(super) fn commands_by_line(lines: &[&str]) -> Vec<Vec<Vec<String>>> {
    let last_places: HashMap<&str, usize> = lines.iter().copied().zip(0..).collect();
    let mut document: Option<Document> = None;
    let mut all = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let mut found = Vec::new();
        match &document {
            Some(open) if open.end == *line => document = None,
            Some(open) if open.expands => {
                found.extend(substitutions(line).1.into_iter().flat_map(commands));
            }
            Some(_) => {}
            None => {
                found = commands(line);
                // A `<<` that no later line ends is something else, such as a shift.
                let ends = |it: &Document| last_places.get(&*it.end).is_some_and(|at| *at > index);
                document = Document::opened_by(line, &found).filter(ends);
            }
        }
        all.push(found);
    }
    all
}

/// The words of each command on a line, also of those inside `$( )`.
pub(super) fn commands(line: &str) -> Vec<Vec<String>> {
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
    let comes_first = |word: &&str| is_among(KEYWORDS, word) || assignment(word).is_some();
    let words = |part: &String| -> Vec<String> {
        part.split_whitespace().skip_while(comes_first).map(Into::into).collect()
    };
    parts.iter().map(words).filter(|words| !words.is_empty()).collect()
}
