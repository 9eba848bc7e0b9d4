//! The roles of a start: the configured ones and the named scanners, as far as they apply.

use assize_kernel::{Manifest, Obligation, Plan, Role};
use globset::GlobSet;

use crate::{
    Error, Result, Start,
    config::{ProgramFiles, check_words},
    confine::Secrets,
    presets,
};

impl Start {
    /// The configured roles, and one for each named scanner that none of them uses.
    /// It gives the files of their programs too, and blocks.
    pub(super) fn roles(&self, secrets: &Secrets) -> Result<(Vec<Role>, ProgramFiles)> {
        let mut roles = self.config.roles.clone();
        for name in &self.scanners {
            let preset = presets::named(name)?;
            if roles.iter().flat_map(|role| &role.preset).any(|used| used.name == *name) {
                continue;
            }
            if roles.iter().any(|role| role.id == *name) {
                let why = format!("the role `{name}` has the scanner's name, and does not use it");
                return Err(Error::invalid(why).with_hint("give that role another `id`"));
            }
            roles.push(preset.role(name, &[], false));
        }
        let files = self.config.freeze(&mut roles, secrets)?;
        Ok((roles, files))
    }
}

/// Gives the roles that have work in `head`, and notes the others in the plan. One that had work
/// at the base of a change is a gap, or deleting a lockfile would switch its scanner off.
pub(crate) fn applicable(
    plan: &mut Plan,
    roles: &[Role],
    head: &Manifest,
    base: Option<&Manifest>,
    exclude: &GlobSet,
) -> Result<Vec<Role>> {
    let mut kept = Vec::new();
    for role in roles {
        let Some(why) = presets::idle(role, head, exclude)? else {
            check_words(role, head)?;
            kept.push(role.clone());
            continue;
        };
        if let Some(base) = base
            && presets::idle(role, base, exclude)?.is_none()
        {
            let gap = Some(format!("it applied at the base, and no longer does: {why}"));
            plan.obligations.push(Obligation { gap, ..Obligation::new(&role.id, vec![]) });
        } else {
            plan.left_out.insert(role.id.clone(), why);
        }
    }
    let ids: Vec<_> = kept.iter().map(|role| role.id.clone()).collect();
    for role in &mut kept {
        role.after.retain(|id| ids.contains(id));
    }
    Ok(kept)
}
