//! The way to the server that a gateway stands before.

use std::{io, process::Stdio};

use serde_json::Value;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, Command},
    sync::{Mutex, mpsc},
    task::JoinSet,
};

use crate::{Error, Result, roles::command::child};

/// Bytes of one message.
pub(super) const LARGEST: usize = 64 << 20;
/// In place of a message, it says that no other will come.
pub(super) const END: Value = Value::Null;

#[derive(Clone)]
pub(crate) enum Address {
    /// It speaks on standard input and output.
    Program(Vec<String>),
    #[cfg(feature = "http-client")]
    Http { url: reqwest::Url, token: Option<String> },
}

/// Dropping it ends the program, or the connections.
pub(super) enum Upstream {
    Program {
        input: Mutex<ChildStdin>,
        _reader: JoinSet<()>,
    },
    #[cfg(feature = "http-client")]
    Http(super::remote::Remote),
}

impl Upstream {
    /// What it says goes to `incoming`, which is closed when a program ends.
    pub(super) fn open(address: &Address, incoming: mpsc::Sender<Value>) -> Result<Self> {
        match address {
            Address::Program(words) => Self::start(words, incoming),
            #[cfg(feature = "http-client")]
            Address::Http { url, token } => {
                super::remote::Remote::new(url, token.clone(), incoming).map(Self::Http)
            }
        }
    }

    fn start(words: &[String], incoming: mpsc::Sender<Value>) -> Result<Self> {
        let (program, args) =
            words.split_first().ok_or_else(|| Error::invalid("the gateway needs a program"))?;
        let mut command = Command::new(program);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        child::withhold_secrets(&mut command);
        let mut child =
            command.spawn().map_err(|cause| Error::file("start", program.as_ref(), cause))?;
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (output, input) = pipes.ok_or_else(|| Error::internal("there is no pipe"))?;
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            let mut output = BufReader::new(output);
            while let Ok(Some(line)) = next_line(&mut output).await {
                // Some servers print a greeting among their messages.
                if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&line) {
                    let _ = incoming.send(message).await;
                }
            }
            drop(child);
        });
        Ok(Self::Program { input: input.into(), _reader: reader })
    }

    /// Over HTTP it returns once the answer to a request has come, and fails if none did.
    pub(super) async fn send(&self, message: &Value) -> Result<()> {
        match self {
            Self::Program { input, .. } => {
                let written = input.lock().await.write_all(format!("{message}\n").as_bytes()).await;
                written.map_err(|cause| {
                    Error::unavailable(format!("the upstream server has ended: {cause}"), false)
                })
            }
            #[cfg(feature = "http-client")]
            Self::Http(remote) => remote.send(message).await,
        }
    }
}

/// The next line that is not blank. `None` at the end.
pub(super) async fn next_line(
    input: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Option<Vec<u8>>> {
    loop {
        let mut line = Vec::new();
        match (&mut *input).take(LARGEST as u64).read_until(b'\n', &mut line).await? {
            0 => return Ok(None),
            LARGEST => {
                return Err(io::Error::other(format!("a message may have {} MiB", LARGEST >> 20)));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => return Ok(Some(line)),
        }
    }
}
