//! Finding absolute paths in text, and cutting each down to its last part.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

const SEPARATORS: [char; 2] = ['/', '\\'];

/// Cuts paths. It knows some folders, and finds those even if they have spaces or follow a word.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Redactor {
    folders: HashSet<String>,
    lengths: BTreeSet<usize>,
}

/// For text that is shown when the store cannot be asked for its folders.
pub(crate) fn without_paths(text: &str) -> String {
    Redactor::default().cut(text)
}

impl Redactor {
    pub(crate) fn new(folders: impl Iterator<Item = PathBuf>) -> Self {
        // One such as `/app` is as likely to be a part of a relative path.
        let deep = folders.filter(|folder| folder.iter().count() > 2);
        let text = |folder: PathBuf| folder.to_string_lossy().trim_end_matches('/').to_owned();
        let folders: HashSet<_> = deep.map(text).collect();
        Self { lengths: folders.iter().map(String::len).collect(), folders }
    }

    pub(crate) fn cut(&self, text: &str) -> String {
        let mut result = String::new();
        let mut done = 0;
        let mut read = 0;
        for (separator, _) in text.match_indices(SEPARATORS) {
            if separator < read {
                continue;
            }
            let known = self.known_length(&text[separator..]);
            let Some(start) = path_start(text, separator).or(known.map(|_| separator)) else {
                continue;
            };
            let start = start.max(done);
            read = path_end(text, start, separator + known.unwrap_or(0));
            let path = text[separator..read].trim_end_matches(SEPARATORS);
            let (folder, name) = path.rsplit_once(SEPARATORS).unwrap_or_default();
            // One part alone, such as `/login`, tells nothing of a host.
            if !folder.is_empty() {
                result.extend([&text[done..start], "…/", name]);
                done = read;
            }
        }
        result + &text[done..]
    }

    /// The length of the longest known folder that `text` begins with.
    fn known_length(&self, text: &str) -> Option<usize> {
        let begins =
            |length: &usize| text.get(..*length).is_some_and(|it| self.folders.contains(it));
        self.lengths.iter().copied().rfind(begins)
    }
}

/// Where an absolute path begins, if the separator at `at` is its first.
fn path_start(text: &str, at: usize) -> Option<usize> {
    let (before, rest) = text.split_at(at);
    let is_word = |letter: char| letter.is_alphanumeric() || "._-+@…*/\\)]}".contains(letter);
    let drive =
        before.strip_suffix(':').and_then(|it| it.strip_suffix(|c: char| c.is_ascii_alphabetic()));
    if let Some(before) = drive.filter(|before| !before.ends_with(is_word)) {
        return Some(before.len());
    }
    let is_address = rest.starts_with("//") && !before.ends_with("file:");
    if is_address || rest.starts_with('\\') {
        return None;
    }
    // A line break that JSON spells out, and a terminal's colour, are no part of a word.
    let colour = before
        .strip_suffix('m')
        .map(|it| it.trim_end_matches(|c: char| c.is_ascii_digit() || c == ';'));
    let follows_escape = before.ends_with("\\n") || colour.is_some_and(|it| it.ends_with("\x1b["));
    (follows_escape || !before.ends_with(is_word)).then_some(at)
}

/// Where the path that begins at `start` ends, given that it reaches `from` at least.
fn path_end(text: &str, start: usize, from: usize) -> usize {
    let rest = &text[from..];
    // Between quotes, it may have spaces.
    if let Some(quote @ ('"' | '\'' | '`')) = text[..start].chars().next_back()
        && let Some(length) = rest.find([quote, '\n'])
        && rest[length..].starts_with(quote)
    {
        return from + length;
    }
    let ends = |letter: char| letter.is_whitespace() || "`'\"<>,;|".contains(letter);
    from + rest.find(ends).unwrap_or(rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absolute_path_keeps_its_last_part() {
        let redactor = Redactor::new(["/srv/my shop/".into(), "/srv/x".into()].into_iter());
        for (text, cut) in [
            (
                "`/srv/a/scan.sh` failed (/srv/b.toml, line 2)",
                "`…/scan.sh` failed (…/b.toml, line 2)",
            ),
            ("file:///srv/a.js [/srv/b] in:/srv/c:3:", "file:…/a.js […/b] in:…/c:3:"),
            ("{/a/b} >/a/c;/a/d|/a/é/", "{…/b} >…/c;…/d|…/é"),
            ("open '/home/a b/c d/e.js' now", "open '…/e.js' now"),
            ("/srv/my shop/private/a.js and -I/srv/x/private/b", "…/a.js and -I…/b"),
            ("/srv/x-private/a/b", "…/b"),
            (r"at C:\Users\a\b.js, D:/a/c.js", "at …/b.js, …/c.js"),
            ("a\\n/home/a/b \x1b[1;31m/home/a/c", "a\\n…/b \x1b[1;31m…/c"),
        ] {
            assert_eq!(redactor.cut(text), cut);
            assert_eq!(redactor.cut(cut), cut);
        }
    }

    #[test]
    fn other_text_is_kept() {
        let text = r"src/a/b.js ./a/b ../a/b /login https://x/y/z **/a/* ${A}/b/c @a/b </a></b> a / b \d\w // c";
        assert_eq!(without_paths(text), text);
    }
}
