//! A host's writer. It commits whatever is queued in one transaction, and puts off the jobs whose
//! streams another host has locked, so that a host which has stalled holds up only those.

use std::{
    collections::VecDeque,
    sync::mpsc::RecvTimeoutError,
    time::{Duration, Instant},
};

use assize_migrations as migrations;

use super::{
    Link, PostgresTransaction, Server,
    shortcut::{Seen, Shortcut},
    transaction::begin_writing,
};
use crate::{
    Error, Reader, Scope, Writer,
    engine::Queue,
    job::{Job, LARGEST_BATCH},
};

/// Between two tries of the jobs that were put off, if no other comes.
const RETRY: Duration = Duration::from_millis(3);

struct Taken {
    job: Box<dyn Job>,
    /// When it left the queue.
    since: Instant,
    /// Its batch failed, so it gets a transaction of its own.
    is_suspect: bool,
}

impl Taken {
    fn new(job: Box<dyn Job>) -> Self {
        Self { job, since: Instant::now(), is_suspect: false }
    }

    fn can_share(&self) -> bool {
        !self.is_suspect && !matches!(self.job.scope(), Scope::Store)
    }
}

struct Committer<'a> {
    server: &'a Server,
    /// After a failure the connection is dropped, and with it whatever its transaction holds.
    idle: Option<Link>,
    waiting: VecDeque<Taken>,
    shortcut: Shortcut,
}

pub(super) fn serve(server: &Server, queue: &Queue) {
    let shortcut = Shortcut::default();
    let mut committer = Committer { server, idle: None, waiting: VecDeque::new(), shortcut };
    loop {
        let waiting = &mut committer.waiting;
        let pause = match waiting.front() {
            None => Duration::MAX,
            Some(first) if first.is_suspect => Duration::ZERO,
            Some(_) => RETRY,
        };
        let next = match queue.recv_timeout(pause) {
            Err(RecvTimeoutError::Disconnected) if waiting.is_empty() => return,
            next => next.ok(),
        };
        waiting.extend(next.into_iter().chain(queue.try_iter()).map(Taken::new));
        let size = waiting.iter().take_while(|it| it.can_share()).take(LARGEST_BATCH).count();
        let batch = waiting.drain(..size.max(1)).collect();
        committer.commit(batch);
    }
}

impl Committer<'_> {
    fn commit(&mut self, mut batch: Vec<Taken>) {
        let server = self.server;
        let began = Instant::now();
        if let [only] = &mut batch[..] {
            match self.take_shortcut(&mut *only.job) {
                Ok(false) => {}
                done => return self.finish(batch, done.map(drop), began),
            }
        }
        let scopes: Vec<_> = batch.iter().map(|it| it.job.scope()).collect();
        let begun = server.connected(self.idle.take(), |link| begin_writing(server, link, &scopes));
        let (link, begun) = match begun {
            Ok(begun) => begun,
            Err(error) => return self.finish(batch, Err(error), began),
        };

        let transaction = PostgresTransaction::new(server, &link, begun);
        let is_locked_elsewhere = |it: &mut Taken| {
            it.job.scope().stream().is_some_and(|(name, _)| !transaction.has_locked(name))
        };
        self.put_off(batch.extract_if(.., is_locked_elsewhere).collect());
        for Taken { job, since, .. } in &mut batch {
            server.opened.outages.note_wait(*since);
            let succeeded =
                job.run(&Writer(Reader { transaction: &transaction, opened: &server.opened }));
            transaction.end_job(succeeded);
        }
        let seen = match &batch[..] {
            [only] => only.job.scope().stream(),
            _ => None,
        };
        let seen = seen.and_then(|(name, _)| Seen::in_transaction(&transaction, name));
        match transaction.commit() {
            Ok(()) => {
                self.shortcut.remember(seen);
                self.idle = Some(link);
                self.finish(batch, Ok(()), began);
            }
            Err(error) if self.deserves_another_try(&batch, &error) => {
                for taken in batch.into_iter().rev() {
                    self.waiting.push_front(Taken { is_suspect: true, ..taken });
                }
            }
            failed => self.finish(batch, failed, began),
        }
    }

    fn take_shortcut(&mut self, job: &mut dyn Job) -> Result<bool, Error> {
        let Some(link) = self.idle.take().filter(|link| !link.is_closed()) else {
            return Ok(false);
        };
        let is_done = self.shortcut.commit(self.server, &link, job)?;
        self.idle = Some(link);
        Ok(is_done)
    }

    /// An error ends the whole transaction, though it may be one job's alone.
    fn deserves_another_try(&self, batch: &[Taken], error: &Error) -> bool {
        match (error, batch) {
            (Error::Database(migrations::Error::Deadlock), [only]) => self.has_time(only),
            (Error::Database(migrations::Error::Disconnected(_)), _) => false,
            (Error::Database(_), _) => batch.len() > 1,
            _ => false,
        }
    }

    fn has_time(&self, taken: &Taken) -> bool {
        taken.since.elapsed() < self.server.address.patience()
    }

    fn put_off(&mut self, jobs: Vec<Taken>) {
        for taken in jobs.into_iter().rev() {
            if self.has_time(&taken) {
                // As a suspect it would be tried alone, and hold up all that is behind it.
                self.waiting.push_front(Taken { is_suspect: false, ..taken });
            } else {
                let since = taken.since;
                self.finish(vec![taken], Err(migrations::Error::Busy.into()), since);
            }
        }
    }

    fn finish(&self, batch: Vec<Taken>, result: Result<(), Error>, began: Instant) {
        self.server.opened.outages.note_commit(&result, began);
        batch.into_iter().for_each(|it| it.job.finish(result.clone()));
    }
}
