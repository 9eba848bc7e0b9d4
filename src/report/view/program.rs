//! What each command role ran, and how it was confined.

use assize_kernel::{self as kernel, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Restriction, Timestamp, stored::program::program_digest, text::time::timestamp};

/// The program of a command role, and what its latest attempt ran.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Program {
    /// The role's id.
    pub role: String,
    /// Of its settings and its frozen files. `None` if it was planned before programs were frozen.
    pub digest: Option<String>,
    /// The file name of the command's first word.
    pub tool: String,
    /// `None` until its command has started.
    pub launch: Option<Launch>,
    /// Whether any of its attempts ran with its runner's rights.
    pub unconfined: bool,
    /// Each time that it was given another program, oldest first.
    pub updates: Vec<Update>,
}

/// What a runner found and enforced when it started a command.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Launch {
    /// The digest of the tool's file.
    pub executable: String,
    /// What the role's `version` printed.
    pub version: Option<String>,
    /// Empty if it ran unconfined.
    pub enforced: Vec<Restriction>,
}

/// A change of a role's program while its assessment ran.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Update {
    /// Who made it.
    pub actor: String,
    /// When.
    #[schemars(with = "String")]
    #[serde(serialize_with = "crate::text::time::write")]
    pub at: Timestamp,
    /// The digest of the program that it replaced.
    pub from: Option<String>,
}

impl Program {
    pub(crate) fn all(state: &State) -> Vec<Self> {
        let mut unconfined = vec![false; state.progress.len()];
        for attempt in &state.attempts {
            unconfined[attempt.role] |=
                attempt.launch.as_ref().is_some_and(|it| it.enforced.is_empty());
        }
        let digest = |role| program_digest(role).map(|digest| digest.to_string());
        let roles = state.plan.roles.iter().zip(&state.progress).enumerate();
        let programs = roles.filter_map(|(index, (role, progress))| {
            let updates = progress.replaced.iter().map(|replaced| Update {
                actor: replaced.actor.clone(),
                at: timestamp(replaced.at),
                from: digest(&replaced.role),
            });
            Some(Self {
                role: role.id.clone(),
                digest: digest(role),
                tool: role.argv()?.first()?.rsplit('/').next()?.into(),
                launch: Launch::of(progress.launch.as_deref()),
                unconfined: unconfined[index]
                    || progress.launch.iter().any(|it| it.enforced.is_empty()),
                updates: updates.collect(),
            })
        });
        programs.collect()
    }

    /// Its tool, its digest and its confinement, in one line.
    pub(crate) fn summary(&self) -> String {
        let mut parts = vec![self.tool.clone()];
        parts.extend(self.launch.iter().flat_map(|launch| launch.version.clone()));
        parts.push(
            self.digest.as_ref().map_or("not frozen".into(), |it| format!("program {it:.12}")),
        );
        if let Some(Launch { enforced, .. }) = &self.launch {
            let names: Vec<_> = enforced.iter().map(|restriction| restriction.name()).collect();
            parts.push(match &names[..] {
                [] => "unconfined".into(),
                names => format!("confined ({})", names.join(" ")),
            });
        }
        parts.extend(self.updates.iter().map(|update| format!("updated by {}", update.actor)));
        parts.join(", ")
    }
}

impl Launch {
    pub(super) fn of(launch: Option<&kernel::Launch>) -> Option<Self> {
        let launch = launch?;
        Some(Self {
            executable: launch.executable?.to_string(),
            version: launch.version.clone(),
            enforced: launch.enforced.clone(),
        })
    }
}
