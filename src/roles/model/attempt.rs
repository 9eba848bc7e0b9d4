//! One attempt of a model role, from its briefing to its contribution.

use assize_kernel::{
    Cause, Command, Contribution, Disposition, State,
    model::{Category, Terms},
};

use super::{
    briefing::Briefing,
    call::call,
    repair,
    reply::Reply,
    roles::{ROLES, VERSION},
};
use crate::{
    Error,
    roles::{attempt::Local, failure::Failure, worker},
    stored::prose::{Prose, Submission},
};

/// How often a reply that asks for files is answered.
const ROUNDS: usize = 2;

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
    let assessment = local.assessment.clone();
    let id = local.id;
    let mut briefing =
        local.assize.patiently(move |assize| Briefing::new(assize, assessment.clone(), id)).await?;
    let mut may_repair = local.role().model().is_some_and(|model| model.repair);
    let mut rounds = 0;
    let reply = loop {
        let screen = move |assize: &_| Ok((briefing.screened(assize)?, briefing));
        let screened;
        (screened, briefing) = local.assize.blocking(screen).await?;
        let text = (&*briefing.definition.prompt, briefing.message());
        let (text, grant) =
            call(local, &briefing, text, (briefing.terms.clone(), screened)).await?;
        let reply = read(local, &briefing, &text, &mut may_repair).await?;
        if rounds == ROUNDS || reply.need().is_empty() {
            break reply;
        }
        let now = local.assize.load(&local.assessment.id).await?;
        let paths = reply.need().to_vec();
        let widen = move |assize: &_| Ok((briefing.widen(assize, &now, grant, &paths)?, briefing));
        let widened;
        (widened, briefing) = local.assize.blocking(widen).await?;
        if !widened {
            break reply;
        }
        rounds += 1;
    };

    let written = reply.contribution(&briefing).map_err(bad_output)?.to_string();
    let own = local.clone();
    let now = local.assize.load(&local.assessment.id).await?;
    let submission = local.assize.patiently(move |assize| {
        let mut submission = worker::submission(assize, &now, own.role(), written.as_bytes())?;
        submission.contribution.calls =
            now.state.calls_of(own.id).map(|(number, _)| number).collect();
        Ok::<_, Error>(submission)
    });
    Ok(submission.await?)
}

/// Reads a reply, after one repair of its syntax if that was planned.
async fn read(
    local: &Local,
    briefing: &Briefing,
    text: &str,
    may_repair: &mut bool,
) -> Result<Reply, Failure> {
    let parse = |text: &str| assize_analysis::json::parse(text.as_bytes());
    if let Ok(json) = parse(text) {
        return Reply::new(briefing.definition.duty, json).map_err(bad_output);
    }
    let text = briefing.clean(text);
    let original = repair::scalars(&text).filter(|_| std::mem::take(may_repair));
    let original = original.ok_or_else(|| bad_output("the reply is not JSON"))?;
    let (slices, requests, evidence) = Default::default();
    let terms = Terms {
        slices,
        requests,
        evidence,
        categories: vec![Category::Reply],
        ..briefing.terms.clone()
    };
    let (repaired, _) = call(local, briefing, (repair::INSTRUCTION, text), (terms, vec![])).await?;
    match parse(&repaired).ok().filter(|_| repair::scalars(&repaired) == Some(original)) {
        Some(json) => Reply::new(briefing.definition.duty, json).map_err(bad_output),
        None => {
            Err(bad_output("the reply is not JSON, and its repair failed or changed its content"))
        }
    }
}
