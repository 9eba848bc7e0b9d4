//! The start that an agent is offered.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::{
    Assessment, Error, Permission, Result,
    ops::{Caller, Operation, assessments::start::StartAssessment},
};

/// A start with no baseline, since that lets findings through, which is a person's decision.
#[derive(Serialize, Deserialize)]
pub(super) struct StartForAgent(StartAssessment);

impl JsonSchema for StartForAgent {
    fn schema_name() -> Cow<'static, str> {
        StartAssessment::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = StartAssessment::json_schema(generator);
        if let Some(members) = schema.get_mut("properties").and_then(|it| it.as_object_mut()) {
            members.remove("baseline");
        }
        schema
    }
}

impl Operation for StartForAgent {
    const NEEDS: Permission = StartAssessment::NEEDS;
    type Answer = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        if self.0.baseline.is_some() {
            return Err(Error::invalid("a baseline is a risk decision, so no tool takes one"));
        }
        self.0.run(caller).await
    }
}
