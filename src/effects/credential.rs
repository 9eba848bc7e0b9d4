//! A provider's credential, and keeping it out of what the provider answers.

use assize_analysis::secrets;
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE},
};
use percent_encoding::percent_decode_str;
use serde_json::Value;

const REDACTED: &str = "[REDACTED:credential]";

#[derive(Clone)]
pub(crate) struct Credential {
    pub(crate) token: String,
    /// The token, and what it is within Base64, wherever in a group of three bytes it begins.
    forms: Vec<String>,
}

impl Credential {
    pub(crate) fn new(token: String) -> Self {
        let rests = (0..3).filter_map(|skip| token.as_bytes().get(skip..));
        let encoded = rests
            .map(|rest| &rest[..rest.len() / 3 * 3])
            .flat_map(|bytes| [BASE64_STANDARD.encode(bytes), BASE64_URL_SAFE.encode(bytes)]);
        let forms = encoded.filter(|form| form.len() >= 8).chain([token.replace('\\', "")]);
        Self { forms: forms.collect(), token }
    }

    /// Strings are searched once they are decoded, so that no JSON escape hides the credential.
    pub(crate) fn scrubbed(&self, value: Value) -> Value {
        let scrub = |text: String| {
            let text = secrets::redact_known(text, "credential", std::slice::from_ref(&self.token));
            let decoded = percent_decode_str(&text).decode_utf8_lossy();
            // Base64 often comes in lines, whose breaks may be escaped.
            let unwrapped =
                decoded.replace("\\n", "").replace("\\r", "").replace(['\n', '\r', '\\'], "");
            let plain = decoded.replace('\\', "");
            if self.forms.iter().any(|form| plain.contains(form) || unwrapped.contains(form)) {
                REDACTED.into()
            } else {
                text
            }
        };
        match value {
            Value::String(text) => scrub(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.scrubbed(item)).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(name, it)| (scrub(name), self.scrubbed(it))).collect()
            }
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_common_spelling_of_it_is_passed_on() {
        let token = "can/ary+0123456789???>>>";
        let credential = Credential::new(token.into());
        let mut spellings = vec![token.replace('/', "%2F"), token.replace('/', "\\/")];
        for before in ["", "a", "ab"] {
            let text = format!("{before}{token}:end");
            spellings.extend([BASE64_STANDARD.encode(&text), BASE64_URL_SAFE.encode(&text)]);
        }
        let encoded = BASE64_STANDARD.encode(token);
        let (first, second) = encoded.split_at(12);
        spellings.extend(["\n", "\r\n", "\\n"].map(|end| format!("{first}{end}{second}")));
        for text in spellings {
            assert_eq!(credential.scrubbed(json!([{&text: text}])), json!([{REDACTED: REDACTED}]));
        }
        let answer = json!([format!("Bearer {token}"), "other", 1]);
        assert_eq!(credential.scrubbed(answer), json!([format!("Bearer {REDACTED}"), "other", 1]));
    }
}
