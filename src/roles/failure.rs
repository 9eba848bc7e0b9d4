//! Why an attempt has no contribution.

use assize_kernel::{Cause, Program, limits};

use crate::Error;

pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) reason: String,
}

impl Failure {
    pub(crate) fn new(cause: Cause, reason: impl ToString) -> Self {
        // It may quote a worker's output, of any length.
        Self { cause, reason: cut(reason.to_string(), limits::REASON) }
    }

    /// Names the units on which it failed, if it had any.
    pub(crate) fn on(self, files: &[String]) -> Self {
        let Some((first, others)) = files.split_first() else { return self };
        let more =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        let first = cut(crate::text::display_path(first), limits::REASON / 4);
        Self { reason: cut(format!("{first}{more}: {}", self.reason), limits::REASON), ..self }
    }

    /// If a confined command may have failed for lack of something, says what it was given, and
    /// then the `remedy`.
    pub(crate) fn confined(self, program: &Program, remedy: &str) -> Self {
        if !matches!(self.cause, Cause::Exit | Cause::BadOutput) {
            return self;
        }
        let lists = [("read", &program.read), ("write", &program.write), ("env", &program.env)];
        let given = lists.iter().filter(|(_, list)| !list.is_empty());
        let given: String = given.map(|(key, list)| format!(", {key} = {list:?}")).collect();
        let given = cut(given, limits::REASON / 4);
        let network = if program.offline { "no network" } else { "the network" };
        let note = format!(
            ". It was confined to its program, its copy of the subject, the system's folders and \
             what PATH leads to, with {network}{given}. {remedy}"
        );
        Self { reason: cut(self.reason, limits::REASON - note.len()) + &note, ..self }
    }
}

fn cut(mut text: String, most: usize) -> String {
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most - '…'.len_utf8()));
        text.push('…');
    }
    text
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.hint().filter(|_| error.advice().is_none()) {
            Some(hint) => Self::new(Cause::Error, format!("{error}: {hint}")),
            None => Self::new(Cause::Error, error),
        }
    }
}
