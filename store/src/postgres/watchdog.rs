//! Has the server end a long transaction once its process has stalled or is cut off.
//!
//! The transaction's own timeouts cannot do that. It is idle while healthy work goes on locally, and
//! no timeout covers a server that is blocked in sending rows to a Unix socket or a pooler. So two
//! more sessions stand beside it. The *pulse* holds a lock, and times out unless a thread keeps it
//! busy. The *watcher* waits for that lock within the server, and then ends the transaction.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use assize_migrations::{Error, Queries};

use super::Link;

const BEATS_A_LIMIT: u32 = 10;

/// Lifts, for one transaction, the time limits that the server or the user may have set.
const UNLIMITED: &str = "SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout')";

/// Dropping it ends the watched session, unless its transaction is over.
pub(super) struct Watchdog {
    _stop: mpsc::Sender<()>,
}

impl Watchdog {
    /// Watches the open transaction of `link`, which from now on has no other time limit.
    pub(super) fn start(link: &Link, limit: Duration) -> Result<Self, Error> {
        link.script(UNLIMITED)?;
        let pid: i64 = link.value("SELECT pg_backend_pid()::bigint")?;
        let transaction: String = link.value(
            "SELECT virtualtransaction FROM pg_locks WHERE pid = pg_backend_pid() LIMIT 1",
        )?;
        let key = fastrand::u32(..).cast_signed() & i32::MAX;
        let lock = format!("SELECT pg_advisory_xact_lock({key}, {pid})");
        let pulse = link.address.reconnect()?;
        let watcher = link.address.reconnect()?;

        pulse.script(&format!(
            "BEGIN; {UNLIMITED}; SET LOCAL idle_in_transaction_session_timeout = {}; {lock}",
            limit.as_millis()
        ))?;
        let (stop, stopped) = mpsc::channel();
        spawn(move || {
            while stopped.recv_timeout(limit / BEATS_A_LIMIT) == Err(RecvTimeoutError::Timeout)
                && pulse.script("SELECT").is_ok()
            {}
        })?;

        // A user may end its own sessions, but a role that it has taken may not.
        watcher.script(&format!(
            "BEGIN; {UNLIMITED}; SET LOCAL lock_timeout = 0; SET LOCAL ROLE NONE"
        ))?;
        let watch = format!(
            "{lock}; SELECT pg_terminate_backend(pid) FROM pg_locks
            WHERE pid = {pid} AND virtualxid = '{transaction}'; COMMIT"
        );
        spawn(move || {
            if let Err(error) = watcher.without_limit(|| watcher.script(&watch)) {
                tracing::debug!(%error, "the watch over a migration or a copy has failed");
            }
        })?;

        // This also shows that all three sessions have reached the same server.
        let is_watched = format!(
            "SELECT EXISTS (SELECT 1 FROM pg_locks
            WHERE locktype = 'advisory' AND classid = {key} AND objid = {pid} AND NOT granted)"
        );
        let since = Instant::now();
        while !link.value::<bool>(&is_watched)? {
            if since.elapsed() > limit {
                let why = "a migration or a copy needs three connections to the same server";
                return Err(Error::Disconnected(why.into()));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(Self { _stop: stop })
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let spawned = thread::Builder::new().name("assize-watchdog".into()).spawn(work);
    spawned.map(drop).map_err(|why| Error::Postgres(format!("cannot start a thread: {why}")))
}
