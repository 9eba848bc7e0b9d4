//! The findings of two assessments, compared.

use std::collections::BTreeSet;

use assize_kernel::Time;
use assize_recovery::Assessment;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Finding, findings};
use crate::{
    FindingState, Result,
    stored::fates::{Absence, Fates},
};

/// What became of the findings between two assessments. Disproved ones count as absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The older assessment.
    pub old_id: String,
    /// The newer assessment.
    pub new_id: String,
    /// Only in the newer one, or worse there.
    pub new: Vec<Finding>,
    /// In both, as the newer one has them.
    pub unchanged: Vec<Finding>,
    /// Only in the older one, though the newer one looked for them.
    pub fixed: Vec<Finding>,
    /// Only in the older one, and the newer one could have missed them.
    pub unchecked: Vec<Finding>,
}

impl Diff {
    pub(crate) fn new(
        reader: &Reader,
        old: &Assessment,
        new: &Assessment,
        now: Time,
    ) -> Result<Self> {
        let fates = Fates::new(reader, &old.state, &new.state)?;
        let mut diff = Self { old_id: old.id.clone(), new_id: new.id.clone(), ..Self::default() };
        let known: BTreeSet<_> = fates.continued.iter().map(|(_, new)| new).collect();
        for (finding, view) in new.state.findings().zip(findings(reader, new, now)?) {
            if known.contains(&finding.id) {
                diff.unchanged.push(view);
            } else if finding.state() != FindingState::Rejected {
                diff.new.push(view);
            }
        }
        for (finding, view) in old.state.findings().zip(findings(reader, old, now)?) {
            match fates.gone.get(&finding.id) {
                Some(Absence::Fixed) => diff.fixed.push(view),
                Some(Absence::Unchecked) => diff.unchecked.push(view),
                None => {}
            }
        }
        Ok(diff)
    }
}
