//! A gateway that its clients reach over streamable HTTP. Each session has an upstream of its own.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use assize_kernel::Digest;
use axum::{
    Json, Router,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
    routing::any,
};
use futures_util::stream;
use serde_json::Value;
use tokio::{net::TcpListener, sync::mpsc};

use crate::{
    Result,
    http::USUAL,
    mcp::gateway::{BACKLOG, Gateway, Session, failure},
    ops::routes::Performer,
    system::random,
    text::parse,
};

const SESSION: &str = "mcp-session-id";
/// A further one takes the place of the one that has been quiet for longest.
const MOST_SESSIONS: usize = 32;

type Messages = Arc<tokio::sync::Mutex<mpsc::Receiver<Value>>>;

struct Door<P> {
    gateway: Gateway<P>,
    token: Digest,
    sessions: Mutex<HashMap<String, Open<P>>>,
}

#[derive(Clone)]
struct Open<P> {
    session: Arc<Session<P>>,
    news: Messages,
    used_at: Instant,
}

/// Serves at `/mcp` those who bring `token`, until `stop` is ready.
pub(crate) async fn serve<P: Performer>(
    gateway: Gateway<P>,
    listener: TcpListener,
    token: &str,
    stop: impl Future<Output = ()>,
) {
    let token = Digest::of(format!("Bearer {token}").as_bytes());
    let door = Arc::new(Door { gateway, token, sessions: Mutex::default() });
    let router = Router::new().route("/mcp", any(answer::<P>)).with_state(door);
    tokio::select! {
        () = super::connection::accept(listener, router, std::future::pending, None) => {}
        () = stop => {}
    }
}

fn refuse(status: StatusCode, why: impl ToString) -> Response {
    (status, Json(failure(Value::Null, -32600, why))).into_response()
}

async fn answer<P: Performer>(State(door): State<Arc<Door<P>>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let given = head.headers.get(header::AUTHORIZATION).map(|it| Digest::of(it.as_bytes()));
    if given != Some(door.token) {
        return refuse(StatusCode::UNAUTHORIZED, "this needs the gateway's bearer token");
    }
    let mut message = Value::Null;
    if head.method == Method::POST {
        let Ok(bytes) = axum::body::to_bytes(body, USUAL).await else {
            return refuse(StatusCode::PAYLOAD_TOO_LARGE, "a message may have 1 MiB");
        };
        match parse::json(&bytes) {
            Ok(json @ Value::Object(_)) => message = json,
            Ok(_) => return refuse(StatusCode::BAD_REQUEST, "a message is one JSON object"),
            Err(why) => return refuse(StatusCode::BAD_REQUEST, why),
        }
    }
    let found =
        if message["method"] == "initialize" { door.begin() } else { door.find(&head.headers) };
    let (id, open) = match found {
        Ok(found) => found,
        Err((status, why)) => return refuse(status, why),
    };
    let response = match head.method {
        Method::GET => events(open.news),
        Method::DELETE => {
            door.sessions().remove(&id);
            StatusCode::OK.into_response()
        }
        Method::POST => {
            let is_request = message.get("method").is_some() && message.get("id").is_some();
            let (out, answers) = mpsc::channel(BACKLOG);
            open.session.receive(message, out).await;
            if is_request {
                events(Arc::new(answers.into()))
            } else {
                StatusCode::ACCEPTED.into_response()
            }
        }
        _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    };
    ([(SESSION, id)], response).into_response()
}

fn events(messages: Messages) -> Response {
    let next = async |messages: Messages| {
        let message = messages.lock().await.recv().await?;
        Some((Ok::<_, Infallible>(Event::default().data(message.to_string())), messages))
    };
    Sse::new(stream::unfold(messages, next)).keep_alive(KeepAlive::default()).into_response()
}

type Found<P> = Result<(String, Open<P>), (StatusCode, String)>;

impl<P: Performer> Door<P> {
    fn sessions(&self) -> MutexGuard<'_, HashMap<String, Open<P>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self) -> Found<P> {
        let failed = |error: crate::Error| (StatusCode::BAD_GATEWAY, error.to_string());
        let (tell, news) = mpsc::channel(BACKLOG);
        let session = Session::open(self.gateway.clone(), tell).map_err(failed)?;
        let open = Open { session, news: Arc::new(news.into()), used_at: Instant::now() };
        let id = random().map_err(failed)?.to_string();
        let mut sessions = self.sessions();
        let quietest = sessions.iter().min_by_key(|(_, it)| it.used_at).map(|(id, _)| id.clone());
        quietest.filter(|_| sessions.len() >= MOST_SESSIONS).and_then(|id| sessions.remove(&id));
        sessions.insert(id.clone(), open.clone());
        Ok((id, open))
    }

    fn find(&self, headers: &HeaderMap) -> Found<P> {
        let id = headers.get(SESSION).and_then(|id| id.to_str().ok());
        let id = id.ok_or((StatusCode::BAD_REQUEST, "begin with `initialize`".into()))?;
        let mut sessions = self.sessions();
        sessions.retain(|_, open| !open.session.has_ended());
        let open =
            sessions.get_mut(id).ok_or((StatusCode::NOT_FOUND, "the session has ended".into()))?;
        open.used_at = Instant::now();
        Ok((id.into(), open.clone()))
    }
}
