//! Compares an audit's totals with its list, which an option such as `--audit-level` may shorten.
//!
//! Totals may count paths rather than entries, so only zero against not zero is compared.

use assize_kernel::Severity;

use crate::{
    policy::scanners::{
        number_at,
        reading::{Reading, severity},
    },
    syntax::Node,
};

/// The severities whose total is not zero. `None` if the totals count something that has none.
fn counted(totals: &Node) -> Option<Vec<Severity>> {
    let mut severities = Vec::new();
    let mut sum = 0_u64;
    for total in totals.members()?.iter().filter(|total| &*total.key != "total") {
        let count: u64 = number_at(&total.node, &[])?;
        if count > 0 {
            severities.push(severity(&total.key)?);
            sum = sum.saturating_add(count);
        }
    }
    let all = totals.get("total").map_or(Some(0), |all| number_at(all, &[]))?;
    (all <= sum).then_some(severities)
}

fn would_block(reading: &Reading, severity: Severity) -> bool {
    reading.around.fail_on.is_none_or(|threshold| severity >= threshold)
}

/// What is counted below the mildest entry was left out. That is a gap, unless it cannot block.
pub(super) fn check_unlisted(reading: &mut Reading, totals: &Node) {
    const EMPTY: &str = "the report lists no vulnerability, but its totals are not zero";
    const SHORTENED: &str = "the totals count a lower severity than any entry has";

    let mildest = reading.entries.iter().map(|entry| entry.severity).min();
    let Some(counted) = counted(totals) else {
        if mildest.is_none() {
            reading.gap(totals, EMPTY);
        }
        return;
    };
    let unlisted = counted.into_iter().filter(|&it| mildest.is_none_or(|mildest| it < mildest));
    match unlisted.max() {
        Some(worst) if would_block(reading, worst) => {
            reading.gap(totals, if mildest.is_none() { EMPTY } else { SHORTENED });
        }
        Some(worst) => {
            let note = format!("it leaves out vulnerabilities up to {worst}, below `fail_on`");
            reading.notes.push(note);
            reading.lists_above = Some(worst);
        }
        None => {}
    }
}

/// For a tool that lists all that it counts, from some severity up.
pub(super) fn check_worst(reading: &mut Reading, totals: &Node) {
    let Some(worst) = reading.entries.iter().map(|entry| entry.severity).max() else { return };
    let all = totals.members().unwrap_or_default().iter();
    let counted = all.filter(|total| number_at::<u64>(&total.node, &[]) > Some(0));
    if let Some(total) = counted.max_by_key(|total| severity(&total.key))
        && severity(&total.key) > Some(worst)
    {
        reading.gap(&total.node, "the totals count a higher severity than any entry has");
    }
}
