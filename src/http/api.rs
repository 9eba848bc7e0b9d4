//! The routes for programs. Each is bound to its operation, and described from that one's types.

use std::sync::Arc;

use assize_kernel::{limits, text_of};
use axum::{
    Extension, Json,
    body::Body,
    extract::State,
    http::header,
    response::IntoResponse,
    routing::{MethodRouter, get, post},
};
use schemars::JsonSchema;

use super::{
    Routes, Shared,
    events::{self, FollowEvents},
    extract::{InHeaders, Limited, Params, Permitted, Posted},
    metrics::{self, GetMetrics},
    openapi::{self, Endpoint},
    respond::{Answer, enveloped, enveloped_task},
    trust, with_caller, without_caller,
};
use crate::{
    Claim, Error, Permission, Receipt,
    ops::{
        Caller, Operation, Remote,
        assessments::log::ListEntries,
        attempts::{claim::ClaimToPassOn, record::Record, subject::FetchSubject, submit::Submit},
        audit::export::ExportAssessment,
        leases::execute::Execute,
        routes::{self, Method, Routed, Table},
        store::health::{CheckHealth, Health},
        uploads::send::{Kept, SendFiles},
    },
    roles::{outside::archive, worker::Task},
    stored::uploads::LARGEST_FILE,
};

const BYTES: &str = "application/octet-stream";
const RECORDS: usize = 4 * limits::RECORD;

/// Every route of the API, behind its check of the caller.
pub(crate) fn routes(shared: &Arc<Shared>) -> Routes {
    let api = routes::add_all(Api::default()).post::<Execute>("/v1/execute");
    let Api { routes, mut endpoints } = trust::routes(beyond_json(api));

    endpoints.push(Endpoint::get::<CheckHealth>("/healthz").answers::<Health>());
    let open = Routes::new().route("/healthz", get(health));
    let description = get(document).layer(Extension(Arc::<[Endpoint]>::from(endpoints)));
    let routes = routes.route("/v1/openapi.json", description);
    with_caller(routes, shared).merge(without_caller(open))
}

/// The routes whose body, or whose answer, is not an operation's JSON.
fn beyond_json(mut api: Api) -> Api {
    use Permission::Read;
    api.endpoints.push(
        Endpoint::get::<GetOpenApi>("/v1/openapi.json").needs(Read).gives("application/json"),
    );
    let events =
        Endpoint::get::<FollowEvents>("/v1/assessments/{id}/events").needs(ListEntries::NEEDS);
    let exports = Endpoint::get::<ExportAssessment>("/v1/assessments/{id}/export")
        .needs(ExportAssessment::NEEDS);
    let subjects = Endpoint::get::<FetchSubject>("/v1/attempt/subject").needs(FetchSubject::NEEDS);
    let records = Endpoint::post::<Record>("/v1/attempt/record", "text/plain").needs(Record::NEEDS);
    let results = Endpoint::post::<Submit>("/v1/attempt/submit", BYTES).needs(Submit::NEEDS);
    let claims =
        Endpoint::post::<Claim>("/v1/assessments/{id}/attempts", openapi::JSON).needs(Claim::NEEDS);
    let files = Endpoint::post::<SendFiles>("/v1/uploads/files", BYTES).needs(SendFiles::NEEDS);
    api.route(files.answers::<Kept>(), post(send_files))
        .route(events.gives("text/event-stream"), get(events::follow))
        .route(exports.gives(BYTES), get(export))
        .route(subjects.gives(archive::MEDIA_TYPE), get(subject))
        .route(claims.answers::<Task>(), post(claim))
        .route(records.answers::<Receipt>(), post(record))
        .route(results.answers::<Receipt>(), post(submit))
        .route(
            Endpoint::get::<GetMetrics>("/metrics").needs(Read).gives("text/plain"),
            get(metrics::show),
        )
}

/// A router, and the description of what is on it.
#[derive(Default)]
pub(super) struct Api {
    pub(super) routes: Routes,
    endpoints: Vec<Endpoint>,
}

impl Table for Api {
    fn add<O: Routed>(self) -> Self {
        match O::METHOD {
            Method::Get => self.get::<O>(O::PATH),
            Method::Post => self.post::<O>(O::PATH),
        }
    }
}

impl Api {
    pub(super) fn route(mut self, endpoint: Endpoint, handler: MethodRouter<Arc<Shared>>) -> Self {
        let handler = handler.layer(Extension(InHeaders(endpoint.headers.clone().into())));
        self.routes = self.routes.route(endpoint.path, handler);
        self.endpoints.push(endpoint);
        self
    }

    fn get<O: Remote>(self, path: &'static str) -> Self {
        let answer = async |Permitted(caller, _): Permitted<O>, Params(request): Params<O>| {
            Answer::Ok(enveloped(caller.call(request).await?))
        };
        self.route(Endpoint::get::<O>(path).needs(O::NEEDS).answers::<O::Answer>(), get(answer))
    }

    fn post<O: Remote>(self, path: &'static str) -> Self {
        let answer = async |Permitted(caller, _): Permitted<O>, Posted(request): Posted<O>| {
            Answer::Ok(enveloped(caller.call(request).await?))
        };
        let endpoint = Endpoint::post::<O>(path, openapi::JSON).needs(O::NEEDS);
        self.route(endpoint.answers::<O::Answer>(), post(answer))
    }
}

async fn export(
    Permitted(caller, _): Permitted<ExportAssessment>,
    Params(request): Params<ExportAssessment>,
) -> Answer {
    let file = caller.call(request).await?;
    let name = format!("attachment; filename=\"{}\"", file.name);
    let headers = [(header::CONTENT_TYPE, BYTES), (header::CONTENT_DISPOSITION, &name)];
    Ok((headers, file.bytes).into_response())
}

async fn subject(
    Permitted(caller, _): Permitted<FetchSubject>,
    Params(request): Params<FetchSubject>,
) -> Answer {
    let chunks = caller.call(request).await?.0;
    Ok(([(header::CONTENT_TYPE, archive::MEDIA_TYPE)], Body::from_stream(chunks)).into_response())
}

async fn claim(Permitted(caller, _): Permitted<Claim>, Posted(request): Posted<Claim>) -> Answer {
    let (task, records) = caller.call(ClaimToPassOn(request)).await?;
    Ok(enveloped_task(task, records)?)
}

async fn record(
    Permitted(caller, _): Permitted<Record>,
    Params(mut request): Params<Record>,
    body: Limited<RECORDS>,
) -> Answer {
    if !request.records.is_empty() {
        return Err(Error::invalid("`records` are the body, and no parameter").into());
    }
    let text = text_of(&body.bytes).map_err(|_| Error::invalid("the records are not UTF-8"))?;
    request.records =
        text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect();
    Ok(enveloped(caller.call(request).await?))
}

async fn submit(
    Permitted(caller, _): Permitted<Submit>,
    Params(mut request): Params<Submit>,
    mut body: Limited<{ limits::REPORT }>,
) -> Answer {
    if !request.output.is_empty() {
        return Err(Error::invalid("`output` is the body, and no parameter").into());
    }
    request.output = std::mem::take(&mut body.bytes);
    Ok(enveloped(caller.call(request).await?))
}

async fn send_files(
    Permitted(caller, _): Permitted<SendFiles>,
    Params(mut request): Params<SendFiles>,
    mut body: Limited<{ LARGEST_FILE + size_of::<u32>() }>,
) -> Answer {
    request.items = std::mem::take(&mut body.bytes);
    Ok(enveloped(caller.call(request).await?))
}

/// Gives this document.
#[derive(JsonSchema)]
struct GetOpenApi {}

async fn document(
    Extension(caller): Extension<Caller>,
    Extension(endpoints): Extension<Arc<[Endpoint]>>,
) -> Answer {
    caller.assize.require(Permission::Read)?;
    Ok(Json(openapi::document(&endpoints)).into_response())
}

async fn health(State(shared): State<Arc<Shared>>) -> Answer {
    Ok(enveloped(shared.assize.call(CheckHealth {}).await?))
}
