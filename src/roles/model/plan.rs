//! Planning a threat modeler, and for each part of a subject a finder and three examiners.

use std::collections::{BTreeMap, BTreeSet};

use assize_analysis::View;
use assize_kernel::{
    Contract, Obligation, Plan, Role, Worker, counted,
    model::{Deep, Destination, Independence, Model, Sensitivity, Slice},
};

use super::{
    Before, Exempt, Survey,
    roles::{CLAIM, CONTROL, Definition, Duty, REJECTION, ROLES, VERSION, WEAKNESSES},
};
use crate::{Error, ErrorCode, Result};

/// The configuration's part for the deep profile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) deep: Deep,
    /// The provider of each role. Empty if there is none.
    pub(crate) providers: BTreeMap<&'static str, String>,
    pub(crate) independence: Independence,
    pub(crate) repair: bool,
    pub(crate) leave_out: Vec<Exempt>,
    /// Globs of the files that are read whatever their kind.
    pub(crate) include: Vec<String>,
    /// A size of parts that is smaller than the providers allow.
    pub(crate) part_bytes: Option<usize>,
}

fn ineligible(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::NoEligibleRoleComposition, format!("the deep profile cannot run: {why}"))
        .with_hint("docs/deep.md shows how to configure a provider")
}

impl Settings {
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
    pub(crate) fn plan(&self, plan: &mut Plan, view: &View, before: Before) -> Result<Survey> {
        let destinations = self.check()?;
        let survey = Survey::new(self, plan, view, &destinations, before)?;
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
        for (part, slices) in (1..).map(Some).zip(&survey.parts) {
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
            let mut owed = Obligation::new(definition.id, own.collect());
            if definition.duty == Duty::Discover {
                (owed.gap, owed.notes) = (survey.gap(), survey.notes());
            }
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
            let files = counted(survey.not_source, "file");
            let mut why = format!("{files} of media, fonts, lockfiles, links or submodules");
            if !self.deep.exclude.is_empty() {
                why += &format!(", or under {}", self.deep.exclude.join(" or "));
            }
            plan.left_out.insert(CONTROL.into(), why);
        }
        Ok(survey)
    }
}
