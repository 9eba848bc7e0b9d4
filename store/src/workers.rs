//! What is known of live workers: their heartbeats and processes.

use std::collections::BTreeMap;

use assize_kernel::{AttemptId, Time};
use assize_migrations::Row;
use rusqlite::params;

use crate::{Error, Reader, Writer, transaction::Read};

/// The leader of a worker's process group.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    /// In clock ticks since boot.
    pub started: u64,
    /// Names the boot and the pid namespace.
    pub boot: String,
}

/// The last sign of life of a running attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    /// By the store's clock.
    pub at: Time,
    /// For how long the attempt had run. An older Assize noted neither this nor `uptime`.
    pub age_ms: Option<u64>,
    pub uptime: Option<Uptime>,
}

/// A reading of a host's clock that never steps, and stands still while the host sleeps.
#[derive(Clone, Debug, PartialEq)]
pub struct Uptime {
    /// Readings can be compared only within one boot.
    pub boot: String,
    pub time: Time,
}

impl Heartbeat {
    /// Reads `attempt, at, age, boot, uptime`, from the column `first` on.
    pub(crate) fn read(row: &Row, first: usize) -> Read<(AttemptId, Self)> {
        let uptime = row.get::<Option<_>>(first + 3)?.zip(row.get::<Option<_>>(first + 4)?);
        let uptime = uptime.map(|(boot, time)| Uptime { boot, time: Time(time) });
        let beat = Self { at: Time(row.get(first + 1)?), age_ms: row.get(first + 2)?, uptime };
        Ok((AttemptId(row.get(first)?), beat))
    }
}

impl Reader<'_> {
    pub fn heartbeats(&self, stream: &str) -> Result<BTreeMap<AttemptId, Heartbeat>, Error> {
        if let Some(heartbeats) = self.locked(stream, |it| it.heartbeats.clone())? {
            return Ok(heartbeats);
        }
        let sql = match self.version() {
            1 => return Ok(BTreeMap::new()),
            2..=4 => "SELECT attempt, at, NULL, NULL, NULL FROM heartbeats WHERE stream = $1",
            _ => "SELECT attempt, at, age, boot, uptime FROM heartbeats WHERE stream = $1",
        };
        self.all(sql, params![stream], |row| Heartbeat::read(row, 0))
    }

    pub fn processes(&self, stream: &str) -> Result<Vec<(AttemptId, Process)>, Error> {
        let sql = "SELECT attempt, pid, started, boot FROM processes WHERE stream = $1";
        self.all(sql, params![stream], |row| {
            let process = Process { pid: row.get(1)?, started: row.get(2)?, boot: row.get(3)? };
            Ok((AttemptId(row.get(0)?), process))
        })
    }
}

impl Writer<'_> {
    pub fn set_heartbeat(
        &self,
        stream: &str,
        attempt: AttemptId,
        beat: Heartbeat,
    ) -> Result<(), Error> {
        self.transaction.set_heartbeat(stream, attempt, beat)
    }

    pub fn forget_heartbeat(&self, stream: &str, attempt: AttemptId) -> Result<(), Error> {
        self.locked(stream, |it| it.heartbeats.remove(&attempt))?;
        let sql = "DELETE FROM heartbeats WHERE stream = $1 AND attempt = $2";
        self.run(sql, params![stream, attempt.0])
    }

    pub fn add_process(
        &self,
        stream: &str,
        attempt: AttemptId,
        process: &Process,
    ) -> Result<(), Error> {
        let Process { pid, started, boot } = process;
        self.forget_process(stream, attempt)?;
        let sql = "INSERT INTO processes VALUES ($1, $2, $3, $4, $5)";
        self.run(sql, params![stream, attempt.0, pid, started, boot])
    }

    pub fn forget_process(&self, stream: &str, attempt: AttemptId) -> Result<(), Error> {
        let sql = "DELETE FROM processes WHERE stream = $1 AND attempt = $2";
        self.run(sql, params![stream, attempt.0])
    }
}
