//! A host's writer. It commits whatever is queued in one transaction, and puts off the jobs whose
//! streams another host has locked, so that a host which has stalled holds up only those.

use std::{
    collections::VecDeque,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use assize_migrations::{self as migrations, postgres::Link};

use super::{Server, Transaction, transaction::begin_writing};
use crate::{
    Error, Reader, Scope, Writer,
    job::{Job, LARGEST_BATCH},
    sql::Engine,
};

/// Between two tries of the jobs that were put off, if no other comes.
const RETRY: Duration = Duration::from_millis(3);

/// With the time at which it left the queue.
type Taken = (Box<dyn Job>, Instant);

pub(crate) fn serve(server: &Server, queue: &Receiver<Box<dyn Job>>) {
    let (mut link, mut waiting) = (None, VecDeque::<Taken>::new());
    loop {
        let next = match queue.recv_timeout(if waiting.is_empty() { Duration::MAX } else { RETRY })
        {
            Err(RecvTimeoutError::Disconnected) if waiting.is_empty() => return,
            next => next.ok(),
        };
        waiting.extend(next.into_iter().chain(queue.try_iter()).map(|job| (job, Instant::now())));
        let shared = waiting.iter().take_while(|(job, _)| !matches!(job.scope(), Scope::Store));
        let size = shared.take(LARGEST_BATCH).count().max(1);
        let mut batch: Vec<_> = waiting.drain(..size).collect();
        let mut put_off = Vec::new();
        let result = commit(server, &mut link, &mut batch, &mut put_off);
        batch.into_iter().for_each(|(job, _)| job.finish(result.clone()));
        for (job, since) in put_off.into_iter().rev() {
            match since.elapsed() < server.address.patience() {
                true => waiting.push_front((job, since)),
                false => job.finish(Err(migrations::Error::Busy.into())),
            }
        }
    }
}

/// Moves the jobs whose streams are locked to `put_off`, and gives the fate of the others.
fn commit(
    server: &Server,
    idle: &mut Option<Link>,
    batch: &mut Vec<Taken>,
    put_off: &mut Vec<Taken>,
) -> Result<(), Error> {
    let scopes: Vec<_> = batch.iter().map(|(job, _)| job.scope()).collect();
    let (link, begun) =
        server.connected(idle.take(), |link| begin_writing(server, link, &scopes))?;
    let transaction = Transaction::new(server, &link, begun);
    let is_taken = |(job, _): &mut Taken| matches!(job.scope(), Scope::Stream(name, _) if !transaction.has_locked(name));
    put_off.extend(batch.extract_if(.., is_taken));
    for (job, _) in batch {
        let succeeded = job.run(&Writer(Reader(Engine::Postgres(&transaction))));
        transaction.end_job(succeeded);
    }
    // After a failure the connection is dropped, and with it whatever its transaction holds.
    transaction.commit()?;
    *idle = Some(link);
    Ok(())
}
