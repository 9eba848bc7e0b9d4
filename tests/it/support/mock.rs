//! A scripted HTTP server on loopback, which remembers what it was sent.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) head: String,
    pub(crate) body: String,
    /// Its sender left before any answer.
    pub(crate) abandoned: bool,
}

impl Seen {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub(crate) enum Say {
    Json(Value),
    /// A status, header lines and a body.
    Raw(u16, String, String),
    /// Nothing, for as long as the sender waits.
    Nothing,
    HangUp,
}

type Script = Arc<dyn Fn(&Seen) -> Say + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Mock {
    pub(crate) url: String,
    script: Arc<Mutex<Script>>,
    seen: Arc<Mutex<Vec<Seen>>>,
    /// What it says of itself to those who ask for a model's context, which is not remembered.
    pub(crate) about: Arc<Mutex<Value>>,
}

impl Mock {
    pub(crate) fn new(script: impl Fn(&Seen) -> Say + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Arc::new(script)));
        let mock = Self { url, script, seen: Arc::default(), about: Arc::default() };
        let own = mock.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let own = own.clone();
                thread::spawn(move || own.answer(stream?));
            }
        });
        mock
    }

    pub(crate) fn script(&self, script: impl Fn(&Seen) -> Say + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Arc::new(script);
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    fn answer(&self, stream: TcpStream) -> std::io::Result<()> {
        let mut stream = BufReader::new(stream);
        let mut head = String::new();
        while stream.read_line(&mut head)? > 2 {}
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body)?;
        let seen = Seen { head, body: String::from_utf8(body).unwrap(), abandoned: false };
        let path = seen.head.split(' ').nth(1).unwrap_or_default();
        if ["/props", "/api/ps", "/v1/models"].contains(&path) {
            let body = self.about.lock().unwrap()[path].to_string();
            return send(stream.get_mut(), 200, "", &body);
        }
        let index = {
            let mut all = self.seen.lock().unwrap();
            all.push(seen.clone());
            all.len() - 1
        };
        let script = self.script.lock().unwrap().clone();
        let (status, headers, body) = match script(&seen) {
            Say::Json(json) => (200, String::new(), json.to_string()),
            Say::Raw(status, headers, body) => (status, headers, body),
            Say::HangUp => return Ok(()),
            Say::Nothing => {
                let _ = stream.read(&mut [0]);
                self.seen.lock().unwrap()[index].abandoned = true;
                return Ok(());
            }
        };
        send(stream.get_mut(), status, &headers, &body)
    }
}

fn send(stream: &mut TcpStream, status: u16, headers: &str, body: &str) -> std::io::Result<()> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}content-length: {length}");
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}
