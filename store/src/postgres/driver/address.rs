//! A `postgres://` URL, completed as libpq would. Nothing here shows its password.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use assize_migrations::{Error, Reason};

use super::{
    Link,
    dial::Dialer,
    settings::{Environment, Settings},
    target::Target,
    url,
};

const DEFAULT_TENURE_SECONDS: u64 = 10;

#[derive(Clone)]
pub struct Address {
    url: Arc<str>,
    secret_files: Arc<[PathBuf]>,
    pub(super) dialer: Arc<Dialer>,
    /// For how long an owner's renewal holds, and a host that has stalled keeps its open
    /// transaction. The URL calls it `owner_lease`.
    pub(crate) tenure: Duration,
}

impl Address {
    /// libpq's service file, variables and default files stand in for what the URL leaves out.
    pub fn parse(url: &str) -> Result<Self, Error> {
        Self::parse_in(url, &Environment::of_process())
    }

    fn parse_in(url: &str, environment: &Environment) -> Result<Self, Error> {
        let invalid = |why| Error::Address(format!("the PostgreSQL settings are not valid: {why}"));
        let mut settings = Settings::resolve(url, environment).map_err(invalid)?;
        let tenure =
            settings.number("owner_lease").map_err(invalid)?.unwrap_or(DEFAULT_TENURE_SECONDS);
        if !(1..=3600).contains(&tenure) {
            return Err(invalid("`owner_lease` is 1 to 3600 seconds".into()));
        }
        let targets = Target::all(&settings, environment).map_err(invalid)?;
        // This writes down any default folder of a socket.
        let hosts: Vec<_> = targets.iter().map(|target| target.host.as_str()).collect();
        settings.set("host", hosts.join(","));
        Ok(Self {
            url: url::write(&settings).into(),
            secret_files: ["passfile", "sslkey"]
                .iter()
                .flat_map(|it| settings.get(it))
                .map(Into::into)
                .collect(),
            dialer: Dialer::new(&settings, targets).map_err(invalid)?.into(),
            tenure: Duration::from_secs(tenure),
        })
    }

    /// With every setting, and any password. It means the same in any folder and environment.
    pub fn secret_url(&self) -> &str {
        &self.url
    }

    /// The files with its password and its key.
    pub(crate) fn secret_files(&self) -> &[PathBuf] {
        &self.secret_files
    }

    /// The longest wait for a lock. It outlasts the transaction of a host that has stalled.
    pub(crate) fn patience(&self) -> Duration {
        self.tenure + Duration::from_secs(15)
    }

    /// A failure that may pass is [`Error::Disconnected`], and any other is [`Error::Address`].
    pub fn connect(&self) -> Result<Link, Error> {
        let explain = |why: &str| format!("cannot connect to {self}: {why}");
        let link = Link::new(self).map_err(|failure| {
            let why = explain(&failure.why);
            if failure.may_pass { Error::Disconnected(why.into()) } else { Error::Address(why) }
        })?;
        // Each query is written for an index, and a plan made for an empty table must not outlive it.
        // With `row_security` off, a policy gives an error, and never a part of the journal.
        link.script(&format!(
            "SET lock_timeout = {}; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
            SET row_security = off; SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
            SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            self.patience().as_millis()
        ))
        .map_err(|error| match error {
            Error::Disconnected(why) => Error::Disconnected(Reason::caused_by(explain(&why), why)),
            other => other,
        })?;
        Ok(link)
    }

    /// Connects to a server that has let this address in before. The settings were right then, so
    /// any refusal may pass.
    pub(crate) fn reconnect(&self) -> Result<Link, Error> {
        self.connect()
            .map_err(|error| Error::Disconnected(Reason::caused_by(error.to_string(), error)))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.dialer.targets.iter().map(Target::to_string).collect();
        write!(f, "postgres://{}/{}", hosts.join(","), self.dialer.database())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod server_tests;
#[cfg(test)]
mod tests;
