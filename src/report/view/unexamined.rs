//! The content that no check looked at, of which a verdict therefore says nothing.

use std::collections::BTreeSet;

use assize_analysis::content::{self, DEPENDENCIES, NPM_DEPENDENCIES, SECRETS, WORKFLOWS};
use assize_kernel::{Progress, Report, ReportKind, Role, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::presets::{self, Preset};

/// A kind of content that the subject has, and that no check is known to examine.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Unexamined {
    /// A language of source code, `secrets`, `dependencies`, `infrastructure` or `workflows`.
    pub kind: String,
    /// How many files may hold it.
    pub files: u64,
    /// The presets that would examine it, and that are not in use already.
    pub presets: Vec<String>,
}

pub(super) fn unexamined(state: &State) -> Vec<Unexamined> {
    let roles = state.plan.roles.iter().zip(&state.progress);
    let examined: BTreeSet<_> = roles
        .filter(|(_, progress)| !progress.skipped)
        .flat_map(|(role, progress)| examined_by(state, role, progress))
        .collect();
    let files_of = |kind: &str| state.plan.content.get(kind).copied().unwrap_or_default();
    let mut all = Vec::new();
    for kind in content::kinds().filter(|kind| !examined.contains(kind)) {
        let mut files = files_of(kind);
        if kind == DEPENDENCIES && examined.contains(NPM_DEPENDENCIES) {
            files = files.saturating_sub(files_of(NPM_DEPENDENCIES));
        }
        let fits = |preset: &&Preset| {
            preset.examines.iter().any(|it| it == kind) && !is_in_use(state, preset)
        };
        let presets = presets::all().iter().filter(fits).map(|preset| preset.name.clone());
        if files > 0 {
            all.push(Unexamined { kind: kind.into(), files, presets: presets.collect() });
        }
    }
    all
}

/// Whether a role has the preset, or a report was read that its scanner made with unknown rules.
fn is_in_use(state: &State, preset: &Preset) -> bool {
    let mut used = state.plan.roles.iter().flat_map(|role| &role.preset);
    let read = state.progress.iter().flat_map(|progress| &progress.contribution);
    let mut tools = read.flat_map(|read| &read.tools);
    used.any(|used| used.name == preset.name)
        || state.plan.left_out.contains_key(&preset.name)
        || (preset.depends_on_rules() && tools.any(|tool| preset.is_tool(tool)))
}

/// A preset is credited through the role that reads its report, since only that finds anything.
fn examined_by<'a>(state: &'a State, role: &'a Role, progress: &Progress) -> Vec<&'a str> {
    if role.model().is_some() {
        return content::kinds().filter(|kind| content::is_language(kind)).collect();
    }
    let Some(builtin) = role.builtin() else { return vec![] };
    let Some(policy) = assize_analysis::policy(&builtin.policy) else { return vec![] };
    let preset = match &builtin.report {
        None if policy.folder_at_top().is_some() => return vec![WORKFLOWS],
        None | Some(Report::Own(_) | Report::InSubject(_)) => return vec![],
        Some(Report::Given(_)) => None,
        Some(Report::FromRole(id)) => {
            state.role_index(id).and_then(|index| state.plan.roles[index].preset.as_ref())
        }
    };
    match (policy.format().map(|format| format.kind), preset) {
        (Some(ReportKind::NpmAudit), _) => vec![NPM_DEPENDENCIES],
        (Some(ReportKind::Gitleaks), _) => vec![SECRETS],
        (_, Some(preset)) => preset.examines.iter().map(String::as_str).collect(),
        (_, None) => {
            let tools = progress.contribution.iter().flat_map(|read| &read.tools);
            tools.flat_map(|tool| presets::examined_by_tool(tool)).collect()
        }
    }
}
