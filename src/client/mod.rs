//! Calls to a server: a worker's, and the command line's.

mod desk;
mod perform;
#[cfg(feature = "cli")]
mod upload;
mod work;

use std::{
    fmt,
    fs::File,
    io::{BufReader, Seek, Write},
    time::Duration,
};

use reqwest::{Method, RequestBuilder, Response, Url};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Claim, DEFAULT_PATIENCE, Error, ErrorCode, Guard, Receipt, Result,
    ops::{Remote, attempts::fail::FailAttempt},
    roles::worker::{Records, Task, new_fence},
    system::{blocking, outbound, patience::Wait},
    text::parse,
};

pub use work::Work;

/// A large report on a slow link must fit in this.
const LONGEST_CALL: Duration = Duration::from_secs(600);

/// The worker's half of [`Assize`](crate::Assize), over HTTP. Every call is safe to repeat, and
/// is repeated for ten minutes while the server cannot answer.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    server: Url,
    token: String,
    patience: Duration,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.server.as_str()).finish_non_exhaustive()
    }
}

#[derive(Deserialize)]
struct Answer<T> {
    value: T,
}

/// A task, read so that its records need never be in memory.
#[derive(Deserialize)]
struct SplitTask {
    records: Records,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Refused {
    error: Error,
}

impl Client {
    /// A client of the server at `url`, with a token that has the permission `work`.
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let server = parse::base_url(url)?;
        Ok(Self {
            http: outbound::client(&server)?,
            server,
            token: token.trim().into(),
            patience: DEFAULT_PATIENCE,
        })
    }

    /// Sets how long a call is repeated.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    fn wait(&self) -> Wait {
        Wait::new("the server", self.patience)
    }

    /// Starts an attempt. Its task has no `subject_dir`.
    pub async fn claim(&self, id: &str, claim: Claim) -> Result<Task> {
        let fence = Some(claim.fence.map_or_else(new_fence, Ok)?);
        self.post(&["assessments", id, "attempts"], Claim { id: id.into(), fence, ..claim }).await
    }

    /// Like [`claim`](Self::claim), and the task's own `records` stay empty.
    pub(crate) async fn claim_to_pass_on(&self, id: &str, claim: Claim) -> Result<(Task, Records)> {
        let fence = Some(claim.fence.map_or_else(new_fence, Ok)?);
        let claim = Claim { id: id.into(), fence, ..claim };
        let body = serde_json::to_vec(&claim).map_err(Error::internal)?;
        let fetch = || async {
            let request = self.request(Method::POST, &["assessments", id, "attempts"]);
            download(accepted(request.body(body.clone()).timeout(LONGEST_CALL)).await?).await
        };
        let file = self.wait().repeat(fetch).await?;
        blocking(move || {
            let answer: Answer<_> =
                serde_json::from_reader(BufReader::new(file)).map_err(foreign)?;
            let SplitTask { records, mut rest } = answer.value;
            rest.insert("records".into(), serde_json::json!([]));
            Ok((serde_json::from_value(rest.into()).map_err(foreign)?, records))
        })
        .await
    }

    /// Like [`Assize::heartbeat`](crate::Assize::heartbeat).
    pub async fn heartbeat(&self, fence: &str) -> Result<Receipt> {
        self.call(self.fenced(Method::POST, "heartbeat", fence)).await
    }

    /// Like [`Assize::record_all`](crate::Assize::record_all). No record may span lines.
    pub async fn record_all(
        &self,
        fence: &str,
        records: Vec<String>,
        first_index: u64,
        guard: Guard,
    ) -> Result<Receipt> {
        if records.iter().any(|record| record.contains('\n')) {
            return Err(Error::invalid("a record that is sent to a server must be on one line"));
        }
        self.send("record", fence, records.join("\n").into(), Some(first_index), guard).await
    }

    /// Like [`Assize::submit`](crate::Assize::submit).
    pub async fn submit(&self, fence: &str, output: Vec<u8>, guard: Guard) -> Result<Receipt> {
        self.send("submit", fence, output, None, guard).await
    }

    /// Like [`Assize::fail`](crate::Assize::fail).
    pub async fn fail(&self, fence: &str, reason: &str, guard: Guard) -> Result<Receipt> {
        self.give_up(FailAttempt::new(fence, reason, guard)).await
    }

    async fn give_up(&self, mut request: FailAttempt) -> Result<Receipt> {
        // An answer may be lost, so even a caller with no key needs one.
        request.idempotency_key = Some(request.idempotency_key.map_or_else(new_fence, Ok)?);
        self.post(&["attempt", "fail"], request).await
    }

    async fn post<O: Remote>(&self, path: &[&str], request: O) -> Result<O::Answer> {
        let body = serde_json::to_vec(&request).map_err(Error::internal)?;
        self.call(self.request(Method::POST, path).body(body)).await
    }

    /// For a request whose body is not JSON.
    async fn send(
        &self,
        verb: &str,
        fence: &str,
        body: Vec<u8>,
        first_index: Option<u64>,
        guard: Guard,
    ) -> Result<Receipt> {
        // An answer may be lost, so even a caller with no key needs one.
        let key = guard.key.map_or_else(new_fence, Ok)?;
        let request = self.fenced(Method::POST, verb, fence).header("idempotency-key", key);
        let mut request = request.body(body).build().map_err(Error::invalid)?;
        for (name, number) in
            [("first_index", first_index), ("expect_revision", guard.expect_revision)]
        {
            if let Some(number) = number {
                request.url_mut().query_pairs_mut().append_pair(name, &number.to_string());
            }
        }
        self.call(RequestBuilder::from_parts(self.http.clone(), request)).await
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let url = outbound::under(&self.server, ["v1"].iter().chain(path).copied());
        self.http.request(method, url).bearer_auth(&self.token)
    }

    fn fenced(&self, method: Method, verb: &str, fence: &str) -> RequestBuilder {
        self.request(method, &["attempt", verb]).header("assize-fence", fence)
    }

    async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let unfit =
            || Error::invalid("a token, fence or key that is sent cannot hold control characters");
        let send =
            || async { once(request.try_clone().ok_or_else(unfit)?.timeout(LONGEST_CALL)).await };
        self.wait().repeat(send).await
    }
}

async fn once<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let bytes = accepted(request).await?.bytes().await.map_err(outbound::unreachable)?;
    Ok(serde_json::from_slice::<Answer<T>>(&bytes).map_err(foreign)?.value)
}

fn foreign(why: serde_json::Error) -> Error {
    Error::invalid(format!("the answer is not from Assize: {why}"))
}

/// A body, in a file that has no name.
async fn download(mut response: Response) -> Result<File> {
    let unwritable = |cause| Error::invalid(Error::file("write to", &std::env::temp_dir(), cause));
    let mut file = tempfile::tempfile().map_err(unwritable)?;
    while let Some(chunk) = response.chunk().await.map_err(outbound::unreachable)? {
        file.write_all(&chunk).map_err(unwritable)?;
    }
    file.rewind().map_err(unwritable)?;
    Ok(file)
}

/// The response, or the server's refusal as an error.
async fn accepted(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(outbound::unreachable)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let refused = serde_json::from_slice::<Refused>(&outbound::body(response, 1 << 20).await?);
    // A proxy answers in its own words while the server is away.
    let code =
        if status.is_server_error() { ErrorCode::Unavailable } else { ErrorCode::InvalidRequest };
    Err(refused.map_or_else(
        |_| Error::new(code, format!("the server answered {status}")),
        |it| it.error.with_known_advice(),
    ))
}
