//! Making one output of many. A finding goes with the unit of its file, and what belongs to no one
//! unit goes with each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use assize_kernel::{CandidateId, Disposition, Plan, ReportKind, counted, limits};
use assize_recovery::Assessment;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Layout, Output,
    output::{lists_of, path_of},
    unit_rows,
};
use crate::{Assize, Error, Result, presets::Scan, roles::worker, stored::prose::Submission};

/// What else a contribution may hold for people to read.
const REMARKS: [&str; 4] =
    ["hypotheses", "coverage_observations", "follow_up_requests", "uncertainty"];
/// Limitations, or remarks of one kind, that are kept.
const MOST_TEXTS: usize = 1000;

/// It holds the parts as JSON text, which takes far less room than their values.
pub(crate) struct Merger {
    layout: Arc<Layout>,
    /// Candidates, Gitleaks findings or SARIF runs, by unit.
    items: BTreeMap<u32, Vec<String>>,
    /// The findings of no one unit that have been taken.
    shared: BTreeSet<String>,
    /// Each under its key in a contribution.
    lists: BTreeMap<&'static str, BTreeSet<String>>,
    /// The SARIF tools that have a run.
    tools: BTreeSet<String>,
    is_partial: bool,
    gaps: BTreeSet<String>,
    /// The report of the whole subject.
    whole: Option<Vec<u8>>,
}

impl Merger {
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            items: BTreeMap::new(),
            shared: BTreeSet::new(),
            lists: BTreeMap::new(),
            tools: BTreeSet::new(),
            is_partial: false,
            gaps: BTreeSet::new(),
            whole: None,
        }
    }

    /// Takes from `output` the results of `units`, which may be fewer than it has.
    pub(crate) fn add(&mut self, output: Output, units: &[u32], is_reused: bool) -> Result<()> {
        self.gaps.extend(output.gaps.iter().cloned());
        match self.layout.role.prints {
            Some(_) if self.layout.is_whole() => self.whole = Some(output.printed),
            Some(kind) => self.add_report(kind, &output, units)?,
            None => self.add_contribution(&output, units, is_reused)?,
        }
        Ok(())
    }

    /// Tells for each finding of an output whether to take it, and for which unit.
    fn sorter<'b>(
        &self,
        output: &'b Output,
        units: &'b [u32],
    ) -> impl Fn(&Value) -> Belongs + use<'b> {
        let layout = self.layout.clone();
        let files: BTreeSet<_> = output.files.iter().map(String::as_str).collect();
        move |item| {
            if layout.is_whole() {
                return Belongs::To(0);
            }
            // Every run sees the context, and may report the same of it.
            let wanted =
                |path: &str| layout.unit_at(path).filter(|it| units.binary_search(it).is_ok());
            let was_seen = |path: &str| {
                files.contains(path) || wanted(path).is_some() || layout.is_context(path)
            };
            let path = path_of(item, was_seen).filter(|path| !layout.is_context(path));
            match path.as_deref().and_then(wanted) {
                Some(unit) => Belongs::To(unit),
                None if path.is_some_and(|path| files.contains(&*path)) => Belongs::Elsewhere,
                None => Belongs::ToAll,
            }
        }
    }

    fn add_report(&mut self, kind: ReportKind, output: &Output, units: &[u32]) -> Result<()> {
        let mut report = output.parsed()?;
        let belongs = self.sorter(output, units);
        let mut shared = Vec::new();
        for list in lists_of(kind, &mut report).into_iter().flatten() {
            list.retain(|item| match belongs(item) {
                Belongs::To(_) => true,
                Belongs::Elsewhere => false,
                // It may only look like another: its place or its rule can be an index into its run.
                Belongs::ToAll if !output.is_reusable => true,
                Belongs::ToAll if item.get("ruleId").or(item.get("RuleID")).is_none() => true,
                Belongs::ToAll => {
                    let mut essence = item.clone();
                    essence.as_object_mut().map(|members| members.remove("ruleIndex"));
                    shared.push(essence.to_string());
                    !self.shared.contains(&essence.to_string())
                }
            });
        }
        self.shared.extend(shared);

        // A run with no result says only that its tool ran, unless it tells of a gap.
        let mut is_worth_keeping = |run: &&Value| {
            let tool = json!([run["tool"]["driver"]["name"], run["automationDetails"]["id"]]);
            let is_new_tool = self.tools.insert(tool.to_string());
            is_new_tool || !output.is_reusable || run["results"] != json!([])
        };
        let items: Vec<_> = match report.get("runs").and_then(Value::as_array) {
            Some(runs) => runs.iter().filter(&mut is_worth_keeping).collect(),
            None => report.as_array().into_iter().flatten().collect(),
        };
        let first = units.first().copied().unwrap_or_default();
        self.items.entry(first).or_default().extend(items.iter().map(|item| item.to_string()));
        Ok(())
    }

    fn add_contribution(&mut self, output: &Output, units: &[u32], is_reused: bool) -> Result<()> {
        let mut written = output.parsed()?;
        let mut list = |key: &str| match written.get_mut(key).map(Value::take) {
            Some(Value::Array(items)) => items,
            Some(Value::Null) | None => vec![],
            Some(other) => vec![other],
        };

        let belongs = self.sorter(output, units);
        for mut candidate in list("candidates") {
            // Its records are another assessment's.
            if is_reused {
                candidate["evidence"] = json!([]);
            }
            match belongs(&candidate) {
                Belongs::To(unit) => self.add_candidate(unit, candidate),
                Belongs::Elsewhere => {}
                Belongs::ToAll => {
                    let essence = ["weakness", "control", "ecosystem", "claim", "anchors"];
                    if self.shared.insert(json!(essence.map(|key| &candidate[key])).to_string()) {
                        self.add_candidate(u32::MAX, candidate);
                    }
                }
            }
        }
        for key in ["proofs", "challenges"] {
            for item in list(key) {
                self.add_citing(key, output, units, item);
            }
        }
        for key in REMARKS.into_iter().chain(["limitations"]) {
            let texts = self.lists.entry(key).or_default();
            let room = MOST_TEXTS.saturating_sub(texts.len());
            texts.extend(list(key).iter().take(room).map(Value::to_string));
        }
        self.is_partial |=
            Disposition::deserialize(&written["disposition"]).ok() != Some(Disposition::Complete);
        Ok(())
    }

    /// A worker's ids are unique only within one run, so each gets its unit's number.
    fn add_candidate(&mut self, unit: u32, mut candidate: Value) {
        let own = self.items.entry(unit).or_default();
        if !self.layout.is_whole() {
            let id = candidate["id"].as_str().unwrap_or_default();
            let id = format!("{}.{}/{id}", unit.wrapping_add(1), own.len() + 1);
            candidate["id"] = id[..id.floor_char_boundary(limits::NAME)].into();
        }
        own.push(candidate.to_string());
    }

    /// Adds a proof or a challenge, with the id that its candidate has in this assessment.
    fn add_citing(&mut self, key: &'static str, output: &Output, units: &[u32], mut item: Value) {
        let cited = CandidateId::deserialize(&item["candidate"]).ok();
        let given = cited.and_then(|id| output.given.get(&id.to_string()));
        let Some(&(place, own)) = given else { return };
        let named = output.files.get(place).map(|path| self.layout.unit_at(path));
        for &unit in units.iter().filter(|&&unit| named.is_none_or(|it| it == Some(unit))) {
            if let Some(candidate) = self.layout.candidates_of(unit).get(own) {
                item["candidate"] = candidate.id.clone().into();
                self.lists.entry(key).or_default().insert(item.to_string());
            }
        }
    }

    /// What the role would have submitted, had it done all its units in one run. It blocks.
    pub(crate) fn submission(self, assize: &Assize, assessment: &Assessment) -> Result<Submission> {
        let role = &self.layout.role;
        let plan = &assessment.state.plan;
        let notes = self.notes(plan)?;
        let items = joined(self.items.values().flatten());
        let printed = match (role.prints, self.whole) {
            (_, Some(report)) => report,
            (Some(ReportKind::Gitleaks), _) => items.into(),
            (Some(_), _) => format!(r#"{{"version":"2.1.0","runs":{items}}}"#).into(),
            (None, _) => {
                let disposition = if self.is_partial { "PARTIAL" } else { "COMPLETE" };
                let lists = self.lists.iter().filter(|(_, list)| !list.is_empty());
                let rest: String =
                    lists.map(|(key, list)| format!(r#","{key}":{}"#, joined(list))).collect();
                format!(r#"{{"disposition":"{disposition}","candidates":{items}{rest}}}"#).into()
            }
        };
        if printed.len() > limits::REPORT {
            let why =
                format!("its units' results are past the limit of {} MiB", limits::REPORT >> 20);
            return Err(Error::invalid(why));
        }
        let mut submission = worker::submission(assize, assessment, role, &printed)?;
        if !self.gaps.is_empty() {
            submission.contribution.disposition = Disposition::Partial;
        }
        submission.prose.gaps.extend(self.gaps);
        submission.prose.notes = notes;
        Ok(submission)
    }

    fn notes(&self, plan: &Plan) -> Result<Vec<String>> {
        let Layout { role, manifest, kept, .. } = &*self.layout;
        if let Some(preset) = &role.preset {
            return Scan { preset, files: manifest, folders: &[] }.notes(&plan.exclude, kept);
        }
        let others = unit_rows(plan, role, manifest)?.filter(|(_, row)| !row.kind.is_regular());
        let mut notes = Vec::new();
        if let count @ 1.. = others.count() {
            notes.push(format!("`each` passed over {}", counted(count, "link or submodule")));
        }
        if !self.layout.is_whole() && !plan.exclude.is_empty() {
            notes.push(format!("excluded {}", plan.exclude.join(", ")));
        }
        let has_globs = role.units.as_ref().is_some_and(|units| !units.context.is_empty());
        if has_globs && self.layout.context.rows().is_empty() {
            notes.push("no file matches its `context`".into());
        }
        Ok(notes)
    }
}

enum Belongs {
    To(u32),
    /// To a unit of that run whose result is not wanted.
    Elsewhere,
    ToAll,
}

fn joined<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    format!("[{}]", items.into_iter().map(String::as_str).collect::<Vec<_>>().join(","))
}
