//! One command, inside the write transaction: load, decide, append, project.

use std::sync::Arc;

use assize_kernel::{
    AttemptId, Change, Command, Context, Contribution, Digest, Event, FileRow, Finish, Idempotency,
    State, Status, Time, decide, model::Call,
};
use assize_store::{JournalEntry, Ownership, Reader, Uptime, Writer};
use serde::de::IgnoredAny;

use super::{Assessment, Cache, decode, entry, heartbeats};
use crate::{Error, linux};

/// A command, with what its caller adds to the context.
#[derive(Clone)]
pub struct Request {
    pub command: Command,
    pub actor: Arc<str>,
    pub idempotency: Option<Idempotency>,
    pub expected_revision: Option<u64>,
    pub seen_revision: Option<u64>,
    /// The caller's generation, if it is a runner.
    pub runner: Option<u32>,
    /// Text to store beside the command's entry, and its digest.
    pub body: Option<(Digest, Arc<Vec<u8>>)>,
    /// The manifest's rows for the paths that a contribution cites.
    pub files: Vec<FileRow>,
    /// Blobs that the command's entry cites, which must be in the store.
    pub blobs: Vec<Digest>,
}

impl Request {
    pub fn new(actor: &Arc<str>, command: Command) -> Self {
        Self {
            command,
            actor: actor.clone(),
            idempotency: None,
            expected_revision: None,
            seen_revision: None,
            runner: None,
            body: None,
            files: vec![],
            blobs: vec![],
        }
    }

    pub fn with_body(self, text: Vec<u8>) -> Self {
        Self { body: Some((Digest::of(&text), text.into())), ..self }
    }
}

pub struct Receipt {
    /// Where the command took effect, now or when it was first given.
    pub revision: u64,
    /// Whether this call appended anything.
    pub changed: bool,
    /// The assessment afterwards.
    pub assessment: Arc<Assessment>,
    /// Set if the command made the caller the owner.
    pub ownership: Option<Ownership>,
}

pub struct Session<'a> {
    pub writer: &'a Writer<'a>,
    pub(crate) cache: &'a Cache,
    clock: Option<Time>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(writer: &'a Writer<'a>, cache: &'a Cache) -> Self {
        Self { writer, cache, clock: None }
    }

    /// With the clock stopped, so that the same commands give the same digests.
    pub fn at(&self, time: Time) -> Self {
        Self { clock: Some(time), ..*self }
    }

    /// The time of the command, read inside its transaction.
    pub fn now(&self) -> Time {
        self.clock.unwrap_or_else(|| self.writer.now())
    }

    pub(crate) fn uptime(&self) -> Option<Uptime> {
        linux::uptime().filter(|_| self.clock.is_none())
    }

    /// Whether a command whose commit was in doubt took effect. `receipt` is what it was to get.
    pub fn has_applied(&self, receipt: &Receipt) -> Result<bool, Error> {
        let Assessment { id, head, .. } = &*receipt.assessment;
        // This waits for a commit that is still under way.
        self.writer.head(id)?;
        let is_there = receipt.changed && self.writer.head_at(id, head.revision)? == Some(*head);
        if is_there {
            self.writer.confirm()?;
        }
        Ok(is_there)
    }

    pub fn load(&self, id: &str) -> Result<Arc<Assessment>, Error> {
        self.cache.load(self.writer, id)
    }

    /// Creates the assessment `id`, unless the request's key has already created another.
    pub fn start(&self, id: &str, request: Request) -> Result<Receipt, Error> {
        self.reserve_key(&request);
        if let Some(earlier) = started_with(self.writer, request.idempotency)? {
            return self.repeat(self.load(&earlier)?, 1);
        }
        self.decide(Arc::new(Assessment::new(id)), request)
    }

    /// Like [`start`](Self::start), and creates the assessment `base` first. A repeat creates neither.
    pub fn start_after(
        &self,
        base: &str,
        first: Request,
        id: &str,
        request: Request,
    ) -> Result<Receipt, Error> {
        self.reserve_key(&request);
        if started_with(self.writer, request.idempotency)?.is_none() {
            self.start(base, first)?;
        }
        self.start(id, request)
    }

    /// Two hosts must not both start an assessment with one key.
    fn reserve_key(&self, request: &Request) {
        if let Some(idempotency) = request.idempotency {
            self.writer.reserve(&idempotency.key);
        }
    }

    /// Gives a worker's command to the assessment in which its fence started an attempt.
    pub fn execute_fenced(&self, fence: &Digest, request: Request) -> Result<Receipt, Error> {
        self.execute_on(self.cache.fenced(self.writer, fence)?, request)
    }

    pub fn execute(&self, id: &str, request: Request) -> Result<Receipt, Error> {
        self.execute_on(self.load(id)?, request)
    }

    fn execute_on(&self, assessment: Arc<Assessment>, request: Request) -> Result<Receipt, Error> {
        match self.earlier(&assessment.id, request.idempotency)? {
            Some(JournalEntry { head, .. }) => {
                Ok(Receipt { revision: head.revision, changed: false, assessment, ownership: None })
            }
            None => self.decide(assessment, request),
        }
    }

    fn repeat(&self, assessment: Arc<Assessment>, revision: u64) -> Result<Receipt, Error> {
        self.writer.confirm()?;
        Ok(Receipt { revision, changed: false, assessment, ownership: None })
    }

    fn decide(&self, assessment: Arc<Assessment>, request: Request) -> Result<Receipt, Error> {
        let context = self.context(&assessment, &request)?;
        let (polls, sign_of_life) = match request.command {
            Command::Heartbeat { fence } => (true, Some(fence)),
            Command::Record { fence } => (false, Some(fence)),
            Command::Claim { fence, .. } if request.runner.is_none() => (false, Some(fence)),
            Command::Advance | Command::Reconcile | Command::FinishCancel => (true, None),
            _ => (false, None),
        };
        let state = &assessment.state;
        let decision = decide(state, request.command, &context);
        let mut events: Vec<_> = (decision.changes.into_iter())
            .map(|change| Event::new(context.now, &request.actor, change))
            .collect();
        let changed = !events.is_empty();

        // A refusal uses up no key and stores no text, even one that is journaled.
        let own =
            if assessment.head.revision == 0 { events.first_mut() } else { events.last_mut() };
        if let (Some(event), Ok(_)) = (own, &decision.result) {
            event.idempotency = request.idempotency;
            event.body = request.body.as_ref().map(|(digest, _)| *digest);
            if !self.writer.missing_blobs(&request.blobs)?.is_empty() {
                return Err(Error::Erased);
            }
        }
        let text = request.body.as_ref().map(|(_, text)| &text[..]);
        let (assessment, ownership) = self.append(assessment, &events, text)?;
        let sign_of_life = sign_of_life.filter(|_| decision.result.is_ok());
        self.keep_heartbeats(&assessment, sign_of_life, &context)?;
        match decision.result {
            Ok(revision) if !changed && !polls => self.repeat(assessment, revision),
            Ok(revision) => Ok(Receipt { revision, changed, assessment, ownership }),
            Err(refusal) => {
                let state = &assessment.state;
                Err(Error::Refused { refusal, revision: state.revision, status: state.status() })
            }
        }
    }

    /// Notes the sign of life that an attempt gave, and forgets those of the attempts that have ended.
    fn keep_heartbeats(
        &self,
        after: &Assessment,
        fence: Option<Digest>,
        context: &Context,
    ) -> Result<(), Error> {
        let attempt = fence.and_then(|fence| after.state.attempt_with(&fence));
        if let Some(attempt) = attempt
            && let Some(beat) = heartbeats::next(&after.state, attempt, self.uptime(), context)
        {
            self.writer.set_heartbeat(&after.id, attempt.id, beat)?;
        }
        for &id in context.heartbeats.keys() {
            if !after.state.attempts.get(id.0).is_some_and(|attempt| attempt.is_running()) {
                self.writer.forget_heartbeat(&after.id, id)?;
            }
        }
        Ok(())
    }

    fn context(&self, assessment: &Assessment, request: &Request) -> Result<Context, Error> {
        let id = &assessment.id;
        let state = &assessment.state;
        let owner_matters = matches!(request.command, Command::Own | Command::Resume(_))
            || state.running().any(|attempt| attempt.generation.is_some());
        let records = match &request.command {
            Command::Finish { finish: Finish { contribution: Some(contribution), .. }, .. }
            | Command::Submit { contribution, .. } => authors(self.writer, id, contribution)?,
            _ => vec![],
        };
        // A runner that nobody has replaced is the owner, even if it has lost its lock for a while.
        let owner_alive = request.runner == Some(state.generation)
            || (owner_matters && self.writer.is_owned(id, state.generation)?);
        let mut context = Context {
            now: state.clock(self.now()),
            origin: assessment.origin,
            head: assessment.head.digest,
            expected_revision: request.expected_revision,
            seen_revision: request.seen_revision,
            runner: request.runner,
            owner_alive,
            awaits_base: matches!(request.command, Command::Resume(_))
                && awaits_base(self.writer, state)?,
            files: request.files.clone(),
            records: records.into_iter().collect(),
            ..Context::default()
        };
        if matches!(request.command, Command::Advance) {
            context.withdrawn = self.withdrawn(assessment)?;
        }
        if state.running().next().is_some() {
            heartbeats::read(self.writer, id, self.uptime().as_ref(), &mut context)?;
        }
        Ok(context)
    }

    fn append(
        &self,
        before: Arc<Assessment>,
        events: &[Event],
        text: Option<&[u8]>,
    ) -> Result<(Arc<Assessment>, Option<Ownership>), Error> {
        if events.is_empty() {
            return Ok((before, None));
        }
        let id = &before.id;
        let mut head = before.head;
        let mut ownership = None;
        let mut heads = Vec::with_capacity(events.len());
        let mut weight = 0;
        for event in events {
            match event.change {
                Change::OwnerTaken { generation } => {
                    ownership = Some(self.writer.own(id, generation)?)
                }
                Change::AttemptStarted { fence, .. } => self.cache.note_fence(fence, id),
                Change::UnitsFinished { output, ref keys, .. } => {
                    self.writer.add_unit_results(keys, id, &output, event.at)?;
                }
                _ => {}
            }
            let kind = event.change.kind();
            let body = event.body.and(text);
            let fence = entry::fence_of(&event.change);
            let (next, size) = entry::append(self.writer, id, head, kind, event, body, fence)?;
            if !matches!(event.change, Change::Recorded { .. }) {
                weight += size;
            }
            head = next;
            heads.push(head);
        }

        let was = (before.head.revision > 0).then(|| before.state.status());
        let after = self.cache.update(before, |assessment| {
            assessment.weight += weight;
            heads.into_iter().zip(events).for_each(|(head, event)| assessment.fold(head, event));
        });
        for event in events {
            self.update_leases_and_agents(&after, event)?;
            self.update_repository(&after, event)?;
            if let Change::CallSettled { call, .. } = event.change
                && let Some(Call { key, reply: Some(reply), .. }) = after.state.calls.get(call)
            {
                self.writer.add_unit_results(&[*key], &after.id, reply, event.at)?;
            }
        }
        match was {
            None => self.writer.add_summary(&after.summary())?,
            Some(status) if status == after.state.status() => {}
            Some(_) => {
                let summary = after.summary();
                self.writer.set_status(&after.id, summary.status, summary.verdict)?;
            }
        }
        Ok((after, ownership))
    }
}

/// Whether an open assessment is of a change, and that of its base has not ended.
pub(crate) fn awaits_base(reader: &Reader, state: &State) -> Result<bool, Error> {
    let waits = state.lacks_comparison() && !state.is_final();
    let Some(base) = state.plan.base_assessment().filter(|_| waits) else { return Ok(false) };
    let has_ended = |status| matches!(status, Status::Sealed | Status::Canceled);
    Ok(reader.summary(base)?.is_some_and(|base| !has_ended(base.status)))
}

/// The assessment that an earlier start with this key and request created.
fn started_with(
    reader: &Reader,
    idempotency: Option<Idempotency>,
) -> Result<Option<String>, Error> {
    let Some(idempotency) = idempotency else { return Ok(None) };
    let Some(id) = reader.started_with(&idempotency.key)? else { return Ok(None) };
    let first = reader.entry(&id, 1)?.ok_or_else(|| Error::NotFound(id.clone()))?;
    match same_request(&id, &first, idempotency) {
        Err(Error::KeyReused) => Err(Error::StartKeyReused(id)),
        same => same.map(|()| Some(id)),
    }
}

pub(crate) fn same_request(
    id: &str,
    first: &JournalEntry,
    again: Idempotency,
) -> Result<(), Error> {
    let first = decode::<IgnoredAny>(id, first)?.idempotency;
    if first == Some(again) { Ok(()) } else { Err(Error::KeyReused) }
}

/// Who wrote each record that a contribution cites as evidence.
fn authors(
    reader: &Reader,
    id: &str,
    contribution: &Contribution,
) -> Result<Vec<(u64, AttemptId)>, Error> {
    let cited = contribution.candidates.iter().flat_map(|candidate| &candidate.evidence);
    let mut authors = Vec::new();
    for &revision in cited.collect::<std::collections::BTreeSet<_>>() {
        if let Some(entry) = reader.entry(id, revision)?
            && let Change::Recorded { attempt } = decode(id, &entry)?.change
        {
            authors.push((revision, attempt));
        }
    }
    Ok(authors)
}
