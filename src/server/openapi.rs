//! The OpenAPI document, made from the table of routes and the types that they read and write.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    incoming::HEADERS,
    route::{Handler, Route},
};
use crate::{Error, schema};

const JSON: &str = "application/json";

type Output = fn(&mut SchemaGenerator) -> Schema;

/// What a route takes and gives.
pub(super) struct Doc {
    name: String,
    input: Value,
    pub(super) headers: Vec<(&'static str, &'static str)>,
    /// The type of its body. If it is JSON, it holds the members that would be in the query.
    body: Option<&'static str>,
    media: &'static str,
    output: Option<Output>,
    pub(super) enveloped: bool,
}

impl Doc {
    pub(super) fn new<T: JsonSchema>() -> Self {
        let input = schema::input::<T>();
        let headers =
            HEADERS.into_iter().filter(|(name, _)| input["properties"].get(name).is_some());
        let (name, headers) = (T::schema_name().into(), headers.collect());
        Self { name, input, headers, body: None, media: JSON, output: None, enveloped: false }
    }

    pub(super) fn in_json(self) -> Self {
        self.takes(JSON)
    }

    pub(super) fn takes(self, media: &'static str) -> Self {
        Self { body: Some(media), ..self }
    }

    pub(super) fn gives(self, media: &'static str) -> Self {
        Self { media, ..self }
    }

    pub(super) fn answers<T: JsonSchema>(self) -> Self {
        Self { output: Some(SchemaGenerator::subschema_for::<T>), enveloped: true, ..self }
    }

    fn operation(&self, route: &Route, generator: &mut SchemaGenerator) -> Value {
        let mut input = self.input.clone();
        let summary = schema::take_description(&mut input);
        let mut operation = json!({"operationId": self.name, "summary": summary});
        operation["parameters"] = self.take_parameters(&mut input, route.path).into();
        if let Some(media) = self.body {
            let schema = if media == JSON { input } else { json!({"type": "string"}) };
            operation["requestBody"] = json!({"content": {media: {"schema": schema}}});
        }
        match route.handler {
            Handler::Needs(needs, _) => {
                operation["description"] = format!("Needs `{needs}`.").into()
            }
            Handler::Open(_) => operation["security"] = json!([]),
        }
        let content = match self.output.map(|output| output(generator)) {
            Some(value) if self.enveloped => json!({"schema": envelope(true, "value", value)}),
            Some(value) => json!({"schema": value}),
            None => json!({}),
        };
        operation["responses"] = json!({
            "200": {"description": "Done", "content": {self.media: content}},
            "4XX": {"$ref": "#/components/responses/Refused"},
            "5XX": {"$ref": "#/components/responses/Refused"},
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
        let (mut parameters, mut body) = (Vec::new(), Map::new());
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
        (input["properties"], input["required"]) = (body.into(), required.into());
        parameters
    }
}

fn envelope(ok: bool, name: &str, content: Schema) -> Value {
    json!({"type": "object", "required": ["ok", name], "properties": {"ok": {"const": ok}, name: content}})
}

pub(super) fn document(routes: &[Route]) -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for route in routes {
        if let Some(doc) = &route.doc {
            paths[route.path][route.method.as_str().to_lowercase()] =
                doc.operation(route, &mut generator);
        }
    }
    let refused = envelope(false, "error", generator.subschema_for::<Error>());
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Assize", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Refused": {"description": "Refused, or failed", "content": {JSON: {"schema": refused}}}},
            "schemas": generator.take_definitions(true),
        },
    })
}
