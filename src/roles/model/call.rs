//! One call: review, reserve, send, settle.

use std::{process::Stdio, sync::Arc, time::Duration};

use assize_kernel::{
    Cause, Command, Digest, FileRow, Frame, Refusal,
    model::{CallOutcome, Check, Grant, Invocation, Material, Proposal, Screened, Terms},
};
use assize_recovery::{self as recovery, Request, fence_digest};
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    briefing::Briefing,
    protocols,
    provider::{Answer, Prompt},
    tokens,
};
use crate::{
    Assize, Error,
    roles::{POLL, attempt::Local, command::child, failure::Failure, kept},
    system::patience::Wait,
};

/// The first and the longest pause between two tries of a call.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));
const SCANNER_TIME: Duration = Duration::from_secs(120);

/// The right to send one reviewed text, once, before a deadline. Only [`reserve`] makes one, and
/// it holds the request itself, so that nothing else can be sent in its place.
struct Capability {
    request: protocols::Prepared,
    deadline: Instant,
}

impl Capability {
    async fn spend(self, briefing: &Briefing) -> Answer {
        let late = |_| Answer::none(CallOutcome::Unknown, "the provider did not answer in time");
        timeout_at(self.deadline, protocols::exchange(briefing.to.api, self.request))
            .await
            .unwrap_or_else(late)
    }
}

/// Gives the model's whole reply, and the digest of the grant that it was made under.
pub(super) async fn call(
    local: &Local,
    briefing: &Briefing,
    (instruction, message): (&str, String),
    (terms, slices): (Terms, Vec<Screened>),
) -> Result<(String, Digest), Failure> {
    let schema = &briefing.definition.schema;
    let prompt = Prompt { system: format!("{instruction}\n{schema}"), message, schema };
    // A constrained call sends the schema twice.
    let bytes = prompt.system.len() + prompt.message.len() + schema.to_string().len();
    let material = Material {
        digest: Frame::new("assize.material.v1")
            .field(&prompt.system)
            .field(&prompt.message)
            .finish(),
        bytes: bytes.try_into().unwrap_or(u32::MAX),
        prompt: Digest::of(instruction.as_bytes()),
        slices,
        cleared: is_cleared(local, &prompt.message).await?,
    };
    let rows = briefing.rows(&terms);
    let grant = Grant::new(terms);
    let proposal = Arc::new(Proposal { grant, material });
    let fence = fence_digest(&local.fence);
    let name = format!("{:.32}", proposal.material.digest);
    let mut earlier = kept_answer(local, name.clone()).await?;
    let patience = local.assize.patience.limit();
    let mut wait = Wait::new("the model's provider", patience).with_pauses(PAUSES.0, PAUSES.1);
    loop {
        let capability = reserve(local, briefing, &prompt, &proposal, &rows).await?;
        let Answer { invocation, text, retry } = match earlier.take() {
            Some(answer) => answer,
            None => capability.spend(briefing).await,
        };
        let outcome = invocation.outcome;
        let whole = check_whole(&prompt, &invocation);
        if outcome == CallOutcome::Answered && invocation.usage.is_some() && whole.is_ok() {
            keep_answer(local, name.clone(), invocation.clone(), text.clone()).await?;
        }
        let settled =
            local.execute(local.assize.request(Command::Settle { fence, invocation })).await;
        let state = &settled.map_err(Error::from)?.assessment.state;
        whole?;
        if state.calls_of(local.id).last().is_some_and(|(_, call)| call.counts()) {
            return Ok((text, proposal.grant.digest()));
        }
        match (retry.and_then(|asked| wait.next(briefing.clean(&text), asked)), outcome) {
            (Some(pause), _) => sleep(pause).await,
            (None, CallOutcome::Answered) => {
                let why = "the provider gave no usage, or one that cannot be true, so the whole reservation is charged";
                return Err(Failure::new(Cause::Provider, why));
            }
            (None, CallOutcome::Unfinished) => return Err(Failure::new(Cause::BadOutput, text)),
            (None, _) => return Err(Failure::new(Cause::Provider, briefing.clean(&text))),
        }
    }
}

/// The reply that an interrupted attempt got to the very same text, which is not paid for again.
async fn kept_answer(local: &Local, name: String) -> Result<Option<Answer>, Error> {
    let own = local.clone();
    let find =
        move |assize: &Assize| Ok(kept::find(assize, &own.assessment, own.attempt().role, &name));
    let Some((invocation, text)) = local.assize.blocking(find).await? else { return Ok(None) };
    Ok(String::from_utf8(text).ok().map(|text| Answer { invocation, text, retry: None }))
}

async fn keep_answer(
    local: &Local,
    name: String,
    invocation: Invocation,
    text: String,
) -> Result<(), Error> {
    let own = local.clone();
    let keep = move |_: &Assize| {
        kept::keep(&own, &name, &invocation, text.as_bytes());
        Ok(())
    };
    local.assize.blocking(keep).await
}

/// Fails if the provider counted too few tokens to have read the whole prompt. Its count includes
/// those that it had cached. A count of none is no usage at all, which the kernel does not accept.
fn check_whole(prompt: &Prompt, invocation: &Invocation) -> Result<(), Failure> {
    let counted = invocation.usage.map_or(0, |usage| usage.input as usize);
    let fewest = tokens::fewest(&prompt.system) + tokens::fewest(&prompt.message);
    if counted == 0 || counted >= fewest {
        return Ok(());
    }
    let why = format!(
        "the provider cut the prompt: it counted {counted} tokens of at least {fewest}; raise the \
         model's context size and resume, or lower `max_input_bytes` and assess again"
    );
    Err(Failure::new(Cause::Provider, why))
}

/// Has the kernel review the material and reserve its tokens, on disk.
async fn reserve(
    local: &Local,
    briefing: &Briefing,
    prompt: &Prompt,
    proposal: &Arc<Proposal>,
    rows: &[FileRow],
) -> Result<Capability, Failure> {
    let unready = |error| Failure::new(Cause::Provider, error);
    let request = protocols::request(&briefing.to, prompt).map_err(unready)?;
    let command = Command::Call { fence: fence_digest(&local.fence), proposal: proposal.clone() };
    let command = Request { files: rows.into(), ..local.assize.request(command) };
    let receipt = loop {
        match local.execute(command.clone()).await {
            Err(error) if error.refusal() == Some(&Refusal::BudgetHeld) => sleep(POLL * 4).await,
            result => break result.map_err(Error::from)?,
        }
    };
    let state = &receipt.assessment.state;
    let Some(check) = state.attempts[local.id.0].refused_by else {
        let left = u64::try_from(briefing.to.until.0 - recovery::now().0).unwrap_or(0);
        let deadline = Instant::now() + Duration::from_millis(briefing.to.timeout_ms.min(left));
        return Ok(Capability { request, deadline });
    };
    let bytes = proposal.material.bytes;
    let to = &briefing.to;
    Err(match check {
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
        Check::Egress => {
            Failure::new(Cause::Provider, format!("sending to `{}` is no longer allowed", to.id))
        }
        other => Failure::new(Cause::Review, format!("the material failed the check of {other}")),
    })
}

/// Whether the operator's own scanner, if there is one, exits with 0 on the redacted text.
async fn is_cleared(local: &Local, text: &str) -> Result<bool, Failure> {
    let scanner =
        local.assessment.state.plan.deep.as_ref().and_then(|deep| deep.scanner.split_first());
    let Some((program, args)) = scanner else { return Ok(true) };
    let scan = async {
        let mut command = tokio::process::Command::new(program);
        child::withhold_secrets(&mut command);
        // What it prints may be the secret that it found.
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        let mut input = child.stdin.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
        let read_all = input.write_all(text.as_bytes()).await.is_ok();
        drop(input);
        Ok::<_, std::io::Error>(child.wait().await?.success() && read_all)
    };
    let scanned = timeout(SCANNER_TIME, scan).await.unwrap_or_else(|late| Err(late.into()));
    scanned.map_err(|why| Failure::new(Cause::Review, format!("the second scanner failed: {why}")))
}
