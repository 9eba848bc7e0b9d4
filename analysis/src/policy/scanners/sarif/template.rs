//! Messages that a result gives as a template, or as a template's id, and arguments.

use std::collections::HashMap;

use crate::{
    policy::scanners::{
        items_at,
        reading::{message, one_line},
        text_at,
    },
    syntax::Node,
};

/// Characters of a template or an argument, and bytes after which filling one in stops.
const LONGEST: usize = 1000;
const ARGUMENTS: usize = 32;

/// A `messageStrings` or a `globalMessageStrings`.
#[derive(Default)]
pub(super) struct Templates(HashMap<String, String>);

impl Templates {
    pub(super) fn new(node: Option<&Node>) -> Self {
        let members = node.and_then(Node::members).unwrap_or_default().iter();
        let templates = members.filter_map(|member| {
            Some((member.key.to_string(), one_line(text_at(&member.node, &["text"])?, LONGEST)))
        });
        Self(templates.collect())
    }

    pub(super) fn get(&self, id: &str) -> Option<&str> {
        self.0.get(id).map(String::as_str)
    }
}

pub(super) enum Message {
    Text(String),
    /// Its template is in its rule or its tool, which may come later in the report.
    ById {
        id: String,
        arguments: Vec<String>,
    },
}

impl Message {
    pub(super) fn of(result: &Node) -> Option<Self> {
        let arguments = items_at(result, &["message", "arguments"]).iter().take(ARGUMENTS);
        let arguments: Vec<_> =
            arguments.map(|it| one_line(it.text().unwrap_or_default(), LONGEST)).collect();
        Some(match text_at(result, &["message", "text"]) {
            // Most scanners do not double the braces of a plain message, as SARIF asks.
            Some(text) if arguments.is_empty() => Self::Text(message(text)),
            Some(text) => Self::Text(filled(text, &arguments)),
            None => Self::ById { id: text_at(result, &["message", "id"])?.into(), arguments },
        })
    }

    pub(super) fn text<'a>(self, template: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
        match self {
            Self::Text(text) => Some(text),
            Self::ById { id, arguments } => Some(filled(template(&id)?, &arguments)),
        }
    }
}

/// `{0}` is the first argument, and a doubled brace is one brace. Any other brace stays.
fn filled(template: &str, arguments: &[String]) -> String {
    let mut text = String::new();
    let mut rest = template;
    while text.len() < LONGEST
        && let Some(at) = rest.find(['{', '}'])
    {
        text.push_str(&rest[..at]);
        let brace = &rest[at..=at];
        rest = &rest[at + 1..];
        match placeholder(rest, arguments).filter(|_| brace == "{") {
            Some((argument, after)) => {
                text.push_str(argument);
                rest = after;
            }
            None => {
                text.push_str(brace);
                rest = rest.strip_prefix(brace).unwrap_or(rest);
            }
        }
    }
    message(&(text + rest))
}

/// The argument that `rest` names after an opening brace, and what follows the closing one.
fn placeholder<'a>(rest: &'a str, arguments: &'a [String]) -> Option<(&'a str, &'a str)> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    Some((arguments.get(digits.parse::<usize>().ok()?)?, after.strip_prefix('}')?))
}
