//! The roles of a start: the configured ones and the named scanners, as far as they apply.

use std::collections::{BTreeMap, BTreeSet};

use assize_kernel::{Manifest, Obligation, Plan, Role};

use crate::{
    Config, Error, Result, Start,
    config::{ProgramFiles, check_words},
    confine::Secrets,
    presets,
    roles::units::unit_rows,
    text::glob_set,
};

const NO_MATCH: &str = "no file matches its `each`";
const ALL_LEFT_OUT: &str = "the targets or `exclude` leave out all of its files";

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
/// at the base of a change is a gap, or deleting a lockfile would switch its scanner off. So is one
/// whose own `each` matches nothing, or a mistyped glob would.
pub(crate) fn applicable(
    plan: &mut Plan,
    config: &Config,
    roles: &[Role],
    head: &Manifest,
    base: Option<&Manifest>,
) -> Result<Vec<Role>> {
    plan.exclude.clone_from(&config.exclude);
    let exclude = glob_set(&config.exclude)?;
    let mut kept = Vec::new();
    for role in roles {
        let mut role = role.clone();
        // A contract needs its validator, even if that will have nothing to do.
        let validates = config.contracts.iter().any(|it| it.validators.contains(&role.id));
        let idle = |role: &mut Role, files| {
            count_units(plan, role, files)?;
            let has_none = role.units.as_ref().is_some_and(|units| units.total == 0) && !validates;
            Ok::<_, Error>(match presets::idle(role, files, &exclude)? {
                None if has_none && matches_a_file(role, files)? => Some(ALL_LEFT_OUT.into()),
                None if has_none => Some(NO_MATCH.into()),
                why => why,
            })
        };
        let at_base = base.map(|base| idle(&mut role.clone(), base)).transpose()?;
        let Some(why) = idle(&mut role, head)? else {
            check_words(&role, head)?;
            kept.push(role);
            continue;
        };
        // The files that a change adds are not at its base.
        let needs_a_file = config.need_a_file.contains(&role.id) && !plan.is_base;
        let gap = if at_base == Some(None) {
            format!("it applied at the base, and no longer does: {why}")
        } else if needs_a_file && !matches_a_file(&role, head)? {
            let globs: Vec<_> = role.units.iter().flat_map(|units| &units.each).collect();
            format!(
                "{NO_MATCH}, {globs:?}; mend the glob (`*` stays within one folder, and `**` does \
                 not), or add `optional = true` if the subject may lack such files"
            )
        } else {
            plan.left_out.insert(role.id, why);
            continue;
        };
        plan.obligations.push(Obligation { gap: Some(gap), ..Obligation::new(&role.id, vec![]) });
    }
    let ids: BTreeSet<_> = kept.iter().map(|role| role.id.clone()).collect();
    let left_out: BTreeMap<_, _> =
        roles.iter().filter(|role| !ids.contains(&role.id)).map(|role| (&role.id, role)).collect();
    for role in &mut kept {
        // It still comes after what a role that is left out came after.
        let mut index = 0;
        while let Some(id) = role.after.get(index) {
            let earlier = left_out.get(id).into_iter().flat_map(|it| &it.after);
            let new: Vec<_> = earlier.filter(|id| !role.after.contains(id)).cloned().collect();
            role.after.extend(new);
            index += 1;
        }
        role.after.retain(|id| ids.contains(id));
    }
    Ok(kept)
}

/// Targets and `exclude` play no part, since the operator chose those.
fn matches_a_file(role: &Role, files: &Manifest) -> Result<bool> {
    let Some(units) = &role.units else { return Ok(true) };
    let each = glob_set(&units.each)?;
    Ok(files.rows().iter().any(|row| row.kind.is_regular() && each.is_match(&row.path)))
}

/// Says in a role how many units it has among these files.
pub(crate) fn count_units(plan: &Plan, role: &mut Role, files: &Manifest) -> Result<()> {
    if role.units.is_none() {
        return Ok(());
    }
    let kinds: Vec<_> = unit_rows(plan, role, files)?.map(|(_, row)| row.kind).collect();
    let regular = kinds.iter().filter(|kind| kind.is_regular()).count();
    // A scanner may follow a link, and only a whole copy has what that leads to.
    if regular < kinds.len() && presets::follows_links(role) {
        role.units = None;
    }
    if let Some(units) = &mut role.units {
        units.total = if units.each.is_empty() { 1 } else { regular as u32 };
    }
    Ok(())
}
