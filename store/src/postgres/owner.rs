//! Ownership across hosts. It needs both an advisory lock, which ends with a host's connection,
//! and a lease on the database's clock, which ends if the host stalls. Neither is ever regained.

use std::{
    sync::{
        OnceLock,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use assize_migrations::{
    Error,
    postgres::{Address, Call, Link},
};

use super::Transaction;

const RENEWALS_A_LEASE: u32 = 5;
/// A release is waited for, so that the next command sees it. It goes ahead after this too.
const RELEASING: Duration = Duration::from_secs(1);

enum Request {
    /// The answer is the lock's key, and the server's process that holds it.
    Lock(Sender<Result<(i64, i64), Error>>),
    Release(i64, Sender<()>),
}

/// The thread whose connection holds this host's locks, from when the first is needed.
#[derive(Default)]
pub(super) struct Presence(OnceLock<Sender<Request>>);

pub(crate) struct Held(i64, Sender<Request>);

impl Drop for Held {
    fn drop(&mut self) {
        let (done, released) = mpsc::channel();
        let _ = self.1.send(Request::Release(self.0, done));
        let _ = released.recv_timeout(RELEASING);
    }
}

impl Transaction<'_> {
    pub(crate) fn own(&self, stream: &str, generation: u32) -> Result<Held, crate::Error> {
        let address = &self.server.address;
        let requests = self.server.presence.0.get_or_init(|| {
            let ((requests, queue), address) = (mpsc::channel(), address.clone());
            // If it cannot start, every request fails.
            let _ = thread::Builder::new()
                .name("assize-owner".into())
                .spawn(move || keep(&address, &queue));
            requests
        });
        let (reply, answer) = mpsc::channel();
        let _ = requests.send(Request::Lock(reply));
        let (key, pid) = answer.recv().map_err(|_| crate::Error::Stopped)??;
        let (held, seconds) = (Held(key, requests.clone()), address.lease.as_secs());
        let sql = "INSERT INTO owners VALUES ($1, $2, $3, $4::bigint, clock_timestamp() + $5::bigint * interval '1s')";
        self.defer(sql, &[&stream, &generation, &key, &pid, &seconds]).map(|()| held)
    }

    /// The probe is a shared lock, so probes never see each other as an owner.
    pub(crate) fn is_owned(&self, stream: &str, generation: u32) -> Result<bool, crate::Error> {
        // A snapshot does not see later renewals, so it is held to the time at which it began.
        let sql = "SELECT expires > CASE WHEN $3::bigint = 1 THEN clock_timestamp() ELSE now() END
                AND NOT pg_try_advisory_xact_lock_shared(key)
            FROM owners WHERE stream = $1 AND generation = $2";
        let mut alive = false;
        self.each(sql, &[&stream, &generation, &self.writes()], &mut |row| {
            row.get(0).map(|it| alive = it).map(|()| false)
        })?;
        Ok(alive)
    }
}

fn keep(address: &Address, queue: &Receiver<Request>) {
    let (mut link, mut due) = (None::<Link>, Instant::now());
    loop {
        if due <= Instant::now() {
            due = Instant::now() + address.lease / RENEWALS_A_LEASE;
            let renew = "UPDATE owners SET expires = clock_timestamp() + $1::bigint * interval '1s'
                WHERE pid = pg_backend_pid() AND expires > clock_timestamp()";
            let clear = "DELETE FROM owners WHERE expires < clock_timestamp() - interval '1 hour'";
            send(
                &mut link,
                [Call::new(renew).and(address.lease.as_secs().cast_signed()), Call::new(clear)],
            );
        }
        match queue.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(Request::Lock(reply)) => {
                let locked = lock(address, &mut link).or_else(|_| lock(address, &mut link));
                let _ = reply.send(locked);
            }
            Ok(Request::Release(key, _done)) => {
                let sql = ["SELECT pg_advisory_unlock($1)", "DELETE FROM owners WHERE key = $1"];
                send(&mut link, sql.map(|sql| Call::new(sql).and(key)));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// On any failure the connection is dropped, so that no lock outlives its owner.
fn send(link: &mut Option<Link>, calls: [Call; 2]) {
    *link = link.take().filter(|link| link.pipeline(&calls).is_ok());
}

fn lock(address: &Address, kept: &mut Option<Link>) -> Result<(i64, i64), Error> {
    let link = kept.take().map_or_else(|| address.connect(), Ok)?;
    let sql = "SELECT key, pg_backend_pid(), pg_advisory_lock(key)
        FROM hashtextextended(gen_random_uuid()::text, 0) AS key";
    let rows = link.pipeline(&[Call::new(sql)])?.pop().unwrap_or_default();
    let row = rows.iter().next().ok_or(Error::Busy)?;
    *kept = Some(link);
    Ok((row.get(0)?, row.get(1)?))
}
