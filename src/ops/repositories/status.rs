//! Saying where each registered repository stands.

use std::collections::BTreeMap;

use assize_governance::repository::Repository;
use assize_kernel::{Digest, Time};
use assize_recovery::{self as recovery, names};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    Assize, Awaited, Config, Permission, Problem, ProblemKind, Result, Standing, Verdict,
    ops::{Operation, caller::Caller, paging},
    report::{redact::Redact, view::unknown_repository},
    text::Redactor,
};

/// A run that no worker or runner has taken up for this long is stuck.
const LONGEST_WAIT_MS: u64 = 60 * 60 * 1000;

/// Lists the registered repositories by name, each with the verdict of its last whole run, and what
/// is new, open and expiring there.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListRepositories {
    /// Only the one of this name.
    pub(crate) name: Option<String>,
    /// Only those with this verdict.
    pub(crate) verdict: Option<Verdict>,
    /// The `cursor` of the page before.
    pub(crate) cursor: Option<String>,
    /// How many to give. The default is 100.
    pub(crate) limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Repositories {
    pub(crate) repositories: Vec<Standing>,
    /// Gives the next page, if there is one.
    pub(crate) cursor: Option<String>,
}

impl Redact for Repositories {
    fn redact(&mut self, redactor: &Redactor) {
        self.repositories.redact(redactor);
    }
}

impl Operation for ListRepositories {
    const NEEDS: Permission = Permission::Read;
    type Answer = Repositories;

    async fn run(self, caller: &Caller) -> Result<Repositories> {
        let limit = paging::limit(self.limit, 100)?;
        let all = AllStandings(Vec::from_iter(self.name)).run(caller).await?;
        let mut rest = (all.into_iter())
            .filter(|it| self.cursor.as_ref().is_none_or(|last| it.name > *last))
            .filter(|it| self.verdict.is_none() || it.verdict == self.verdict);
        let repositories: Vec<_> = rest.by_ref().take(limit).collect();
        let cursor = rest.next().and(repositories.last()).map(|last| last.name.clone());
        Ok(Repositories { repositories, cursor })
    }
}

/// Those with these names, or with no name all of them.
pub(crate) struct AllStandings(pub(crate) Vec<String>);

impl Operation for AllStandings {
    const NEEDS: Permission = Permission::Read;
    type Answer = Vec<Standing>;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Vec<Standing>> {
        assize.blocking(move |assize| standings(assize, self.0)).await
    }
}

fn standings(assize: &Assize, named: Vec<String>) -> Result<Vec<Standing>> {
    let (now, repositories) = assize.store().read(|reader| {
        let names = if named.is_empty() { names::<Repository>(reader)? } else { named };
        let mut repositories = Vec::new();
        for name in names {
            let folded = assize.ledger.folded::<Repository>(reader, &name)?;
            folded.state.place.as_ref().ok_or_else(|| unknown_repository(&name))?;
            repositories.push((name, folded));
        }
        Ok::<_, crate::Error>((reader.now(), repositories))
    })?;
    let mut standings = Vec::new();
    let mut configs = BTreeMap::new();
    for (name, folded) in repositories {
        let running = folded.state.standing.running.iter();
        let stuck = running.filter_map(|id| stuck(assize, id).transpose()).next().transpose()?;
        let observed = stuck.into_iter().chain(edited(&folded.state, &mut configs, now));
        standings.push(Standing::new(name, &folded.state, observed.collect(), now));
    }
    Ok(standings)
}

/// An edit of the configuration file is in no journal. `configs` has the digests of those that were
/// read. One that this host cannot load is left for a start to report.
fn edited(
    repository: &Repository,
    configs: &mut BTreeMap<String, Option<Digest>>,
    now: Time,
) -> Option<Problem> {
    let last = repository.standing.last.as_ref()?;
    let file = repository.place.as_ref()?.config.as_ref()?;
    let digest =
        configs.entry(file.clone()).or_insert_with(|| Some(Config::load(file).ok()?.digest));
    let is_edited = (*digest)? != last.config && last.registration == repository.registration.0;
    let message = "its configuration has changed since its last whole run";
    is_edited.then(|| Problem::new(ProblemKind::Changed, now, message))
}

/// What holds up a run that will not end by itself.
fn stuck(assize: &Assize, id: &str) -> Result<Option<Problem>> {
    let (assessment, context) = assize.ledger.observe(id)?;
    let state = &assessment.state;
    let awaited = Awaited::by(state, &context);
    let is_lost = state.has_lapses(&context) && !context.owner_alive;
    if state.is_final() || (awaited.is_none() && state.is_open() && !is_lost) {
        return Ok(None);
    }
    let last = assize.store().read(|reader| reader.entry(id, state.revision))?;
    let last = last.map(|entry| recovery::decode::<IgnoredAny>(id, &entry)).transpose()?;
    let still_since: Time = last.map_or(state.created_at, |event| event.at);
    let what = match awaited {
        _ if state.is_handed_over() => "was handed over to another store".into(),
        _ if state.is_cancel_requested() => "is being canceled".into(),
        _ if state.is_in_review() => "waits for risk decisions".into(),
        Some(Awaited::Person) => "waits to be resumed".into(),
        _ if is_lost => "has lost a worker".into(),
        Some(awaited) if context.now.since(still_since) >= LONGEST_WAIT_MS => {
            format!("has waited for {} for over an hour", awaited.words())
        }
        _ => return Ok(None),
    };
    Ok(Some(Problem::new(ProblemKind::Stuck, still_since, format!("a newer run {what}")).of(id)))
}

impl Assize {
    /// Where the registered repositories with these names stand. With no name, it gives them all.
    pub async fn repository_status(&self, names: &[String]) -> Result<Vec<Standing>> {
        self.call(AllStandings(names.into())).await
    }
}
