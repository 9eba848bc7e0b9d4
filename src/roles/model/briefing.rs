//! All that one attempt is told, and the grant that covers it.

use std::{collections::BTreeMap, sync::Arc};

use assize_analysis::secrets;
use assize_kernel::{
    Anchor, AttemptId, Digest, FileRow, Frame, Manifest, Role, limits,
    model::{Category, Destination, Screened, Slice, SliceRequest, Terms},
};
use assize_recovery::Assessment;
use serde_json::{Value, json};

use super::{
    plan::{LARGEST_FILE, is_source},
    provider::credential,
    reply::Citation,
    roles::{Definition, ROLES, WEAKNESSES},
    source::Source,
};
use crate::{
    Assize, Error, Result,
    stored::prose::{self, Prose},
    text::{display_path, glob_set},
};

/// Bytes of one text of another role that are passed on.
const QUOTED: usize = 1000;
/// Bytes kept free for the notes on requests.
const SPARE: usize = 2048;

pub(super) struct Briefing {
    assessment: Arc<Assessment>,
    pub(super) definition: &'static Definition,
    pub(super) to: Destination,
    pub(super) terms: Terms,
    manifest: Manifest,
    sources: BTreeMap<String, Source>,
    /// What it is told beside source.
    sections: Vec<String>,
    /// The files that it asked for and could not be sent. Each is a gap.
    pub(super) withheld: Vec<String>,
    credentials: Vec<String>,
}

impl Briefing {
    pub(super) fn new(
        assize: &Assize,
        assessment: Arc<Assessment>,
        attempt: AttemptId,
    ) -> Result<Self> {
        let state = &assessment.state;
        let plan = &assessment.state.plan;
        let role = state.role_of(&state.attempts[attempt.0]);
        let (model, to) = role
            .model()
            .zip(plan.destination_of(role))
            .ok_or_else(|| Error::internal("it is no model role"))?;
        let release = state.release_of(state.attempts[attempt.0].role);
        let definition = ROLES.iter().find(|it| Some(it.release()) == release);
        let absent = || {
            let version = release.as_ref().map_or(model.version, |it| it.version);
            let name = &model.definition;
            Error::invalid(format!("this build does not have version {version} of {name}"))
        };
        let destinations = plan.deep.iter().flat_map(|deep| &deep.destinations);
        let mut briefing = Self {
            definition: definition.ok_or_else(absent)?,
            to: to.clone(),
            terms: Terms {
                subject: plan.subject.digest,
                attempt,
                slices: plan.slices_of(role).into(),
                requests: vec![],
                evidence: vec![],
                categories: model.categories.clone(),
                destination: to.id.clone(),
                input_bytes: to.input_bytes,
                output_tokens: to.output_tokens,
            },
            manifest: assize.store().read(|reader| reader.manifest(&plan.subject.digest))?,
            sources: BTreeMap::new(),
            sections: vec![],
            withheld: vec![],
            credentials: destinations.filter_map(|to| credential(to).ok()?).collect(),
            assessment: assessment.clone(),
        };
        for Slice { path, digest, .. } in plan.slices_of(role) {
            let source = Source::new(path, &assize.store().read(|reader| reader.blob(digest))?);
            briefing.sources.insert(path.clone(), source.map_err(Error::internal)?);
        }
        briefing.add_sections(assize, role)?;
        Ok(briefing)
    }

    /// Each category that its role may be told, as lines of JSON, in which no text can pass for a heading.
    fn add_sections(&mut self, assize: &Assize, role: &Role) -> Result<()> {
        let assessment = self.assessment.clone();
        let state = &assessment.state;
        let room = self.to.input_bytes as usize;
        let mut told = BTreeMap::<Category, Vec<Value>>::new();
        let files = state.plan.roles.iter().filter_map(Role::model).flat_map(|model| &model.slices);
        let paths: std::collections::BTreeSet<_> = files.map(|slice| &slice.path).collect();
        told.insert(
            Category::Paths,
            paths.into_iter().map(|path| self.quoted(&display_path(path))).collect(),
        );
        for index in role.after.iter().filter_map(|id| state.role_index(id)) {
            let text: Prose =
                assize.store().read(|reader| prose::read(reader, &assessment, index))?;
            self.terms.evidence.extend(state.latest(index).map(|attempt| attempt.revision));
            let remarks = Value::Object(text.remarks);
            let texts = |list: &Value| -> Vec<_> {
                list.as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str)
                    .map(|it| self.quoted(it))
                    .collect()
            };
            told.entry(Category::Hypotheses)
                .or_default()
                .extend(texts(&remarks["hypotheses"]["hypotheses"]));
            for (finding, claim) in state.findings_of(index).zip(&text.claims) {
                let weakness =
                    WEAKNESSES.iter().find(|(_, cwe, _)| *cwe == finding.candidate.weakness);
                told.entry(Category::Candidates).or_default().push(json!({
                    "candidate": finding.id, "weakness": weakness.map(|(name, ..)| name), "claim": self.quoted(claim),
                    "file": finding.path().map(|path| self.quoted(&display_path(path))), "line": finding.candidate.line,
                }));
            }
            let proofs = state.progress[index].contribution.iter().flat_map(|it| &it.proofs);
            for (proof, evidence) in proofs.zip(texts(&remarks["evidence"])) {
                let by = &state.plan.roles[index].id;
                let line = json!({"by": by, "candidate": proof.candidate, "purpose": proof.purpose, "result": proof.result, "evidence": evidence});
                told.entry(Category::Proofs).or_default().push(line);
            }
        }
        for (category, lines) in
            told.into_iter().filter(|(it, _)| self.terms.categories.contains(it))
        {
            // Only leads are ever left out. A candidate that is left out stays unresolved.
            let mut section = format!("# {category}\n");
            let most = if category == Category::Hypotheses { room / 8 } else { room / 5 };
            for (listed, line) in lines.iter().map(Value::to_string).enumerate() {
                if section.len() + line.len() > most {
                    section += &format!("and {} more\n", lines.len() - listed);
                    break;
                }
                section += &(line + "\n");
            }
            self.sections.push(section);
        }
        Ok(())
    }

    fn without_credentials(&self, text: String) -> String {
        secrets::redact_known(text, "credential", &self.credentials)
    }

    pub(super) fn clean(&self, text: &str) -> String {
        secrets::redact(&self.without_credentials(text.into())).into()
    }

    fn quoted(&self, text: &str) -> Value {
        let text = self.clean(text);
        text[..text.floor_char_boundary(QUOTED)].into()
    }

    pub(super) fn message(&self) -> String {
        let slices = self.terms.slices.iter().map(|slice| {
            let source = &self.sources[&slice.path];
            let path = self.quoted(&display_path(&slice.path));
            format!("# file {path}, of {} lines\n{}", source.lines.len(), source.numbered(slice))
        });
        self.without_credentials(
            self.sections.iter().cloned().chain(slices).collect::<Vec<_>>().join("\n"),
        )
    }

    /// What redaction did to each slice.
    pub(super) fn screened(&self, assize: &Assize) -> Result<Vec<Screened>> {
        let key = assize.wait().repeat_blocking(|| assize.signing_key())?;
        let key = Frame::new("assize.redaction.v1").field(key.secret()).finish();
        Ok(self
            .terms
            .slices
            .iter()
            .map(|slice| self.sources[&slice.path].screened(slice, key))
            .collect())
    }

    pub(super) fn rows(&self, terms: &Terms) -> Vec<FileRow> {
        terms.slices.iter().filter_map(|slice| self.manifest.get(&slice.path).cloned()).collect()
    }

    /// `None` unless the lines were shown, and hold the quote.
    pub(super) fn anchor(&self, citation: &Citation) -> Option<Anchor> {
        let Citation { file, first_line, last_line, quote } = citation;
        let slice = self.terms.slices.iter().find(|slice| {
            self.clean(&display_path(&slice.path)) == *file
                && slice.first <= *first_line
                && *last_line <= slice.last
        })?;
        let span = self.sources[&slice.path].locate(*first_line, *last_line, quote)?;
        Some(Anchor { path: slice.path.clone(), start: span.start as u64, end: span.end as u64 })
    }

    /// Answers a reply that asks for files. `now` has the call that it was the reply to.
    /// False if it asked for nothing new, so that another call would be the same.
    pub(super) fn widen(
        &mut self,
        assize: &Assize,
        now: &Assessment,
        grant: Digest,
        paths: &[String],
    ) -> Result<bool> {
        let mut notes = String::new();
        for path in paths.iter().take(limits::SLICE_REQUESTS) {
            let mut of_file = self.terms.slices.iter().filter(|slice| slice.path == *path);
            let whole = of_file
                .any(|it| (it.first, it.last as usize) == (1, self.sources[path].lines.len()));
            let name = self.quoted(&path[..path.floor_char_boundary(200)]).to_string();
            if whole
                || self.sections.iter().any(|section| section.contains(&format!("{name} is not")))
            {
                continue;
            }
            notes += &match self.add_file(assize, now, grant, path)? {
                Ok(()) => format!("{name} is now shown\n"),
                Err(why) => format!("{name} is not available: {why}\n"),
            };
        }
        if !notes.is_empty() {
            self.sections.push(format!("# the files that you asked for\n{notes}"));
        }
        Ok(!notes.is_empty())
    }

    /// The inner error says why the file is not added.
    fn add_file(
        &mut self,
        assize: &Assize,
        now: &Assessment,
        grant: Digest,
        path: &str,
    ) -> Result<Result<(), String>> {
        let plan = &now.state.plan;
        let attempt = self.terms.attempt;
        let row = self.manifest.get(path);
        let digest = row.map(|row| row.digest).unwrap_or_default();
        let request = SliceRequest {
            grant,
            attempt,
            obligation: self.definition.id.into(),
            path: path.into(),
            digest,
        };
        let faults: Vec<_> =
            request.faults(&now.state, attempt, row).iter().map(|it| it.name()).collect();
        if !faults.is_empty() {
            return Ok(Err(faults.join(", ")));
        }
        let excluded =
            [&plan.exclude[..], plan.deep.as_ref().map_or(&[], |deep| &deep.exclude)].concat();
        if glob_set(&excluded)?.is_match(path) || !is_source(path) {
            return Ok(Err("it is left out of the review".into()));
        }
        let used = self.definition.prompt.len()
            + self.definition.schema.to_string().len()
            + self.message().len();
        let room = (self.to.input_bytes as usize).saturating_sub(used + SPARE);
        let small = row.is_some_and(|row| row.size <= LARGEST_FILE as u64);
        let read = || Ok(assize.store().read(|reader| reader.blob(&digest))?);
        let bytes = small.then(|| assize.wait().repeat_blocking(read)).transpose()?;
        let source = bytes.ok_or("it is too large").and_then(|bytes| Source::new(path, &bytes));
        let allowed = source.and_then(|source| match &source.slices(path, digest, room)?[..] {
            _ if !self.to.takes(path, source.sensitivity) => {
                Err("it may not be sent to this provider")
            }
            _ if self.terms.requests.len() == limits::SLICE_REQUESTS => {
                Err("too many files were asked for")
            }
            [(slice, _)] => Ok((slice.clone(), source)),
            _ => Err("it does not fit in the call"),
        });
        Ok(match allowed {
            Ok((slice, source)) => {
                self.terms.slices.retain(|slice| slice.path != path);
                self.terms.slices.push(slice);
                self.terms.requests.push(request);
                self.sources.insert(path.into(), source);
                Ok(())
            }
            Err(why) => {
                self.withheld
                    .push(format!("{} was asked for and not read: {why}", display_path(path)));
                Err(why.into())
            }
        })
    }
}
