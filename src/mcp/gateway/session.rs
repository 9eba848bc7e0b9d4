//! One client's talk with its own upstream server: what is passed on, and what is judged first.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use assize_governance::lease::LARGEST;
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, watch};

use super::{
    Address, BACKLOG, Gateway,
    upstream::{END, Upstream},
};
use crate::{
    Error, ErrorCode, Result,
    ops::{
        leases::{
            report::ReportResult,
            tools::{CheckTool, OfferedTools},
        },
        routes::Performer,
    },
};

const INVALID_REQUEST: i32 = -32600;
const NO_SUCH_METHOD: i32 = -32601;
const BAD_PARAMETERS: i32 = -32602;
const INTERNAL: i32 = -32603;
/// The prefix of the protocol's own members of `_meta`.
const OWN_META: &str = "io.modelcontextprotocol/";
/// For the calls in hand when a client leaves.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

type Out = mpsc::Sender<Value>;

pub(crate) struct Session<P> {
    gateway: Gateway<P>,
    upstream: Upstream,
    calls: Mutex<Calls>,
    has_ended: watch::Sender<bool>,
}

/// The upstream knows a request by a number of the gateway's. If a client's own id reached it, the
/// late answer to one call could be recorded as the result of another.
#[derive(Default)]
struct Calls {
    made: u64,
    open: BTreeMap<u64, Call>,
}

struct Call {
    /// The client's id of it.
    id: Value,
    /// Takes its progress, and then its answer or a cancellation.
    events: mpsc::Sender<Value>,
}

pub(crate) fn failure(id: Value, code: i32, why: impl ToString) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why.to_string()}})
}

/// It is text alone, since some clients hold even an error's structured content to the output schema.
fn refusal(why: Value) -> Value {
    let content = json!([{"type": "text", "text": why.to_string()}]);
    json!({"result": {"resultType": "complete", "isError": true, "content": content}})
}

impl<P: Performer> Session<P> {
    /// `news` takes what the upstream says unasked.
    pub(crate) fn open(gateway: Gateway<P>, news: Out) -> Result<Arc<Self>> {
        let (incoming, said) = mpsc::channel(BACKLOG);
        let upstream = Upstream::open(&gateway.upstream, incoming)?;
        let session = Arc::new(Self {
            gateway,
            upstream,
            calls: Mutex::default(),
            has_ended: watch::Sender::new(false),
        });
        tokio::spawn(Self::listen(Arc::downgrade(&session), said, news));
        Ok(session)
    }

    pub(crate) async fn ended(&self) {
        let _ = self.has_ended.subscribe().wait_for(|has_ended| *has_ended).await;
    }

    #[cfg(feature = "server")]
    pub(crate) fn has_ended(&self) -> bool {
        *self.has_ended.borrow()
    }

    /// Gives the calls in hand a moment to end, and then gives them up.
    pub(crate) async fn finish(&self) {
        let deadline = tokio::time::Instant::now() + LAST_ANSWERS;
        while !self.calls().open.is_empty() && tokio::time::Instant::now() < deadline {
            tokio::time::sleep(crate::roles::POLL).await;
        }
        self.calls().open.clear();
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn listen(session: Weak<Self>, mut said: mpsc::Receiver<Value>, news: Out) {
        while let Some(message) = said.recv().await
            && message != END
            && let Some(session) = session.upgrade()
        {
            let token = &message["params"]["progressToken"];
            let subscription = &message["params"]["_meta"][format!("{OWN_META}subscriptionId")];
            let number = match (message["method"].as_str(), message.get("id").cloned()) {
                (None, Some(id)) => id.as_u64(),
                (Some(method), Some(id)) => {
                    // Sampling, elicitation and roots would reach past the lease.
                    let pong = json!({"jsonrpc": "2.0", "id": id, "result": {}});
                    let answer =
                        if method == "ping" { pong } else { failure(id, NO_SUCH_METHOD, method) };
                    tokio::spawn(async move { session.upstream.send(&answer).await });
                    continue;
                }
                (Some("notifications/progress"), _) => token.as_u64(),
                _ if subscription.is_u64() => subscription.as_u64(),
                (Some("notifications/tools/list_changed" | "notifications/message"), _) => {
                    let _ = news.try_send(message);
                    continue;
                }
                _ => None,
            };
            let events = number.and_then(|it| Some(session.calls().open.get(&it)?.events.clone()));
            if let Some(events) = events {
                let _ = events.send(message).await;
            }
        }
        if let Some(session) = session.upgrade() {
            session.has_ended.send_replace(true);
            session.calls().open.clear();
        }
    }

    /// Takes a client's message. Its progress and its answer go to `out`, later.
    pub(crate) async fn receive(self: &Arc<Self>, mut message: Value, out: Out) {
        if !message.is_object() {
            let refused = failure(Value::Null, INVALID_REQUEST, "a message is one JSON object");
            let _ = out.send(refused).await;
            return;
        }
        let Some(method) = message["method"].as_str().map(String::from) else { return };
        let params = message.get_mut("params").map(Value::take).filter(Value::is_object);
        let params = params.unwrap_or_else(|| json!({}));
        let Some(id) = message.get("id").cloned() else {
            return self.notify(&method, &params).await;
        };
        let (events, heard) = mpsc::channel(BACKLOG);
        let number = {
            let mut calls = self.calls();
            calls.made += 1;
            let number = calls.made;
            calls.open.insert(number, Call { id: id.clone(), events });
            number
        };
        let session = self.clone();
        tokio::spawn(async move {
            let exchange = Exchange { session: &session, number, id: &id, heard, out: &out };
            let answer = exchange.carry_out(&method, params).await;
            if let Some(mut answer) =
                answer.unwrap_or_else(|why| Some(failure(Value::Null, INTERNAL, why)))
            {
                (answer["jsonrpc"], answer["id"]) = ("2.0".into(), id);
                let _ = out.send(answer).await;
            }
            session.calls().open.remove(&number);
        });
    }

    async fn notify(&self, method: &str, params: &Value) {
        let mut message = json!({"jsonrpc": "2.0", "method": method});
        match method {
            "notifications/initialized" => _ = self.upstream.send(&message).await,
            "notifications/cancelled" => {
                let call =
                    self.calls().open.extract_if(.., |_, it| it.id == params["requestId"]).next();
                let Some((number, call)) = call else { return };
                message["params"] = json!({"requestId": number, "reason": params["reason"].as_str().unwrap_or_default()});
                let _ = call.events.send(message).await;
            }
            _ => {}
        }
    }
}

/// One request on its way.
struct Exchange<'a, P> {
    session: &'a Session<P>,
    number: u64,
    id: &'a Value,
    heard: mpsc::Receiver<Value>,
    out: &'a Out,
}

impl<P: Performer> Exchange<'_, P> {
    /// The answer, without its id. `None` if the client has canceled it.
    async fn carry_out(mut self, method: &str, mut params: Value) -> Result<Option<Value>> {
        let Gateway { judge, lease, upstream } = &self.session.gateway;
        match method {
            "tools/call" => {
                let failed = |error| Some(refusal(json!({"error": error})));
                return Ok(self.call_tool(params).await.unwrap_or_else(failed));
            }
            "initialize" => params["capabilities"] = json!({}),
            "ping" | "tools/list" | "logging/setLevel" => {}
            // Over HTTP, a client that is refused this falls back on `initialize`.
            "server/discover" if matches!(upstream, Address::Program(_)) => {}
            "subscriptions/listen" => params["notifications"] = json!({"toolsListChanged": true}),
            _ => {
                return Ok(Some(failure(
                    Value::Null,
                    NO_SUCH_METHOD,
                    "the gateway offers only tools",
                )));
            }
        }
        let Some(mut answer) = self.relay(method, params).await? else { return Ok(None) };
        if let Some(Value::Object(offered)) = answer.pointer_mut("/result/capabilities") {
            offered.retain(|name, _| name == "tools" || name == "logging");
        }
        if let Some(Value::Array(tools)) = answer.pointer_mut("/result/tools") {
            let names =
                tools.iter().filter_map(|tool| tool["name"].as_str().map(String::from)).collect();
            let names = judge.perform(OfferedTools { lease: lease.clone(), names }).await?.names;
            if names.is_empty() && !tools.is_empty() {
                tracing::warn!("the lease maps none of the upstream's tools, so all are hidden");
            }
            tools.retain(|tool| names.iter().any(|name| tool["name"] == **name));
        }
        Ok(Some(answer))
    }

    async fn call_tool(&mut self, mut params: Value) -> Result<Option<Value>> {
        let Gateway { judge, lease, .. } = &self.session.gateway;
        let arguments = match params["arguments"].take() {
            Value::Object(arguments) => Some(arguments),
            other => other.is_null().then(Map::new),
        };
        let (Some(name), Some(arguments)) = (params["name"].as_str(), arguments) else {
            return Ok(Some(failure(
                Value::Null,
                BAD_PARAMETERS,
                "a call has a `name` and `arguments`",
            )));
        };
        // Only what was judged goes on, and it goes once.
        let judged = json!({"name": name, "arguments": arguments, "_meta": params["_meta"]});
        let checked =
            judge.perform(CheckTool { lease: lease.clone(), name: name.into(), arguments }).await?;
        let Some(receipt) = checked.go_ahead() else { return Ok(Some(refusal(json!(checked)))) };
        let unknown = |why| {
            Error::new(
                ErrorCode::OutcomeUnknown,
                format!("the tool may or may not have run: {why}"),
            )
            .unsafe_to_repeat()
        };
        let Some(answer) = self.relay("tools/call", judged).await.map_err(unknown)? else {
            return Ok(None);
        };

        let failed = answer.get("error").is_some() || answer["result"]["isError"] == true;
        let result = answer.get("error").cloned().unwrap_or_else(|| content(&answer["result"]));
        // A request to a server has no room for all of the largest result.
        let result =
            Some(result).filter(|it| it.to_string().len() < LARGEST - 1024).unwrap_or_default();
        let report = ReportResult {
            lease: lease.clone(),
            receipt: receipt.id.clone(),
            failed,
            result,
            is_seen: true,
        };
        // The effect has happened, so its result is given even if it cannot be recorded.
        if let Err(error) = judge.perform(report).await {
            tracing::error!(%error, "cannot record a tool's result");
        }
        Ok(Some(answer))
    }

    /// Sends a request on, passes its progress back, and gives its answer.
    async fn relay(&mut self, method: &str, mut params: Value) -> Result<Option<Value>> {
        let mut meta = params["_meta"].take().as_object().cloned().unwrap_or_default();
        let token = meta.remove("progressToken");
        meta.retain(|name, _| name.starts_with(OWN_META));
        meta.entry(format!("{OWN_META}clientCapabilities")).and_modify(|it| *it = json!({}));
        meta.extend(token.as_ref().map(|_| ("progressToken".into(), self.number.into())));
        if let Some(params) = params.as_object_mut() {
            params.remove("_meta");
            params.extend((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
        }
        // It may have been canceled while it was judged.
        if !self.heard.is_empty() {
            return Ok(None);
        }
        let request =
            json!({"jsonrpc": "2.0", "id": self.number, "method": method, "params": params});
        let upstream = &self.session.upstream;
        let mut sending = std::pin::pin!(upstream.send(&request));
        let mut is_sent = false;
        loop {
            let mut event = tokio::select! {
                biased;
                sent = &mut sending, if !is_sent => {
                    is_sent = sent.is_ok();
                    sent?;
                    continue;
                }
                event = self.heard.recv() => event.ok_or_else(|| Error::unavailable("the upstream server has ended", false))?,
            };
            match event["method"].as_str() {
                None => return Ok(Some(event)),
                Some("notifications/cancelled") => {
                    // A program must get the whole line of the request first.
                    if !is_sent && matches!(upstream, Upstream::Program { .. }) {
                        sending.await?;
                    }
                    let _ = upstream.send(&event).await;
                    return Ok(None);
                }
                Some("notifications/progress") => event["params"]["progressToken"] = json!(token),
                Some(_) => {
                    event["params"]["_meta"][format!("{OWN_META}subscriptionId")] = self.id.clone()
                }
            }
            let _ = self.out.send(event).await;
        }
    }
}

/// What selectors point into: the structured result, or else the first text, as JSON if it is that.
fn content(result: &Value) -> Value {
    let mut blocks = result["content"].as_array().into_iter().flatten();
    let read = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
    let structured = result.get("structuredContent").filter(|it| !it.is_null()).cloned();
    structured
        .or_else(|| blocks.find_map(|block| block["text"].as_str()).map(read))
        .unwrap_or_default()
}
