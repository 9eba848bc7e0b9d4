//! Putting a reply together from server-sent events.

use assize_kernel::model::{Api, CallOutcome};
use serde_json::Value;

use super::answer::{Pieces, error_in, status_of};
use crate::{roles::model::provider::Answer, system::outbound::Events};

pub(super) fn read(api: Api, bytes: &[u8]) -> Answer {
    let mut pieces = Pieces::default();
    let mut is_over = false;
    let mut events = Events::default();
    for data in [bytes, b"\n\n"].into_iter().flat_map(|bytes| events.push(bytes)) {
        is_over |= data == "[DONE]";
        let Ok(event) = serde_json::from_str::<Value>(&data) else { continue };
        if let Some(error) = error_in(&event) {
            return pieces.broken_off(status_of(error), &event);
        }
        is_over |= event["type"] == "message_stop";
        let choice = &event["choices"][0];
        pieces.add(&choice["delta"], &choice["finish_reason"]);
        pieces.add(&event["delta"], &Value::Null);
        pieces.text.extend(event["delta"]["text"].as_str());
        // A later count replaces an earlier one.
        let counts =
            [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object);
        for (name, count) in counts.flatten().filter(|(_, count)| !count.is_null()) {
            pieces.usage[name] = count.clone();
        }
    }
    if is_over || (pieces.finish.is_some() && !pieces.usage.is_null()) {
        return pieces.answer(api);
    }
    Answer {
        retry: Some(None),
        ..Answer::none(CallOutcome::Unknown, "the provider's stream broke off")
    }
}

#[cfg(test)]
mod tests {
    use assize_kernel::model::Usage;

    use super::*;

    const OF_OPENAI: [&str; 5] = [
        r#"{"choices":[{"delta":{"role":"assistant","content":null,"reasoning_content":"hm"}}],"usage":null}"#,
        r#"{"choices":[{"delta":{"content":"a"},"finish_reason":null}]}"#,
        r#"{"choices":[{"delta":{"content":"b"},"finish_reason":"stop"}]}"#,
        r#"{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}"#,
        "[DONE]",
    ];
    const OF_ANTHROPIC: [&str; 6] = [
        r#"{"type":"message_start","message":{"usage":{"input_tokens":3,"cache_read_input_tokens":4,"output_tokens":1}}}"#,
        r#"{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"hm"}}"#,
        r#"{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}"#,
        r#"{"type":"content_block_delta","delta":{"type":"text_delta","text":"b"}}"#,
        r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":2}}"#,
        r#"{"type":"message_stop"}"#,
    ];

    fn sent(api: Api, events: &[&str]) -> Answer {
        let text: String =
            events.iter().map(|it| format!(": ping\r\nevent: x\r\ndata: {it}\r\n\r\n")).collect();
        read(api, text.as_bytes())
    }

    #[test]
    fn a_whole_stream_is_a_reply_and_one_that_breaks_off_is_tried_again() {
        for (api, events) in [(Api::OpenAi, &OF_OPENAI[..]), (Api::Anthropic, &OF_ANTHROPIC)] {
            let Answer { invocation, text, .. } = sent(api, events);
            assert_eq!((invocation.outcome, &*text), (CallOutcome::Answered, "ab"));
            assert_eq!(invocation.usage, Some(Usage { input: 7, output: 2, reasoning: 0 }));

            let overloaded =
                r#"{"type":"error","error":{"type":"overloaded_error","message":"busy"}}"#;
            for (events, outcome) in [
                (events[..3].to_vec(), CallOutcome::Unknown),
                ([&events[..3], &[overloaded]].concat(), CallOutcome::Unknown),
                (vec![overloaded], CallOutcome::Declined),
            ] {
                let answer = sent(api, &events);
                assert_eq!((answer.invocation.outcome, answer.retry), (outcome, Some(None)));
            }
        }
    }
}
