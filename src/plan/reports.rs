//! Freezing reports: those that come with a request, and the subject's own.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use assize_analysis::{Format, Frozen, Outline, Surroundings, Tree, View};
use assize_kernel::{
    Digest, FileKind, FileRow, Manifest, Report, ReportKind, Role, limits, path_text,
};
use globset::GlobSet;

use super::baseline::Earlier;
use crate::{
    Error, ErrorCode, Result, Start,
    handle::BlobSink,
    roles::builtin::selection::{Selection, Supplied},
    stored::outlines::can_outline,
    system::names_of,
};

/// Each has two roles, and so two attempts, of its own.
const MOST_OWN_REPORTS: usize = 100;

/// Stores a report without its secrets. `folders` are where the subject was when it was scanned.
fn store_report(
    sink: &BlobSink,
    kind: ReportKind,
    name: String,
    raw: Vec<u8>,
    folders: &[PathBuf],
) -> Result<FileRow> {
    sink.add_file(name, format(kind)?.scrubbed(raw, folders))
}

pub(super) fn format(kind: ReportKind) -> Result<&'static Format> {
    Format::of(kind).ok_or_else(|| Error::internal(format!("nothing reads {kind}")))
}

/// A report that comes with a request.
#[derive(Clone, Debug)]
pub(super) struct GivenReport {
    pub(super) kind: ReportKind,
    pub(super) name: String,
    /// Its path, if it is among the subject's files.
    pub(super) path: Option<String>,
    /// The error is the gap that stands in its place.
    pub(super) bytes: Result<Vec<u8>, String>,
}

/// Reads the given reports, one at a time.
pub(super) fn read_given(start: &Start) -> impl Iterator<Item = Result<GivenReport>> {
    let on_disk = start.reports.iter().map(|(kind, path)| {
        let bytes = match read(path) {
            Ok(Some(bytes)) => Ok(bytes),
            Ok(None) => {
                let path = path.display();
                let limit = limits::REPORT >> 20;
                let why = format!("{path} is past the limit of {limit} MiB for a report");
                return Err(Error::new(ErrorCode::LimitExceeded, why));
            }
            // A scanner that crashed leaves no file. The other checks are still worth having.
            Err(cause) => Err(format!("{}: the report cannot be read: {cause}", path.display())),
        };
        let name = name_among(path, &start.reports);
        Ok(GivenReport { kind: *kind, name, path: place_in_subject(start, path), bytes })
    });
    on_disk.chain(start.upload.iter().flat_map(|upload| &upload.reports).cloned().map(Ok))
}

fn place_in_subject(start: &Start, file: &Path) -> Option<String> {
    start.relative(&file.canonicalize().ok()?).filter(|_| start.commit.is_none())
}

/// Freezes the given reports.
pub(super) fn freeze_supplied(start: &Start, sink: &BlobSink) -> Result<Vec<Supplied>> {
    let mut supplied = Vec::new();
    for given in read_given(start) {
        let GivenReport { kind, name, bytes, .. } = given?;
        let as_given = bytes.as_deref().ok().map(Digest::of);
        let report = match bytes {
            Ok(bytes) => {
                Ok(Report::Given(store_report(sink, kind, name, bytes, &names_of(&start.path))?))
            }
            Err(gap) => Err(gap),
        };
        supplied.push(Supplied { kind, report, is_own: false, as_given });
    }
    Ok(supplied)
}

/// The report that a role will print, if any.
pub(super) fn printed_by(role: &Role) -> Option<Supplied> {
    let report = Ok(Report::FromRole(role.id.clone()));
    Some(Supplied { kind: role.prints?, report, is_own: false, as_given: None })
}

/// A given report's file name, with its folder's if another report has the same one.
fn name_among(path: &Path, all: &[(ReportKind, PathBuf)]) -> String {
    let text = |name: Option<&OsStr>| path_text(name.unwrap_or_default().as_encoded_bytes());
    let namesakes = all.iter().filter(|(_, other)| other.file_name() == path.file_name()).count();
    match path.parent().and_then(Path::file_name) {
        folder @ Some(_) if namesakes > 1 => format!("{}/{}", text(folder), text(path.file_name())),
        _ => text(path.file_name()),
    }
}

/// Says which of the subject's files are read as reports that may quote secrets. Only their
/// scrubbed copies may be stored.
pub(super) fn quoting_secrets<'a>(
    start: &'a Start,
    selection: &Selection,
    exclude: &'a GlobSet,
) -> impl Fn(&str) -> bool + 'a {
    let on_disk = start.reports.iter().filter_map(|(_, file)| place_in_subject(start, file));
    let uploaded = start.upload.iter().flat_map(|upload| &upload.reports);
    let given: Vec<_> = on_disk.chain(uploaded.filter_map(|report| report.path.clone())).collect();
    let own = selection.policies.iter().filter_map(|policy| policy.format());
    let own: Vec<_> =
        own.filter(|it| it.kind == ReportKind::Gitleaks && start.targets.is_empty()).collect();
    move |path| {
        given.iter().any(|file| file == path)
            || (own.iter().any(|format| format.is_own_report(path)) && !exclude.is_match(path))
    }
}

/// `None` if it is past the limit. It may be a pipe, whose size is known only at its end.
fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    let most = limits::REPORT as u64;
    let size = file.metadata()?.len();
    if size > most {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(most + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limits::REPORT).then_some(bytes))
}

/// Freezes the subject's own reports for the selected policies, and adds them to `reports`.
pub(super) fn freeze_own(
    start: &Start,
    tree: &Tree,
    selection: &Selection,
    view: &View,
    sink: &BlobSink,
    reports: &mut Vec<Supplied>,
) -> Result<()> {
    // No report can be limited to a target.
    if !view.targets.is_empty() {
        return Ok(());
    }
    for format in selection.policies.iter().filter_map(|policy| policy.format()) {
        let kind = format.kind;
        let is_supplied = reports.iter().any(|report| report.kind == kind);
        let given: Vec<_> = reports.iter().filter_map(Supplied::blob).collect();
        let mut add =
            |report| reports.push(Supplied { kind, report, is_own: true, as_given: None });
        for (index, found) in format.in_subject(view).enumerate() {
            let row = match found {
                _ if index == MOST_OWN_REPORTS => {
                    let most = MOST_OWN_REPORTS;
                    add(Err(format!("the subject is past the limit of {most} {kind} reports")));
                    break;
                }
                // A supplied report is about the root, and is the newer one.
                Ok(row) if is_supplied && !row.path.contains('/') => continue,
                Ok(row) => row,
                Err(gap) => {
                    add(Err(gap));
                    continue;
                }
            };
            let bytes = read_again(tree, row)?;
            let stored = store_report(sink, kind, row.path.clone(), bytes, &names_of(&start.path))?;
            if !given.contains(&stored.digest) {
                add(Ok(Report::Own(stored)));
            }
        }
    }
    Ok(())
}

fn read_again(tree: &Tree, row: &FileRow) -> Result<Vec<u8>> {
    let held = Mutex::new(Vec::new());
    tree.reread(&Manifest::new(vec![row.clone()]), &|_, bytes| {
        *held.lock().unwrap_or_else(PoisonError::into_inner) = bytes;
        Ok(())
    })?;
    Ok(held.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// Stores an outline of each file that a report names, now or in the baseline, and whose bytes are
/// not kept. It gives their manifest.
pub(super) fn freeze_outlines(
    tree: &Tree,
    frozen: &Frozen,
    prefix: &str,
    reports: &[Supplied],
    baseline: Option<&Earlier>,
    sink: &BlobSink,
) -> Result<Manifest> {
    if reports.is_empty() || frozen.kept.rows().len() == frozen.manifest.rows().len() {
        return Ok(Manifest::default());
    }
    let wanted = RefCell::new(BTreeMap::new());
    let want = |row: &FileRow| {
        if can_outline(row) && frozen.kept.get(&row.path).is_none() {
            wanted.borrow_mut().insert(row.path.clone(), row.clone());
        }
    };
    let note = |row: &FileRow| {
        want(row);
        Ok(None)
    };
    for supplied in reports {
        let Ok(report @ (Report::Given(row) | Report::Own(row))) = &supplied.report else {
            continue;
        };
        let around = Surroundings {
            manifest: &frozen.manifest,
            outlines: &note,
            folder: report.folder(),
            prefix,
            apart_as: None,
            fail_on: None,
        };
        let read = sink.read(&row.digest);
        let format = format(supplied.kind)?;
        read.and_then(|bytes| format.examine(row, bytes, "", &around))
            .map_err(|cause| Error::file("read", row.path.as_ref(), cause))?;
    }
    // Only its lines can show that a finding has moved out of a file.
    let flagged_before = baseline.iter().flat_map(|earlier| earlier.state.findings());
    flagged_before.filter_map(|finding| frozen.manifest.get(finding.path()?)).for_each(want);

    let files = Manifest::new(wanted.into_inner().into_values().collect());
    let stored = Mutex::new(HashMap::<Digest, (u64, Digest)>::new());
    tree.reread(&files, &|digest, bytes| {
        let outline = Outline::new(&bytes).encode();
        let outline = (outline.len() as u64, sink.add(outline)?);
        stored.lock().unwrap_or_else(PoisonError::into_inner).insert(digest, outline);
        Ok(())
    })?;
    let stored = stored.into_inner().unwrap_or_else(PoisonError::into_inner);
    let outline_of = |file: &FileRow| {
        let &(size, digest) = stored.get(&file.digest)?;
        Some(FileRow { path: file.path.clone(), kind: FileKind::File, size, digest })
    };
    Ok(Manifest::new(files.rows().iter().filter_map(outline_of).collect()))
}
