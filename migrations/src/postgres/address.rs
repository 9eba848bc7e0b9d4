//! A `postgres://` URL. Nothing here shows its password, or repeats text that may be a part of it.

use std::{fmt, sync::Arc, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Link, tls};
use crate::Error;

const LEASE: Duration = Duration::from_secs(10);
const CONNECTING: Duration = Duration::from_secs(10);
/// A server that has vanished is given up after this long.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Address {
    url: Arc<str>,
    pub(super) config: Arc<Config>,
    pub(super) tls: MakeRustlsConnect,
    /// How long a host that has stalled keeps its assessments, and its open transaction.
    pub lease: Duration,
}

fn invalid(why: impl fmt::Display) -> Error {
    Error::Address(format!("the PostgreSQL URL is not valid: {why}"))
}

/// Each `name=value`, with the file of certificates as an absolute path.
fn settings(query: &str) -> std::io::Result<Vec<String>> {
    let mut pairs: Vec<_> = query.split_terminator('&').map(String::from).collect();
    const SPECIAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    let encoded = |text: &str| utf8_percent_encode(text, SPECIAL).to_string();
    for (name, variable) in [("sslmode=", "PGSSLMODE"), ("sslrootcert=", "PGSSLROOTCERT")] {
        let value =
            std::env::var(variable).ok().filter(|_| !pairs.iter().any(|it| it.starts_with(name)));
        pairs.extend(value.map(|value| format!("{name}{}", encoded(&value))));
    }
    for pair in &mut pairs {
        if let Some(file) = pair.strip_prefix("sslrootcert=").filter(|file| *file != "system") {
            let path = std::path::absolute(&*percent_decode_str(file).decode_utf8_lossy())?;
            *pair = format!("sslrootcert={}", encoded(&path.to_string_lossy()));
        }
    }
    Ok(pairs)
}

impl Address {
    /// `PGPASSWORD`, `PGSSLMODE` and `PGSSLROOTCERT` stand in for what the URL leaves out.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        if !place.starts_with("postgres://") && !place.starts_with("postgresql://") {
            return Err(invalid("it must begin with postgres://"));
        }
        // The parser would take a part of such a password for a name, which errors then show.
        if place.matches('@').count() > 1 || query.contains('@') {
            return Err(invalid("write `@` as %40 and `?` as %3F in a user or a password"));
        }
        let pairs = settings(query).map_err(invalid)?;
        let (mut theirs, mut verify, mut roots, mut lease) = (Vec::new(), false, None, LEASE);
        for pair in pairs.iter().map(String::as_str) {
            match pair.split_once('=') {
                Some(("sslmode", "verify-ca" | "verify-full")) => verify = true,
                Some(("sslrootcert", "system")) => verify = true,
                Some(("sslrootcert", file)) => {
                    roots = Some(percent_decode_str(file).decode_utf8_lossy())
                }
                Some(("owner_lease", seconds)) => {
                    let seconds = seconds.parse().ok().filter(|it| (1..=3600).contains(it));
                    let wrong = || invalid("`owner_lease` is 1 to 3600 seconds");
                    lease = Duration::from_secs(seconds.ok_or_else(wrong)?);
                }
                _ => theirs.push(pair),
            }
        }
        let parsed = format!("{place}?{}", theirs.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|why| match query.contains("password=") {
            true => invalid("a setting is wrong; write `&` as %26 in a password"),
            false => invalid(super::link::explain(&why)),
        })?;
        if verify || roots.is_some() {
            config.ssl_mode(SslMode::Require);
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let given = config.clone();
        config
            .application_name(given.get_application_name().unwrap_or("assize"))
            .connect_timeout(*given.get_connect_timeout().unwrap_or(&CONNECTING))
            .tcp_user_timeout(*given.get_tcp_user_timeout().unwrap_or(&SILENCE))
            .keepalives_idle(given.get_keepalives_idle().min(SILENCE / 3))
            .keepalives_interval(given.get_keepalives_interval().unwrap_or(SILENCE / 6));
        let tls = tls::connector(verify, roots.as_deref()).map_err(invalid)?;
        Ok(Self {
            url: format!("{place}?{}", pairs.join("&")).into(),
            config: config.into(),
            tls,
            lease,
        })
    }

    /// With any password. It means the same in any folder.
    pub fn secret_url(&self) -> &str {
        &self.url
    }

    /// The longest wait for a lock. It outlasts the transaction of a host that has stalled.
    pub fn patience(&self) -> Duration {
        self.lease + Duration::from_secs(15)
    }

    pub fn connect(&self) -> Result<Link, Error> {
        let link = Link::new(self)
            .map_err(|why| Error::Postgres(format!("cannot connect to {self}: {why}")))?;
        // Each query is written for an index, and a plan made for an empty table must not outlive it.
        // With `row_security` off, a policy gives an error, and never a part of the journal.
        link.script(&format!(
            "SET lock_timeout = {}; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
            SET row_security = off; SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
            SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            self.patience().as_millis()
        ))?;
        Ok(link)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let host = |(n, host): (usize, &Host)| {
            let port = ports.get(n).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        };
        let hosts: Vec<_> = self.config.get_hosts().iter().enumerate().map(host).collect();
        write!(f, "postgres://{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
