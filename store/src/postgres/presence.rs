//! The thread whose connection holds this host's locks, and renews their tenures. If it loses the
//! connection, it takes them again on a new one.

use std::{
    collections::BTreeSet,
    sync::{
        OnceLock,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use assize_migrations::Error;

use super::{Address, Call, Link};
use crate::engine::SharedLock;

/// These bits of a lock's key are its owner's tenure in seconds, since each host may have its own.
pub(super) const TENURE_BITS: i64 = 0xFFF;
const RENEWALS_A_TENURE: u32 = 5;
/// Between two looks at the connection, and between two tries to make a new one.
const LOOK: Duration = Duration::from_millis(200);
/// A release is waited for, so that the next command sees it. It goes ahead after this too.
const RELEASING: Duration = Duration::from_secs(1);

enum Request {
    /// The answer is the lock's key, and the server's process that holds it.
    Lock(Sender<Result<(i64, i64), Error>>),
    Release(i64, Sender<()>),
}

/// The thread starts when the first lock is needed.
#[derive(Default)]
pub(super) struct Presence(OnceLock<Sender<Request>>);

pub(super) struct Held {
    pub(super) key: i64,
    pub(super) pid: i64,
    requests: Sender<Request>,
    was_released: OnceLock<bool>,
}

impl SharedLock for Held {
    fn key(&self) -> i64 {
        self.key
    }

    fn release(&self) -> bool {
        *self.was_released.get_or_init(|| {
            let (done, released) = mpsc::channel();
            let _ = self.requests.send(Request::Release(self.key, done));
            released.recv_timeout(RELEASING).is_ok()
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.release();
    }
}

impl Presence {
    /// Takes a new lock, which is kept up until it is dropped.
    pub(super) fn hold(&self, address: &Address) -> Result<Held, crate::Error> {
        let requests = self.0.get_or_init(|| {
            let (requests, queue) = mpsc::channel();
            let address = address.clone();
            // If it cannot start, every request fails.
            let _ = thread::Builder::new()
                .name("assize-owner".into())
                .spawn(move || Locks::new(address).keep(&queue));
            requests
        });
        let (reply, answer) = mpsc::channel();
        let _ = requests.send(Request::Lock(reply));
        let (key, pid) = answer.recv().map_err(|_| crate::Error::Stopped)??;
        Ok(Held { key, pid, requests: requests.clone(), was_released: OnceLock::new() })
    }
}

struct Locks {
    address: Address,
    link: Option<Link>,
    /// The keys that this host's owners need.
    wanted: BTreeSet<i64>,
    /// Those that `link` holds.
    held: BTreeSet<i64>,
    /// Those that are no longer wanted, and whose rows are yet to be deleted.
    released: Vec<i64>,
    renewed: Instant,
}

impl Locks {
    fn new(address: Address) -> Self {
        Self {
            address,
            link: None,
            wanted: BTreeSet::new(),
            held: BTreeSet::new(),
            released: Vec::new(),
            renewed: Instant::now(),
        }
    }

    fn keep(mut self, queue: &Receiver<Request>) {
        loop {
            match queue.recv_timeout(LOOK) {
                Ok(Request::Lock(reply)) => {
                    let locked = self.on_link(Self::lock).or_else(|_| self.on_link(Self::lock));
                    let _ = reply.send(locked);
                }
                Ok(Request::Release(key, done)) => {
                    self.wanted.remove(&key);
                    self.released.push(key);
                    if self.on_link(Self::renew).is_ok() {
                        let _ = done.send(());
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.is_due() {
                let _ = self.on_link(Self::renew);
            }
        }
    }

    fn is_due(&self) -> bool {
        let is_stale = self.link.as_ref().is_none_or(Link::is_closed)
            || self.held != self.wanted
            || self.renewed.elapsed() >= self.address.tenure / RENEWALS_A_TENURE;
        !self.released.is_empty() || (is_stale && !self.wanted.is_empty())
    }

    /// On any failure the connection is dropped, so that no lock outlives its owner.
    fn on_link<T>(&mut self, work: fn(&mut Self, &Link) -> Result<T, Error>) -> Result<T, Error> {
        let link = match self.link.take().filter(|link| !link.is_closed()) {
            Some(link) => link,
            None => {
                self.held.clear();
                self.connect()?
            }
        };
        let done = work(self, &link)?;
        self.link = Some(link);
        Ok(done)
    }

    /// The server is told to probe the socket, so that the locks of a host that has vanished end
    /// within about two tenures, and not after the hours that are its default.
    fn connect(&self) -> Result<Link, Error> {
        let link = self.address.reconnect()?;
        let tenure = self.address.tenure.as_secs();
        link.script(&format!(
            "SET tcp_keepalives_idle = {tenure}; SET tcp_keepalives_interval = {};
            SET tcp_keepalives_count = 3; SET tcp_user_timeout = {}",
            tenure.div_ceil(3),
            tenure * 2000
        ))?;
        Ok(link)
    }

    fn lock(&mut self, link: &Link) -> Result<(i64, i64), Error> {
        let sql = "SELECT key, pg_backend_pid(), pg_advisory_lock(key)
            FROM (SELECT (random & ~ $1::bigint) | $2::bigint
                FROM hashtextextended(gen_random_uuid()::text, 0) AS random) AS made (key)";
        let call = Call::new(sql).and(TENURE_BITS).and(self.address.tenure.as_secs().cast_signed());
        let rows = link.pipeline(&[call])?.pop().unwrap_or_default();
        let row = rows.iter().next().ok_or(Error::Busy)?;
        let key = row.get(0)?;
        let pid = row.get(1)?;
        self.wanted.insert(key);
        self.held.insert(key);
        Ok((key, pid))
    }

    /// Brings the locks and the table into line with what is wanted. A lock that a probe or the old
    /// connection still holds is tried again later.
    fn renew(&mut self, link: &Link) -> Result<(), Error> {
        let lock = "SELECT key FROM unnest($1::bigint[]) AS key WHERE pg_try_advisory_lock(key)";
        let unlock = "SELECT pg_advisory_unlock(key) FROM unnest($1::bigint[]) AS key";
        let renew = "UPDATE owners SET pid = pg_backend_pid(),
            expires = clock_timestamp() + $2::bigint * interval '1s' WHERE key = ANY($1)";
        let clear = "DELETE FROM owners
            WHERE key = ANY($1) OR expires < clock_timestamp() - interval '7 days'";
        let answers = link.pipeline(&[
            Call::new(lock).and(Vec::from_iter(self.wanted.difference(&self.held).copied())),
            Call::new(unlock).and(Vec::from_iter(self.held.difference(&self.wanted).copied())),
            Call::new(renew)
                .and(Vec::from_iter(self.wanted.iter().copied()))
                .and(self.address.tenure.as_secs().cast_signed()),
            Call::new(clear).and(self.released.clone()),
        ])?;
        self.held.retain(|key| self.wanted.contains(key));
        for row in answers[0].iter() {
            self.held.insert(row.get(0)?);
        }
        self.released.clear();
        self.renewed = Instant::now();
        Ok(())
    }
}
