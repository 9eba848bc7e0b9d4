//! Where in its lines a result lies, and the code flow that leads to it.

use super::run::Location;
use crate::{
    policy::scanners::{
        at,
        details::{Extent, Step},
        items_at, number_at,
        reading::message,
        text_at,
    },
    syntax::Node,
};

/// Steps of one flow. A longer one loses its middle, since its ends are its source and its sink.
const STEPS: usize = 50;
/// Steps of all the flows of a report.
pub(super) const STEPS_IN_REPORT: usize = 200_000;

/// Of a physical location. An end before the start is dropped.
pub(super) fn extent(place: &Node) -> Extent {
    let line = position(place, "startLine");
    let column = position(place, "startColumn");
    let end_line = position(place, "endLine");
    let end_column = position(place, "endColumn");
    let end = (end_line.or(line), end_column.or(column));
    if end < (line, column) {
        return Extent { column, ..Extent::default() };
    }
    Extent { column, end_line, end_column }
}

pub(super) fn position(place: &Node, key: &str) -> Option<u32> {
    number_at(place, &["region", key]).filter(|number| *number > 0)
}

/// The `location` of each step of a result's flows, the first flow's first.
pub(super) fn threads(result: &Node) -> impl Iterator<Item = Vec<&Node>> {
    let flows = items_at(result, &["codeFlows"]).iter();
    flows.flat_map(|flow| items_at(flow, &["threadFlows"])).map(|thread| {
        items_at(thread, &["locations"]).iter().filter_map(|step| step.get("location")).collect()
    })
}

/// A result's first flow, if the report still has `room` for its steps.
pub(super) fn first_flow(result: &Node, room: &mut usize) -> Vec<Step<Location>> {
    let mut locations = threads(result).next().unwrap_or_default();
    if locations.len() > STEPS {
        locations.drain(STEPS / 2..locations.len() - STEPS / 2);
    }
    let Some(left) = room.checked_sub(locations.len()) else { return Vec::new() };
    *room = left;
    locations.into_iter().filter_map(step).collect()
}

fn step(location: &Node) -> Option<Step<Location>> {
    let place = at(location, &["physicalLocation"])?;
    Some(Step {
        file: Location::new(place.get("artifactLocation")?),
        line: position(place, "startLine"),
        column: position(place, "startColumn"),
        message: text_at(location, &["message", "text"]).map(message),
    })
}
