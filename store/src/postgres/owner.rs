//! Ownership across hosts. An owner holds an advisory lock, which ends with its connection, and a
//! tenure on the database's clock, which ends if it stalls. It may regain both, since only the
//! generation in the journal says who may write.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::{
    PostgresTransaction,
    presence::{Held, TENURE_BITS},
};
use crate::{
    Error, Owner,
    engine::{Reads, Transaction},
    owner::LocalLock,
};

/// The probe is a shared lock, so probes never see each other as an owner. A snapshot does not see
/// later renewals, so it is held to the time at which it began. A tenure with more than its whole
/// length left, or a start of the server that lies ahead, is from before the clock stepped back.
const SIGNS: &str = "SELECT NOT pg_try_advisory_xact_lock_shared(key),
        expires > time AND expires <= clock_timestamp() + (key & $5::bigint) * interval '1s',
        time - pg_postmaster_start_time() BETWEEN interval '0s' AND $4::bigint * interval '1s',
        key, (extract(epoch FROM expires) * 1000000)::bigint
    FROM owners, (SELECT CASE WHEN $3::bigint = 1 THEN clock_timestamp() ELSE now() END) AS clock (time)
    WHERE stream = $1 AND generation = $2";

struct Signs {
    holds_lock: bool,
    holds_tenure: bool,
    /// The server has been up for less than a tenure.
    has_restarted: bool,
    key: i64,
    /// It changes with each renewal.
    expires: i64,
}

impl Signs {
    fn tenure(&self) -> Duration {
        Duration::from_secs((self.key & TENURE_BITS).unsigned_abs())
    }
}

/// The owners that hold their lock though their tenure looks past, by the lock's key. Either they
/// have stalled, or the database's clock has stepped and their next renewal will show that.
#[derive(Default)]
pub(super) struct Overdue(Mutex<HashMap<i64, Sighting>>);

struct Sighting {
    expires: i64,
    first: Instant,
}

impl Overdue {
    /// For how long this process had seen no renewal of an overdue owner when the signs were read.
    fn silence(&self, signs: &Signs, read_at: Instant) -> Option<Duration> {
        let mut overdue = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if signs.holds_tenure || !signs.holds_lock {
            overdue.remove(&signs.key);
            return None;
        }
        let new = || Sighting { expires: signs.expires, first: Instant::now() };
        let sighting = overdue.entry(signs.key).or_insert_with(new);
        if sighting.expires != signs.expires {
            *sighting = new();
        }
        Some(read_at.saturating_duration_since(sighting.first))
    }
}

impl PostgresTransaction<'_> {
    pub(super) fn take_ownership(&self, stream: &str, generation: u32) -> Result<Held, Error> {
        let address = &self.server.address;
        let held = self.server.presence.hold(address)?;
        let sql = "INSERT INTO owners VALUES ($1, $2, $3, $4::bigint, clock_timestamp() + $5::bigint * interval '1s')";
        self.run(sql, &[&stream, &generation, &held.key, &held.pid, &address.tenure.as_secs()])?;
        Ok(held)
    }

    /// `local` is what this host's lock file says, which is nothing of another host's runner.
    pub(super) fn judge_owner(
        &self,
        stream: &str,
        generation: u32,
        local: LocalLock,
    ) -> Result<Owner, Error> {
        let tenure = self.server.address.tenure;
        let mut signs = None;
        self.each(
            Reads::Anything,
            SIGNS,
            &[&stream, &generation, &self.writes(), &tenure.as_secs(), &TENURE_BITS],
            &mut |row| {
                signs = Some(Signs {
                    holds_lock: row.get(0)?,
                    holds_tenure: row.get(1)?,
                    has_restarted: row.get(2)?,
                    key: row.get(3)?,
                    expires: row.get(4)?,
                });
                Ok(false)
            },
        )?;
        let Some(signs) = signs else { return Ok(Owner::Gone) };
        let silence = self.server.overdue.silence(&signs, self.began());
        let may_yet_renew = silence.is_some_and(|silence| silence < signs.tenure());
        let Signs { holds_lock, holds_tenure, has_restarted, .. } = signs;
        let may_be_cut_off = has_restarted || self.server.opened.outages.ended_within(tenure);
        Ok(match local {
            // Another key is that of a runner whose claim to this generation was never committed.
            LocalLock::Abandoned { key } if key.is_none_or(|key| key == signs.key) => Owner::Gone,
            _ if holds_lock && holds_tenure => Owner::Alive,
            LocalLock::Held if !holds_lock => Owner::InDoubt,
            _ if holds_tenure || may_yet_renew || may_be_cut_off => Owner::InDoubt,
            _ => Owner::Gone,
        })
    }
}
