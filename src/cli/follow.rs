//! Watching an assessment that a server runs.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{backend::Backend, output, process::told_to_stop, shell::Shell};
use crate::{Assessment, Awaited, Notice, Result, ops::assessments::status::GetAssessment};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a server has to take up a blocked assessment, for other roles or to resume it.
const SETTLING: Duration = Duration::from_secs(2);

/// Shows progress until the assessment has ended or waits for a person, as a local run does. A
/// deadline or a signal ends only the watching.
pub(super) async fn follow(
    shell: &Shell,
    server: &Backend,
    mut view: Assessment,
    deadline: Option<Duration>,
) -> Result<Assessment> {
    let stop = told_to_stop();
    tokio::select! {
        watched = watch(shell, server, &mut view) => return watched.map(|()| view),
        () = stop => {}
        () = tokio::time::sleep(deadline.unwrap_or(Duration::MAX)) => {}
    }
    shell.live.clear();
    output::hint(format_args!(
        "the server goes on; `{} run {}` follows it",
        shell.invocation, view.id
    ));
    Ok(view)
}

/// Whether it has ended, or nothing but a person will move it.
pub(super) fn is_at_rest(view: &Assessment) -> bool {
    let is_stuck = view.waits_for == Some(Awaited::Person) || view.handed_over;
    view.state.is_final() || (is_stuck && !view.owned)
}

async fn watch(shell: &Shell, server: &Backend, view: &mut Assessment) -> Result<()> {
    let failures = |view: &Assessment| {
        let failed = view.attempts.iter().filter(|it| it.ended_at.and(it.cause).is_some());
        failed.cloned().collect::<Vec<_>>()
    };
    let mut told: BTreeSet<_> = failures(view).into_iter().map(|attempt| attempt.id).collect();
    let mut pause = FIRST_PAUSE;
    let mut last_sign_of_life = Instant::now();
    while !view.state.is_final() && view.under_review.is_empty() {
        shell.live.show(Notice::Running(view));
        if !is_at_rest(view) {
            last_sign_of_life = Instant::now();
        } else if last_sign_of_life.elapsed() > SETTLING {
            break;
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
        *view = server
            .patiently(shell.patience, GetAssessment { id: view.id.clone(), at: None })
            .await?;

        for attempt in failures(view).iter().filter(|attempt| told.insert(attempt.id.clone())) {
            let cause = attempt.cause.map_or("", |cause| cause.name());
            shell.live.show(Notice::Failed {
                role: &attempt.role,
                reason: attempt.reason.as_deref().unwrap_or(cause),
                stderr: attempt.stderr.as_deref().unwrap_or_default(),
            });
        }
    }
    Ok(())
}
