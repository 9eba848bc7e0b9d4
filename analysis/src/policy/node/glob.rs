//! Patterns as npm and pnpm read them. They match name by name, so that a folder can match in part.

use std::borrow::Cow;

use globset::GlobMatcher;

/// Patterns in one list, once braces are expanded.
const PATTERNS: usize = 2_000;
/// Bytes of a pattern, or of a path that is matched.
pub(crate) const LENGTH: usize = 512;

/// Expands the braces of one list of patterns.
#[derive(Default)]
pub(crate) struct Braces {
    expanded: usize,
}

impl Braces {
    pub(crate) fn expand(&mut self, pattern: &str) -> Result<Vec<String>, String> {
        if pattern.len() > LENGTH {
            return Err(format!("is past the limit of {LENGTH} bytes"));
        }
        let mut open = vec![pattern.to_owned()];
        let mut done = Vec::new();
        while let Some(text) = open.pop() {
            if self.expanded >= PATTERNS {
                return Err(format!("is past the limit of {PATTERNS} patterns"));
            }
            let Some(marks) = alternatives(&text) else {
                self.expanded += 1;
                done.push(text);
                continue;
            };
            let before = &text[..marks[0]];
            let after = &text[marks[marks.len() - 1] + 1..];
            let between = marks.windows(2).rev().map(|pair| &text[pair[0] + 1..pair[1]]);
            open.extend(between.map(|choice| format!("{before}{choice}{after}")));
        }
        Ok(done)
    }
}

/// Where the braces and commas of the first `{a,b}` to close stand.
fn alternatives(text: &str) -> Option<Vec<usize>> {
    let mut groups = Vec::<Vec<usize>>::new();
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, groups.last_mut()) {
            (b'\\', _) => {
                bytes.next();
            }
            (b'{', _) => groups.push(vec![at]),
            (b',', Some(marks)) => marks.push(at),
            (b'}', Some(marks)) if marks.len() > 1 => {
                marks.push(at);
                return groups.pop();
            }
            (b'}', _) => {
                groups.pop();
            }
            _ => {}
        }
    }
    None
}

#[derive(Clone)]
enum Part {
    Name(String),
    Wild { matcher: GlobMatcher, dotted: bool },
    AnyDepth,
}

/// A pattern whose braces are expanded.
#[derive(Clone)]
pub(crate) struct Pattern {
    parts: Vec<Part>,
    /// Wildcards match names that begin with a dot.
    dots: bool,
}

impl Pattern {
    pub(crate) fn new(text: &str, dots: bool) -> Result<Self, String> {
        let is_sequence = text
            .split('{')
            .skip(1)
            .any(|rest| rest.split_once('}').is_some_and(|(inside, _)| inside.contains("..")));
        let rare = ["@(", "?(", "+(", "*(", "!(", "[[:", "\n"];
        if is_sequence || rare.iter().any(|start| text.contains(start)) {
            return Err("has syntax other than `*`, `**`, `?`, `[a-z]` and `{a,b}`".into());
        }
        let names: Vec<_> = text.split('/').collect();
        let mut parts = Vec::new();
        for (index, &name) in names.iter().enumerate() {
            match name {
                "" if index > 0 && index + 1 < names.len() => {}
                "**" => parts.push(Part::AnyDepth),
                _ if !name.contains(['*', '?', '[', '\\']) => parts.push(Part::Name(name.into())),
                _ => {
                    let glob = assize_kernel::glob(&name.replace('{', "\\{").replace('}', "\\}"));
                    let glob = glob.map_err(|error| format!("is invalid: {}", error.kind()))?;
                    let dotted = name.starts_with('.');
                    parts.push(Part::Wild { matcher: glob.compile_matcher(), dotted });
                }
            }
        }
        Ok(Self { parts, dots })
    }

    pub(crate) fn depth(&self) -> usize {
        self.parts.len()
    }

    /// Whether it is `name` or `name/`.
    pub(crate) fn is_one_name(&self) -> bool {
        matches!(&self.parts[..], [_])
            || matches!(&self.parts[..], [_, Part::Name(n)] if n.is_empty())
    }

    /// `names` is a path split at each `/`. With `partly`, it is enough that more names could match.
    pub(crate) fn matches(&self, names: &[&str], partly: bool) -> bool {
        let end = self.parts.len();
        // How many parts the names so far can have used up, in ascending order.
        let mut reached = Cow::Borrowed(&[0][..]);
        for (index, &name) in names.iter().enumerate() {
            let open = self.dots || !name.starts_with('.');
            let mut next = Vec::new();
            let mut tried = 0;
            for &start in reached.iter() {
                for at in start.max(tried)..=end {
                    tried = at + 1;
                    let fits = match self.parts.get(at) {
                        // A slash at the end of the path needs no part.
                        None => at == start && name.is_empty() && index + 1 == names.len(),
                        Some(Part::Name(part)) => part == name,
                        Some(Part::Wild { matcher, dotted }) => {
                            !name.is_empty() && (open || *dotted) && matcher.is_match(name)
                        }
                        Some(Part::AnyDepth) => {
                            if open {
                                next.push(at);
                                if at + 1 == end {
                                    next.push(end);
                                }
                            }
                            continue;
                        }
                    };
                    if fits {
                        next.push(end.min(at + 1));
                    }
                    break;
                }
            }
            if next.is_empty() {
                return false;
            }
            reached = next.into();
        }
        partly || reached.contains(&end)
    }
}
