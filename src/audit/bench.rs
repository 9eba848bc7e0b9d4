//! A throwaway store with the subject's files and the auditor's programs, in which work is run again.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use assize_analysis::{Format, Keep, POLICIES, Source, Tree};
use assize_kernel::{Digest, FileRow, Manifest, Report, ReportKind, Role, Subject, limits};

use super::{Files, Original};
use crate::{
    Assize, Error, ErrorCode, Result,
    config::ProgramFiles,
    handle::BlobSink,
    system::{Scratch, names_of},
    text::{display_path, glob_set},
};

pub(super) struct Bench {
    pub(super) store: Assize,
    /// As in the plan, but for its kept files, which are the ones that this store has.
    pub(super) subject: Subject,
    /// A file that the commands should see, and that the audited store does not have.
    pub(super) lacking: Option<String>,
    /// What a start would store of each of the subject's own reports, by its path. The plan's
    /// word for it is not believed, since it could name any other file.
    pub(super) reports: Reports,
    pub(super) scratch: Scratch,
}

type Reports = BTreeMap<String, OwnReport>;

pub(super) struct OwnReport {
    pub(super) digest: Digest,
    /// Then what is stored of it depends on where the subject lay.
    pub(super) has_absolute_paths: bool,
}

impl OwnReport {
    fn new(sink: &BlobSink, format: &Format, raw: Vec<u8>, folders: &[PathBuf]) -> Result<Self> {
        let stored = format.scrubbed(raw, folders);
        let text = String::from_utf8_lossy(&stored);
        let has_absolute_paths = text.contains("\"/") || text.contains("\"file:");
        Ok(Self { digest: sink.add(stored)?, has_absolute_paths })
    }
}

impl Bench {
    /// `commands` are the roles that may be run. `None` if the files were pruned or never imported.
    pub(super) async fn new(
        files: Files,
        original: Arc<Original>,
        commands: &[Role],
        programs: ProgramFiles,
    ) -> Result<Option<Self>> {
        let scratch = Scratch::new()?;
        let store = Assize::open(scratch.path().join("store")).await?;
        let wanted = Wanted::new(&original, commands)?;
        let filled = store.blocking(move |store| {
            let sink = BlobSink::new(store);
            let (kept, reports) = match &files {
                Files::Folder { subject, store } => {
                    freeze(&sink, subject, store, &original, &wanted)?
                }
                Files::Store(audited) => match copy(&sink, audited, &original)? {
                    Some(kept) => (kept, derive_reports(&sink, audited, &original)?),
                    None => return Ok(None),
                },
            };
            let is_lacking = |row: &&FileRow| {
                matches!(wanted.keep(&row.path), Keep::Always)
                    && row.kind.is_regular()
                    && kept.get(&row.path).is_none()
            };
            let lacking = original.manifest.rows().iter().find(is_lacking);
            sink.add(original.manifest.encode())?;
            original.diff.iter().try_for_each(|diff| sink.add(diff.encode()).map(drop))?;
            programs.into_values().try_for_each(|bytes| sink.add(bytes).map(drop))?;
            let subject = original.assessment.state.plan.subject.clone();
            let subject = Subject { kept: sink.add(kept.encode())?, ..subject };
            let lacking = lacking.map(|row| display_path(&row.path));
            sink.finish().map(|()| Some((subject, lacking, reports)))
        });
        let Some((subject, lacking, reports)) = filled.await? else { return Ok(None) };
        Ok(Some(Self { store, subject, lacking, reports, scratch }))
    }
}

/// Which files are needed. The plan's own list is not believed, since it could leave a flaw out.
struct Wanted {
    /// For each command, whether it is a preset, whose copy lacks what is excluded.
    presets: Vec<bool>,
    exclude: globset::GlobSet,
    /// The subject's own reports, which may name any file.
    reports: Vec<(ReportKind, FileRow)>,
}

impl Wanted {
    fn new(original: &Original, commands: &[Role]) -> Result<Self> {
        let plan = &original.assessment.state.plan;
        let commands = commands.iter().filter(|role| role.argv().is_some());
        let presets = commands.map(|role| role.preset.is_some()).collect();
        Ok(Self { presets, exclude: glob_set(&plan.exclude)?, reports: own_reports(original) })
    }

    fn keep(&self, path: &str) -> Keep {
        let is_seen = |is_preset: &bool| !is_preset || !self.exclude.is_match(path);
        // A start stores such a report only without its secrets.
        let quotes_secrets = |(kind, row): &(ReportKind, FileRow)| {
            let format = Format::of(*kind).filter(|_| *kind == ReportKind::Gitleaks);
            row.path == path && format.is_some_and(|format| format.is_own_report(path))
        };
        if self.reports.iter().any(quotes_secrets) {
            Keep::No
        } else if self.presets.iter().any(is_seen) {
            Keep::Always
        } else if !self.reports.is_empty() || POLICIES.iter().any(|policy| policy.reads(path)) {
            Keep::IfWithin(limits::POLICY_INPUT)
        } else {
            Keep::No
        }
    }
}

/// Each with the row of its stored copy.
fn own_reports(original: &Original) -> Vec<(ReportKind, FileRow)> {
    let builtins = original.assessment.state.plan.roles.iter().filter_map(Role::builtin);
    let finders = builtins.filter(|builtin| builtin.validates.is_none());
    let own = finders.filter_map(|finder| match finder.report.as_ref()? {
        Report::Own(row) | Report::InSubject(row) => {
            Some((assize_analysis::policy(&finder.policy)?.format()?.kind, row.clone()))
        }
        Report::Given(_) | Report::FromRole(_) => None,
    });
    own.collect()
}

fn freeze(
    sink: &BlobSink,
    folder: &Path,
    store: &Path,
    original: &Original,
    wanted: &Wanted,
) -> Result<(Manifest, Reports)> {
    let assessed = &original.manifest;
    let tree = Tree::open(folder, &Source::Workspace, store)?;
    let keep = |path: &str| if assessed.get(path).is_some() { wanted.keep(path) } else { Keep::No };
    let frozen = sink.freeze(&tree, &keep)?;
    if assessed.rows().iter().any(|row| frozen.manifest.get(&row.path) != Some(row)) {
        let why = format!("{} changed while it was verified", folder.display());
        return Err(Error::new(ErrorCode::Conflict, why));
    }
    let reports = Mutex::new(Reports::new());
    for (kind, stored) in &wanted.reports {
        let Some((format, row)) = Format::of(*kind).zip(assessed.get(&stored.path)) else {
            continue;
        };
        tree.reread(&Manifest::new(vec![row.clone()]), &|_, bytes| {
            let report = OwnReport::new(sink, format, bytes, &names_of(folder))?;
            reports.lock().unwrap_or_else(PoisonError::into_inner).insert(row.path.clone(), report);
            Ok(())
        })?;
    }
    Ok((frozen.kept, reports.into_inner().unwrap_or_else(PoisonError::into_inner)))
}

/// The subject's own reports, as far as a store has them as they were.
fn derive_reports(sink: &BlobSink, from: &Assize, original: &Original) -> Result<Reports> {
    let mut reports = Reports::new();
    for (kind, stored) in own_reports(original) {
        if let Some((format, row)) = Format::of(kind).zip(original.manifest.get(&stored.path))
            && let Ok(raw) = from.blob(&row.digest)
        {
            reports.insert(stored.path, OwnReport::new(sink, format, raw, &[])?);
        }
    }
    Ok(reports)
}

fn copy(sink: &BlobSink, from: &Assize, original: &Original) -> Result<Option<Manifest>> {
    let subject = &original.assessment.state.plan.subject;
    let manifest = |digest: &Digest| from.store().read(|reader| reader.manifest(digest));
    let kept = manifest(&subject.kept)?;
    let mut digests: Vec<_> =
        kept.rows().iter().map(|row| row.digest).chain(subject.outlines).collect();
    if !from.store().read(|reader| reader.missing_blobs(&digests))?.is_empty() {
        return Ok(None);
    }
    if let Some(outlines) = &subject.outlines {
        digests.extend(manifest(outlines)?.rows().iter().map(|row| row.digest));
    }
    for digest in &digests {
        sink.add(from.store().read(|reader| reader.blob(digest))?)?;
    }
    Ok(Some(kept))
}
