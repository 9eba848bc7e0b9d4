//! What a provider's answer means: a reply with its usage, or a refusal.

use assize_kernel::model::{Api, CallOutcome, Usage};
use serde_json::Value;

use crate::roles::model::provider::Answer;

/// The parts of a reply, from one body or from the events of a stream.
#[derive(Default)]
pub(super) struct Pieces {
    pub(super) text: String,
    pub(super) finish: Option<String>,
    pub(super) is_refused: bool,
    pub(super) usage: Value,
}

/// The error in a body. Gemini puts it in a list, and some gateways send it with status 200.
pub(super) fn error_in(json: &Value) -> Option<&Value> {
    let json = json.get(0).unwrap_or(json);
    [&json["error"], &json["choices"][0]["error"]].into_iter().find(|error| !error.is_null())
}

/// The status that an error stands for, where it came with none.
pub(super) fn status_of(error: &Value) -> u16 {
    let stated = error["code"].as_u64().or(error["code"].as_str().and_then(|it| it.parse().ok()));
    let kinds = [&error["type"], &error["code"]].map(|kind| kind.as_str().unwrap_or_default());
    let is = |word| kinds.iter().any(|kind| kind.contains(word));
    match stated.filter(|code| (400..600).contains(code)) {
        Some(code) => code as u16,
        None if is("overloaded") => 529,
        None if is("rate_limit") || is("quota") => 429,
        None if is("invalid") || is("authentication") || is("permission") => 400,
        None => 500,
    }
}

pub(super) fn refusal(status: u16, json: &Value) -> Answer {
    let error = error_in(json).unwrap_or(json);
    let words = [&error["message"], error, &json["detail"]].into_iter().find_map(Value::as_str);
    // A server's error may come after the model has done its work, unless it says "overloaded".
    let is_overloaded = matches!(status, 503 | 529) || status_of(error) == 529;
    let may_have_worked = status >= 500 && !is_overloaded;
    let outcome = if may_have_worked { CallOutcome::Unknown } else { CallOutcome::Declined };
    // OpenAI answers 429 for an account with no money too, and waiting does not mend that.
    let may_pass =
        matches!(status, 408 | 409 | 429 | 500..) && error["code"] != "insufficient_quota";
    let why = format!("the provider answered {status}: {}", words.unwrap_or("no reason was given"));
    Answer { retry: may_pass.then_some(None), ..Answer::none(outcome, why) }
}

/// A body that came whole, with a status of success.
pub(super) fn read(api: Api, json: &Value) -> Answer {
    let mut pieces = Pieces { usage: json["usage"].clone(), ..Pieces::default() };
    let message = if api == Api::Anthropic { json } else { &json["choices"][0]["message"] };
    pieces.add(message, &json["choices"][0]["finish_reason"]);
    match error_in(json) {
        Some(error) => pieces.broken_off(status_of(error), json),
        None if message.get("content").is_none() && pieces.finish.is_none() => {
            Answer::none(CallOutcome::Unknown, format!("the answer is not of the `{api}` protocol"))
        }
        None => pieces.answer(api),
    }
}

impl Pieces {
    /// Adds a message, or a piece of one. Its content is a text or a list of parts, of which
    /// those that hold reasoning are left out.
    pub(super) fn add(&mut self, message: &Value, finish: &Value) {
        let parts = message["content"].as_array().into_iter().flatten();
        self.is_refused |= message["refusal"].as_str().is_some_and(|why| !why.is_empty())
            || parts.clone().any(|part| part["type"] == "refusal");
        self.text.extend(message["content"].as_str());
        self.text
            .extend(parts.filter(|it| it["type"] == "text").filter_map(|it| it["text"].as_str()));
        let finish =
            finish.as_str().or(message["stop_reason"].as_str()).filter(|it| !it.is_empty());
        self.finish = finish.map(String::from).or(self.finish.take());
    }

    /// The refusal that took the place of the rest. What the model had begun may be billed.
    pub(super) fn broken_off(self, status: u16, json: &Value) -> Answer {
        let mut answer = refusal(status, json);
        if !self.text.is_empty() || !self.usage.is_null() {
            answer.invocation.outcome = CallOutcome::Unknown;
        }
        answer
    }

    pub(super) fn answer(self, api: Api) -> Answer {
        let finish = if self.is_refused { Some("refusal") } else { self.finish.as_deref() };
        // It goes into the journal, where no text may stand.
        let is_word = |word: &&str| {
            word.len() <= 40 && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'))
        };
        let finish = finish.filter(is_word);
        let mut answer = match finish {
            Some("stop" | "end_turn" | "eos") => Answer::none(CallOutcome::Answered, &self.text),
            reason => {
                let why = format!(
                    "the model did not finish its reply ({})",
                    reason.unwrap_or("no reason")
                );
                Answer::none(CallOutcome::Unfinished, why)
            }
        };
        answer.invocation.finish_reason = finish.map(String::from);
        answer.invocation.usage = usage(api, &self.usage);
        answer.invocation.reply_bytes = self.text.len() as u32;
        answer
    }
}

fn usage(api: Api, usage: &Value) -> Option<Usage> {
    let count = |pointer: &str| {
        usage.pointer(pointer)?.as_u64().map(|it| it.try_into().unwrap_or(u32::MAX))
    };
    if api == Api::Anthropic {
        let cached = ["/cache_creation_input_tokens", "/cache_read_input_tokens"].map(count);
        let input = cached.into_iter().flatten().fold(count("/input_tokens")?, u32::saturating_add);
        return Some(Usage { input, output: count("/output_tokens")?, reasoning: 0 });
    }
    let (input, output) = (count("/prompt_tokens")?, count("/completion_tokens")?);
    // OpenAI counts reasoning as output. Others count it only in the total, or only by itself.
    let in_total = count("/total_tokens").unwrap_or(0).saturating_sub(input.saturating_add(output));
    let stated =
        count("/completion_tokens_details/reasoning_tokens").or(count("/reasoning_tokens"));
    Some(Usage {
        input,
        output,
        reasoning: in_total.max(stated.filter(|it| *it > output).unwrap_or(0)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{CallOutcome::*, *};

    #[test]
    fn a_refusal_is_read_in_each_form_and_is_free_unless_the_model_may_have_worked() {
        let said = json!({"error": {"message": "why"}});
        for (status, body, outcome, is_retried) in [
            (408, &said, Declined, true),
            (409, &said, Declined, true),
            (401, &json!({"error": "why"}), Declined, false),
            (429, &json!([{"error": {"code": 429, "message": "why"}}]), Declined, true),
            (
                429,
                &json!({"error": {"code": "insufficient_quota", "message": "why"}}),
                Declined,
                false,
            ),
            (529, &said, Declined, true),
            (
                500,
                &json!({"error": {"type": "overloaded_error", "message": "why"}}),
                Declined,
                true,
            ),
            (504, &json!({"message": "why"}), Unknown, true),
            (200, &json!({"error": {"code": 429, "message": "why"}}), Declined, true),
            (200, &json!([{"error": {"code": "400", "message": "why"}}]), Declined, false),
            (200, &said, Unknown, true),
        ] {
            let answer =
                if status == 200 { read(Api::Compatible, body) } else { refusal(status, body) };
            assert_eq!(
                (answer.invocation.outcome, answer.retry.is_some()),
                (outcome, is_retried),
                "{body}"
            );
            assert!(answer.text.ends_with(": why"), "{}", answer.text);
        }
    }

    #[test]
    fn content_in_parts_is_joined_and_reasoning_is_charged_once() {
        let content = json!([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
        for (total, stated, reasoning) in [(30, 5, 0), (80, 50, 50), (80, 0, 50), (0, 50, 50)] {
            let usage = json!({
                "prompt_tokens": 20, "completion_tokens": 10, "total_tokens": total,
                "completion_tokens_details": {"reasoning_tokens": stated},
            });
            let choice = json!({"message": {"content": content}, "finish_reason": "stop"});
            let answer = read(Api::Compatible, &json!({"choices": [choice], "usage": usage}));
            assert_eq!(answer.text, "ab");
            assert_eq!(answer.invocation.usage, Some(Usage { input: 20, output: 10, reasoning }));
        }
    }
}
