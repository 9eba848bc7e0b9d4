//! Calling an HTTP provider for an agent, with a credential that the agent never sees.

use std::{fmt, path::Path, time::Duration};

use assize_governance::lease::{Case, Code, LARGEST, Request, Via};
use assize_kernel::{NotText, text_of};
use reqwest::{Client, Method, RequestBuilder, Url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Checked, Receipt,
    credential::Credential,
    facts::{Effect, Witness, effect_of},
};
use crate::{
    Assize, Error, ErrorCode, Result,
    system::{self, outbound},
    text::{parse, toml_file},
};

const GITHUB: &str = include_str!("github.toml");

const LONGEST_CALL: Duration = Duration::from_secs(60);
/// Beginnings of the headers that are passed on: those for paging, and those of rate limits.
const HEADERS: [&str; 6] =
    ["link", "retry-after", "x-ratelimit-", "ratelimit", "x-next-page", "x-total"];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    service: Vec<Written>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    id: String,
    url: String,
    /// The name of the variable that holds a bearer token.
    credential: String,
    action: Vec<Action>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Action {
    name: String,
    method: String,
    path: String,
    /// Those of the context that go into the query of a GET, or else into a JSON body.
    #[serde(default)]
    fields: Vec<String>,
}

#[derive(Clone)]
struct Service {
    id: String,
    url: Url,
    variable: String,
    credential: Credential,
    client: Client,
    actions: Vec<(Action, Method)>,
}

/// The providers that [`Assize::execute`] may call. The default has none.
#[derive(Clone, Default)]
pub struct Broker(Vec<Service>);

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|service| &service.id)).finish()
    }
}

/// The decision on a request, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Executed {
    /// The decision.
    #[serde(flatten)]
    pub checked: Checked,
    /// On `allow`, the provider's `status`, `headers` and `body`. Null in a repeat after the lease was pruned.
    pub response: Option<Value>,
}

impl Broker {
    /// Reads a TOML file, and the credentials that it names from the environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file: File = toml_file::parse(&toml_file::read(path)?, path)?;
        let service = |written: Written| {
            let id = written.id.clone();
            Service::new(written)
                .map_err(|why| Error::invalid(format!("{}: service `{id}`: {why}", path.display())))
        };
        file.service.into_iter().map(service).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|service| &*service.variable)
    }
}

impl Service {
    fn new(Written { id, url, credential, mut action }: Written) -> Result<Self> {
        if id == "github" {
            action.extend(toml::from_str::<Written>(GITHUB).map_err(Error::internal)?.action);
        }
        let token = system::credential(&credential)
            .ok_or_else(|| Error::invalid("its `credential` names no variable that holds one"))?;
        let is_mixed = |part: &str| {
            part.contains(['{', '}'])
                && !(part.starts_with('{') && part.find('}') == Some(part.len() - 1))
        };
        let with_method = |action: Action| match &*action.method {
            _ if action.path.split('/').any(is_mixed) => {
                Err(Error::invalid("a `{field}` must be a whole part of a path"))
            }
            "GET" | "POST" | "PUT" | "PATCH" | "DELETE" => {
                Ok((action.clone(), action.method.parse().map_err(Error::invalid)?))
            }
            other => Err(Error::invalid(format!(
                "`{other}` is none of GET, POST, PUT, PATCH and DELETE"
            ))),
        };
        let url = parse::base_url(&url)?;
        let actions = action.into_iter().map(with_method).collect::<Result<_>>()?;
        Ok(Self {
            id,
            client: outbound::client(&url)?,
            url,
            variable: credential,
            credential: Credential::new(token),
            actions,
        })
    }

    /// The error says which field cannot stand where the action needs it.
    fn call(
        &self,
        action: &Action,
        method: &Method,
        context: &Map<String, Value>,
    ) -> Result<RequestBuilder, String> {
        let text = |value: &Value| {
            value
                .as_str()
                .map(String::from)
                .or((value.is_number() || value.is_boolean()).then(|| value.to_string()))
        };
        let unfit = |name: &str| format!("`{name}` must be a number or a plain name");
        let mut segments = Vec::new();
        for part in action.path.split('/').filter(|part| !part.is_empty()) {
            let Some(field) = part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else {
                segments.push(part.to_owned());
                continue;
            };
            // `{*path}` stands for any number of segments.
            let name = field.trim_start_matches('*');
            let value = context.get(name).and_then(text).ok_or_else(|| unfit(name))?;
            let most = if name == field { 1 } else { usize::MAX };
            for segment in value.splitn(most, '/').filter(|_| name == field || !value.is_empty()) {
                segments.push(
                    Some(segment.to_owned())
                        .filter(|it| is_segment(it))
                        .ok_or_else(|| unfit(name))?,
                );
            }
        }
        let mut url = outbound::under(&self.url, segments.iter().map(String::as_str));
        let fields = context.iter().filter(|(name, _)| action.fields.contains(name));
        let request = if method == Method::GET {
            for (name, value) in fields {
                url.query_pairs_mut().append_pair(name, &text(value).ok_or_else(|| unfit(name))?);
            }
            self.client.get(url)
        } else {
            let body =
                Value::Object(fields.map(|(name, value)| (name.clone(), value.clone())).collect());
            self.client
                .request(method.clone(), url)
                .header("content-type", "application/json")
                .body(body.to_string())
        };
        Ok(request
            .header("accept", "application/json")
            .bearer_auth(&self.credential.token)
            .timeout(LONGEST_CALL))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Effect> {
        let answer = request.send().await.map_err(outbound::unreachable)?;
        let status = answer.status();
        let passed = answer
            .headers()
            .iter()
            .filter(|(name, _)| HEADERS.iter().any(|it| name.as_str().starts_with(it)));
        let headers =
            passed.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let headers = self.credential.scrubbed(Value::from_iter(headers));
        let bytes = outbound::body(answer, LARGEST / 2).await;
        // The status says what happened, even if the body is too large or breaks off.
        let read = |bytes: Vec<u8>| {
            let text = text_of(&bytes).unwrap_or_else(NotText::into_lossy);
            serde_json::from_str(&text).unwrap_or_else(|_| json!(text))
        };
        let mut response = json!({"status": status.as_u16(), "headers": headers, "body": null});
        match bytes {
            Ok(bytes) => response["body"] = self.credential.scrubbed(read(bytes)),
            Err(why) => response["unread"] = why.to_string().into(),
        }
        Ok(Effect { succeeded: status.is_success(), response })
    }
}

/// A provider may decode a segment before it routes, and a URL drops tabs and line breaks.
fn is_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && !text.contains(|it: char| it.is_control() || "/\\".contains(it))
}

/// Gives a request that names a `repository` its `owner` and `repo`, so that a lease judges the
/// fields which the call is made of.
fn split_repository(context: &mut Map<String, Value>) -> Result<(), String> {
    let Some(repository) = context.get("repository").cloned() else { return Ok(()) };
    let (owner, repo) = repository
        .as_str()
        .and_then(|it| it.split_once('/'))
        .ok_or("`repository` must be `owner/name`")?;
    for (name, value) in [("owner", owner), ("repo", repo)] {
        if *context.entry(name).or_insert(value.into()) != value {
            return Err(format!("`{name}` is not that of `repository`"));
        }
    }
    Ok(())
}

/// A response without its body must not pass for one whose body is empty.
fn whole(response: Value) -> Result<Value> {
    let Some(why) = response["unread"].as_str() else { return Ok(response) };
    let why =
        format!("the provider answered {}, and its body was not read: {why}", response["status"]);
    Err(Error::new(ErrorCode::LimitExceeded, why)
        .with_hint("the request was carried out; for a read, ask for a smaller page"))
}

impl Broker {
    /// Judges a request and, on `allow`, makes its call and records the response.
    pub(crate) async fn carry_out(
        self,
        assize: Assize,
        lease: String,
        mut request: Request,
        key: Option<String>,
    ) -> Result<Executed> {
        let service = self.0.iter().find(|service| service.id == request.service);
        let action = service
            .and_then(|it| it.actions.iter().find(|(action, _)| action.name == request.action));
        if key.is_none() && action.is_some_and(|(_, method)| method != Method::GET) {
            return Err(Error::invalid("a write needs an idempotency key"));
        }
        let call = match service.zip(action) {
            Some((service, (action, method))) => {
                let split = if service.id == "github" {
                    split_repository(&mut request.context)
                } else {
                    Ok(())
                };
                split
                    .and_then(|()| service.call(action, method, &request.context))
                    .map(|call| (service, call))
            }
            None => Err("the broker has no such action".into()),
        };
        let mut case = Case::new(request, Via::Broker);
        if let Err(why) = &call {
            case = case.vetoed(Code::UnmappedAction, why);
        }
        let checked = assize.judge(&lease, case, key.as_deref()).await?;
        let response = match (&checked.receipt, call) {
            (Some(receipt), _) if checked.repeated => {
                let Receipt { lease, revision, .. } = receipt.clone();
                let read = move |assize: &Assize| {
                    Ok(assize.store().read(|reader| effect_of(reader, &lease, revision))?)
                };
                let effect = assize.blocking(read).await?;
                Some(effect.ok_or_else(|| unknown("no response is recorded"))?.response)
            }
            (Some(receipt), Ok((service, call))) if checked.go_ahead().is_some() => {
                let effect = service.send(call).await.map_err(unknown)?;
                let response = effect.response.clone();
                assize
                    .record_effect(&lease, &receipt.id, Witness::Assize, effect)
                    .await
                    .map_err(unknown)?;
                Some(response)
            }
            _ => None,
        };
        Ok(Executed { checked, response: response.map(whole).transpose()? })
    }
}

fn unknown(why: impl fmt::Display) -> Error {
    Error::new(
        ErrorCode::OutcomeUnknown,
        format!("the effect was allowed, and may or may not have happened: {why}"),
    )
    .with_hint("this key never sends it again; look at the provider before you use another")
}
