//! Reopening the roles that failed.

use std::{collections::BTreeMap, time::Duration};

use assize_kernel::{self as kernel, Command, Digest, Role};
use assize_recovery::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Assessment, Assize, Config, Error, ErrorCode, Guard, Permission, Result, Run,
    config::check_words,
    handle::{BlobSink, digest_of, refuse_a_role},
    ops::{Operation, caller::Caller},
    plan::count_units,
    run::{Reopened, Runner},
    text::{parse, time},
};

/// Reopens the roles that failed or were interrupted, and keeps all finished work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ResumeAssessment")]
#[non_exhaustive]
pub struct Resume {
    /// The assessment's id.
    pub(crate) id: String,
    /// Take over from a live or stalled runner too, and fail every running attempt.
    #[serde(default)]
    pub force: bool,
    /// Roles to give up. Each becomes a gap, so the verdict cannot be SATISFIED.
    #[serde(default)]
    pub skip: Vec<String>,
    /// New timeouts for roles, such as `{"scan": "4h"}`.
    #[serde(default, serialize_with = "write_timeouts", deserialize_with = "read_timeouts")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub timeouts: BTreeMap<String, Duration>,
    /// Tokens to add to a deep assessment's budget. Through a server, it needs the permission `admin` too.
    #[serde(default)]
    pub add_tokens: u64,
    /// Only the host may set it, since it names files.
    #[serde(skip)]
    update: Option<Box<Update>>,
    /// Why, for the journal.
    pub reason: Option<String>,
    /// Refuse if anybody has resumed it after this revision, or a role to give up has started
    /// again. Its other workers may have gone on.
    pub(crate) seen_revision: Option<u64>,
    /// Refuse unless the assessment is at this revision.
    pub(crate) expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, the request applies once.
    pub(crate) idempotency_key: Option<String>,
}

/// Roles, and the configuration that has their new programs.
#[derive(Clone, Debug)]
struct Update {
    roles: Vec<String>,
    config: Config,
}

impl Update {
    /// Stores the programs, and gives the roles that have them and the blobs that those cite.
    fn freeze(&self, assize: &Assize, id: &str) -> Result<(Vec<Role>, Vec<Digest>)> {
        // A new program is code that the runner will execute.
        assize.require(Permission::Admin)?;
        refuse_a_role("updates a program")?;
        let configured = |id: &String| {
            let role = self.config.roles.iter().find(|role| role.id == *id).cloned();
            let why = || format!("the configuration has no role `{id}`");
            role.ok_or_else(|| Error::new(ErrorCode::NotFound, why()))
        };
        let mut roles = self.roles.iter().map(configured).collect::<Result<Vec<_>>>()?;
        let files = self.config.freeze(&mut roles, &assize.secrets())?;
        let (plan, manifest) = assize.store().read(|reader| {
            let plan = assize.ledger.load(reader, id)?.state.plan.clone();
            Ok::<_, Error>((plan.clone(), reader.manifest(&plan.subject.digest)?))
        })?;
        for role in &mut roles {
            check_words(role, &manifest)?;
            count_units(&plan, role, &manifest)?;
            if role.units.as_ref().is_some_and(|units| units.total == 0) {
                return Err(Error::invalid(format!("no file matches the `each` of `{}`", role.id)));
            }
        }
        let sink = BlobSink::new(assize);
        let blobs = assize.store_programs(&roles, &files, &sink)?;
        sink.finish().map(|()| (roles, blobs))
    }
}

impl Operation for Resume {
    const NEEDS: Permission = Permission::Resume;
    type Answer = Assessment;

    async fn run(self, caller: &Caller) -> Result<Assessment> {
        let assize = &caller.assize;
        // Over MCP the caller is an agent, which must not raise the operator's ceiling.
        let is_operator =
            caller.host.is_none() || (caller.discloses && assize.may(Permission::Admin));
        if self.add_tokens > 0 && !is_operator {
            return Err(Error::new(ErrorCode::Unauthorized, "only an operator adds to a budget"));
        }
        let Reopened { id, base, .. } = self.reopen(assize).await?;
        for id in base.iter().chain([&id]) {
            assize.advance(assize.load(id).await?).await?;
            assize.sweep(id).await?;
        }
        caller.hand_over(&id);
        assize.standing(&id).await
    }
}

/// Only the host may ask for it, since a [`Run`] sets the workers' variables.
struct ResumeAndRun {
    resume: Resume,
    run: Run,
}

impl Operation for ResumeAndRun {
    const NEEDS: Permission = Permission::Resume;
    type Answer = Assessment;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Assessment> {
        let Self { resume, run } = self;
        let work = |runner: Runner| async move {
            runner.follow_up(resume.reopen(&runner.assize).await?).await
        };
        run.carry_out(assize, work).await
    }
}

impl Assize {
    /// Reopens the roles that failed, were interrupted or expired, and keeps all finished work.
    /// With `run`, it then runs the assessment, or follows a live owner that does.
    pub async fn resume(
        &self,
        id: &str,
        resume: Resume,
        run: Option<Run>,
        guard: Guard,
    ) -> Result<Assessment> {
        let resume = resume.of(id, guard);
        match run {
            Some(run) => self.call(ResumeAndRun { resume, run }).await,
            None => self.call(resume).await,
        }
    }
}

impl Resume {
    /// Also freezes the programs of these unfinished roles anew, from `config`. Their work starts
    /// over, and the verdict shows the update.
    pub fn updating(self, roles: Vec<String>, config: Config) -> Self {
        Self { update: Some(Update { roles, config }.into()), ..self }
    }

    pub(crate) fn of(self, id: &str, guard: Guard) -> Self {
        Self {
            id: id.into(),
            expect_revision: guard.expect_revision,
            idempotency_key: guard.key,
            ..self
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn has_update(&self) -> bool {
        self.update.is_some()
    }

    async fn reopen(self, assize: &Assize) -> Result<Reopened> {
        let Self { force, skip, add_tokens, reason, .. } = self;
        let id = assize.resolve(&self.id).await?;
        let base = assize.open_base(&id).await?;
        if !force {
            assize.settle_owner(base.as_ref().unwrap_or(&id)).await?;
        }
        // The reserve is for giving work up. A plain resume would only fill the disk again.
        if skip.is_empty() {
            assize
                .blocking(|assize| {
                    assize.ledger.make_room();
                    Ok(())
                })
                .await?;
        } else {
            assize.free_disk().await?;
        }

        let timeouts_ms =
            self.timeouts.into_iter().map(|(role, length)| (role, parse::millis(length))).collect();
        let mut digest = digest_of(&("resume", force, &skip, &timeouts_ms, &reason, add_tokens))?;
        let mut updates = Vec::new();
        let mut blobs = Vec::new();
        if let Some(update) = self.update {
            let id = id.clone();
            (updates, blobs) = assize.patiently(move |assize| update.freeze(assize, &id)).await?;
            digest = digest_of(&(digest, &updates))?;
        }
        let command = Command::Resume(kernel::Resume {
            force,
            interrupted_only: false,
            skip,
            updates,
            timeouts_ms,
            added_tokens: add_tokens,
            reason,
        });
        let guard = Guard { key: self.idempotency_key, expect_revision: self.expect_revision };
        let request =
            Request { blobs, seen_revision: self.seen_revision, ..assize.request(command) };
        let request = assize.guarded(request, id.as_bytes(), guard, digest)?;
        let (receipt, base_ownership) = match &base {
            Some(base) => assize.resume_with_base(&id, base, request).await?,
            None => (assize.command(&id, request).await?, None),
        };
        Ok(Reopened { id, ownership: receipt.ownership, base, base_ownership })
    }
}

type Timeouts = BTreeMap<String, Duration>;

fn write_timeouts<S: Serializer>(timeouts: &Timeouts, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(timeouts.iter().map(|(role, length)| (role, time::length_text(*length))))
}

fn read_timeouts<'de, D: Deserializer<'de>>(input: D) -> Result<Timeouts, D::Error> {
    let written = BTreeMap::<String, String>::deserialize(input)?.into_iter();
    let read = written.map(|(role, length)| Ok((role, parse::duration(&length)?)));
    read.collect::<Result<_>>().map_err(serde::de::Error::custom)
}
