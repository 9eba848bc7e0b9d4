//! Audit replay of one assessment, entry by entry. It trusts no stored conclusion.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use assize_kernel::{
    AttemptId, Change, Context, Digest, Event, FileKind, FileRow, Manifest, Plan, Report, Role,
    Subject, audit,
};
use assize_store::{Head, JournalEntry};
use serde::de::DeserializeOwned;

use super::reuse::{Cited, CitedReply};
use crate::ledger::{Assessment, fence_of};

/// By how much a reused result may be older than its role allows.
const LEEWAY_MS: u64 = 60 * 60 * 1000;

/// Where a replay finds the blobs that entries cite. Errors are faults, in words.
pub(crate) trait Evidence {
    fn manifest(&self, digest: &Digest) -> Result<Arc<Manifest>, String>;
    /// Checks a subject's manifests, and the source that it kept.
    fn subject(&self, subject: &Subject) -> Result<(), String>;
    /// Checks the bytes of reports, or of a program's files.
    fn files(&self, files: &[FileRow]) -> Result<(), String>;
    /// Whether workers' text may have been left out or erased.
    fn text_is_optional(&self) -> bool;
}

/// Checks an entry's place in its chain and the text beside it, and reads its event.
pub(crate) fn unchain<C: DeserializeOwned>(
    stream: &str,
    previous: Head,
    entry: &JournalEntry,
    text_is_optional: bool,
) -> Result<Event<C>, String> {
    if entry.head.revision != previous.revision + 1 {
        return Err(format!("it is missing: the next entry is {}", entry.head.revision));
    }
    if entry.head != previous.next(stream, &entry.payload) {
        return Err("its digest does not match its payload and the entry before it".into());
    }
    let event: Event<C> = serde_json::from_slice(&entry.payload)
        .map_err(|error| format!("its payload cannot be read: {error}"))?;
    if entry.key != event.idempotency.map(|idempotency| idempotency.key) {
        return Err("its `key` column does not match its payload".into());
    }
    match (event.body, &entry.body) {
        (Some(_), None) if text_is_optional => Ok(event),
        (Some(_), None) => Err("the text beside it is missing".into()),
        (cited, text) if cited == text.as_deref().map(Digest::of) => Ok(event),
        _ => Err("the text beside it was changed".into()),
    }
}

pub(crate) struct Replay {
    pub(crate) assessment: Assessment,
    /// Runs of consecutive records by one attempt.
    records: Vec<(RangeInclusive<u64>, AttemptId)>,
    /// The reuses that count for its roles' programs, each with its role.
    pub(super) cited: Vec<(String, Cited)>,
    pub(super) cited_replies: Vec<CitedReply>,
    /// The revision at which it last came from another store.
    pub(super) received: Option<u64>,
}

impl Replay {
    pub(crate) fn new(id: &str) -> Self {
        Self {
            assessment: Assessment::new(id),
            records: vec![],
            cited: vec![],
            cited_replies: vec![],
            received: None,
        }
    }

    /// Checks and folds the next entry, and gives the fence of the attempt that it starts. After a
    /// fault the replay cannot go on.
    pub(crate) fn step(
        &mut self,
        entry: &JournalEntry,
        evidence: &dyn Evidence,
    ) -> Result<Option<Digest>, String> {
        let Assessment { id, state, head, origin, .. } = &self.assessment;
        let event: Event = unchain(id, *head, entry, evidence.text_is_optional())?;
        if entry.kind != event.change.kind() {
            return Err("its `kind` column does not match its payload".into());
        }

        let mut context = Context { origin: *origin, head: head.digest, ..Context::default() };
        match &event.change {
            Change::Created { plan } => check_plan(plan, evidence)?,
            Change::Updated(role) => {
                evidence.files(role.files())?;
                self.cited.retain(|(its, _)| *its != role.id);
            }
            Change::Received { .. } => self.received = Some(entry.head.revision),
            Change::UnitsFinished { output, .. } => check_blob(*output, evidence)?,
            Change::UnitsSpared(spared) => {
                let role = state.role_index(&spared.role).map(|index| &state.plan.roles[index]);
                // The store's clock went on between the look at a result and this entry.
                let allowed = role.and_then(Role::reuse_ms).unwrap_or(0).saturating_add(LEEWAY_MS);
                self.cited.extend(spared.reused.iter().map(|reuse| {
                    let since = event.at.minus(allowed);
                    (
                        spared.role.clone(),
                        Cited { reuse: reuse.clone(), revision: entry.head.revision, since },
                    )
                }));
            }
            Change::ContributionAdmitted { contribution, .. } => {
                evidence.files(contribution.report.as_slice())?;
                let anchors =
                    contribution.candidates.iter().flat_map(|candidate| &candidate.anchors);
                context.files = cited_files(&state.plan, anchors.map(|it| &it.path), evidence)?;
                let cited = contribution.candidates.iter().flat_map(|c| &c.evidence);
                context.records = cited.filter_map(|&at| Some((at, self.author(at)?))).collect();
            }
            Change::MaterialRefused { proposal, .. }
            | Change::CallReserved { proposal, .. }
            | Change::CallReused { proposal } => {
                let paths = proposal.grant.terms().slices.iter().map(|slice| &slice.path);
                context.files = cited_files(&state.plan, paths, evidence)?;
            }
            _ => {}
        }
        audit(state, &event, context)
            .map_err(|why| format!("`{}` is not valid: {why}", entry.kind))?;

        if let Change::Recorded { attempt } = event.change {
            let revision = entry.head.revision;
            match self.records.last_mut() {
                Some((run, author)) if *author == attempt && run.end() + 1 == revision => {
                    *run = *run.start()..=revision;
                }
                _ => self.records.push((revision..=revision, attempt)),
            }
        }
        self.assessment.fold(entry.head, &event);
        self.note_reply(entry.head.revision, &event, evidence)?;
        Ok(fence_of(&event.change))
    }

    /// Checks that the reply of a call is stored, and notes one that came from another assessment.
    fn note_reply(
        &mut self,
        revision: u64,
        event: &Event,
        evidence: &dyn Evidence,
    ) -> Result<(), String> {
        let state = &self.assessment.state;
        let call = match &event.change {
            Change::CallSettled { call, .. } => state.calls.get(*call),
            Change::CallReused { proposal } => {
                let source = proposal.reused.as_ref().and_then(|it| it.assessment.clone());
                let allowed = state.plan.replies_last_ms().unwrap_or(0).saturating_add(LEEWAY_MS);
                let since = event.at.minus(allowed);
                self.cited_replies.extend(
                    source.zip(state.calls.last().copied()).map(|(source, call)| CitedReply {
                        source,
                        call,
                        revision,
                        since,
                    }),
                );
                state.calls.last()
            }
            _ => None,
        };
        call.and_then(|call| call.reply).map_or(Ok(()), |reply| check_blob(reply, evidence))
    }

    fn author(&self, revision: u64) -> Option<AttemptId> {
        let index = self.records.partition_point(|(run, _)| *run.end() < revision);
        self.records.get(index).filter(|(run, _)| run.contains(&revision)).map(|(_, by)| *by)
    }
}

fn check_blob(digest: Digest, evidence: &dyn Evidence) -> Result<(), String> {
    evidence.files(&[FileRow { path: String::new(), kind: FileKind::File, size: 0, digest }])
}

fn check_plan(plan: &Plan, evidence: &dyn Evidence) -> Result<(), String> {
    evidence.subject(&plan.subject)?;
    plan.roles.iter().try_for_each(|role| evidence.files(role.files()))?;
    for report in plan.roles.iter().filter_map(|role| role.builtin()?.report.as_ref()) {
        match report {
            Report::InSubject(row)
                if evidence.manifest(&plan.subject.digest)?.get(&row.path) != Some(row) =>
            {
                return Err("a report that it found in the subject is not in the manifest".into());
            }
            Report::Own(row)
                if evidence.manifest(&plan.subject.digest)?.get(&row.path).is_none() =>
            {
                return Err("a report that it found in the subject is not in the manifest".into());
            }
            Report::Given(row) | Report::Own(row) | Report::InSubject(row) => {
                evidence.files(std::slice::from_ref(row))?
            }
            Report::FromRole(_) => {}
        }
    }
    Ok(())
}

/// The rows of the paths that an entry cites, from the manifest itself.
fn cited_files<'a>(
    plan: &Plan,
    paths: impl Iterator<Item = &'a String>,
    evidence: &dyn Evidence,
) -> Result<Vec<FileRow>, String> {
    let paths: BTreeSet<_> = paths.collect();
    if paths.is_empty() {
        return Ok(vec![]);
    }
    let manifest = evidence.manifest(&plan.subject.digest)?;
    Ok(paths.into_iter().filter_map(|path| manifest.get(path).cloned()).collect())
}
