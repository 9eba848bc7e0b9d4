//! Whether an assessment's plan is the one that the auditor's configuration gives.

use std::{cell::Cell, collections::BTreeSet, io};

use assize_analysis::{Policy, View};
use assize_kernel::{
    Builtin, Digest, FileRow, Obligation, Plan, Program, Report, Role, State, Time, Waiver, Worker,
    named,
};

use super::Original;
use crate::{
    Assize, Config, Result,
    plan::applicable,
    report::view::NOT_SELECTED,
    roles::{
        builtin::selection::{Selection, add_roles},
        model::roles::CONTROL,
    },
    text::{display_path, glob_set},
};

named! {
    /// A way in which an assessment may depart from its configuration.
    #[non_exhaustive]
    pub enum Allowance {
        /// Its policies saw only some paths.
        Targets = "targets",
        /// A baseline let findings through.
        Baseline = "baseline",
        /// A role was given up.
        Skipped = "skipped",
        /// A role's program was replaced, by the one that the configuration has.
        Updated = "updated",
        /// People accepted risks in a review.
        AcceptedRisks = "accepted-risks",
        /// A report that was given took the place of one that the subject holds.
        GivenReports = "given-reports",
        /// It had policies, scanners or models beyond those of the configuration.
        ExtraChecks = "extra-checks",
    }
}

pub(super) struct Expected {
    pub(super) config: Config,
    /// The configuration's, with their programs' files.
    pub(super) roles: Vec<Role>,
    pub(super) allowed: Vec<Allowance>,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) faults: Vec<String>,
    /// The policies of which the manifest alone cannot show that they do not apply.
    pub(super) on_trust: Vec<String>,
    /// Each way in which it departs, whether or not that is allowed.
    departures: Vec<(Allowance, String)>,
}

impl Expected {
    /// `files` has the subject's bytes, if the auditor does. It blocks.
    pub(super) fn check(&self, original: &Original, files: Option<&Assize>) -> Result<Found> {
        let state = &original.assessment.state;
        let mut found = Found::default();
        found.terms(&state.plan, &self.config);
        found.course(state);

        let exclude = glob_set(&self.config.exclude)?;
        let Plan { targets, is_base, .. } = &*state.plan;
        let mut scratch = Plan { targets: targets.clone(), is_base: *is_base, ..Plan::default() };
        let roles = applicable(&mut scratch, &self.config, &self.roles, &original.manifest, None)?;
        found.roles(&state.plan, &roles, &self.config);
        found.gaps(&state.plan, &scratch.obligations);
        found.contracts(&state.plan, &self.config);

        let unread = Cell::new(false);
        let read = |digest: &Digest| {
            let bytes = files.ok_or(io::ErrorKind::NotFound.into()).and_then(|it| it.blob(digest));
            bytes.inspect_err(|_| unread.set(true))
        };
        let view = View { manifest: &original.manifest, targets, exclude: &exclude, read: &read };
        found.policies(
            &state.plan,
            &Selection::new(self.config.policies.as_deref())?,
            &view,
            &unread,
        );

        for (allowance, what) in std::mem::take(&mut found.departures) {
            if !self.allowed.contains(&allowance) {
                found.faults.push(format!("{what}, and `{allowance}` is not allowed"));
            }
        }
        Ok(found)
    }
}

impl Found {
    fn terms(&mut self, plan: &Plan, config: &Config) {
        let keys = [
            ("`fail_on`", plan.gate.fail_on == config.fail_on),
            ("`exclude`", plan.exclude == config.exclude),
            ("`[rules]`", plan.gate.rules == config.rules),
            ("list of exceptions", plan.gate.exceptions == config.exceptions),
        ];
        for (key, _) in keys.iter().filter(|(_, is_same)| !is_same) {
            self.faults.push(format!("the plan's {key} is not the configuration's"));
        }
    }

    /// What was chosen at the start, or done later, that no configuration says.
    fn course(&mut self, state: &State) {
        let plan = &state.plan;
        if !plan.targets.is_empty() {
            let targets: Vec<_> = plan.targets.iter().map(|path| display_path(path)).collect();
            self.departs(Allowance::Targets, format!("it was limited to {}", targets.join(", ")));
        }
        if let Some(baseline) = &plan.gate.baseline {
            self.departs(
                Allowance::Baseline,
                format!("it has the baseline {}", baseline.assessment),
            );
        }
        for (Role { id, .. }, progress) in plan.roles.iter().zip(&state.progress) {
            if progress.skipped {
                self.departs(Allowance::Skipped, format!("role `{id}` was skipped"));
            }
            if let Some(last) = progress.replaced.last() {
                let actor = &last.actor;
                self.departs(Allowance::Updated, format!("{actor} updated the program of `{id}`"));
            }
        }
        let gate = state.gate(Time::default());
        if state.findings().any(|finding| gate.waiver(&finding) == Some(Waiver::Accepted)) {
            self.departs(Allowance::AcceptedRisks, "a risk was accepted in a review".into());
        }
    }

    fn roles(&mut self, plan: &Plan, expected: &[Role], config: &Config) {
        for own in expected {
            let id = &own.id;
            match plan.role_index(id).map(|index| &plan.roles[index]) {
                None => self.faults.push(format!("the plan lacks the role `{id}`")),
                Some(role) => {
                    self.faults.extend(difference(role, own).map(|it| format!("role `{id}` {it}")))
                }
            }
            let reads_it = |finder: &Builtin| {
                let format = assize_analysis::policy(&finder.policy).and_then(Policy::format);
                finder.report == Some(Report::FromRole(id.clone()))
                    && format.map(|it| it.kind) == own.prints
            };
            if own.prints.is_some()
                && plan.role_index(id).is_some()
                && !finders(plan).any(|(_, it)| reads_it(it))
            {
                self.faults.push(format!("nothing in the plan reads the report of role `{id}`"));
            }
        }
        let ids: BTreeSet<_> = expected.iter().map(|role| &role.id).collect();
        let others =
            plan.roles.iter().filter(|role| role.builtin().is_none() && !ids.contains(&role.id));
        let extra = others.filter(|role| role.model().is_none() || config.deep.check().is_err());
        let names: BTreeSet<_> =
            extra.map(|it| it.model().map_or(&it.id, |it| &it.definition)).collect();
        for id in names {
            self.departs(Allowance::ExtraChecks, format!("the configuration has no role `{id}`"));
        }
    }

    /// `expected` are the gaps of the roles that have nothing to work on.
    fn gaps(&mut self, plan: &Plan, expected: &[Obligation]) {
        for Obligation { id, .. } in expected {
            if !plan.obligations.iter().any(|owed| owed.id == *id && owed.gap.is_some()) {
                self.faults.push(format!("role `{id}` matches no file, and the plan has no gap"));
            }
        }
    }

    /// They must be the configuration's, and for each built-in finder the one that a start makes.
    fn contracts(&mut self, plan: &Plan, config: &Config) {
        let mut expected = Plan { contracts: config.contracts.clone(), ..Plan::default() };
        for (id, finder) in finders(plan) {
            if let Some(policy) = assize_analysis::policy(&finder.policy) {
                add_roles(&mut expected, policy, id, finder.report.clone());
            }
        }
        let in_any_version = |role: &Role| match role.builtin() {
            Some(builtin) => Role {
                worker: Worker::Builtin(Builtin { version: 0, ..builtin.clone() }),
                ..role.clone()
            },
            None => role.clone(),
        };
        let builtins = plan.roles.iter().filter(|role| role.builtin().is_some());
        if !builtins.map(in_any_version).eq(expected.roles.iter().map(in_any_version)) {
            self.faults.push("the plan's built-in roles are not as Assize makes them".into());
        }

        let has_models = plan.roles.iter().any(|role| role.model().is_some());
        let is_of_models = |control: &str| has_models && control == CONTROL;
        let planned = plan.contracts.iter().filter(|it| !expected.contracts.contains(it));
        let lacking = expected.contracts.iter().filter(|it| !plan.contracts.contains(it));
        let differing = planned.filter(|it| !is_of_models(&it.control)).chain(lacking);
        for id in differing.map(|contract| &contract.id).collect::<BTreeSet<_>>() {
            self.faults.push(format!("the contract `{id}` is not as the configuration gives it"));
        }
    }

    fn policies(&mut self, plan: &Plan, selection: &Selection, view: &View, unread: &Cell<bool>) {
        let mut expected = BTreeSet::new();
        for &policy in &selection.policies {
            let id = policy.id;
            let mut alone = Plan::default();
            unread.set(false);
            Selection { policies: vec![policy], asked: selection.asked }
                .add_policy(&mut alone, view, policy);
            let Some(due) = alone.obligations.first() else { continue };
            expected.insert(id);

            let owed = plan.obligations.iter().find(|owed| owed.id == id);
            let has_gap = owed.is_some_and(|owed| owed.gap.is_some());
            let reports: Vec<_> =
                finders(plan).filter(|(_, it)| it.policy == id).map(|(_, it)| &it.report).collect();
            let is_met = match policy.format() {
                None => reports.contains(&&None) || (due.gap.is_some() && has_gap),
                Some(_) if has_gap => true,
                Some(format) => {
                    let own: Vec<_> = format.in_subject(view).collect();
                    let replaced = own.iter().flatten().filter(|it| is_given_for(&reports, it));
                    for row in replaced.filter(|row| !is_read(&reports, row)) {
                        let what = format!("a given report replaced {}", display_path(&row.path));
                        self.departs(Allowance::GivenReports, what);
                    }
                    reads_all(&reports, &own)
                        && (selection.asked
                            || is_supplied(&reports)
                            || owed.is_some_and(|it| it.unasked))
                }
            };
            let is_left_out = plan.left_out.get(id).is_some_and(|why| why != NOT_SELECTED);
            if !is_met && unread.get() && !selection.asked && (is_left_out || has_gap) {
                self.on_trust.push(id.into());
            } else if !is_met {
                self.faults.push(format!("the configuration runs {id}, and the plan does not"));
            }
        }
        let is_unasked = |id: &str| plan.obligations.iter().any(|it| it.id == id && it.unasked);
        let unsupplied = finders(plan).filter(|(_, it)| !is_supplied(&[&it.report]));
        let ran: BTreeSet<_> = unsupplied.map(|(_, it)| &*it.policy).collect();
        for id in ran.difference(&expected).filter(|id| !is_unasked(id)) {
            self.departs(Allowance::ExtraChecks, format!("the configuration does not run {id}"));
        }
    }

    fn departs(&mut self, allowance: Allowance, what: String) {
        self.departures.push((allowance, what));
    }
}

fn finders(plan: &Plan) -> impl Iterator<Item = (&String, &Builtin)> {
    let builtins = plan.roles.iter().filter_map(|role| Some((&role.id, role.builtin()?)));
    builtins.filter(|(_, builtin)| builtin.validates.is_none())
}

fn is_supplied(reports: &[&Option<Report>]) -> bool {
    reports.iter().any(|report| matches!(report, Some(Report::Given(_) | Report::FromRole(_))))
}

/// Whether there is a report to read, and each of the subject's `own` is read or has been replaced.
fn reads_all(reports: &[&Option<Report>], own: &[Result<&FileRow, String>]) -> bool {
    let is_covered = |row: &&FileRow| {
        let is_printed_anew = is_supplied(reports) && !row.path.contains('/');
        is_read(reports, row) || is_given_for(reports, row) || is_printed_anew
    };
    !reports.is_empty() && own.iter().all(|row| row.as_ref().is_ok_and(is_covered))
}

/// Whether a report of the subject's is read, as its own or because it was given as it is.
fn is_read(reports: &[&Option<Report>], own: &FileRow) -> bool {
    reports.iter().any(|report| match report {
        Some(Report::Own(row) | Report::InSubject(row)) => row.path == own.path,
        Some(Report::Given(row)) => row.digest == own.digest,
        _ => false,
    })
}

/// A given report stands for the one in the subject's root, and for one of its own name.
fn is_given_for(reports: &[&Option<Report>], own: &FileRow) -> bool {
    let stands_for = |row: &FileRow| !own.path.contains('/') || own.path.ends_with(&row.path);
    reports.iter().any(|report| matches!(report, Some(Report::Given(row)) if stands_for(row)))
}

/// How a planned role differs from the auditor's own, in words that follow its name.
pub(super) fn difference(planned: &Role, own: &Role) -> Option<String> {
    let anywhere = |role: &Role| Role {
        program: role.program.clone().map(|program| Program { beside: None, ..program }),
        ..role.clone()
    };
    if anywhere(planned) == anywhere(own) {
        return None;
    }
    if planned.argv().is_some() && planned.program.is_none() {
        return Some("was planned before programs were frozen".into());
    }
    let only_in = |one: &Role, other: &Role| {
        one.files().iter().find(|file| !other.files().contains(file)).map(|file| file.path.clone())
    };
    Some(match only_in(planned, own).or_else(|| only_in(own, planned)) {
        Some(path) => format!("has another program than the configuration's: it differs in {path}"),
        None => {
            let keys = [
                ("`command`", planned.worker == own.worker),
                ("`after`", planned.after == own.after),
                ("`each`, `context`, `batch` or `reuse`", planned.units == own.units),
                ("`timeout`", planned.timeout_ms == own.timeout_ms),
                ("`retries`", planned.retries == own.retries),
            ];
            let key = keys.iter().find(|(_, is_same)| !is_same);
            let example = key.map(|(key, _)| format!(", such as {key}")).unwrap_or_default();
            format!("has other settings than the configuration's{example}")
        }
    })
}
