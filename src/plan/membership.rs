//! Which registered repository a start assesses, and whether it is a whole run of that.

use std::{collections::BTreeSet, path::Path};

use assize_analysis::{Format, View, secrets};
use assize_governance::repository::{Place, Repository, RepositoryChange};
use assize_kernel::{Event, Membership, Partial, Plan};
use assize_recovery::{names, stream_of};
use assize_store::Scope;

use super::start::resolved;
use crate::{
    Assize, Config, Error, ErrorCode, Permission, Profile, Result, Start,
    report::view::{self, REPOSITORY_LABEL},
};

/// Bytes of a refusal's reason that the journal keeps.
const LONGEST_REASON: usize = 1000;

pub(super) struct Registered {
    pub(super) name: String,
    repository: Repository,
    place: Place,
    /// Whether the start has its configuration.
    is_configured: bool,
}

impl Assize {
    /// The repositories that have this folder, by name. It blocks.
    fn registered_at(&self, folder: &Path, name: Option<&String>) -> Result<Vec<Registered>> {
        let folder = resolved(&std::path::absolute(folder).unwrap_or_else(|_| folder.into()));
        self.store().read(|reader| {
            let names = match name {
                Some(name) => vec![name.clone()],
                None => names::<Repository>(reader)?,
            };
            let mut found = Vec::new();
            for name in names {
                let repository = self.ledger.folded::<Repository>(reader, &name)?.state.clone();
                let place = repository.place.clone().filter(|_| repository.enabled);
                if let Some(place) = place.filter(|it| resolved(it.path.as_ref()) == folder) {
                    found.push(Registered { name, repository, place, is_configured: false });
                }
            }
            Ok(found)
        })
    }

    /// Of several that have the start's folder, it prefers one that has its configuration, then one
    /// whose branch is at `commit`. A label that names another repository is taken at its word. It blocks.
    pub(super) fn registered_for(
        &self,
        start: &Start,
        commit: Option<&str>,
    ) -> Result<Option<Registered>> {
        let mut found = self.registered_at(&start.path, start.labels.get(REPOSITORY_LABEL))?;
        for registered in &mut found {
            let own = registered.place.config.as_ref().map_or(Ok(Config::default()), Config::load);
            registered.is_configured = own.is_ok_and(|own| own.is_same_as(&start.config));
        }
        if found.len() < 2 {
            return Ok(found.pop());
        }
        let branch = start.commit.clone().or(assize_analysis::branch(&start.path).ok().flatten());
        let misfits = |it: &Registered| {
            let is_at_tip = commit.is_some_and(|commit| it.is_at(commit).unwrap_or(false));
            (!it.is_configured, !is_at_tip, it.place.branch != branch)
        };
        Ok(found.into_iter().min_by_key(misfits))
    }

    /// Records a refusal in the start's repository, if the start was to be a whole run of it.
    pub(super) async fn note_refusal_of(&self, start: Start, error: &Error) {
        let Ok(Some(registered)) = self
            .blocking(move |this| {
                Ok(this
                    .registered_for(&start, None)?
                    .filter(|it| it.is_configured && start.is_plain(&it.place)))
            })
            .await
        else {
            return;
        };
        self.note_refusal(&registered.name, error).await;
    }

    /// Records in each repository that has this folder and this configuration that the
    /// configuration cannot be loaded.
    pub(crate) async fn note_broken_config(&self, folder: &Path, file: &Path, error: &Error) {
        let folder = folder.to_owned();
        let found = self.blocking(move |this| this.registered_at(&folder, None)).await;
        let file = resolved(&std::path::absolute(file).unwrap_or_default());
        for Registered { name, place, .. } in found.unwrap_or_default() {
            if place.config.is_some_and(|own| resolved(own.as_ref()) == file) {
                self.note_refusal(&name, error).await;
            }
        }
    }

    /// Records that a whole run could not start. The caller is told the first error either way.
    pub(crate) async fn note_refusal(&self, name: &str, error: &Error) {
        use ErrorCode::{IdempotencyConflict, OutcomeUnknown, Unauthorized};
        // These say nothing of the repository.
        let is_of_caller =
            matches!(error.code(), IdempotencyConflict | OutcomeUnknown | Unauthorized);
        if is_of_caller || !self.may(Permission::Start) {
            return;
        }
        let mut reason = secrets::redact(&error.to_string()).into_owned();
        reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
        let (name, actor) = (name.to_owned(), self.actor.clone());
        let scope = Scope::of(stream_of::<Repository>(&name), None);
        let written = self.ledger.write(scope, move |session| {
            let repository = &session.folded::<Repository>(&name)?.state;
            let now = session.now();
            let next = repository.standing.after_refusal(now, reason);
            let Some(next) = next.filter(|_| repository.enabled) else { return Ok(()) };
            let event = Event::new(now, &actor, RepositoryChange::Recorded(next.into()));
            session.extend::<Repository>(&name, event, None).map(drop)
        });
        if let Err(error) = written.await {
            tracing::warn!(%error, "cannot record that a start was refused");
        }
    }
}

impl Start {
    /// Whether it asks for nothing but a whole run, so that no mistake of its caller can be the
    /// reason for a refusal.
    pub(crate) fn is_plain(&self, place: &Place) -> bool {
        let expected = &self.expected;
        let expectations =
            [&expected.branch, &expected.base, &expected.digest, &expected.preflight];
        let names_own_branch = |commit: &String| {
            place.branch.as_deref() == Some(assize_analysis::short_name(commit)) || self.is_at_tip
        };
        self.commit.as_ref().is_none_or(names_own_branch)
            && self.policies.is_empty()
            && self.scanners.is_empty()
            && self.targets.is_empty()
            && self.reports.is_empty()
            && self.upload.is_none()
            && self.base.is_none()
            && self.baseline.is_none()
            && self.profile == Profile::Standard
            && expectations.iter().all(|it| it.is_none())
            && self.check_labels().is_ok()
            && self.key.as_deref() != Some("")
    }
}

impl Registered {
    /// Makes a finished plan one of this repository.
    pub(super) fn claim(&self, plan: &mut Plan, start: &Start, view: &View) -> Result<()> {
        plan.labels.insert(REPOSITORY_LABEL.into(), self.name.clone());
        plan.repository = Some(Membership {
            name: self.name.clone(),
            origin: self.repository.standing.origin,
            registration: self.repository.registration.0,
            config: start.config.digest,
            partial: self.partial(plan, start, view)?,
        });
        match view::Scope::new(plan).shortfall().filter(|_| start.must_be_whole) {
            Some(why) => Err(Error::invalid(format!("it would be no whole run, since {why}"))),
            None => Ok(()),
        }
    }

    fn is_at(&self, commit: &str) -> Result<bool> {
        let Place { path, branch, fetch, .. } = &self.place;
        let tip = assize_analysis::tip(path.as_ref(), branch.as_deref(), *fetch)?;
        Ok(tip.is_some_and(|tip| tip.commit == commit))
    }

    fn partial(&self, plan: &Plan, start: &Start, view: &View) -> Result<Option<Partial>> {
        let named = BTreeSet::from_iter(&start.policies);
        let configured = start.config.policies.iter().flatten().collect();
        let replaces_own = |kind| {
            let own = Format::of(kind).into_iter().flat_map(|format| format.in_subject(view));
            own.flatten().any(|row| !row.path.contains('/'))
        };
        let reasons = [
            (plan.subject.uploaded, Partial::Upload),
            (plan.subject.base.is_some(), Partial::Change),
            (plan.gate.baseline.is_some(), Partial::Baseline),
            (!plan.targets.is_empty(), Partial::Targets),
            (!named.is_empty() && named != configured, Partial::Policies),
            (!self.is_configured, Partial::Configuration),
            (start.reports.iter().any(|(kind, _)| replaces_own(*kind)), Partial::Report),
            (plan.subject.dirty, Partial::Uncommitted),
        ];
        if let Some((_, reason)) = reasons.into_iter().find(|(holds, _)| *holds) {
            return Ok(Some(reason));
        }
        // A folder that is not in git has no other state than the one on disk.
        let Some(commit) = &plan.subject.commit else { return Ok(None) };
        // After a fetch has failed, only another fetch tells where the branch stands.
        let is_in_doubt =
            self.place.fetch && !start.is_fetched && self.repository.standing.setback.is_some();
        let is_tip = !is_in_doubt && (start.is_at_tip || self.is_at(commit)?);
        Ok((!is_tip).then_some(Partial::Branch))
    }
}
