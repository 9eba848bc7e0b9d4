//! The keys of a role that cut its work into units, and say for how long a result is reused.

use assize_kernel::{ReportKind, Role, Units, is_name};

use super::{file, source::Source};
use crate::{Result, presets};

const MOST_IN_BATCH: u32 = 100_000;

/// `None` if the table has none of them. The plan counts the units.
pub(super) fn units(source: &Source, table: &file::Role, role: &Role) -> Result<Option<Units>> {
    if let Some(optional) = table.optional.as_ref().filter(|_| !table.has_globs()) {
        return Err(source.error(optional, "`optional` needs `each`"));
    }
    let version = table.version.as_ref().filter(|_| !role.is_local());
    let is_cut = table.each.is_some() || table.batch.is_some() || !table.context.is_empty();
    if !is_cut && table.reuse.is_none() && version.is_none() {
        return Ok(None);
    }
    let mut units = presets::usual_units(role).unwrap_or(Units { batch: 1, ..Units::default() });
    if let Some(each) = &table.each {
        units.each = globs(source, each)?;
        units.reuse_ms = (!each.is_empty()).then_some(presets::USUAL_REUSE_MS);
        if let Some(first) = each.first().filter(|_| role.prints == Some(ReportKind::NpmAudit)) {
            return Err(
                source.error(first, "an npm audit is of a whole project, so it takes no `each`")
            );
        }
    }
    // A scanner that goes online may have other rules or advisories tomorrow.
    if role.preset.is_some() && !presets::depends_on_its_files_alone(role) {
        units.reuse_ms = None;
    }
    units.context = globs(source, &table.context)?;
    if let Some(first) = table.context.first().filter(|_| units.each.is_empty()) {
        return Err(source.error(first, "`context` needs `each`"));
    }
    if let Some(batch) = &table.batch {
        units.batch = *batch.get_ref();
        if units.each.is_empty() || !(1..=MOST_IN_BATCH).contains(&units.batch) {
            return Err(source
                .error(batch, format!("`batch` needs `each`, and is from 1 to {MOST_IN_BATCH}")));
        }
    }
    if let Some(reuse) = &table.reuse {
        units.reuse_ms = reuse_ms(source, reuse)?;
    }
    if let Some(version) = version {
        let text = version.get_ref().as_str().filter(|text| is_name(text));
        units.version =
            Some(text.ok_or_else(|| source.error(version, "expected one short line"))?.into());
    }
    Ok(Some(units))
}

pub(super) fn reuse_ms(source: &Source, reuse: &file::Text) -> Result<Option<u64>> {
    let millis = || source.millis(reuse).map_err(|error| error.with_hint("or `never`"));
    (reuse.get_ref() != "never").then(millis).transpose()
}

fn globs(source: &Source, patterns: &[file::Text]) -> Result<Vec<String>> {
    let glob = |pattern: &file::Text| {
        let text = pattern.get_ref();
        if text.is_empty()
            || text.starts_with(['/', '~'])
            || text.starts_with("./")
            || text.ends_with('/')
        {
            return Err(source
                .error(pattern, "expected a glob of the subject's files, such as `src/**/*.py`"));
        }
        if text.starts_with('!') {
            let error = source.error(pattern, "a glob cannot be negated");
            return Err(error.with_hint("`exclude` keeps files out of `each`"));
        }
        assize_kernel::glob(text).map(|_| text.clone()).map_err(|why| source.error(pattern, why))
    };
    patterns.iter().map(glob).collect()
}
