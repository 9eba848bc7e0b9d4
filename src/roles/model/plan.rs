//! Cutting a subject into small parts, each with a finder and three examiners.

use std::collections::{BTreeMap, BTreeSet};

use assize_analysis::{Keep, View};
use assize_kernel::{
    Contract, FileKind, FileRow, Obligation, Plan, Role, Worker, counted,
    model::{Deep, Destination, Independence, Model, Sensitivity, Slice},
};

use super::{
    roles::{CLAIM, CONTROL, Definition, Duty, REJECTION, ROLES, VERSION, WEAKNESSES},
    source::Source,
};
use crate::{
    Error, ErrorCode, Result,
    text::{display_path, glob_set},
};

pub(super) const LARGEST_FILE: usize = 1 << 20;
const MOST_PARTS: usize = 200;
/// The unread files that a gap names.
const NAMED: usize = 20;
/// Ends of names that hold no logic to review.
const NOT_SOURCE: &str = ".png .jpg .jpeg .gif .webp .avif .ico .bmp .mp3 .mp4 .wav .webm .ogg .woff .woff2 \
    .ttf .otf .eot .pdf .lock -lock.json -lock.yaml go.sum";
/// Files from which the threat modeler learns most, at the root.
const OVERVIEW: [&str; 7] =
    ["readme", "security", "package.json", "cargo.toml", "pyproject.toml", "go.mod", "dockerfile"];

/// The configuration's part for the deep profile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) deep: Deep,
    /// The provider of each role. Empty if there is none.
    pub(crate) providers: BTreeMap<&'static str, String>,
    pub(crate) independence: Independence,
    pub(crate) repair: bool,
}

/// The files of a subject, by what becomes of them.
#[derive(Default)]
pub(crate) struct Survey {
    parts: Vec<(Vec<Slice>, usize)>,
    overview: Vec<Slice>,
    /// The files that are sent.
    pub(crate) sent: Vec<(String, Sensitivity)>,
    /// The bytes of them, as they are shown.
    pub(crate) bytes: usize,
    unread: Vec<String>,
    not_source: usize,
}

fn ineligible(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::NoEligibleRoleComposition, format!("the deep profile cannot run: {why}"))
        .with_hint("docs/deep.md shows how to configure a provider")
}

pub(super) fn is_source(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    !NOT_SOURCE.split_whitespace().any(|end| path.ends_with(end))
}

impl Settings {
    /// What planning reads.
    pub(crate) fn keep(path: &str) -> Keep {
        if is_source(path) { Keep::IfWithin(LARGEST_FILE) } else { Keep::No }
    }

    fn destination(&self, role: &Definition) -> Result<&Destination> {
        let id = self.providers.get(role.id);
        let found = self.deep.destinations.iter().find(|destination| Some(&destination.id) == id);
        found.ok_or_else(|| ineligible(format_args!("no provider is configured for `{}`", role.id)))
    }

    /// The destinations of the five roles, if each can be called now.
    pub(crate) fn check(&self) -> Result<Vec<&Destination>> {
        let all = ROLES.iter().map(|role| self.destination(role)).collect::<Result<Vec<_>>>()?;
        for to in &all {
            if !to.allows.contains(&Sensitivity::Protected) || to.until <= assize_recovery::now() {
                let why =
                    "needs PROTECTED_SOURCE in `allow`, and an `allow_until` that has not passed";
                return Err(ineligible(format_args!("provider `{}` {why}", to.id)));
            }
            super::provider::credential(to).map_err(ineligible)?;
        }
        if self.deep.budget == 0 {
            return Err(ineligible("`budget_tokens` is not set in `[deep]`"));
        }
        self.lineages(&all).map(|_| all)
    }

    /// How many lineages must agree: all that the two roles which can prove a claim have.
    fn lineages(&self, destinations: &[&Destination]) -> Result<u32> {
        let of = |duty| ROLES.iter().zip(destinations).filter(move |(role, _)| role.duty == duty);
        if self.independence == Independence::Role {
            return Ok(of(Duty::Prove).count() as u32);
        }
        let mut families: BTreeSet<_> = of(Duty::Prove).map(|(_, to)| &to.family).collect();
        of(Duty::Discover).for_each(|(_, to)| _ = families.remove(&to.family));
        match families.len() {
            0 => Err(ineligible(
                "`model-family` needs a prover of another family than the discovery analyst's",
            )),
            count => Ok(count as u32),
        }
    }

    /// Adds the roles, their obligations and their contracts.
    pub(crate) fn plan(&self, plan: &mut Plan, view: &View) -> Result<Survey> {
        let destinations = self.check()?;
        let survey = self.survey(plan, view, &destinations)?;
        let role =
            |definition: &Definition, part: Option<usize>, after: Vec<String>, slices: &[Slice]| {
                let [prompt, schema] = definition.digests();
                let examines = matches!(definition.duty, Duty::Prove | Duty::Challenge);
                let model = Model {
                    definition: definition.id.into(),
                    version: VERSION,
                    prompt,
                    schema,
                    destination: self.providers[definition.id].clone(),
                    categories: definition.categories.into(),
                    slices: slices.into(),
                    examines: after.first().filter(|_| examines).cloned(),
                    repair: self.repair,
                };
                let id =
                    part.map_or(definition.id.into(), |part| format!("{}:{part}", definition.id));
                Role::new(id, Worker::Model(model), after)
            };
        let [modeler, finder, validator, tracer, challenger] = &*ROLES;
        let mut roles = Vec::new();
        if !survey.parts.is_empty() {
            roles.push(role(modeler, None, vec![], &survey.overview));
        }
        for (part, (slices, _)) in (1..).map(Some).zip(&survey.parts) {
            let found = role(finder, part, vec![modeler.id.into()], slices);
            let [proved, traced] =
                [validator, tracer].map(|it| role(it, part, vec![found.id.clone()], &[]));
            let challenged = role(
                challenger,
                part,
                [&found, &proved, &traced].map(|it| it.id.clone()).into(),
                &[],
            );
            roles.extend([found, proved, traced, challenged]);
        }
        for definition in ROLES.iter() {
            let own = roles
                .iter()
                .filter(|role| role.answers_to(definition.id))
                .map(|role| role.id.clone());
            let gap = survey.gap().filter(|_| definition.duty == Duty::Discover);
            let owed = Obligation { gap, ..Obligation::new(definition.id, own.collect()) };
            if owed.gap.is_some() || !owed.roles.is_empty() {
                plan.obligations.push(owed);
            }
        }
        let min_lineages = self.lineages(&destinations)?;
        let contracts = WEAKNESSES.iter().map(|&(name, weakness, severity)| Contract {
            id: format!("{CONTROL}/{name}/{VERSION}"),
            weakness: weakness.into(),
            control: CONTROL.into(),
            severity: Some(severity),
            validators: [validator, tracer, challenger].map(|it| it.id.into()).into(),
            claim: CLAIM.into(),
            rejections: vec![REJECTION.into()],
            min_lineages,
            independence: self.independence,
            ..Contract::default()
        });
        plan.contracts.extend(contracts.filter(|_| !roles.is_empty()));
        plan.roles.extend(roles);
        let mut deep = self.deep.clone();
        deep.destinations.retain(|it| destinations.contains(&it));
        plan.deep = Some(deep);
        if survey.not_source > 0 || !self.deep.exclude.is_empty() {
            let globs: String =
                self.deep.exclude.iter().map(|glob| format!(", or under {glob}")).collect();
            let why = format!(
                "{} of media, fonts, lockfiles, links or submodules{globs}",
                counted(survey.not_source, "file")
            );
            plan.left_out.insert(CONTROL.into(), why);
        }
        Ok(survey)
    }

    fn survey(&self, plan: &Plan, view: &View, destinations: &[&Destination]) -> Result<Survey> {
        // The rest of a call is for its prompt, other roles' text and the files that it asks for.
        let room = destinations.iter().map(|to| to.input_bytes as usize).min().unwrap_or(0) / 3;
        let mut survey = Survey::default();
        let exclude = glob_set(&self.deep.exclude)?;
        let mut overview = 0;
        let seen =
            |row: &&FileRow| plan.targets_hold(&row.path) && !view.exclude.is_match(&row.path);
        for row in view
            .manifest
            .rows()
            .iter()
            .filter(seen)
            .filter(|row| row.size > 0 || row.kind == FileKind::Submodule)
        {
            if !row.kind.is_regular() || !is_source(&row.path) || exclude.is_match(&row.path) {
                survey.not_source += 1;
                continue;
            }
            let cut = if survey.parts.len() < MOST_PARTS {
                cut(row, view, destinations, room)?
            } else {
                Err(format!("a review has at most {MOST_PARTS} parts"))
            };
            let (sensitivity, slices) = match cut {
                Ok(cut) => cut,
                Err(why) => {
                    survey.unread.push(format!("{}: {why}", display_path(&row.path)));
                    continue;
                }
            };
            let name = row.path.to_ascii_lowercase();
            let telling = !name.contains('/') && OVERVIEW.iter().any(|stem| name.starts_with(stem));
            if let Some((slice, size)) =
                slices.first().filter(|(_, size)| telling && overview + size <= room)
            {
                survey.overview.push(slice.clone());
                overview += size;
            }
            survey.sent.push((display_path(&row.path), sensitivity));
            slices.into_iter().for_each(|slice| survey.add(slice, room));
        }
        Ok(survey)
    }
}

type Cut = (Sensitivity, Vec<(Slice, usize)>);

/// The inner error says why the file stays unread.
fn cut(
    row: &FileRow,
    view: &View,
    destinations: &[&Destination],
    room: usize,
) -> Result<Result<Cut, String>> {
    if row.size > LARGEST_FILE as u64 {
        return Ok(Err(format!("it is past the limit of {} MiB", LARGEST_FILE >> 20)));
    }
    let bytes =
        (view.read)(&row.digest).map_err(|cause| Error::file("read", row.path.as_ref(), cause))?;
    Ok(Source::new(&row.path, &bytes).map_err(String::from).and_then(|source| {
        match destinations.iter().find(|to| !to.takes(&row.path, source.sensitivity)) {
            Some(to) => {
                Err(format!("`{}` is not allowed to receive this {}", to.id, source.sensitivity))
            }
            None => Ok((source.sensitivity, source.slices(&row.path, row.digest, room)?)),
        }
    }))
}

impl Survey {
    fn add(&mut self, (slice, size): (Slice, usize), room: usize) {
        self.bytes += size;
        match self.parts.last_mut().filter(|(_, used)| used + size <= room) {
            Some((slices, used)) => {
                slices.push(slice);
                *used += size;
            }
            None => self.parts.push((vec![slice], size)),
        }
    }

    fn gap(&self) -> Option<String> {
        let (named, rest) = self.unread.split_at(self.unread.len().min(NAMED));
        let more =
            if rest.is_empty() { String::new() } else { format!("; and {} more", rest.len()) };
        match named {
            [] => self.parts.is_empty().then(|| "there is no source to review".into()),
            _ => Some(format!(
                "it leaves {} unread: {}{more}",
                counted(self.unread.len(), "file"),
                named.join("; ")
            )),
        }
    }
}
