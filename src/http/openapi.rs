//! The OpenAPI document, made from the JSON Schemas of the operations. The crates that would do this
//! take each of path, headers and body from a type of its own, and an operation has one for all.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{Error, Permission, text::schema};

pub(super) const JSON: &str = "application/json";

/// The members of a request that travel as headers.
const HEADERS: [(&str, &str); 3] = [
    ("idempotency_key", "Idempotency-Key"),
    ("assize_fence", "Assize-Fence"),
    ("last_event_id", "Last-Event-ID"),
];

/// What a route takes and gives.
pub(super) struct Endpoint {
    pub(super) path: &'static str,
    pub(super) headers: Vec<(&'static str, &'static str)>,
    name: String,
    input: Value,
    /// The type of the body that is posted to it. If that is JSON, it holds the members that would be in the query.
    body: Option<&'static str>,
    needs: Option<Permission>,
    media: &'static str,
    output: Option<fn(&mut SchemaGenerator) -> Schema>,
    enveloped: bool,
}

impl Endpoint {
    pub(super) fn get<T: JsonSchema>(path: &'static str) -> Self {
        let input = schema::input::<T>();
        let headers = HEADERS
            .into_iter()
            .filter(|(name, _)| input["properties"].get(name).is_some())
            .collect();
        let name = T::schema_name().into();
        Self {
            path,
            headers,
            name,
            input,
            body: None,
            needs: None,
            media: JSON,
            output: None,
            enveloped: false,
        }
    }

    pub(super) fn post<T: JsonSchema>(path: &'static str, body: &'static str) -> Self {
        Self { body: Some(body), ..Self::get::<T>(path) }
    }

    pub(super) fn needs(self, permission: Permission) -> Self {
        Self { needs: Some(permission), ..self }
    }

    pub(super) fn gives(self, media: &'static str) -> Self {
        Self { media, ..self }
    }

    pub(super) fn answers<T: JsonSchema>(self) -> Self {
        Self { enveloped: true, ..self.answers_bare::<T>() }
    }

    pub(super) fn answers_bare<T: JsonSchema>(self) -> Self {
        Self { output: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn operation(&self, generator: &mut SchemaGenerator) -> Value {
        let mut input = self.input.clone();
        let summary = schema::take_description(&mut input);
        let mut operation = json!({"operationId": self.name, "summary": summary});
        operation["parameters"] = self.take_parameters(&mut input, self.path).into();
        if let Some(media) = self.body {
            let schema = if media == JSON { input } else { json!({"type": "string"}) };
            operation["requestBody"] = json!({"content": {media: {"schema": schema}}});
        }
        match self.needs {
            Some(needs) => operation["description"] = format!("Needs `{needs}`.").into(),
            None => operation["security"] = json!([]),
        }
        let content = match self.output.map(|output| output(generator)) {
            Some(value) if self.enveloped => json!({"schema": envelope(true, "value", value)}),
            Some(value) => json!({"schema": value}),
            None => json!({}),
        };
        let kind =
            if self.path.starts_with(super::trust::PREFIX) { "RefusedBare" } else { "Refused" };
        let refused = json!({"$ref": format!("#/components/responses/{kind}")});
        operation["responses"] = json!({
            "200": {"description": "Done", "content": {self.media: content}},
            "4XX": refused,
            "5XX": refused,
        });
        if self.media == "text/event-stream" {
            operation["responses"]["204"] =
                json!({"description": "It has ended, and nothing is new"});
        }
        operation
    }

    /// Leaves in `input` only the members of a JSON body.
    fn take_parameters(&self, input: &mut Value, path: &str) -> Vec<Value> {
        let mut required = input["required"].as_array().cloned().unwrap_or_default();
        let mut parameters = Vec::new();
        let mut body = Map::new();
        for (member, mut schema) in input["properties"].as_object().cloned().unwrap_or_default() {
            let (place, name) = match self.headers.iter().find(|(name, _)| *name == member) {
                Some((_, header)) => ("header", *header),
                None if path.contains(&format!("{{{member}}}")) => ("path", &*member),
                None if self.body != Some(JSON) => ("query", &*member),
                None => {
                    body.insert(member, schema);
                    continue;
                }
            };
            let needed = required.extract_if(.., |name| *name == member).count() > 0;
            // A parameter can be absent, but never null.
            if schema["type"].is_array() {
                schema["type"] = schema["type"][0].take();
            }
            if let Some(Value::Array(names)) = schema.get_mut("enum") {
                names.retain(|name| !name.is_null());
            }
            let description = schema::take_description(&mut schema);
            parameters.push(json!({
                "name": name, "in": place, "required": needed, "description": description, "schema": schema,
            }));
        }
        input["properties"] = body.into();
        input["required"] = required.into();
        parameters
    }
}

fn envelope(ok: bool, name: &str, content: Schema) -> Value {
    json!({"type": "object", "required": ["ok", name], "properties": {"ok": {"const": ok}, name: content}})
}

pub(super) fn document(endpoints: &[Endpoint]) -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for endpoint in endpoints {
        let method = if endpoint.body.is_some() { "post" } else { "get" };
        paths[endpoint.path][method] = endpoint.operation(&mut generator);
    }
    let refused = envelope(false, "error", generator.subschema_for::<Error>());
    let texts = json!({"error": {"type": "string"}, "code": {"type": "string"}});
    let bare = json!({"type": "object", "required": ["error", "code"], "properties": texts});
    let refusal = |schema| json!({"description": "Refused, or failed", "content": {JSON: {"schema": schema}}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Assize", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Refused": refusal(refused), "RefusedBare": refusal(bare)},
            "schemas": generator.take_definitions(true),
        },
    })
}
