//! Carrying an operation out on a server.

use reqwest::{Method as Verb, RequestBuilder};
use serde_json::{Map, Value};

use super::{Client, LONGEST_CALL, once};
use crate::{
    Error, Result,
    ops::routes::{Method, Performer, Routed},
    system::outbound,
};

impl Performer for Client {
    /// Only a request with a key is repeated when the server does not answer.
    async fn perform<O: Routed>(&self, operation: O) -> Result<O::Answer> {
        let members = members_of(&operation)?;
        let has_key = members.contains_key("idempotency_key");
        let request = self.routed(O::METHOD, O::PATH, members)?;
        if has_key { self.call(request).await } else { once(request.timeout(LONGEST_CALL)).await }
    }
}

pub(super) fn members_of(request: &impl serde::Serialize) -> Result<Map<String, Value>> {
    let Value::Object(mut members) = serde_json::to_value(request).map_err(Error::internal)? else {
        return Err(Error::invalid("the request is no object"));
    };
    members.retain(|_, value| !value.is_null());
    Ok(members)
}

impl Client {
    /// An export, in a file that has no name.
    #[cfg(feature = "cli")]
    pub(crate) async fn export(
        &self,
        export: crate::ops::audit::export::ExportAssessment,
    ) -> Result<std::fs::File> {
        let request =
            self.routed(Method::Get, "/v1/assessments/{id}/export", members_of(&export)?)?;
        super::download(super::accepted(request.timeout(LONGEST_CALL)).await?).await
    }

    /// The members that `path` does not name go into the query, or into a JSON body.
    pub(super) fn routed(
        &self,
        method: Method,
        path: &str,
        mut members: Map<String, Value>,
    ) -> Result<RequestBuilder> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let mut segments = Vec::new();
        for part in path.split('/').skip(1) {
            let name = part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            let segment =
                name.and_then(|name| members.remove(name)).map_or(part.into(), |it| text(&it));
            // These would lead to another route.
            if matches!(&*segment, "" | "." | "..") {
                return Err(Error::new(
                    crate::ErrorCode::NotFound,
                    format!("nothing has the id `{segment}`"),
                ));
            }
            segments.push(segment);
        }
        let mut url = outbound::under(&self.server, segments.iter().map(String::as_str));
        let request = if method == Method::Get {
            for (name, value) in &members {
                for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                    url.query_pairs_mut().append_pair(name, &text(value));
                }
            }
            self.http.request(Verb::GET, url)
        } else {
            self.http.request(Verb::POST, url).body(Value::Object(members).to_string())
        };
        Ok(request.bearer_auth(&self.token))
    }
}
