//! What a model can ask of the frozen subject: to list files, to search them, and to read lines.

use std::fmt;

use assize_kernel::{is_within, model::Category};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    conversation::Conversation,
    library::{File, Library, Read},
    source::Source,
};
use crate::Result;

/// The lines that one search shows, and the names that one listing does.
const HITS: usize = 40;
const NAMES: usize = 200;
/// Bytes of a request's path or text that are repeated.
const REPEATED: usize = 120;

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    action: Action,
    path: String,
    start: u32,
    stop: u32,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Read,
    Search,
}

/// The error says why a request is refused.
type Outcome = Result<(), &'static str>;

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| Value::from(&text[..text.floor_char_boundary(REPEATED)]);
        let path = quoted(&self.path);
        match self.action {
            Action::List => write!(f, "list {path}"),
            Action::Read => write!(f, "read {path}"),
            Action::Search => write!(f, "search {path} for {}", quoted(&self.text)),
        }
    }
}

impl Request {
    /// Adds at most `most` bytes to the conversation. It blocks.
    pub(super) fn answer(
        &self,
        talk: &mut Conversation,
        most: usize,
        read: Read,
    ) -> Result<Outcome> {
        let library = talk.library.clone();
        match self.action {
            Action::List => Ok(self.list(talk, &library, most)),
            Action::Search => self.search(talk, &library, most, read),
            Action::Read => match library.named(&self.path) {
                Some(file) => Ok(match talk.sendable(file, read)? {
                    Some(source) => self.read(talk, file, source, most),
                    None => Err("it may not be sent to this provider"),
                }),
                None => Ok(Err("no such file is in the review; it may be left out, or withheld")),
            },
        }
    }

    fn files<'a>(&self, library: &'a Library) -> impl Iterator<Item = &'a File> {
        let folder = self.path.trim_start_matches("./").trim_matches('/');
        let is_root = matches!(folder, "" | ".");
        library.files().filter(move |file| is_root || is_within(&file.name, folder))
    }

    /// How many results to pass over.
    fn skipped(&self) -> usize {
        self.start.saturating_sub(1) as usize
    }

    /// It gives names alone, so that an edit of a file changes no listing.
    fn list(&self, talk: &mut Conversation, library: &Library, most: usize) -> Outcome {
        if !talk.categories.contains(&Category::Paths) {
            return Err("this role is not told the names of files");
        }
        let wanted = self.text.to_ascii_lowercase();
        let files = self.files(library).filter(|it| it.name.to_ascii_lowercase().contains(&wanted));
        let mut text = String::new();
        for (listed, file) in files.skip(self.skipped()).enumerate() {
            let line = format!("{}\n", Value::from(&*file.name));
            if listed == NAMES || text.len() + line.len() > most {
                text += &more_from(self.skipped() + listed + 1);
                break;
            }
            text += &line;
        }
        talk.say(if text.is_empty() { "No file is there.\n" } else { &text });
        Ok(())
    }

    fn read(&self, talk: &mut Conversation, file: &File, source: &Source, most: usize) -> Outcome {
        let length = source.lines.len() as u32;
        let first = self.start.max(1);
        let last = if self.stop == 0 { length } else { self.stop.min(length) };
        if first > last {
            return Err("the file has no such lines");
        }
        if talk.has_shown(&file.row.path, first, last) {
            talk.say("These lines are shown above.\n");
            return Ok(());
        }
        let shown = talk.show_within(file, first, last, most);
        match shown.ok_or("the conversation has no room for that line")? {
            end if end < last => talk.say(&more_from(end as usize + 1)),
            _ => {}
        }
        Ok(())
    }

    /// It looks at redacted lines, so a match tells nothing of a secret.
    fn search(
        &self,
        talk: &mut Conversation,
        library: &Library,
        mut most: usize,
        read: Read,
    ) -> Result<Outcome> {
        let wanted = self.text.trim().to_ascii_lowercase();
        if wanted.is_empty() {
            return Ok(Err("a search needs a text"));
        }
        let mut count = 0;
        for file in self.files(library) {
            let Some(source) = talk.sendable(file, read)? else { continue };
            let mut runs = Vec::new();
            let mut is_full = false;
            for line in source.lines_with(&wanted) {
                count += 1;
                if count <= self.skipped() {
                    continue;
                }
                let heading = if runs.is_empty() { file.heading_size() } else { 0 };
                let left = most.checked_sub(heading + source.size_of(line));
                is_full = left.is_none() || count > self.skipped() + HITS;
                let Some(left) = left.filter(|_| !is_full) else { break };
                most = left;
                runs.push((line, line));
            }
            if !runs.is_empty() {
                talk.show(file, &runs);
            }
            if is_full {
                // A line that is too long even to come first is passed over.
                talk.say(&more_from(count.max(self.skipped() + 2)));
                return Ok(Ok(()));
            }
        }
        if count <= self.skipped() {
            talk.say("No line has it.\n");
        }
        Ok(Ok(()))
    }
}

fn more_from(start: usize) -> String {
    format!("There is more. To go on, ask again with `start` {start}.\n")
}
