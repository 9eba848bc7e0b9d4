//! Durable steps through `assize serve`, on loopback. The clients share the server's cores.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use crate::{
    measure::{percentile, scratch},
    steps::{ROLE, STEPS, random_key, record, subject},
};

const CLIENTS: usize = 64;
const LENGTH: Duration = Duration::from_secs(10);

pub(crate) fn steps() {
    let folder = scratch();
    let subject = subject();
    fs::write(folder.path().join("assize.toml"), ROLE).unwrap();
    let assize = |args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_assize"));
        command.args(["--json", "--store", "store"]).args(args).current_dir(folder.path());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        (child, serde_json::from_str::<Value>(&line).unwrap()["value"].take())
    };
    assize(&["repo", "add", "app", subject.path().to_str().unwrap(), "--config", "assize.toml"]);
    let token = text(&assize(&["token", "create", "bench", "--allow", "start,work"]).1["token"]);
    let (mut server, told) = assize(&["serve", "--listen", "127.0.0.1:0"]);
    let address = text(&told["url"]).replace("http://", "");

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let began = Instant::now();
    let waits = runtime.block_on(async {
        let all: JoinSet<_> =
            (0..CLIENTS).map(|_| client(address.clone(), token.clone())).collect();
        all.join_all().await.concat()
    });
    let rate = waits.len() as f64 / began.elapsed().as_secs_f64();
    let status = fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.unwrap().trim().parse::<f64>().unwrap() / 1024.0;
    server.kill().and_then(|()| server.wait()).unwrap();
    println!(
        "{CLIENTS} clients: {rate:.0} records/s, p99 {:.1} ms, server {peak:.0} MB",
        percentile(waits, 99)
    );
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// Plain HTTP/1.1 on one connection, so that little of the two cores goes to the client.
async fn client(address: String, token: String) -> Vec<f64> {
    let mut stream = tokio::io::BufReader::new(TcpStream::connect(&address).await.unwrap());
    let mut post = async |path: &str, fence: &str, body: &str| {
        let request = format!(
            "POST /v1/{path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
             assize-fence: {fence}\r\nidempotency-key: {}\r\ncontent-length: {}\r\n\r\n{body}",
            random_key(),
            body.len()
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut head).await.unwrap() > 0);
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut answer = vec![0; length.unwrap().parse().unwrap()];
        stream.read_exact(&mut answer).await.unwrap();
        assert!(head.starts_with("HTTP/1.1 200"), "{}", String::from_utf8_lossy(&answer));
        serde_json::from_slice::<Value>(&answer).unwrap()["value"].take()
    };
    let began = Instant::now();
    let mut waits = Vec::new();
    while began.elapsed() < LENGTH {
        let id = text(&post("assessments", "", r#"{"repository": "app"}"#).await["id"]);
        let task = post(&format!("assessments/{id}/attempts"), "", r#"{"role": "agent"}"#).await;
        let fence = text(&task["fence"]);
        for _ in 0..STEPS {
            let sent = Instant::now();
            post("attempt/record", &fence, &record()).await;
            waits.push(sent.elapsed().as_secs_f64() * 1e3);
        }
        post("attempt/submit", &fence, r#"{"disposition": "COMPLETE"}"#).await;
    }
    waits
}
