//! The two protocols: OpenAI's chat completions, and Anthropic's Messages.

mod answer;
mod context;
mod stream;

use std::time::Duration;

use assize_kernel::{
    Digest,
    model::{Api, CallOutcome, Destination},
};
use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

pub(super) use self::context::context_tokens;
use super::provider::{Answer, Prompt, credential};
use crate::{Error, Result, Timestamp, system::outbound, text::parse};

/// A stream takes some hundred bytes for each token.
const LARGEST_ANSWER: usize = 64 << 20;

/// A call that is ready to be sent.
pub(super) struct Prepared(Api, RequestBuilder);

impl Answer {
    fn lost(outcome: CallOutcome, error: Error) -> Self {
        Self { retry: error.is_retryable().then_some(None), ..Self::none(outcome, error) }
    }
}

/// Every reply is streamed, since proxies and providers drop a connection that is silent for minutes.
pub(super) fn request(to: &Destination, prompt: &Prompt) -> Result<Prepared> {
    let base = parse::base_url(&to.url)?;
    let key = credential(to).map_err(Error::invalid)?;
    let client = outbound::client(&base)?;
    let turns = prompt.turns.iter().zip(["user", "assistant"].into_iter().cycle());
    let mut messages: Vec<_> =
        turns.map(|(text, role)| json!({"role": role, "content": text})).collect();
    let mut body = json!({"model": to.model, "stream": true});
    // OpenAI's newer models refuse the old name, and Ollama does not know the new one.
    body[if to.api == Api::OpenAi { "max_completion_tokens" } else { "max_tokens" }] =
        to.output_tokens.into();
    let request = if to.api == Api::Anthropic {
        body["system"] = json!(prompt.system);
        // The next step begins with all of this one. The other providers cache that unasked.
        if let Some(last) = messages.last_mut() {
            let text = last["content"].take();
            last["content"] =
                json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
        }
        if to.constrained {
            body["output_config"] =
                json!({"format": {"type": "json_schema", "schema": prompt.schema}});
        }
        let request = client
            .post(outbound::under(&base, ["messages"]))
            .header("anthropic-version", "2023-06-01");
        key.into_iter().fold(request, |request, key| request.header("x-api-key", key))
    } else {
        messages.insert(0, json!({"role": "system", "content": prompt.system}));
        body["stream_options"] = json!({"include_usage": true});
        if to.api == Api::OpenAi {
            // It takes the steps of one conversation to the machine that has their beginning.
            let opening: String = prompt.texts().take(2).collect();
            body["prompt_cache_key"] = format!("{:.32}", Digest::of(opening.as_bytes())).into();
        }
        if to.constrained {
            let format = json!({"name": "reply", "strict": true, "schema": prompt.schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        key.into_iter().fold(
            client.post(outbound::under(&base, ["chat", "completions"])),
            RequestBuilder::bearer_auth,
        )
    };
    body["messages"] = Value::Array(messages);
    Ok(Prepared(to.api, request.header("content-type", "application/json").body(body.to_string())))
}

pub(super) async fn exchange(Prepared(api, request): Prepared) -> Answer {
    let response = match request.send().await {
        Ok(response) => response,
        Err(error) if error.is_connect() => {
            return Answer::lost(CallOutcome::Declined, outbound::unreachable(error));
        }
        Err(error) => return Answer::lost(CallOutcome::Unknown, outbound::unreachable(error)),
    };
    let (status, headers) = (response.status(), response.headers().clone());
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let bytes = match outbound::body(response, LARGEST_ANSWER).await {
        Ok(bytes) => bytes,
        Err(error) if status.is_success() => return Answer::lost(CallOutcome::Unknown, error),
        Err(_) => vec![],
    };
    let is_stream = header("content-type").is_some_and(|it| it.starts_with("text/event-stream"));
    let whole = || serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
    let mut answer = match (status.is_success(), is_stream) {
        (true, true) => stream::read(api, &bytes),
        (true, false) => answer::read(api, &whole()),
        (false, _) => {
            // A gateway may answer with a line of plain text.
            let line = str::from_utf8(&bytes).ok().filter(|text| text.len() <= 200);
            let body = Some(whole()).filter(|it| !it.is_null());
            answer::refusal(status.as_u16(), &body.unwrap_or_else(|| line.map(str::trim).into()))
        }
    };
    let is_worth_a_retry = match header("x-should-retry").filter(|_| !status.is_success()) {
        Some("true") => true,
        Some("false") => false,
        _ => answer.retry.is_some(),
    };
    let wait = asked_wait(&headers).filter(|_| !status.is_success());
    answer.text.extend(wait.map(|wait| format!(" (it asks to wait {} s)", wait.as_secs())));
    answer.retry = is_worth_a_retry.then_some(wait);
    answer.invocation.status = Some(status.as_u16());
    answer.invocation.response = Some(Digest::of(&bytes));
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
