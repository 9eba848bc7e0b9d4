//! A running `assize serve`, and plain HTTP to talk to it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use serde_json::{Value, json};

use super::{Background, Sandbox, commands::words, scene::Scene, until};

/// What a broker finds in `PROVIDER_TOKEN`.
pub(crate) const CREDENTIAL: &str = "CANARY/broker+1";

pub(crate) struct Served {
    pub(crate) process: Background,
    pub(crate) address: String,
    pub(crate) sign_in: String,
    pub(crate) token: String,
}

pub(crate) fn token(sandbox: &Sandbox, name: &str, allow: &str) -> String {
    sandbox.ok(&["token", "create", name, "--allow", allow])["token"].as_str().unwrap().into()
}

impl Served {
    /// With the scene's subject registered as `app`, and a token that may do anything.
    pub(crate) fn new(scene: &Scene, options: &str) -> Self {
        scene.ok(&words("repo add app subject --config assize.toml"));
        Self::at(scene, "127.0.0.1:0", options, token(scene, "admin", "admin"))
    }

    pub(crate) fn at(sandbox: &Sandbox, address: &str, options: &str, token: String) -> Self {
        let line = format!("--json serve --listen {address} {options}");
        let mut command = sandbox.command(&line.split_whitespace().collect::<Vec<_>>());
        let mut child =
            command.env("PROVIDER_TOKEN", CREDENTIAL).stderr(Stdio::null()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let told: Value = serde_json::from_str(&line).unwrap();
        let url = told["value"]["url"].as_str().unwrap_or_else(|| panic!("{told}"));
        let sign_in = told["value"]["sign_in"].as_str().unwrap().replace(url, "");
        Self { process: Background(child), address: url.replace("http://", ""), sign_in, token }
    }

    /// Kills it, and starts another on its port.
    pub(crate) fn restarted(self, sandbox: &Sandbox, options: &str) -> Self {
        let Self { process, address, token, .. } = self;
        drop(process);
        Self::at(sandbox, &address, options, token)
    }

    /// Sends a request's head. HTTP/1.0 has no chunks, so an answer is read to its end.
    pub(crate) fn open(&self, request: &str, headers: &[&str]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let given = |name| headers.iter().any(|line| line.starts_with(name));
        let host = (!given("Host:")).then(|| format!("Host: {}", self.address));
        let signed = given("Authorization:") || given("Cookie:");
        let token = (!signed).then(|| format!("Authorization: Bearer {}", self.token));
        let lines = host.iter().chain(&token).map(String::as_str).chain(headers.iter().copied());
        let head: String = lines.flat_map(|line| [line, "\r\n"]).collect();
        stream.write_all(format!("{request} HTTP/1.0\r\n{head}\r\n").as_bytes()).unwrap();
        stream
    }

    pub(crate) fn send(&self, request: &str, headers: &[&str], body: &str) -> Answer {
        let length = format!("Content-Length: {}", body.len());
        let mut stream = self.open(request, &[headers, &[&length]].concat());
        let _ = stream.write_all(body.as_bytes());
        Answer::read(stream)
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.send(&format!("GET /v1/{path}"), &[], "").value()
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Answer {
        self.send(&format!("POST /v1/{path}"), &[], &body.to_string())
    }

    #[track_caller]
    pub(crate) fn start(&self) -> String {
        self.post("assessments", json!({"repository": "app"})).value()["id"]
            .as_str()
            .unwrap()
            .into()
    }

    #[track_caller]
    pub(crate) fn reaches(&self, id: &str, state: &str) -> Value {
        until(state, || self.get(&format!("assessments/{id}"))["state"] == state);
        self.get(&format!("assessments/{id}"))
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Answer {
    pub(crate) fn read(mut stream: impl Read) -> Self {
        let mut bytes = Vec::new();
        // A server that refuses early resets the connection after its answer.
        let _ = stream.read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub(crate) fn value(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.json()["value"].take()
    }

    /// The status and the code, such as `409 CONFLICT`.
    pub(crate) fn refusal(&self) -> String {
        format!("{} {}", self.status, self.json()["error"]["code"].as_str().unwrap_or("accepted"))
    }
}
