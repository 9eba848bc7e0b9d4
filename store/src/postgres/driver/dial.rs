//! Trying each server in libpq's order, and telling the failures that may pass from the others.
//!
//! The driver is given one address at a time, since it has one TLS mode for all its hosts, does not
//! fall back, and keeps only its last error.

use std::{error::Error, future::poll_fn, io, net::IpAddr, sync::mpsc, time::Duration};

use rustls::CertificateError;
use tokio::task::AbortHandle;
use tokio_postgres::{
    AsyncMessage, Client, Config, Connection, NoTls, SimpleQueryMessage, Socket,
    config::{ChannelBinding, SslMode, SslNegotiation},
    error::SqlState,
    tls::TlsStream,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    link::explain,
    passfile,
    settings::{SOCKET_FOLDERS, Settings},
    target::{Mode, Target},
    tls::Tls,
};

const CONNECTING: Duration = Duration::from_secs(10);
/// A server that has vanished is given up after this long.
const SILENCE: Duration = Duration::from_secs(30);

/// For each `target_session_attrs`, what must hold on a server, in each round of the hosts.
const SESSIONS: [(&str, &[Option<&str>]); 6] = [
    ("any", &[None]),
    ("read-write", &[Some("SELECT current_setting('transaction_read_only') = 'off'")]),
    ("read-only", &[Some("SELECT current_setting('transaction_read_only') = 'on'")]),
    ("primary", &[Some("SELECT NOT pg_is_in_recovery()")]),
    ("standby", &[Some("SELECT pg_is_in_recovery()")]),
    ("prefer-standby", &[Some("SELECT pg_is_in_recovery()"), None]),
];

pub(super) struct Dialer {
    pub(super) targets: Vec<Target>,
    /// What all targets share.
    config: Config,
    tls: Tls,
    passfile: Option<String>,
    rounds: &'static [Option<&'static str>],
    shuffles: bool,
    /// For each address of each host.
    timeout: Duration,
    has_default_mode: bool,
}

pub(super) struct Session {
    pub(super) client: Client,
    /// The task that holds the socket.
    pub(super) task: AbortHandle,
}

/// Where a connection sends the payloads of its notifications.
type Notify = mpsc::Sender<String>;

impl Dialer {
    pub(super) fn new(settings: &Settings, targets: Vec<Target>) -> Result<Self, String> {
        let config = driver_config(settings)?;
        let may_be_plain = |target: &Target| !target.is_socket() && target.mode < Mode::Require;
        if config.get_ssl_negotiation() == SslNegotiation::Direct
            && targets.iter().any(may_be_plain)
        {
            let label = settings.label("sslnegotiation");
            return Err(format!("{label} can be direct only with `sslmode=require` or stronger"));
        }
        let orders = [("disable", false), ("random", true)];
        Ok(Self {
            targets,
            config,
            tls: Tls::new(settings)?,
            passfile: settings.get("passfile").map(String::from),
            rounds: settings.choice("target_session_attrs", &SESSIONS)?.unwrap_or(&[None]),
            shuffles: settings.choice("load_balance_hosts", &orders)?.unwrap_or(false),
            timeout: match settings.number::<i32>("connect_timeout")? {
                None => CONNECTING,
                Some(..=0) => Duration::MAX,
                Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
            },
            has_default_mode: settings.get("sslmode").is_none()
                && settings.get("sslrootcert") != Some("system"),
        })
    }

    fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    pub(super) fn database(&self) -> &str {
        self.config.get_dbname().unwrap_or(self.user())
    }

    /// It reads the password file and the certificates anew, so that they can be rotated. That
    /// blocks, so it belongs on the caller's thread, within the context of the connections' runtime.
    pub(super) async fn connect(&self, notify: &Notify) -> Result<Session, Failure> {
        let mut targets: Vec<_> = self.targets.iter().collect();
        if self.shuffles {
            fastrand::shuffle(&mut targets);
        }
        let mut reasons = Vec::new();
        for condition in self.rounds {
            reasons.clear();
            for target in &targets {
                let mut failure = match self.reach(target, *condition, notify).await {
                    Ok(session) => return Ok(session),
                    Err(failure) => failure,
                };
                if targets.len() > 1 {
                    failure.why = format!("{target}: {}", failure.why);
                }
                if !failure.may_pass {
                    return Err(failure);
                }
                reasons.push(failure.why);
            }
        }
        Err(Failure::passing(reasons.join("; ")))
    }

    /// Tries each address of one host.
    async fn reach(
        &self,
        target: &Target,
        condition: Option<&str>,
        notify: &Notify,
    ) -> Result<Session, Failure> {
        let tls = self.tls.connector(target.mode).map_err(Failure::lasting)?;
        let mut config = self.config.clone();
        config.host(&target.host).port(target.port);
        let no_password = self.add_password(&mut config, target).err();
        let mut failure = Failure::passing("its name has no address");
        for ip in self.in_time(self.addresses(target)).await? {
            let mut config = config.clone();
            if let Some(ip) = ip {
                config.hostaddr(ip);
            }
            let attempt = async {
                let session = negotiate(config, target.mode, tls.clone(), notify).await?;
                require(&session.client, condition).await?;
                Ok(session)
            };
            failure = match self.in_time(attempt).await {
                Ok(session) => return Ok(session),
                Err(failure) => failure,
            };
            if !failure.may_pass {
                break;
            }
        }
        match (failure.step, no_password) {
            (Step::Tls, _)
                if self.has_default_mode
                    && target.mode == Mode::VerifyFull
                    && !failure.may_pass =>
            {
                failure.why += ". A host that is not local is verified in full by default: name \
                    its authority's certificate with `sslrootcert=FILE`, or choose another `sslmode`";
            }
            (Step::Password, Some(why)) => failure.why += &format!(" ({why})"),
            _ => {}
        }
        Err(failure)
    }

    fn add_password(&self, config: &mut Config, target: &Target) -> Result<(), String> {
        if let (None, Some(file)) = (config.get_password(), &self.passfile) {
            let mut hosts = vec![target.host.as_str()];
            if SOCKET_FOLDERS.contains(&target.host.as_str()) {
                hosts.push("localhost");
            }
            let rest = [&target.port.to_string(), self.database(), self.user()];
            config.password(passfile::find(file, &hosts, rest)?);
        }
        Ok(())
    }

    /// `None` stands for the socket.
    async fn addresses(&self, target: &Target) -> Result<Vec<Option<IpAddr>>, Failure> {
        if target.is_socket() || target.ip.is_some() {
            return Ok(vec![target.ip]);
        }
        let found = tokio::net::lookup_host((target.host.as_str(), target.port)).await;
        let mut ips: Vec<_> = found.map_err(Failure::passing)?.map(|it| Some(it.ip())).collect();
        if self.shuffles {
            fastrand::shuffle(&mut ips);
        }
        Ok(ips)
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let done = tokio::time::timeout(self.timeout, work).await;
        done.map_err(|_| Failure::passing("it does not answer"))?
    }
}

fn driver_config(settings: &Settings) -> Result<Config, String> {
    let mut config = Config::new();
    config.user(settings.get("user").ok_or("`user` is missing")?);
    if let Some(password) = settings.get("password") {
        config.password(password);
    }
    if let Some(dbname) = settings.get("dbname") {
        config.dbname(dbname);
    }
    if let Some(options) = settings.get("options") {
        config.options(options);
    }
    let positive = |name| -> Result<_, String> {
        Ok(settings.number::<i32>(name)?.filter(|it| *it > 0).map(i32::unsigned_abs))
    };
    if let Some(count) = positive("keepalives_count")? {
        config.keepalives_retries(count);
    }
    let seconds = |count: u32| Duration::from_secs(count.into());
    let milliseconds = |count: u32| Duration::from_millis(count.into());
    let name = settings.get("application_name").or(settings.get("fallback_application_name"));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    let binding = settings.choice("channel_binding", &bindings)?;
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    let negotiation = settings.choice("sslnegotiation", &negotiations)?;
    config
        .application_name(name.unwrap_or("assize"))
        .channel_binding(binding.unwrap_or(ChannelBinding::Prefer))
        .ssl_negotiation(negotiation.unwrap_or(SslNegotiation::Postgres))
        .tcp_user_timeout(positive("tcp_user_timeout")?.map_or(SILENCE, milliseconds))
        .keepalives(settings.number::<i32>("keepalives")? != Some(0))
        .keepalives_idle(positive("keepalives_idle")?.map_or(SILENCE / 3, seconds))
        .keepalives_interval(positive("keepalives_interval")?.map_or(SILENCE / 6, seconds));
    Ok(config)
}

/// `allow` and `prefer` try the other way too, if the handshake fails or the server says no.
async fn negotiate(
    mut config: Config,
    mode: Mode,
    tls: Option<MakeRustlsConnect>,
    notify: &Notify,
) -> Result<Session, Failure> {
    let (first, second) = match mode {
        Mode::Disable => (SslMode::Disable, None),
        Mode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
        Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
    };
    let failure = match open(config.ssl_mode(first), tls.clone(), notify).await {
        Ok(session) => return Ok(session),
        Err(failure) => failure,
    };
    let (Some(second), Step::Tls | Step::Admission) = (second, failure.step) else {
        return Err(failure);
    };
    open(config.ssl_mode(second), tls, notify).await.map_err(|mut last| {
        if last.why != failure.why {
            let way = if second == SslMode::Disable { "without" } else { "with" };
            last.why = format!("{}; and {way} TLS: {}", failure.why, last.why);
        }
        last.may_pass |= failure.may_pass;
        last
    })
}

async fn open(
    config: &Config,
    tls: Option<MakeRustlsConnect>,
    notify: &Notify,
) -> Result<Session, Failure> {
    Ok(match tls {
        Some(tls) => drive(config.connect(tls).await?, notify.clone()),
        None => drive(config.connect(NoTls).await?, notify.clone()),
    })
}

fn drive<T: TlsStream + Unpin + Send + 'static>(
    (client, mut connection): (Client, Connection<Socket, T>),
    notify: Notify,
) -> Session {
    let task = tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(told) = message {
                let _ = notify.send(told.payload().to_owned());
            }
        }
    });
    Session { client, task: task.abort_handle() }
}

async fn require(client: &Client, condition: Option<&str>) -> Result<(), Failure> {
    let Some(condition) = condition else { return Ok(()) };
    for message in client.simple_query(condition).await? {
        if let SimpleQueryMessage::Row(row) = message
            && row.try_get(0)? == Some("t")
        {
            return Ok(());
        }
    }
    Err(Failure::passing("it is not the kind of server that `target_session_attrs` asks for"))
}

pub(super) struct Failure {
    pub(super) why: String,
    /// Whether trying again later may succeed, with nobody mending anything.
    pub(super) may_pass: bool,
    step: Step,
}

/// Where a connection failed, as far as that changes what is done next.
#[derive(Clone, Copy)]
enum Step {
    Tls,
    /// The server wants a password, and there is none.
    Password,
    /// The server refused the user.
    Admission,
    Other,
}

impl Failure {
    pub(super) fn passing(why: impl ToString) -> Self {
        Self { why: why.to_string(), may_pass: true, step: Step::Other }
    }

    fn lasting(why: impl ToString) -> Self {
        Self { why: why.to_string(), may_pass: false, step: Step::Other }
    }

    fn at(self, step: Step) -> Self {
        Self { step, ..self }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let why = explain(&error);
        if let Some(code) = error.code() {
            return match code.code().get(..2) {
                Some("28") => Self::lasting(why).at(Step::Admission),
                _ if *code == SqlState::PROTOCOL_VIOLATION => Self::lasting(why),
                // Older servers give no other code when a full disk keeps a session from starting.
                _ if *code == SqlState::INTERNAL_ERROR => Self::passing(why),
                // The classes of lost connections, conflicts, exhausted resources, closed databases,
                // shutdowns and failures of the server's system.
                Some("08" | "40" | "53" | "55" | "57" | "58") => Self::passing(why),
                _ => Self::lasting(why),
            };
        }
        // The driver shows the kind of an error only in its text.
        let step = if why.starts_with("error performing TLS") { Step::Tls } else { Step::Other };
        let Some(cause) = error.source().and_then(|it| it.downcast_ref::<io::Error>()) else {
            return if error.is_closed() {
                Self::passing(why)
            } else if why.ends_with("password missing") {
                Self::lasting("the server wants a password, and none is set").at(Step::Password)
            } else {
                Self::lasting(why).at(step)
            };
        };
        let untrusted = |why: &dyn std::fmt::Display| {
            Self::lasting(format!("the server's certificate is not trusted: {why}")).at(Step::Tls)
        };
        match (cause.get_ref().and_then(|it| it.downcast_ref()), cause.kind()) {
            (Some(rustls::Error::InvalidCertificate(CertificateError::Other(why))), _) => {
                untrusted(why)
            }
            (Some(rustls::Error::InvalidCertificate(why)), _) => untrusted(why),
            (Some(_), _) => Self::lasting(why).at(Step::Tls),
            (None, io::ErrorKind::InvalidInput | io::ErrorKind::PermissionDenied) => {
                Self::lasting(why).at(step)
            }
            (None, _) => Self::passing(why).at(step),
        }
    }
}
