//! The servers that the settings name, and how each is to be protected.

use std::{fmt, net::IpAddr, path::Path};

use super::settings::{Environment, Settings};

const PORT: u16 = 5432;

/// `sslmode`, from the weakest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

#[derive(Clone)]
pub(super) struct Target {
    /// A name, an address, or the folder of a socket.
    pub(super) host: String,
    /// From `hostaddr`. `host` is then only the name in the certificate and the password file.
    pub(super) ip: Option<IpAddr>,
    pub(super) port: u16,
    pub(super) mode: Mode,
}

impl Target {
    pub(super) fn all(settings: &Settings, environment: &Environment) -> Result<Vec<Self>, String> {
        let list = |name| settings.get(name).map_or(Vec::new(), |it| it.split(',').collect());
        let hosts = list("host");
        let ips = list("hostaddr");
        let ports = list("port");
        let count = hosts.len().max(ips.len()).max(1);
        if !hosts.is_empty() && !ips.is_empty() && hosts.len() != ips.len() {
            return Err(format!("{} needs one address for each host", settings.label("hostaddr")));
        }
        if ports.len() > 1 && ports.len() != count {
            return Err(format!("{} needs one port, or one for each host", settings.label("port")));
        }
        let mode = chosen_mode(settings)?;
        let wrong = |name, what| format!("{} must be {what}", settings.label(name));
        let target = |n: usize| {
            let port = match ports.get(n).or(ports.first()).map(|it| it.trim()) {
                None | Some("") => Some(PORT),
                Some(port) => port.parse().ok().filter(|port| *port != 0),
            };
            let port = port.ok_or_else(|| wrong("port", "1 to 65535"))?;
            let ip = ips.get(n).filter(|it| !it.is_empty()).map(|it| it.parse::<IpAddr>());
            let ip = ip.transpose().map_err(|_| wrong("hostaddr", "a numeric address"))?;
            let name = hosts.get(n).copied().unwrap_or_default();
            let host = match ip {
                Some(ip) if name.is_empty() || name.starts_with('/') => ip.to_string(),
                None if name.is_empty() => socket_folder(environment, port)?,
                _ if name.starts_with('@') => {
                    return Err(wrong("host", "a name or a folder, and not an abstract socket"));
                }
                _ => name.into(),
            };
            let mut target = Self { host, ip, port, mode: Mode::Disable };
            if !target.is_socket() {
                let default = if target.is_local() { Mode::Prefer } else { Mode::VerifyFull };
                target.mode = mode.unwrap_or(default);
            }
            Ok(target)
        };
        (0..count).map(target).collect()
    }

    pub(super) fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    fn is_local(&self) -> bool {
        match self.ip.or_else(|| self.host.parse().ok()) {
            Some(ip) => ip.to_canonical().is_loopback(),
            None => self.host.eq_ignore_ascii_case("localhost"),
        }
    }
}

fn chosen_mode(settings: &Settings) -> Result<Option<Mode>, String> {
    let mode = settings.choice("sslmode", &MODES)?;
    match (settings.get("sslrootcert"), mode) {
        (Some("system"), None | Some(Mode::VerifyFull)) => Ok(Some(Mode::VerifyFull)),
        (Some("system"), _) => {
            let label = settings.label("sslmode");
            Err(format!("with `sslrootcert=system`, {label} must be verify-full"))
        }
        _ => Ok(mode),
    }
}

/// It is chosen once. Anyone can make a socket in /tmp while the real server restarts.
fn socket_folder(environment: &Environment, port: u16) -> Result<String, &'static str> {
    let folders = || environment.socket_folders.iter();
    folders()
        .find(|folder| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists())
        .or_else(|| folders().find(|folder| Path::new(folder).is_dir()))
        .cloned()
        .ok_or("there is no default folder for sockets, so set `host` or PGHOST")
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse() {
            Ok(IpAddr::V6(ip)) => write!(f, "[{ip}]:{}", self.port),
            _ => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
