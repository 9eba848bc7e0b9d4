//! What one run of some units gave, as it is stored. It is cut by file only when it is gathered.

use std::collections::BTreeMap;

use assize_analysis::{Format, Surroundings, json};
use assize_kernel::{
    Attempt, Command, Contribution, Digest, Disposition, FileKind, FileRow, Finish, Plan,
    ReportKind, Spans,
};
use assize_recovery::{Assessment, Request};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Layout, Sight, key::Keys};
use crate::{
    Assize, Error, ErrorCode, Result,
    handle::BlobSink,
    roles::worker,
    stored::prose::{MALFORMED, Submission},
};

/// It is stored as a line of JSON, and then what the worker printed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Output {
    /// The paths of its units, if it had several. So the many files with nothing to report share
    /// one blob.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) files: Vec<String>,
    /// For each candidate's id, its unit's place among them, and its own among that unit's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) given: BTreeMap<String, (usize, usize)>,
    /// What a scanner left unchecked, where its report does not say so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) gaps: Vec<String>,
    /// It has no gap, and each of its findings belongs to one unit or to all.
    pub(super) is_reusable: bool,
    #[serde(skip)]
    pub(super) printed: Vec<u8>,
}

impl Output {
    /// Checks what a run of `units` printed. It gives the contribution in it too, unless it is a
    /// report. It blocks.
    pub(crate) fn new(
        assize: &Assize,
        assessment: &Assessment,
        layout: &Layout,
        units: &Spans,
        printed: Vec<u8>,
        gaps: Vec<String>,
    ) -> Result<(Self, Option<Submission>)> {
        let sight = layout.sight(units);
        let mut output = Self { printed, gaps, ..Self::default() };
        for (place, unit) in units.iter().enumerate() {
            let candidates = layout.candidates_of(unit).iter().enumerate();
            output.given.extend(candidates.map(|(own, it)| (it.id.clone(), (place, own))));
        }

        let mut read = None;
        let is_sound = match layout.role.prints {
            Some(kind) => output.is_sound_report(&assessment.state.plan, layout, &sight, kind)?,
            None => {
                let it = worker::submission(assize, assessment, &layout.role, &output.printed)?;
                let is_sound = output.is_sound_contribution(layout, &sight, &it.contribution)?;
                read = Some(it);
                is_sound
            }
        };
        output.is_reusable = is_sound && output.gaps.is_empty();
        if !output.is_reusable {
            let (role, first) = (&layout.role.id, sight.files.first());
            tracing::info!(
                role,
                ?first,
                "a gap, or a finding outside its units, keeps a run from reuse"
            );
        }
        if sight.files.len() > 1 {
            output.files = sight.files;
        }
        Ok((output, read))
    }

    fn is_sound_contribution(
        &self,
        layout: &Layout,
        sight: &Sight,
        contribution: &Contribution,
    ) -> Result<bool> {
        // The merge takes it apart by its keys, and serde also reads a list in place of an object.
        let written = self.parsed()?;
        let items = |of: &Value, key| of[key].as_array().cloned().unwrap_or_default();
        let parts = ["candidates", "proofs", "challenges"].map(|key| items(&written, key)).concat();
        let is_object =
            |it: &Value| it.is_object() && items(it, "anchors").iter().all(Value::is_object);
        if !written.is_object() || !parts.iter().all(is_object) {
            return Err(Error::invalid(format!(
                "{MALFORMED}: it has a list in place of an object"
            )));
        }
        if layout.is_for_candidates && !contribution.candidates.is_empty() {
            return Err(Error::invalid(
                "a validator with `each` is not run for every file, so it may propose no candidate",
            ));
        }
        let proved = contribution.proofs.iter().map(|proof| &proof.candidate);
        let mut cited = proved.chain(&contribution.challenges).map(ToString::to_string);
        if let Some(id) = cited.find(|id| !self.given.contains_key(id)) {
            return Err(Error::invalid(format!("`{id}` is no candidate of this task")));
        }
        // A finding that rests on a second unit, or on a file that it was not given, may go stale.
        let is_own = |candidate: &assize_kernel::Candidate| {
            let first = candidate.anchors.first().map(|anchor| &anchor.path);
            let first = first.filter(|path| sight.copy.get(path).is_some());
            candidate
                .anchors
                .iter()
                .all(|it| Some(&it.path) == first || layout.is_context(&it.path))
        };
        Ok(contribution.disposition == Disposition::Complete
            && contribution.candidates.iter().all(is_own))
    }

    /// Whether the report's reader finds no gap, and puts each finding where [`path_of`] does.
    fn is_sound_report(
        &self,
        plan: &Plan,
        layout: &Layout,
        sight: &Sight,
        kind: ReportKind,
    ) -> Result<bool> {
        let format = Format::of(kind).ok_or_else(|| Error::internal("nothing reads its report"))?;
        let around = Surroundings {
            manifest: &layout.manifest,
            outlines: &|_| Ok(None),
            folder: "",
            prefix: &plan.subject.prefix,
            apart_as: None,
            fail_on: None,
        };
        let size = self.printed.len() as u64;
        let path = layout.role.id.clone();
        let row = FileRow { path, kind: FileKind::File, size, digest: Digest::default() };
        let read =
            format.examine(&row, self.printed.clone(), "", &around).map_err(Error::internal)?;
        if layout.is_whole() {
            return Ok(read.gaps.is_empty());
        }

        let mut report = self.parsed()?;
        let lists = lists_of(kind, &mut report).ok_or_else(|| {
            let why = read.gaps.first().map_or("it lists no results", String::as_str);
            Error::invalid(format!("the output is no {kind} report: {why}"))
        })?;
        let mut counts = BTreeMap::<_, usize>::new();
        for item in lists.into_iter().flatten() {
            *counts.entry(path_of(item, |path| sight.copy.get(path).is_some())).or_default() += 1;
        }
        let are_seen = counts.keys().flatten().all(|path| sight.copy.get(path).is_some());
        let agree = read.findings.into_iter().all(|finding| {
            let left = counts.get_mut(&finding.path).filter(|left| **left > 0);
            left.map(|left| *left -= 1).is_some() && !finding.guessed
        });
        Ok(read.gaps.is_empty() && are_seen && agree)
    }

    pub(super) fn parsed(&self) -> Result<Value> {
        json::parse(&self.printed)
            .map_err(|why| Error::invalid(format!("the output is no JSON: {why}")))
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let line = serde_json::to_vec(self).map_err(Error::internal)?;
        Ok([&line, &b"\n"[..], &self.printed].concat())
    }

    pub(super) fn decode(mut stored: Vec<u8>) -> Result<Self> {
        let end = stored.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let printed = stored.split_off(end);
        let output: Self = serde_json::from_slice(&stored).map_err(|why| {
            Error::new(ErrorCode::CorruptStore, format!("a unit's result: {why}"))
        })?;
        Ok(Self { printed, ..output })
    }
}

/// The lists in which a report has its findings. `None` if it is not of that kind.
pub(super) fn lists_of(kind: ReportKind, report: &mut Value) -> Option<Vec<&mut Vec<Value>>> {
    if kind == ReportKind::Gitleaks {
        return Some(vec![report.as_array_mut()?]);
    }
    report.get("version").filter(|version| *version == "2.1.0")?;
    let runs = report.get_mut("runs")?.as_array_mut().filter(|runs| !runs.is_empty())?;
    Some(runs.iter_mut().filter_map(|run| run.get_mut("results")?.as_array_mut()).collect())
}

/// The file of a candidate, of a SARIF result or of a Gitleaks finding. `was_seen` tells whether its
/// run had a file.
pub(super) fn path_of(item: &Value, was_seen: impl Fn(&str) -> bool) -> Option<String> {
    if let Some(path) = item.pointer("/anchors/0/path") {
        return path.as_str().map(Into::into);
    }
    let uri = item.pointer("/locations/0/physicalLocation/artifactLocation/uri");
    let written = uri.or(item.get("File"))?.as_str()?;
    let path = written.strip_prefix(Format::IN_SUBJECT).unwrap_or(written).trim_start_matches("./");
    // Some scanners do not encode their URIs.
    let is_plain = uri.is_none() || was_seen(path);
    Some(if is_plain { path.into() } else { percent_decode_str(path).decode_utf8_lossy().into() })
}

/// Stores what an attempt's units gave. It gives the request that finishes them, and the digest by
/// which a repeat of that is known. It blocks.
pub(crate) fn finish(
    assize: &Assize,
    assessment: &Assessment,
    attempt: &Attempt,
    printed: Vec<u8>,
    gaps: Vec<String>,
) -> Result<(Request, Digest)> {
    let layout = Layout::of(assize, assessment, attempt.role)?;
    let (output, read) = Output::new(assize, assessment, &layout, &attempt.units, printed, gaps)?;
    let mut keys = Vec::new();
    if output.is_reusable && layout.role.reuse_ms().is_some() {
        let launch = attempt.launch.as_deref().cloned().unwrap_or_default();
        let all = Keys::new(&assessment.state.plan, &layout, &launch)?;
        for unit in attempt.units.iter() {
            keys.extend(all.of(unit)?.pop());
        }
    }
    let sink = BlobSink::new(assize);
    let output = sink.add(output.encode()?)?;
    sink.finish()?;

    let (contribution, files) = read.map(|it| (it.contribution, it.files)).unzip();
    let finish = Finish { output, keys: keys.into(), contribution: contribution.map(Into::into) };
    let request = assize.request(Command::Finish { fence: attempt.fence, finish });
    Ok((Request { files: files.unwrap_or_default(), blobs: vec![output], ..request }, output))
}
