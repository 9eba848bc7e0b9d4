//! The two protocols: OpenAI's chat completions, and Anthropic's Messages.

use std::time::Duration;

use assize_kernel::{
    Digest,
    model::{Api, CallOutcome, Destination, Usage},
};
use reqwest::{RequestBuilder, StatusCode, header::HeaderMap};
use serde_json::{Value, json};

use super::provider::{Answer, Prompt, credential};
use crate::{Error, Result, Timestamp, system::outbound, text::parse};

const LARGEST_ANSWER: usize = 4 << 20;

/// A call that is ready to be sent.
pub(super) type Prepared = RequestBuilder;

impl Answer {
    fn lost(outcome: CallOutcome, error: Error) -> Self {
        Self { retry: error.is_retryable().then_some(None), ..Self::none(outcome, error) }
    }
}

pub(super) fn request(to: &Destination, prompt: &Prompt) -> Result<RequestBuilder> {
    let base = parse::base_url(&to.url)?;
    let key = credential(to).map_err(Error::invalid)?;
    let client = outbound::client(&base)?;
    let user = json!({"role": "user", "content": prompt.message});
    let mut body = json!({"model": to.model});
    // OpenAI's newer models refuse the old name, and Ollama does not know the new one.
    body[if to.api == Api::OpenAi { "max_completion_tokens" } else { "max_tokens" }] =
        to.output_tokens.into();
    let request = if to.api == Api::Anthropic {
        body["system"] = json!(prompt.system);
        body["messages"] = json!([user]);
        if to.constrained {
            body["output_config"] =
                json!({"format": {"type": "json_schema", "schema": prompt.schema}});
        }
        let request = client
            .post(outbound::under(&base, ["messages"]))
            .header("anthropic-version", "2023-06-01");
        key.into_iter().fold(request, |request, key| request.header("x-api-key", key))
    } else {
        body["messages"] = json!([{"role": "system", "content": prompt.system}, user]);
        if to.constrained {
            let format = json!({"name": "reply", "strict": true, "schema": prompt.schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        key.into_iter().fold(
            client.post(outbound::under(&base, ["chat", "completions"])),
            RequestBuilder::bearer_auth,
        )
    };
    Ok(request.header("content-type", "application/json").body(body.to_string()))
}

pub(super) async fn exchange(api: Api, request: RequestBuilder) -> Answer {
    let response = match request.send().await {
        Ok(response) => response,
        Err(error) if error.is_connect() => {
            return Answer::lost(CallOutcome::Declined, outbound::unreachable(error));
        }
        Err(error) => return Answer::lost(CallOutcome::Unknown, outbound::unreachable(error)),
    };
    let status = response.status();
    let wait = asked_wait(response.headers());
    let bytes = match outbound::body(response, LARGEST_ANSWER).await {
        Ok(bytes) => bytes,
        Err(error) => return Answer::lost(CallOutcome::Unknown, error),
    };
    let json = serde_json::from_slice(&bytes).unwrap_or_default();
    let mut answer =
        if status.is_success() { reply(api, &json) } else { refusal(status, &json, wait) };
    answer.invocation.status = Some(status.as_u16());
    answer.invocation.response = Some(Digest::of(&bytes));
    answer
}

fn refusal(status: StatusCode, json: &Value, wait: Option<Duration>) -> Answer {
    let error = &json["error"];
    let words = [&error["message"], error, &json["message"]].into_iter().find_map(Value::as_str);
    // A server's error may come after the model has done its work, unless it says "overloaded".
    let may_have_worked = status.is_server_error() && !matches!(status.as_u16(), 503 | 529);
    let outcome = if may_have_worked { CallOutcome::Unknown } else { CallOutcome::Declined };
    // OpenAI answers 429 for an account with no money too, and waiting does not mend that.
    let limited = status == StatusCode::TOO_MANY_REQUESTS && error["code"] != "insufficient_quota";
    let why = format!(
        "the provider answered {}: {}",
        status.as_u16(),
        words.unwrap_or("no reason was given")
    );
    Answer {
        retry: (limited || status.is_server_error()).then_some(wait),
        ..Answer::none(outcome, why)
    }
}

fn reply(api: Api, json: &Value) -> Answer {
    let count =
        |name: &str| json["usage"][name].as_u64().map(|count| count.try_into().unwrap_or(u32::MAX));
    let (text, finish, ended, input, output): (Option<String>, _, _, _, _) = if api
        == Api::Anthropic
    {
        let blocks = json["content"]
            .as_array()
            .map(|blocks| blocks.iter().filter(|it| it["type"] == "text"));
        let cached = ["cache_creation_input_tokens", "cache_read_input_tokens"].map(count);
        let input = count("input_tokens")
            .map(|own| cached.into_iter().flatten().fold(own, u32::saturating_add));
        let text = blocks.map(|blocks| blocks.filter_map(|block| block["text"].as_str()).collect());
        (text, json["stop_reason"].as_str(), "end_turn", input, count("output_tokens"))
    } else {
        let choice = &json["choices"][0];
        let message = &json["choices"][0]["message"];
        let refused = message["refusal"].as_str().is_some_and(|why| !why.is_empty());
        let finish = if refused { Some("refusal") } else { choice["finish_reason"].as_str() };
        let text =
            message.is_object().then(|| message["content"].as_str().unwrap_or_default().into());
        (text, finish, "stop", count("prompt_tokens"), count("completion_tokens"))
    };
    let Some(text) = text else {
        return Answer::none(
            CallOutcome::Unknown,
            format!("the answer is not of the `{api}` protocol"),
        );
    };
    // It goes into the journal, where no text may stand.
    let is_word = |word: &&str| {
        word.len() <= 40 && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'))
    };
    let finish = finish.filter(is_word);
    let mut answer = match finish {
        Some(reason) if reason == ended => Answer::none(CallOutcome::Answered, &text),
        reason => {
            let why =
                format!("the model did not finish its reply ({})", reason.unwrap_or("no reason"));
            Answer::none(CallOutcome::Unfinished, why)
        }
    };
    answer.invocation.finish_reason = finish.map(String::from);
    answer.invocation.usage = input.zip(output).map(|(input, output)| Usage { input, output });
    answer.invocation.reply_bytes = text.len() as u32;
    answer
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number =
        |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || {
        let at =
            jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        Some(Timestamp::now().duration_until(at).try_into().unwrap_or_default())
    };
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_each_form_that_providers_use() {
        for (name, value, millis) in [
            ("retry-after", "2", Some(2000)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
            ("retry-after", "-1", None),
            ("retry-after", "1e99", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(asked_wait(&headers), millis.map(Duration::from_millis), "{value}");
        }
    }
}
