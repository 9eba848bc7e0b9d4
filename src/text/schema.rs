//! JSON Schemas of requests and results, and reading a value that should fit one.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// What a reader of `T` takes, with no reference to follow.
pub(crate) fn input<T: JsonSchema>() -> Value {
    whole::<T>(SchemaSettings::draft2020_12())
}

/// What a writer of `T` gives, with no reference to follow.
pub(crate) fn output<T: JsonSchema>() -> Value {
    whole::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn whole<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

pub(crate) fn take_description(schema: &mut Value) -> String {
    let text = schema.as_object_mut().and_then(|members| members.remove("description"));
    text.as_ref().and_then(Value::as_str).unwrap_or_default().replace('\n', " ")
}

/// An error names the member that does not fit.
pub(crate) fn read<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(Error::invalid)
}
