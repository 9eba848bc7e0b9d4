//! Accepting connections, within bounds that no client can stretch.

use std::{io::Write, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tower_service::Service;

use crate::{Error, ErrorCode, system::outbound};

/// Well under the 1,024 descriptors that a process often has, so that the store keeps its share.
const MOST: usize = 512;
/// For a request's head, and so also for an idle connection.
const HEAD_TIME: Duration = Duration::from_secs(10);
const UNREAD_MS: u32 = 30_000;
const LARGEST_HEAD: usize = 64 << 10;
/// For the requests in hand at a shutdown.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

/// `gauge` counts the open connections.
pub(super) async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    router: Router,
    until: impl Fn() -> F,
    gauge: Option<&prometheus::IntGauge>,
) {
    let connections = Arc::new(Semaphore::new(MOST));
    let mut stopped = pin!(until());
    loop {
        let stream = tokio::select! {
            () = &mut stopped => break,
            accepted = listener.accept() => accepted,
        };
        match (stream, connections.clone().try_acquire_owned()) {
            // hyper panics on such a date.
            (Ok((stream, _)), _) if !outbound::has_date() => {
                turn_away(stream, "the server's clock is set before 1970")
            }
            (Ok((stream, _)), Ok(permit)) => {
                let talk = talk(stream, router.clone(), until());
                let open = gauge.cloned();
                tokio::spawn(async move {
                    open.iter().for_each(|it| it.inc());
                    talk.await;
                    open.iter().for_each(|it| it.dec());
                    drop(permit);
                });
            }
            (Ok((stream, _)), Err(_)) => turn_away(stream, "the server has too many connections"),
            (Err(error), _) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(LAST_ANSWERS, connections.acquire_many(MOST as u32)).await;
}

async fn talk(stream: TcpStream, router: Router, stopped: impl Future<Output = ()>) {
    let _ = stream.set_nodelay(true);
    // A client that reads no answer would otherwise hold its connection for ever.
    let _ = assize_recovery::close_if_unread(&stream, UNREAD_MS);
    let service = service_fn(move |request| router.clone().call(request));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(LARGEST_HEAD);

    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => {}
        () = stopped => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

fn turn_away(stream: TcpStream, why: &str) {
    let body = json!({"ok": false, "error": Error::new(ErrorCode::Unavailable, why)}).to_string();
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
                content-type: application/json\r\ncontent-length:";
    let answer = format!("{head} {}\r\n\r\n{body}", body.len());
    let _ = stream.into_std().and_then(|mut stream| stream.write_all(answer.as_bytes()));
}
