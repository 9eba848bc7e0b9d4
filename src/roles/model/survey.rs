//! What becomes of each file of a subject: it is read, left out, or a gap.

use std::collections::{BTreeMap, HashSet};

use assize_analysis::{Keep, View};
use assize_kernel::{
    FileKind, FileRow, Manifest, Plan, Role, counted,
    model::{Destination, Sensitivity, Slice, sensitivity_of},
};
use globset::GlobSet;

use super::{Exempt, Settings, imports, parts, reuse, roles::ROLES, source::Source};
use crate::{
    Assize, Egress, Error, Result,
    handle::BlobSink,
    text::{display_path, glob_set},
};

const LARGEST_FILE: usize = 1 << 20;
/// The files or folders that a gap or a note names.
const NAMED: usize = 20;
const REMEDY: &str = ". With that sensitivity in `allow`, such a file is sent redacted";
/// Ends of names that hold no logic to review.
const NOT_SOURCE: &str = ".png .jpg .jpeg .gif .webp .avif .ico .bmp .mp3 .mp4 .wav .webm .ogg .woff .woff2 \
    .ttf .otf .eot .pdf .lock -lock.json -lock.yaml go.sum";
/// Files from which the threat modeler learns most, at the root.
const OVERVIEW: [&str; 7] =
    ["readme", "security", "package.json", "cargo.toml", "pyproject.toml", "go.mod", "dockerfile"];

#[derive(Default)]
pub(crate) struct Survey {
    pub(super) parts: Vec<Vec<Slice>>,
    pub(super) overview: Vec<Slice>,
    pub(super) not_source: usize,
    sent: Vec<(String, Sensitivity)>,
    /// The bytes of the files that are sent, as they are shown.
    bytes: usize,
    unread: Vec<String>,
    /// For each kind, how many files each folder or name stands for.
    exempt: BTreeMap<Exempt, BTreeMap<String, usize>>,
}

/// What a change is compared with.
#[derive(Clone, Copy)]
pub(crate) struct Before<'a> {
    /// The files of the base, or else of the baseline.
    pub(crate) files: Option<&'a Manifest>,
    pub(crate) baseline: Option<&'a Plan>,
}

enum Fate<'a> {
    Read(parts::File, Sensitivity),
    Exempt(Exempt, &'a str),
    Unread(String),
}

struct Surveyor<'a> {
    settings: &'a Settings,
    view: &'a View<'a>,
    destinations: &'a [&'a Destination],
    before: Option<&'a Manifest>,
    read_before: HashSet<&'a str>,
    include: GlobSet,
    /// The bytes of one part.
    room: usize,
}

fn is_source(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    !NOT_SOURCE.split_whitespace().any(|end| path.ends_with(end))
}

impl Settings {
    /// What planning reads.
    pub(crate) fn keep(path: &str) -> Keep {
        if is_source(path) { Keep::IfWithin(LARGEST_FILE) } else { Keep::No }
    }
}

impl Survey {
    pub(super) fn new(
        settings: &Settings,
        plan: &Plan,
        view: &View,
        destinations: &[&Destination],
        before: Before,
    ) -> Result<Self> {
        // The rest of a call is for its prompt, other roles' text and what its tools show.
        let room = destinations.iter().map(|to| to.input_bytes as usize).min().unwrap_or(0) / 3;
        let include = glob_set(&settings.include)?;
        let earlier = before.baseline.iter().flat_map(|plan| &plan.roles).filter_map(Role::model);
        let read_before = earlier.flat_map(|model| &model.slices).map(|it| &*it.path).collect();
        let before = before.files;
        let surveyor =
            Surveyor { settings, view, destinations, before, read_before, include, room };
        let exclude = glob_set(&settings.deep.exclude)?;
        let mut survey = Self::default();
        let mut files = Vec::new();
        for row in view.manifest.rows() {
            let is_empty = row.size == 0 && row.kind != FileKind::Submodule;
            if is_empty || !plan.targets_hold(&row.path) || view.exclude.is_match(&row.path) {
                continue;
            }
            if !row.kind.is_regular() || !is_source(&row.path) || exclude.is_match(&row.path) {
                survey.not_source += 1;
                continue;
            }
            match surveyor.fate(row)? {
                Fate::Read(file, sensitivity) => {
                    survey.sent.push((display_path(&row.path), sensitivity));
                    files.push(file);
                }
                Fate::Exempt(kind, place) => {
                    *survey
                        .exempt
                        .entry(kind)
                        .or_default()
                        .entry(display_path(place))
                        .or_default() += 1;
                }
                Fate::Unread(why) => {
                    survey.unread.push(format!("{}: {why}", display_path(&row.path)))
                }
            }
        }
        survey.bytes = files.iter().flat_map(|file| &file.slices).map(|(_, size)| size).sum();
        survey.overview = overview(&files, room);
        survey.parts = parts::cut(&files, settings.part_bytes.unwrap_or(room).min(room));
        Ok(survey)
    }

    pub(super) fn gap(&self) -> Option<String> {
        match self.unread.len() {
            0 => self.parts.is_empty().then(|| "there is no source to review".into()),
            count => {
                let files = first_few(self.unread.iter().cloned(), "; ");
                let has_secret = files.contains(Sensitivity::SecretBearing.name());
                let remedy = if has_secret { REMEDY } else { "" };
                Some(format!("it leaves {} unread: {files}{remedy}", counted(count, "file")))
            }
        }
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let note = |(kind, places): (&Exempt, &BTreeMap<String, usize>)| {
            let files = counted(places.values().sum::<usize>(), &format!("{kind} file"));
            format!("it leaves out {files}: {}", first_few(places.keys().cloned(), ", "))
        };
        self.exempt.iter().map(note).collect()
    }

    /// What `plan` would send, and what of that the store has replies to. It blocks.
    pub(crate) fn egress(
        &self,
        assize: &Assize,
        plan: &Plan,
        manifest: &Manifest,
        sink: &BlobSink,
    ) -> Result<Option<Egress>> {
        let read = |row: &FileRow| {
            sink.read(&row.digest).map_err(|cause| Error::file("read", row.path.as_ref(), cause))
        };
        let free = reuse::free_roles(assize, plan, manifest, &read)?;
        let [modeler, finder, ..] = &*ROLES;
        let free_of = |id| free.iter().filter(|&&role| plan.roles[role].answers_to(id)).count();
        Ok(Egress::new(plan, &self.sent, self.bytes, &free).map(|egress| Egress {
            parts: self.parts.len() as u64,
            reused_parts: free_of(finder.id) as u64,
            reuses_threat_model: free_of(modeler.id) > 0,
            ..egress
        }))
    }
}

impl Surveyor<'_> {
    fn fate<'r>(&self, row: &'r FileRow) -> Result<Fate<'r>> {
        let path = &*row.path;
        // Anyone who can change the subject can name a folder `vendor`.
        let is_touched = self.before.is_some_and(|before| before.get(path) != Some(row));
        // What the baseline found in a file must not vanish because the file is old now.
        let may_be_exempt =
            !is_touched && !self.read_before.contains(path) && !self.include.is_match(path);
        let is_left_out = |kind: &Exempt| may_be_exempt && self.settings.leave_out.contains(kind);
        if let Some((kind, place)) = Exempt::by_name(path).find(|(kind, _)| is_left_out(kind)) {
            return Ok(Fate::Exempt(kind, place));
        }
        if row.size > LARGEST_FILE as u64 {
            return Ok(Fate::Unread(format!("it is past the limit of {} MiB", LARGEST_FILE >> 20)));
        }
        let bytes = (self.view.read)(&row.digest)
            .map_err(|cause| Error::file("read", path.as_ref(), cause))?;
        Ok(match Exempt::by_content(path, &bytes).find(is_left_out) {
            Some(kind) => Fate::Exempt(kind, path),
            None => self.cut(row, &bytes).unwrap_or_else(Fate::Unread),
        })
    }

    /// The error says why the file stays unread.
    fn cut(&self, row: &FileRow, bytes: &[u8]) -> Result<Fate<'static>, String> {
        let source = Source::new(&row.path, bytes)?;
        let sensitivity = source.sensitivity;
        if let Some(to) = self.destinations.iter().find(|to| !to.takes(&row.path, sensitivity)) {
            let why = match source.first_secret().filter(|_| !to.allows.contains(&sensitivity)) {
                Some(line) => format!("{sensitivity} (line {line})"),
                None => sensitivity_of(&row.path).to_string(),
            };
            return Err(format!("`{}` is not allowed to receive this {why}", to.id));
        }
        let slices = source.slices(&row.path, row.digest, self.room)?;
        let file =
            parts::File { path: row.path.clone(), slices, imports: imports::named(&source.lines) };
        Ok(Fate::Read(file, sensitivity))
    }
}

fn overview(files: &[parts::File], mut room: usize) -> Vec<Slice> {
    let is_telling = |file: &&parts::File| {
        let name = file.path.to_ascii_lowercase();
        !name.contains('/') && OVERVIEW.iter().any(|stem| name.starts_with(stem))
    };
    let mut overview = Vec::new();
    for (slice, size) in files.iter().filter(is_telling).filter_map(|file| file.slices.first()) {
        if let Some(left) = room.checked_sub(*size) {
            overview.push(slice.clone());
            room = left;
        }
    }
    overview
}

fn first_few(all: impl ExactSizeIterator<Item = String>, joint: &str) -> String {
    let more = all.len().checked_sub(NAMED).filter(|more| *more > 0);
    let named = all.take(NAMED).chain(more.map(|more| format!("and {more} more")));
    named.collect::<Vec<_>>().join(joint)
}
