//! Which scanners are run on a few files at a time, and have their results reused.

use assize_kernel::{Role, Units};

use super::{Preset, named, pattern};
use crate::Result;

/// Of a role with `each`.
pub(crate) const USUAL_REUSE_MS: u64 = 30 * 24 * 60 * 60 * 1000;

fn data_of(role: &Role) -> Option<&'static Preset> {
    named(&role.preset.as_ref()?.name).ok()
}

/// How a preset's work is cut, if it can be.
pub(crate) fn usual_units(role: &Role) -> Option<Units> {
    let cut = data_of(role)?.units.as_ref()?;
    let reuse_ms = Some(USUAL_REUSE_MS);
    Some(Units { each: cut.each.clone(), batch: cut.batch, reuse_ms, ..Units::default() })
}

pub(crate) fn follows_links(role: &Role) -> bool {
    data_of(role).and_then(|data| data.units.as_ref()).is_some_and(|cut| cut.follows_links)
}

/// Whether a preset can see nothing that a unit's key leaves out.
pub(crate) fn depends_on_its_files_alone(role: &Role) -> bool {
    let Some((program, data)) = role.program.as_ref().zip(data_of(role)) else { return false };
    let mut words = role.argv().unwrap_or_default().iter().flat_map(|word| word.split(['=', ',']));
    program.offline
        && program.write.is_empty()
        && (&program.read, &program.env) == (&data.read, &data.env)
        && !role.preset.as_ref().is_some_and(|preset| preset.trusts_subject)
        && !words.any(|word| {
            word.starts_with(['/', '~']) || word.get(2..3) == Some("/") && word.starts_with('-')
        })
}

/// Gives a preset its usual units if its findings allow that, and else has it run whole. An `each`
/// of the operator's own stands. `frozen` has the operator's rules.
pub(crate) fn cut_if_sound<'a>(
    role: &mut Role,
    frozen: impl Iterator<Item = &'a Vec<u8>>,
) -> Result<()> {
    let Some(usual) = usual_units(role) else { return Ok(()) };
    match (reads_one_file_at_a_time(role, frozen)?, &mut role.units) {
        (true, None) => role.units = Some(usual),
        (false, Some(units)) if units.each == usual.each => {
            *units = Units { batch: 1, reuse_ms: units.reuse_ms, ..Units::default() };
        }
        _ => {}
    }
    Ok(())
}

fn reads_one_file_at_a_time<'a>(
    role: &Role,
    mut frozen: impl Iterator<Item = &'a Vec<u8>>,
) -> Result<bool> {
    let Some(cut) = data_of(role).and_then(|data| data.units.as_ref()) else { return Ok(false) };
    let unless = cut.unless.as_deref().map(pattern).transpose()?;
    let crosses = |text: &[u8]| unless.as_ref().is_some_and(|it| it.is_match(text));
    let mut words = role.argv().unwrap_or_default().iter();
    Ok(depends_on_its_files_alone(role)
        && !words.any(|word| crosses(word.as_bytes()))
        && !frozen.any(|text| crosses(text)))
}
