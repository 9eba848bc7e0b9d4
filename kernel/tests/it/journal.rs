//! A journal in memory, which audits each event as it is appended.

use std::collections::BTreeMap;

use assize_kernel::*;

use crate::fixture::files;

#[derive(Clone, Default)]
pub(crate) struct Journal {
    pub(crate) state: State,
    pub(crate) entries: Vec<String>,
    origin: Digest,
    head: Digest,
    records: BTreeMap<u64, AttemptId>,
}

impl Journal {
    /// The part of a context that replay knows too.
    pub(crate) fn context(&self, now: Time) -> Context {
        let origin = self.origin;
        let head = self.head;
        let records = self.records.clone();
        Context { now, origin, head, records, files: files(), ..Context::default() }
    }

    pub(crate) fn audit(&self, event: &Event) -> Result<(), String> {
        audit(&self.state, event, self.context(Time::default()))
    }

    pub(crate) fn append(&mut self, event: &Event) -> Result<(), String> {
        let text = serde_json::to_string(event).unwrap();
        self.audit(event).map_err(|why| format!("audit refuses {text}: {why}"))?;
        let revision = self.entries.len() as u64 + 1;
        self.head = Frame::new("test").field(self.head.0).field(&text).finish();
        self.entries.push(text);
        match event.change {
            Change::Created { .. } => self.origin = self.head,
            Change::Recorded { attempt } => drop(self.records.insert(revision, attempt)),
            _ => {}
        }
        apply(&mut self.state, revision, event);

        // What the state keeps up to date must be what a look at every role gives.
        let state = &self.state;
        let at = |stage| (0..state.progress.len()).filter(move |&role| state.stage(role) == stage);
        let is_whole = |role: &usize| state.progress[*role].queue.is_none();
        assert!(state.ready_roles().filter(is_whole).eq(at(Stage::Ready).filter(is_whole)));
        assert!(state.failed_roles().eq(at(Stage::Failed)));
        assert!(
            state.running().count() == state.attempts.iter().filter(|it| it.is_running()).count()
        );
        assert_eq!(
            state.candidates,
            state.progress.iter().map(Progress::candidates).sum::<usize>()
        );
        Ok(())
    }

    /// The state that a new process would load.
    pub(crate) fn refold(&self) -> State {
        let mut state = State::default();
        for (revision, text) in (1..).zip(&self.entries) {
            apply(&mut state, revision, &serde_json::from_str(text).unwrap());
        }
        state
    }
}
