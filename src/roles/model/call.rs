//! One call: review it, and then reuse a reply, or reserve, send and settle.

use std::{sync::Arc, time::Duration};

use assize_kernel::{
    Cause, Command, Digest, Refusal, State,
    model::{CallOutcome, Check, Grant, Invocation, Material, Proposal, Reused, Terms},
};
use assize_recovery::{self as recovery, Request, fence_digest};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    conversation::Conversation,
    protocols,
    provider::{Answer, Prompt},
    reuse, scanner, tokens,
};
use crate::{
    Assize, Error, Result,
    handle::BlobSink,
    roles::{POLL, attempt::Local, failure::Failure, kept},
    system::patience::Wait,
};

/// The first and the longest pause between two tries of a call.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));

/// The least pauses after the tries that may have been billed. Each of those is charged in full, so
/// they are few, and spread over minutes.
const COSTLY_PAUSES_MS: [u64; 6] = [0, 2_000, 10_000, 30_000, 60_000, 120_000];

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) local: &'a Local,
    pub(super) talk: &'a Conversation,
    pub(super) prompt: &'a Prompt,
    pub(super) terms: &'a Terms,
    /// The key of the fingerprints of redacted secrets.
    pub(super) redaction_key: Digest,
}

/// Which replies the caller can use.
pub(super) struct Wanted<'a> {
    /// Whether a stored one will do, given whether this assessment has had it already.
    pub(super) reusable: &'a (dyn Fn(&str, bool) -> bool + Sync),
    /// A new one as it is to be stored, or what is wrong with it.
    pub(super) kept: &'a (dyn Fn(&str) -> Result<String, String> + Sync),
}

/// The right to send one reviewed text, once, before a deadline. Only [`Call::reserve`] makes one,
/// and it holds the request itself, so that nothing else can be sent in its place.
struct Capability {
    request: protocols::Prepared,
    deadline: Instant,
}

impl Capability {
    async fn spend(self) -> Answer {
        let late = |_| Answer::none(CallOutcome::Unknown, "the provider did not answer in time");
        timeout_at(self.deadline, protocols::exchange(self.request)).await.unwrap_or_else(late)
    }
}

impl Call<'_> {
    /// Gives the reply as it is stored, and the digest of the grant that it was made under.
    pub(super) async fn make(self, wanted: Wanted<'_>) -> Result<(String, Digest), Failure> {
        let assessment = self.local.assessment.clone();
        let key = assessment.state.plan.call_key(self.local.role(), self.prompt.digest());
        let find = move |assize: &Assize| {
            assize.store().read(|reader| reuse::find(reader, &assessment.state, key))
        };
        let stored = self.local.assize.patiently(find).await?;
        let (reused, text) =
            stored.filter(|(it, text)| (wanted.reusable)(text, it.assessment.is_none())).unzip();
        let proposal = Arc::new(self.proposal(reused).await?);
        let text = match text {
            Some(text) => self.review(&proposal).await.map(|()| text)?,
            None => self.pay(&proposal, &wanted).await?,
        };
        Ok((text, proposal.grant.digest()))
    }

    async fn proposal(self, reused: Option<Reused>) -> Result<Proposal, Failure> {
        let Self { local, talk, prompt, terms, redaction_key } = self;
        let screened = terms.slices.iter().filter_map(|slice| {
            Some(talk.library.file(&slice.path).ok()?.shown()?.screened(slice, redaction_key))
        });
        let material = Material {
            digest: prompt.digest(),
            bytes: prompt.bytes().try_into().unwrap_or(u32::MAX),
            prompt: prompt.instruction,
            slices: screened.collect(),
            cleared: reused.is_some()
                || scanner::clears(&local.assessment.state.plan, &prompt.turns.join("\n")).await?,
        };
        Ok(Proposal { grant: Grant::new(terms.clone()), material, reused })
    }

    async fn pay(self, proposal: &Arc<Proposal>, wanted: &Wanted<'_>) -> Result<String, Failure> {
        let local = self.local;
        let name = format!("{:.32}", proposal.material.digest);
        let mut earlier = kept_answer(local, name.clone()).await?;
        let patience = local.assize.patience.limit();
        let mut wait = Wait::new("the model's provider", patience).with_pauses(PAUSES.0, PAUSES.1);
        let mut costly_pauses = COSTLY_PAUSES_MS.map(Duration::from_millis).into_iter();
        loop {
            self.check_fit().await?;
            let capability = self.reserve(proposal).await?;
            let Answer { invocation, text, retry } = match earlier.take() {
                Some(answer) => answer,
                None => capability.spend().await,
            };
            let outcome = invocation.outcome;
            let whole = check_whole(self.prompt, &invocation);
            let is_reply = outcome == CallOutcome::Answered && invocation.usage.is_some();
            let reply = (is_reply && whole.is_ok()).then(|| (wanted.kept)(&text));
            let sound = reply.clone().and_then(Result::ok);
            let counts = settle(local, name.clone(), invocation, sound).await?;
            whole?;
            if let Some(reply) = reply.filter(|_| counts) {
                return reply.map_err(|why| Failure::new(Cause::BadOutput, why));
            }
            let words = self.talk.library.clean(&text);
            let retry = match outcome {
                CallOutcome::Unknown => {
                    retry.and_then(|asked| Some(asked.max(Some(costly_pauses.next()?))))
                }
                _ => retry,
            };
            match (retry.and_then(|asked| wait.next(&words, asked)), outcome) {
                (Some(pause), _) => sleep(pause).await,
                (None, CallOutcome::Answered) => {
                    let why = "the provider gave no usage, or one that cannot be true, so the whole reservation is charged";
                    return Err(Failure::new(Cause::Provider, why));
                }
                (None, CallOutcome::Unfinished) => {
                    return Err(Failure::new(Cause::BadOutput, words));
                }
                (None, _) => return Err(Failure::new(Cause::Provider, words)),
            }
        }
    }

    /// Fails if the model's context may be too small, since some servers then cut the prompt.
    async fn check_fit(self) -> Result<(), Failure> {
        let to = &self.talk.to;
        let context =
            protocols::context_tokens(to).await.into_iter().chain(to.context_tokens).min();
        let needed = tokens::most(self.prompt) + to.output_tokens as usize;
        let Some(context) = context.filter(|context| needed > *context as usize) else {
            return Ok(());
        };
        let why = format!(
            "the model's context has {context} tokens, and a call with its reply may need {needed}; \
             raise the context and resume, or set `context_tokens = {context}` and assess again"
        );
        Err(Failure::new(Cause::Provider, why))
    }

    /// Has the kernel reserve the call's tokens, on disk.
    async fn reserve(self, proposal: &Arc<Proposal>) -> Result<Capability, Failure> {
        let to = &self.talk.to;
        let unready = |error| Failure::new(Cause::Provider, error);
        let request = protocols::request(to, self.prompt).map_err(unready)?;
        self.review(proposal).await?;
        let left = u64::try_from(to.until.0 - recovery::now().0).unwrap_or(0);
        let deadline = Instant::now() + Duration::from_millis(to.timeout_ms.min(left));
        Ok(Capability { request, deadline })
    }

    /// Has the kernel review the material, and record the call.
    async fn review(self, proposal: &Arc<Proposal>) -> Result<(), Failure> {
        let Self { local, talk, terms, .. } = self;
        let command =
            Command::Call { fence: fence_digest(&local.fence), proposal: proposal.clone() };
        let rows = terms.slices.iter().map(|slice| Ok(talk.library.file(&slice.path)?.row.clone()));
        let command = Request {
            files: rows.collect::<Result<_>>()?,
            blobs: proposal.reused.iter().map(|reused| reused.reply).collect(),
            ..local.assize.request(command)
        };
        let receipt = loop {
            match local.execute(command.clone()).await {
                Err(error) if error.refusal() == Some(&Refusal::BudgetHeld) => {
                    sleep(POLL * 4).await
                }
                result => break result.map_err(Error::from)?,
            }
        };
        let state = &receipt.assessment.state;
        let refused_by = state.attempts[local.id.0].refused_by;
        refused_by.map_or(Ok(()), |check| Err(self.refusal(check, state, proposal.material.bytes)))
    }

    fn refusal(self, check: Check, state: &State, bytes: u32) -> Failure {
        let to = &self.talk.to;
        match check {
            Check::Budget if bytes <= to.input_bytes => {
                let needed = Material::most_tokens(bytes, to.output_tokens);
                let left = state.budget().saturating_sub(state.charges().0);
                let why = format!(
                    "the call may cost {needed} tokens, and {left} are left; a resume can add more"
                );
                Failure::new(Cause::Budget, why)
            }
            Check::Budget => {
                Failure::new(Cause::Review, format!("its {bytes} bytes are past `max_input_bytes`"))
            }
            Check::Redaction => {
                Failure::new(Cause::Review, "the second scanner did not clear what would be sent")
            }
            Check::Egress => Failure::new(
                Cause::Provider,
                format!("sending to `{}` is no longer allowed", to.id),
            ),
            other => {
                Failure::new(Cause::Review, format!("the material failed the check of {other}"))
            }
        }
    }
}

/// Records how the call ended, with its reply if that is sound, and says whether it counts.
async fn settle(
    local: &Local,
    name: String,
    mut invocation: Invocation,
    reply: Option<String>,
) -> Result<bool> {
    if let Some(reply) = reply {
        // The store may be away for long, and the runner may die meanwhile.
        let (own, facts, text) = (local.clone(), invocation.clone(), reply.clone());
        local
            .assize
            .blocking(move |_| Ok(kept::keep(&own, &name, &facts, text.as_bytes())))
            .await?;
        let store = move |assize: &Assize| {
            let sink = BlobSink::new(assize);
            let digest = sink.add(reply.clone().into())?;
            sink.finish().map(|()| digest)
        };
        invocation.reply = Some(local.assize.patiently(store).await?);
    }
    let blobs = Vec::from_iter(invocation.reply);
    let command = Command::Settle { fence: fence_digest(&local.fence), invocation };
    let settled = local.execute(Request { blobs, ..local.assize.request(command) }).await?;
    Ok(settled.assessment.state.calls_of(local.id).last().is_some_and(|(_, call)| call.counts()))
}

/// The reply that an interrupted attempt got to the very same text, and could not settle.
async fn kept_answer(local: &Local, name: String) -> Result<Option<Answer>> {
    let own = local.clone();
    let find =
        move |assize: &Assize| Ok(kept::find(assize, &own.assessment, own.attempt().role, &name));
    let Some((invocation, text)) = local.assize.blocking(find).await? else { return Ok(None) };
    Ok(String::from_utf8(text).ok().map(|text| Answer { invocation, text, retry: None }))
}

/// Fails if the provider counted too few tokens to have read the whole prompt. Its count includes
/// those that it had cached. A count of none is no usage at all, which the kernel does not accept.
fn check_whole(prompt: &Prompt, invocation: &Invocation) -> Result<(), Failure> {
    let counted = invocation.usage.map_or(0, |usage| usage.input as usize);
    let fewest: usize = prompt.texts().map(tokens::fewest).sum();
    if counted == 0 || counted >= fewest {
        return Ok(());
    }
    let why = format!(
        "the provider cut the prompt: it counted {counted} tokens of at least {fewest}; raise the \
         model's context size and resume, or set `context_tokens` and assess again"
    );
    Err(Failure::new(Cause::Provider, why))
}
