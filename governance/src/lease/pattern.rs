//! Exact text, or a prefix that ends in `*`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::climbs;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct Pattern(pub(super) String);

impl TryFrom<String> for Pattern {
    type Error = String;

    /// A `*` elsewhere would match only itself.
    fn try_from(text: String) -> Result<Self, String> {
        if text.strip_suffix('*').unwrap_or(&text).contains('*') {
            Err(format!("`{text}` has a `*` that is not at its end"))
        } else {
            Ok(Self(text))
        }
    }
}

impl Pattern {
    pub(super) fn matches(&self, text: &str) -> bool {
        self.0.strip_suffix('*').map_or(self.0 == text, |prefix| text.starts_with(prefix))
    }

    /// For what restricts. A provider may take no notice of case.
    pub(super) fn may_match(&self, text: &str) -> bool {
        Self(self.0.to_ascii_lowercase()).matches(&text.to_ascii_lowercase())
    }

    /// Whether it matches all that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.matches(&other.0)
    }

    /// Whether the value is of the pattern's type, and another one. `None` for another type.
    /// Patterns are stored as text, so `true` and `7` get their types from their spelling.
    fn differs_from(&self, value: &Value) -> Option<bool> {
        let text = text(value)?;
        if let Ok(own) = self.0.parse::<bool>() {
            return value.as_bool().map(|it| it != own);
        }
        if let Some(own) = number(&self.0) {
            return number(&text).map(|it| it != own);
        }
        let is_digits = number(self.0.trim_end_matches('*')).is_some();
        let comparable = value.is_string() || (value.is_number() && is_digits);
        comparable.then(|| !self.may_match(text.trim()))
    }
}

/// An entry of a deny list, in which a `*` anywhere stands for any text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) struct Glob(pub(super) String);

impl Glob {
    /// A provider may take no notice of case.
    pub(super) fn may_match(&self, text: &str) -> bool {
        let (pattern, text) = (self.0.to_ascii_lowercase(), text.to_ascii_lowercase());
        let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
        let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
        between.is_some_and(|text| {
            middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
        })
    }
}

/// What a field of a context may be: a pattern, a number, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value", into = "Vec<Pattern>")]
#[schemars(!try_from, !into, with = "Value")]
pub(super) struct Choices(Vec<Pattern>);

impl TryFrom<Value> for Choices {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let pattern = |item| text(item).ok_or("expected a pattern or a list of them")?.try_into();
        items.iter().map(pattern).collect::<Result<_, _>>().map(Self)
    }
}

impl From<Choices> for Vec<Pattern> {
    fn from(choices: Choices) -> Self {
        choices.0
    }
}

impl Choices {
    /// Whether the value is certainly among them, or each item of a list is. To a provider, an
    /// empty list may mean everything.
    pub(super) fn admit(&self, value: &Value) -> bool {
        if let Some(items) = value.as_array() {
            return !items.is_empty() && items.iter().all(|item| self.admit(item));
        }
        text(value).is_some_and(|text| {
            self.0.iter().any(|it| it.0 == text || (it.matches(&text) && !climbs(&text)))
        })
    }

    /// Whether it could be. A list or an object could stand for anything.
    pub(super) fn may_hold(&self, value: &Value) -> bool {
        text(value).is_none_or(|text| climbs(&text) || self.0.iter().any(|it| it.may_match(&text)))
    }

    /// Whether it is certainly none of them: it has the type of one, and equals none.
    pub(super) fn rule_out(&self, value: &Value) -> bool {
        let mut compared = self.0.iter().filter_map(|it| it.differs_from(value)).peekable();
        !self.may_hold(value) && compared.peek().is_some() && compared.all(|differs| differs)
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|it: &f64| it.is_finite())
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        // To a provider, 7.0 is 7.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|it| it.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
