//! One attempt of a model role, from its briefing to its contribution.

use std::collections::BTreeSet;

use assize_kernel::{
    Cause, Command, Contribution, Digest, Disposition, FileRow, Frame, State,
    model::{Category, SliceRequest, Terms},
};

use super::{
    call::{Call, Wanted},
    conversation::Conversation,
    repair,
    reply::Reply,
    roles::{ROLES, VERSION},
    said::{Heard, Said},
};
use crate::{
    Assize, Error, Result,
    roles::{attempt::Local, failure::Failure, worker},
    stored::prose::{Prose, Submission},
};

/// The refused requests of one attempt that coverage names.
const NAMED: usize = 10;
const NOT_JSON: &str = "the reply is not JSON";

fn bad_output(why: impl ToString) -> Failure {
    Failure::new(Cause::BadOutput, why)
}

/// The command that moves a model role to this build's version, if one is behind.
pub(crate) fn upgrade(state: &State) -> Option<Command> {
    let mut releases = ROLES.iter().map(|definition| definition.release());
    releases.find(|release| state.can_upgrade_model(release)).map(Command::UpgradeModel)
}

/// Whether every model role was planned in this build's version.
pub(crate) fn is_current(state: &State) -> bool {
    state.plan.roles.iter().filter_map(|role| role.model()).all(|model| model.version >= VERSION)
}

/// Dropping it aborts the call in flight, whose reservation then stays charged.
pub(crate) async fn work(local: &Local) -> Result<Submission, Failure> {
    let examined = local.role().model().and_then(|model| model.examines.as_ref());
    if examined
        .and_then(|id| local.assessment.state.progress_of(id))
        .is_some_and(|it| it.candidates() == 0)
    {
        let contribution = Contribution::empty(Disposition::Complete);
        return Ok(Submission { contribution, prose: Prose::default(), files: vec![] });
    }
    let own = local.clone();
    let (mut talk, mut terms) = local.assize.patiently(move |_| open(&own)).await?;
    let signer = local.assize.patiently(|assize| assize.signing_key()).await?;
    let redaction_key = Frame::new("assize.redaction.v1").field(signer.secret()).finish();
    let mut may_repair = local.role().model().is_some_and(|model| model.repair);
    let reply = loop {
        let call = Call { local, talk: &talk, prompt: &talk.prompt, terms: &terms, redaction_key };
        let (reply, grant) = next_reply(call, &mut may_repair).await?;
        if !talk.goes_on_after(&reply) {
            break reply;
        }
        let answer = move |assize: &Assize| talk.answer(&reply, &reader_of(assize)).map(|()| talk);
        talk = local.assize.blocking(answer).await?;
        widen(&mut terms, &talk, grant);
    };

    let written = reply.contribution(&talk).map_err(bad_output)?.to_string();
    let own = local.clone();
    let now = local.assize.load(&local.assessment.id).await?;
    let submission = local.assize.patiently(move |assize| {
        let mut submission = worker::submission(assize, &now, own.role(), written.as_bytes())?;
        submission.contribution.calls =
            now.state.calls_of(own.id).map(|(number, _)| number).collect();
        Ok::<_, Error>(submission)
    });
    let mut submission = submission.await?;
    let (named, others) = talk.refusals.split_at(talk.refusals.len().min(NAMED));
    let note = |refusal| format!("`{}` asked in vain {refusal}", local.role().id);
    submission.prose.notes = named.iter().map(note).collect();
    submission.prose.notes.dedup();
    if !others.is_empty() {
        submission.prose.remarks.insert("further_refusals".into(), others.into());
    }
    Ok(submission)
}

fn reader_of(assize: &Assize) -> impl Fn(&FileRow) -> Result<Vec<u8>> {
    |row| {
        assize
            .wait()
            .repeat_blocking(|| Ok(assize.store().read(|reader| reader.blob(&row.digest))?))
    }
}

/// The conversation up to its first call, and the terms of that. It blocks.
fn open(local: &Local) -> Result<(Conversation, Terms)> {
    let Local { assize, assessment, .. } = local;
    let (state, role) = (&assessment.state, local.role());
    let release = state.release_of(local.attempt().role);
    let definition = ROLES.iter().find(|it| Some(it.release()) == release).ok_or_else(|| {
        let version = release.map_or(0, |release| release.version);
        Error::invalid(format!("this build does not have version {version} of {}", role.id))
    })?;
    let followed: Vec<_> = role.after.iter().filter_map(|id| state.role_index(id)).collect();
    let heard = assize.store().read(|reader| {
        let said = |&index: &usize| {
            Ok((&state.plan.roles[index], Said::stored(reader, assessment, index)?))
        };
        followed.iter().map(said).collect::<Result<Heard>>()
    })?;
    let library = local.environment.library.of(assize, assessment)?;
    let talk =
        Conversation::open(library, &state.plan, (role, definition), &heard, &reader_of(assize))?;
    let terms = Terms {
        subject: state.plan.subject.digest,
        attempt: local.id,
        slices: talk.shown.clone(),
        requests: vec![],
        evidence: followed
            .iter()
            .filter_map(|&index| Some(state.latest(index)?.revision))
            .collect(),
        categories: talk.categories.clone(),
        destination: talk.to.id.clone(),
        input_bytes: talk.to.input_bytes,
        output_tokens: talk.to.output_tokens,
    };
    Ok((talk, terms))
}

/// Adds what the tools have shown since the call that was made under `grant`.
fn widen(terms: &mut Terms, talk: &Conversation, grant: Digest) {
    let mut requested: BTreeSet<_> = terms.requests.iter().map(|it| it.path.clone()).collect();
    for slice in &talk.shown[terms.slices.len()..] {
        if requested.insert(slice.path.clone()) {
            terms.requests.push(SliceRequest {
                grant,
                attempt: terms.attempt,
                obligation: talk.definition.id.into(),
                path: slice.path.clone(),
                digest: slice.digest,
            });
        }
        terms.slices.push(slice.clone());
    }
}

/// The model's next reply, after one repair of its syntax if that was planned, and its grant.
async fn next_reply(call: Call<'_>, may_repair: &mut bool) -> Result<(Reply, Digest), Failure> {
    let Call { local, talk, .. } = call;
    let parent = local.attempt().parent.map(|id| &local.assessment.state.attempts[id.0]);
    // The kernel may have refused what the last reply led to, and would refuse it again.
    let distrusts_last = parent.is_some_and(|parent| parent.cause == Some(Cause::BadOutput));
    let is_repairable = *may_repair;
    let reusable = |text: &str, is_own: bool| match Reply::read(text, talk) {
        Some(Ok(reply)) if talk.goes_on_after(&reply) => true,
        Some(reply) => !distrusts_last && reply.is_ok_and(|it| is_own || !it.leaves_a_gap(talk)),
        None => is_repairable && !distrusts_last,
    };
    let kept = |text: &str| match Reply::read(text, talk) {
        Some(reply) => reply.map(|reply| reply.text),
        None => repair::mendable(text, talk).filter(|_| is_repairable).ok_or(NOT_JSON.into()),
    };
    let (text, grant) = call.make(Wanted { reusable: &reusable, kept: &kept }).await?;
    if let Some(reply) = Reply::read(&text, talk) {
        return Ok((reply.map_err(bad_output)?, grant));
    }

    *may_repair = false;
    let (slices, requests, evidence) = Default::default();
    let categories = vec![Category::Reply];
    let terms = &Terms { slices, requests, evidence, categories, ..call.terms.clone() };
    let prompt = &repair::prompt(&text, talk);
    let kept = |repaired: &str| repair::read(&text, repaired, talk).map(|reply| reply.text);
    let reusable = |text: &str, is_own| Reply::read(text, talk).is_some() && reusable(text, is_own);
    let (text, _) =
        Call { prompt, terms, ..call }.make(Wanted { reusable: &reusable, kept: &kept }).await?;
    Ok((Reply::read(&text, talk).unwrap_or(Err(NOT_JSON.into())).map_err(bad_output)?, grant))
}
