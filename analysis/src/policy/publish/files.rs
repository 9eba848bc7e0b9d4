//! Rules about the `files` list itself.

use assize_kernel::Severity;

use crate::{
    policy::{
        Rule,
        node::{components, field, glob::Braces},
        report::{Input, quoted},
    },
    syntax::{Node, Span},
};

pub(super) const MISSING: Rule = Rule {
    id: "files-missing",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-538",
    summary: "The package has no files list, or an empty one",
    why: "Without a list, npm publishes whatever lies in the folder and is not ignored.",
    fix: "List what users need, as in `\"files\": [\"dist\"]`.",
};

pub(super) const BROAD: Rule = Rule {
    id: "files-broad",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-538",
    summary: "An entry of the files list takes in the whole package folder",
    why: "A stray key or `.env` is then published, even if the root's ignore files name it.",
    fix: "Replace the entry with the folders and files that users need.",
};

/// One entry of `files`.
pub(super) struct Listed {
    pub(super) span: Span,
    /// False after a `!`.
    pub(super) includes: bool,
    /// Without the `!`, and as npm rewrites it.
    pub(super) text: String,
    /// `text` with its braces expanded.
    pub(super) patterns: Vec<String>,
}

/// The list, if it is present, narrow and understood. If not, there is a finding or a gap.
pub(super) fn read(input: &mut Input, root: &Node) -> Option<Vec<Listed>> {
    let Some(list) = field(root, "files") else {
        input.finding(&MISSING, &root.span, &[], "the manifest has no `files`".into());
        return None;
    };
    let items = input.items(list, "`files`")?;
    if items.is_empty() {
        input.finding(&MISSING, &list.span, &[], "`files` is empty".into());
        return None;
    }
    let mut braces = Braces::default();
    let listed: Vec<_> = items.iter().filter_map(|item| entry(input, item, &mut braces)).collect();
    (listed.len() == items.len()).then_some(listed)
}

fn entry(input: &mut Input, node: &Node, braces: &mut Braces) -> Option<Listed> {
    let written = input.text(node, "an entry of `files`")?;
    let rooted = if written.starts_with("./") { &written[1..] } else { written };
    let bare = rooted.trim_start_matches('!');
    let includes = (rooted.len() - bare.len()).is_multiple_of(2);
    let text = if bare.ends_with("/*") { format!("{bare}*") } else { bare.into() };
    let patterns = braces.expand(text.trim_end());
    let patterns = patterns
        .map_err(|cause| input.gap(&node.span, format_args!("{} {cause}", quoted(written))))
        .ok()?;
    if includes && patterns.iter().any(|pattern| is_broad(pattern)) {
        let message = format!("{} takes in the whole package folder", quoted(written));
        input.finding(&BROAD, &node.span, &[written.as_bytes()], message);
        return None;
    }
    Some(Listed { span: node.span.clone(), includes, text, patterns })
}

fn is_broad(pattern: &str) -> bool {
    components(pattern).split_last().is_none_or(|(last, folders)| {
        let any_name = last.contains('*') && matches!(&*last.replace('*', ""), "" | "?");
        (any_name || *last == "*.*") && folders.iter().all(|folder| *folder == "**")
    })
}
