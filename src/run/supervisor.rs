//! A host's loop: run what was started, end silent attempts, finish cancellations.
//!
//! It holds nothing that the journal does not, so another supervisor can take its place at any time.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use assize_kernel::{Context, Due, State};
use assize_recovery::is_assessment;
use assize_store::Watch;
use tokio::task::{Id, JoinSet};

use super::{Runner, host::Host};
use crate::{Assize, Error, ErrorCode, Guard, Result, Run, text::Escaped};

/// Between two looks at an assessment whose attempts or owner may end with no entry to say so.
const WATCHFUL: Duration = Duration::from_millis(500);
/// Between two looks at one that only a command can change, in case its news was lost.
const IDLE: Duration = Duration::from_secs(60);
const AFTER_ERROR: Duration = Duration::from_secs(2);
/// How long another process has to run what it has just started.
const FIRST_REFUSAL_MS: u64 = 2000;

struct Tended {
    due: Instant,
    /// A caller of this host started or resumed it.
    own: bool,
    busy: bool,
    /// After an error, nothing is begun before this, whatever the news.
    held_until: Instant,
}

pub(super) struct Supervisor {
    host: Host,
    assize: Assize,
    whole_store: bool,
    tended: BTreeMap<String, Tended>,
    /// Those that would run if there were room. Ids sort by age.
    waiting: BTreeSet<String>,
    interrupted: BTreeSet<String>,
    tasks: JoinSet<Result<()>>,
    under_way: HashMap<Id, (String, Due)>,
}

impl Supervisor {
    pub(super) fn new(host: Host, assize: Assize, whole_store: bool) -> Self {
        Self {
            host,
            assize,
            whole_store,
            tended: BTreeMap::new(),
            waiting: BTreeSet::new(),
            interrupted: BTreeSet::new(),
            tasks: JoinSet::new(),
            under_way: HashMap::new(),
        }
    }

    pub(super) async fn run(mut self) {
        let mut watch = Watch::default();
        while !self.host.is_stopping() {
            if let Err(error) = self.turn(&mut watch).await {
                tracing::warn!(error = %Escaped(error), "cannot read the store");
                let _ = tokio::time::timeout(AFTER_ERROR, self.host.stopped()).await;
            }
        }
        while self.tasks.join_next().await.is_some() {}
    }

    async fn turn(&mut self, watch: &mut Watch) -> Result<()> {
        self.hear(watch).await?;
        self.collect();
        let now = Instant::now();
        let room = self.room();
        let due = self.tended.iter().filter(|(_, it)| it.due <= now).map(|(id, _)| id);
        let due: BTreeSet<_> = due.chain(self.waiting.iter().take(room)).cloned().collect();
        if !due.is_empty() {
            let look = |assize: &Assize| {
                Ok(due.into_iter().map(|id| (assize.ledger.observe(&id), id)).collect::<Vec<_>>())
            };
            for (seen, id) in self.assize.blocking(look).await? {
                self.waiting.remove(&id);
                match seen {
                    Ok((assessment, context)) => self.tend(id, &assessment.state, &context),
                    Err(error) => self.set_back(&id, error.into()),
                }
            }
        }
        let running = self.running();
        let mut workload = self.host.workload();
        workload.running = running;
        workload.waiting = self.waiting.len();
        workload.unfinished = self.tended.len();
        workload.interrupted = self.interrupted.len();
        Ok(())
    }

    /// Waits a moment for news, passes it on, and notes which assessments need a look.
    async fn hear(&mut self, watch: &mut Watch) -> Result<()> {
        let mut place = std::mem::take(watch);
        let read = move |assize: &Assize| {
            let (grown, changed) = match assize.store().moved(&mut place)? {
                Some(moved) => {
                    let changed = moved.iter().filter(|it| it.changed).map(|it| it.stream.clone());
                    let changed = changed.filter(|stream| is_assessment(stream)).collect();
                    (Some(moved.into_iter().map(|it| it.stream).collect()), changed)
                }
                None => (None, assize.store().read(|reader| reader.unfinished())?),
            };
            Ok((place, grown, changed))
        };
        let (place, grown, changed): (_, super::host::News, Vec<_>) =
            self.assize.blocking(read).await?;
        *watch = place;
        if grown.as_ref().is_none_or(|streams| !streams.is_empty()) {
            let _ = self.host.0.news.send(grown);
        }

        let due = Instant::now();
        let handed = std::mem::take(&mut self.host.workload().handed);
        let news = changed.into_iter().map(|id| (id, false));
        for (id, own) in news.chain(handed.into_iter().map(|id| (id, true))) {
            if own || self.whole_store || self.tended.contains_key(&id) {
                let tended = self.tended.entry(id).or_insert(Tended {
                    due,
                    own,
                    busy: false,
                    held_until: due,
                });
                tended.due = due;
                tended.own = tended.own || own;
                tended.held_until = if own { due } else { tended.held_until };
            }
        }
        Ok(())
    }

    fn collect(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            let (task, result) =
                ended.unwrap_or_else(|lost| (lost.id(), Err(Error::internal(lost))));
            let Some((id, _)) = self.under_way.remove(&task) else { continue };
            if let Some(tended) = self.tended.get_mut(&id) {
                tended.busy = false;
                tended.due = Instant::now();
            }
            result.unwrap_or_else(|error| self.set_back(&id, error));
        }
    }

    fn set_back(&mut self, id: &str, error: Error) {
        // A conflict only means that another process came first.
        if !matches!(error.code(), ErrorCode::Conflict | ErrorCode::Canceled) {
            tracing::warn!(assessment = id, error = %Escaped(&error), "cannot go on");
        }
        if let Some(tended) = self.tended.get_mut(id) {
            let lasting = matches!(error.code(), ErrorCode::CorruptStore | ErrorCode::Unauthorized);
            tended.held_until = Instant::now() + if lasting { IDLE } else { AFTER_ERROR };
            tended.due = tended.held_until;
        }
    }

    fn running(&self) -> usize {
        self.under_way.values().filter(|(_, due)| *due == Due::Run).count()
    }

    fn room(&self) -> usize {
        self.host.hosting().runs.max(1).saturating_sub(self.running())
    }

    fn tend(&mut self, id: String, state: &State, context: &Context) {
        self.advertise(&id, state);
        self.count_interrupted(&id, state.is_interrupted(context));
        if state.is_final() {
            self.tended.remove(&id);
            return;
        }
        let has_room = self.room() > 0;
        let auto_resume = self.host.hosting().auto_resume;
        let base = state.awaited_base(context);
        if let Some(base) = base.filter(|base| !self.tended.contains_key(*base)) {
            self.host.hand(base);
        }
        let Some(tended) = self.tended.get_mut(&id) else { return };
        let young =
            (state.created_at..state.created_at.plus(FIRST_REFUSAL_MS)).contains(&context.now);
        let left_to_starter = !tended.own && young && state.has_local_work();
        let is_live = context.awaits_base || context.owner_alive || left_to_starter;
        let lapse =
            state.next_lapse(context).map(|at| Duration::from_millis(at.since(context.now)));
        let pause = if is_live { WATCHFUL } else { lapse.unwrap_or(IDLE).clamp(WATCHFUL, IDLE) };
        tended.due = Instant::now() + pause;
        match state.due(context) {
            Some(Due::ResumeInterrupted) if !auto_resume => {}
            _ if tended.busy => {}
            Some(_) if Instant::now() < tended.held_until => tended.due = tended.held_until,
            Some(Due::Run) if left_to_starter => {}
            Some(Due::Run) if !has_room => _ = self.waiting.insert(id),
            Some(due) => {
                tended.busy = true;
                let work = carry_out(self.host.clone(), self.assize.clone(), id.clone(), due);
                self.under_way.insert(self.tasks.spawn(work).id(), (id, due));
            }
            None => {}
        }
    }

    fn count_interrupted(&mut self, id: &str, is_interrupted: bool) {
        if !is_interrupted {
            self.interrupted.remove(id);
        } else if self.interrupted.insert(id.into()) {
            let interrupted = self.interrupted.len();
            tracing::warn!(assessment = id, interrupted, "an assessment is interrupted");
        }
    }

    fn advertise(&self, id: &str, state: &State) {
        let roles: Vec<_> = state.claimable_roles().map(|role| role.id.clone()).collect();
        if roles.is_empty() {
            self.host.workload().ready.remove(id);
        } else {
            self.host.workload().ready.insert(id.into(), roles);
        }
    }
}

async fn carry_out(host: Host, assize: Assize, id: String, due: Due) -> Result<()> {
    match due {
        Due::FinishCancel => tokio::select! {
            finished = assize.finish_cancel(&id) => finished,
            () = host.stopped() => Ok(()),
        },
        Due::Reconcile => assize.reconcile(&id).await,
        Due::ResumeInterrupted => assize.resume_interrupted(&id).await,
        Due::Run => {
            let mut run = Run::default().until(host.stopped());
            run.environment = host.hosting().environment.clone();
            run.local_only = true;
            #[cfg(feature = "http-client")]
            run.hidden.extend(host.hosting().broker.variables().map(String::from));
            let work = |runner: Runner| async move { runner.run(&id, Guard::default()).await };
            run.carry_out(&assize, work).await.map(drop)
        }
    }
}
