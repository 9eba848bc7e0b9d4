//! An upstream server that speaks streamable HTTP.

use std::{
    sync::{Mutex, OnceLock, PoisonError},
    time::Duration,
};

use reqwest::{Client, Method, RequestBuilder, Response, Url, header::HeaderValue};
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet};

use super::upstream::{END, LARGEST};
use crate::{
    Error, Result,
    effects::Credential,
    system::outbound::{self, Events},
};

const SESSION: &str = "mcp-session-id";
const RECONNECT: Duration = Duration::from_secs(1);

pub(super) struct Remote {
    client: Client,
    url: Url,
    inbox: Inbox,
    session: OnceLock<HeaderValue>,
    version: OnceLock<String>,
    /// Reads what the server says unasked.
    listener: Mutex<JoinSet<()>>,
}

#[derive(Clone)]
struct Inbox {
    credential: Option<Credential>,
    incoming: mpsc::Sender<Value>,
}

impl Remote {
    pub(super) fn new(
        url: &Url,
        token: Option<String>,
        incoming: mpsc::Sender<Value>,
    ) -> Result<Self> {
        Ok(Self {
            client: outbound::client(url)?,
            url: url.clone(),
            inbox: Inbox { credential: token.map(Credential::new), incoming },
            session: OnceLock::new(),
            version: OnceLock::new(),
            listener: Mutex::default(),
        })
    }

    fn request(&self, method: Method) -> RequestBuilder {
        let mut request = self.client.request(method, self.url.clone());
        request = request.header("accept", "application/json, text/event-stream");
        if let Some(credential) = &self.inbox.credential {
            request = request.bearer_auth(&credential.token);
        }
        if let Some(session) = self.session.get() {
            request = request.header(SESSION, session);
        }
        self.version
            .get()
            .into_iter()
            .fold(request, |request, it| request.header("mcp-protocol-version", it))
    }

    pub(super) async fn send(&self, message: &Value) -> Result<()> {
        let request = self.request(Method::POST).header("content-type", "application/json");
        let response =
            request.body(message.to_string()).send().await.map_err(outbound::unreachable)?;
        let status = response.status();
        if let Some(session) = response.headers().get(SESSION) {
            self.session.get_or_init(|| session.clone());
        }
        if message["method"] == "notifications/initialized" {
            let (request, inbox) = (self.request(Method::GET), self.inbox.clone());
            self.listener.lock().unwrap_or_else(PoisonError::into_inner).spawn(async move {
                // A server need not have such a stream, and may close it at any time.
                while let Some(request) = request.try_clone() {
                    match request.send().await.map(Response::error_for_status) {
                        Ok(Ok(response)) => _ = inbox.read(response, |_| false).await,
                        Ok(Err(_)) => break,
                        Err(_) => {}
                    }
                    tokio::time::sleep(RECONNECT).await;
                }
            });
        }
        if message.get("method").is_none() || message.get("id").is_none() {
            return Ok(());
        }
        let is_answer = |said: &Value| {
            if let Some(version) = said["result"]["protocolVersion"].as_str() {
                self.version.get_or_init(|| version.into());
            }
            said["id"] == message["id"] && said.get("method").is_none()
        };
        if self.inbox.read(response, is_answer).await? {
            return Ok(());
        }
        // So a server says that it does not know the session. The client must then begin anew.
        if self.session.get().is_some() && matches!(status.as_u16(), 400 | 404) {
            let _ = self.inbox.incoming.send(END).await;
        }
        Err(Error::unavailable(
            format!("the upstream server answered {status}, with no result"),
            false,
        ))
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if self.session.get().is_some()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.request(Method::DELETE).send());
        }
    }
}

impl Inbox {
    /// Passes on the messages of a body, up to the one that `is_last`. False if that never came.
    async fn read(&self, mut response: Response, is_last: impl Fn(&Value) -> bool) -> Result<bool> {
        let kind = response.headers().get("content-type").and_then(|it| it.to_str().ok());
        if !kind.is_some_and(|kind| kind.starts_with("text/event-stream")) {
            return Ok(self.pass(&outbound::body(response, LARGEST).await?, &is_last).await);
        }
        let mut events = Events::default();
        while let Some(piece) = response.chunk().await.map_err(outbound::unreachable)?
            && events.held() < LARGEST
        {
            for data in events.push(&piece) {
                if self.pass(data.as_bytes(), &is_last).await {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn pass(&self, json: &[u8], is_last: impl Fn(&Value) -> bool) -> bool {
        let Ok(message @ Value::Object(_)) = serde_json::from_slice(json) else { return false };
        let is_last = is_last(&message);
        let message = self.credential.iter().fold(message, |message, it| it.scrubbed(message));
        self.incoming.send(message).await.is_ok() && is_last
    }
}
