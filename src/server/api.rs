//! The routes for programs.

use axum::{
    body::Body,
    http::{Method, Request, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    events::{self, FollowEvents},
    incoming::{Incoming, USUAL},
    metrics,
    openapi::{self, Doc},
    route::{Route, bare, enveloped},
};
use crate::{
    Error, Export, Format, Guard, Permission, Receipt, Result, limits,
    remote::{Caller, Operation, control::*, leases::*, read::*, work::*},
    worker::transfer,
};

pub(super) fn routes() -> Vec<Route> {
    use Permission::{Export, Read, Work};
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    vec![
        get::<ListRepositories>("/v1/repositories"),
        get::<GetCatalog>("/v1/catalog"),
        post::<RunPreflight>("/v1/preflight"),
        get::<ListAssessments>("/v1/assessments"),
        post::<StartAssessment>("/v1/assessments"),
        get::<GetAssessment>("/v1/assessments/{id}"),
        get::<ListFindings>("/v1/assessments/{id}/findings"),
        get::<ListEntries>("/v1/assessments/{id}/log"),
        Route::new(GET, "/v1/assessments/{id}/events", Read, events::follow)
            .documented(Doc::new::<FollowEvents>().gives("text/event-stream")),
        get::<VerifyAssessment>("/v1/assessments/{id}/verification"),
        get::<Compare>("/v1/assessments/{id}/diff"),
        Route::new(GET, "/v1/assessments/{id}/export", Export, export)
            .documented(Doc::new::<ExportAssessment>().gives(BYTES)),
        post::<ResumeAssessment>("/v1/assessments/{id}/resume"),
        post::<CancelAssessment>("/v1/assessments/{id}/cancel"),
        post::<DecideRisk>("/v1/assessments/{id}/decisions"),
        get::<ListReady>("/v1/roles/{role}/ready"),
        post::<ClaimAttempt>("/v1/assessments/{id}/attempts"),
        Route::new(GET, "/v1/attempt/subject", Work, subject)
            .documented(Doc::new::<FetchSubject>().gives(BYTES)),
        post::<Heartbeat>("/v1/attempt/heartbeat"),
        Route::new(POST, "/v1/attempt/record", Work, record)
            .documented(Doc::new::<Record>().takes("text/plain").answers::<Receipt>()),
        Route::new(POST, "/v1/attempt/submit", Work, submit)
            .documented(Doc::new::<Submit>().takes(BYTES).answers::<Receipt>()),
        post::<FailAttempt>("/v1/attempt/fail"),
        post::<CreateLease>("/v1/leases"),
        get::<GetLease>("/v1/leases/{lease}"),
        post::<CheckRequest>("/v1/leases/{lease}/check"),
        post::<DeriveFact>("/v1/leases/{lease}/facts"),
        post::<Approve>("/v1/leases/{lease}/approvals"),
        post::<CompleteLease>("/v1/leases/{lease}/complete"),
        post::<RevokeLease>("/v1/leases/{lease}/revoke"),
        get::<ListApprovals>("/v1/approvals"),
        post::<Execute>("/v1/execute"),
        Route::new(GET, "/v1/openapi.json", Read, document)
            .documented(Doc::new::<GetOpenApi>().gives("application/json")),
        Route::new(GET, "/metrics", Read, metrics::show)
            .documented(Doc::new::<metrics::GetMetrics>().gives("text/plain")),
        Route::open(GET, "/healthz", health)
            .documented(Doc::new::<CheckHealth>().answers::<Health>()),
        Route::new(POST, "/mcp", Read, mcp),
    ]
}

const BYTES: &str = "application/octet-stream";

fn get<O: Operation>(path: &'static str) -> Route {
    operation::<O>(Method::GET, path, enveloped)
}

fn post<O: Operation>(path: &'static str) -> Route {
    operation::<O>(Method::POST, path, enveloped)
}

pub(super) fn operation<O: Operation>(
    method: Method,
    path: &'static str,
    wrap: fn(&O::Output) -> Response,
) -> Route {
    let (posted, doc) = (method == Method::POST, Doc::new::<O>().answers::<O::Output>());
    let answer = move |caller: Caller, mut incoming: Incoming| async move {
        let operation: O = if posted { incoming.json().await? } else { incoming.parameters()? };
        Ok(wrap(&caller.answer(operation).await?))
    };
    Route::new(method, path, O::NEEDS, answer).documented(if posted { doc.in_json() } else { doc })
}

/// Verifies a sealed assessment, and gives it as a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExportAssessment {
    /// The assessment's id.
    id: String,
    format: Format,
    /// Put the workers' text in a bundle. It needs the permission `disclose` too.
    #[serde(default)]
    with_text: bool,
    /// Put the findings that are excepted, accepted or in the baseline in SARIF, as suppressed.
    #[serde(default)]
    with_waived: bool,
}

async fn export(caller: Caller, incoming: Incoming) -> Result<Response> {
    let ExportAssessment { id, format, with_text, with_waived } = incoming.parameters()?;
    let id = caller.assize.resolve(&id).await?;
    let file = caller.export(&id, Export { format, with_text, with_waived }).await?;
    let name = format!("attachment; filename=\"{id}.{}\"", format.extension());
    let headers = [(header::CONTENT_TYPE, BYTES), (header::CONTENT_DISPOSITION, &name)];
    Ok((headers, file).into_response())
}

/// Gives a running attempt its frozen files: the manifest, and then each file in its order, each
/// after its length as 8 big-endian bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FetchSubject {
    /// The fence from the task.
    assize_fence: String,
}

async fn subject(caller: Caller, incoming: Incoming) -> Result<Response> {
    let FetchSubject { assize_fence } = incoming.parameters()?;
    let parts = transfer::send(caller.assize, &assize_fence).await?;
    Ok(([(header::CONTENT_TYPE, BYTES)], Body::from_stream(parts)).into_response())
}

/// Saves each line of JSON as one revision, all in one transaction, and renews the lease.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Record {
    /// The fence from the task.
    assize_fence: String,
    /// The index of the first line, among all that are sent under this idempotency key.
    #[serde(default)]
    first_index: u32,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, each line applies once.
    idempotency_key: Option<String>,
}

async fn record(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    let asked: Record = incoming.parameters()?;
    let bytes = incoming.bytes(4 * limits::RECORD).await?;
    let records = crate::worker::lines(&bytes)?;
    let guard = Guard { key: asked.idempotency_key, expect_revision: asked.expect_revision };
    let saved =
        caller.assize.record_all(&asked.assize_fence, records, asked.first_index.into(), guard);
    Ok(enveloped(&saved.await?))
}

/// Completes an attempt with its contribution, or with the report that its role prints.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Submit {
    /// The fence from the task.
    assize_fence: String,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    idempotency_key: Option<String>,
}

async fn submit(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    let asked: Submit = incoming.parameters()?;
    let output = incoming.bytes(limits::REPORT).await?;
    let guard = Guard { key: asked.idempotency_key, expect_revision: asked.expect_revision };
    Ok(enveloped(&caller.assize.submit(&asked.assize_fence, output, guard).await?))
}

/// Gives this document.
#[derive(JsonSchema)]
struct GetOpenApi {}

async fn document(_: Caller, incoming: Incoming) -> Result<Response> {
    Ok(bare(&openapi::document(&incoming.shared.routes)))
}

/// Succeeds if the store takes writes. It needs no token.
#[derive(JsonSchema)]
struct CheckHealth {}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

async fn health(incoming: Incoming) -> Result<Response> {
    incoming.shared.assize.check_health().await?;
    Ok(enveloped(&Health { status: "ok" }))
}

async fn mcp(caller: Caller, mut incoming: Incoming) -> Result<Response> {
    let body = Body::from(incoming.bytes(USUAL).await?);
    incoming.head.extensions.insert(caller);
    let response = incoming.shared.mcp.handle(Request::from_parts(incoming.head, body)).await;
    Ok::<_, Error>(response.map(Body::new))
}
