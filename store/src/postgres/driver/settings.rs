//! libpq's connection parameters, gathered from the URL, the service file and the environment.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{service, url};

enum Support {
    Honoured,
    /// It cannot make a connection safer, and means nothing here.
    Ignored,
    /// Any other value asks for something that the driver cannot do.
    Only(&'static [&'static str]),
}
use Support::{Honoured, Ignored, Only};

/// Each parameter of libpq 18 and of Assize, with its variable.
const PARAMETERS: &[(&str, Option<&str>, Support)] = &[
    ("host", Some("PGHOST"), Honoured),
    ("hostaddr", Some("PGHOSTADDR"), Honoured),
    ("port", Some("PGPORT"), Honoured),
    ("dbname", Some("PGDATABASE"), Honoured),
    ("user", Some("PGUSER"), Honoured),
    ("password", Some("PGPASSWORD"), Honoured),
    ("passfile", Some("PGPASSFILE"), Honoured),
    ("service", Some("PGSERVICE"), Honoured),
    ("options", Some("PGOPTIONS"), Honoured),
    ("application_name", Some("PGAPPNAME"), Honoured),
    ("fallback_application_name", None, Honoured),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Honoured),
    ("keepalives", None, Honoured),
    ("keepalives_idle", None, Honoured),
    ("keepalives_interval", None, Honoured),
    ("keepalives_count", None, Honoured),
    ("tcp_user_timeout", None, Honoured),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), Honoured),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Honoured),
    ("channel_binding", Some("PGCHANNELBINDING"), Honoured),
    ("sslmode", Some("PGSSLMODE"), Honoured),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), Honoured),
    ("sslcert", Some("PGSSLCERT"), Honoured),
    ("sslkey", Some("PGSSLKEY"), Honoured),
    ("sslrootcert", Some("PGSSLROOTCERT"), Honoured),
    ("sslcrl", Some("PGSSLCRL"), Honoured),
    ("sslcrldir", Some("PGSSLCRLDIR"), Honoured),
    ("sslsni", Some("PGSSLSNI"), Honoured),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Honoured),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Honoured),
    ("sslcertmode", Some("PGSSLCERTMODE"), Only(&["disable", "allow"])),
    ("gssencmode", Some("PGGSSENCMODE"), Only(&["disable", "prefer"])),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION"), Only(&["3.0"])),
    ("replication", None, Only(&["0", "false", "off", "no"])),
    ("require_auth", Some("PGREQUIREAUTH"), Only(&[])),
    ("requirepeer", Some("PGREQUIREPEER"), Only(&[])),
    ("scram_client_key", None, Only(&[])),
    ("scram_server_key", None, Only(&[])),
    ("oauth_issuer", None, Only(&[])),
    ("oauth_client_id", None, Only(&[])),
    ("oauth_client_secret", None, Only(&[])),
    ("oauth_scope", None, Only(&[])),
    ("client_encoding", Some("PGCLIENTENCODING"), Ignored),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION"), Ignored),
    ("sslcompression", Some("PGSSLCOMPRESSION"), Ignored),
    ("sslkeylogfile", None, Ignored),
    // An encrypted key is refused when it is read.
    ("sslpassword", None, Ignored),
    ("krbsrvname", Some("PGKRBSRVNAME"), Ignored),
    ("gsslib", Some("PGGSSLIB"), Ignored),
    ("gssdelegation", Some("PGGSSDELEGATION"), Ignored),
    ("owner_lease", None, Honoured),
    // Marks a URL that is complete, so that no variable or default file adds to it.
    ("resolved", None, Only(&["1"])),
];
const FILES: [&str; 6] = ["passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"];

pub(super) fn known(name: &str) -> Option<&'static str> {
    PARAMETERS.iter().map(|(known, ..)| *known).find(|known| *known == name)
}

/// All that a connection takes from the process and the machine.
#[derive(Default)]
pub(super) struct Environment {
    pub(super) variables: HashMap<OsString, OsString>,
    pub(super) home: Option<PathBuf>,
    pub(super) user: Option<String>,
    /// Where a server's socket is looked for when no host is named.
    pub(super) socket_folders: Vec<String>,
    /// Where the machine's own service file is, unless `PGSYSCONFDIR` says otherwise.
    pub(super) system_folder: Option<PathBuf>,
}

/// Debian's and Red Hat's default, and that of PostgreSQL's own build.
pub(super) const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

impl Environment {
    pub(super) fn of_process() -> Self {
        Self {
            variables: std::env::vars_os().collect(),
            home: std::env::home_dir(),
            user: whoami::username().ok(),
            socket_folders: SOCKET_FOLDERS.map(String::from).into(),
            system_folder: Some("/etc/postgresql-common".into()),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Result<Option<&str>, String> {
        let value = self.variables.get(&OsString::from(name)).filter(|it| !it.is_empty());
        value.map(|it| it.to_str().ok_or_else(|| format!("{name} is not UTF-8"))).transpose()
    }

    pub(super) fn in_home(&self, file: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(file))
    }
}

#[derive(Default)]
pub(super) struct Settings {
    values: BTreeMap<&'static str, String>,
    /// The variable of each value that came from one.
    variables: BTreeMap<&'static str, &'static str>,
}

impl Settings {
    /// The URL wins over the service file, that over the variables, and those over the defaults.
    pub(super) fn resolve(url: &str, environment: &Environment) -> Result<Self, String> {
        let mut settings = url::parse(url)?;
        if settings.get("resolved").is_none() {
            settings.add_service(environment)?;
            settings.add_variables(environment)?;
            settings.add_defaults(environment)?;
            settings.set("resolved", "1");
        }
        for (name, _, support) in PARAMETERS {
            match (support, settings.get(name)) {
                (Ignored, _) => drop(settings.values.remove(name)),
                (Only([]), Some(_)) => {
                    return Err(format!("{} is not supported", settings.label(name)));
                }
                (Only(values), Some(value)) if !values.contains(&value) => {
                    let label = settings.label(name);
                    let values = values.join(" or ");
                    return Err(format!("{label} is supported only as {values}"));
                }
                _ => {}
            }
        }
        Ok(settings)
    }

    fn add_service(&mut self, environment: &Environment) -> Result<(), String> {
        let name = match self.values.remove("service") {
            Some(name) => name,
            None => environment.variable("PGSERVICE")?.unwrap_or_default().into(),
        };
        if !name.is_empty() {
            for (name, value) in service::find(&name, environment)? {
                self.values.entry(name).or_insert(value);
            }
        }
        Ok(())
    }

    fn add_variables(&mut self, environment: &Environment) -> Result<(), String> {
        let has_weak_mode = self.get("sslmode").is_some_and(|mode| mode != "verify-full");
        for (name, variable, _) in PARAMETERS {
            if let Some(variable) = variable
                && !self.values.contains_key(name)
                && let Some(value) = environment.variable(variable)?
            {
                // `system` stands for `verify-full` too, and a variable must not change the mode.
                if has_weak_mode && *name == "sslrootcert" && value == "system" {
                    continue;
                }
                self.set(name, value);
                self.variables.insert(name, variable);
            }
        }
        self.values.remove("service");
        if environment.variable("PGREQUIRESSL")?.is_some_and(|it| it.starts_with('1')) {
            self.values.entry("sslmode").or_insert("require".into());
        }
        Ok(())
    }

    fn add_defaults(&mut self, environment: &Environment) -> Result<(), String> {
        if self.get("user").is_none() {
            let unknown = "this process's user has no name, so set `user` or PGUSER";
            self.set("user", environment.user.as_deref().ok_or(unknown)?);
        }
        let existing = |file| environment.in_home(file).filter(|path| path.exists());
        self.default_file("passfile", environment.in_home(".pgpass"))?;
        self.default_file("sslcert", existing(".postgresql/postgresql.crt"))?;
        if self.get("sslcert").is_some() {
            self.default_file("sslkey", environment.in_home(".postgresql/postgresql.key"))?;
        }
        self.default_file("sslrootcert", existing(".postgresql/root.crt"))?;
        let has_root_file = self.get("sslrootcert").is_some_and(|it| it != "system");
        if has_root_file && self.get("sslcrldir").is_none() {
            self.default_file("sslcrl", existing(".postgresql/root.crl"))?;
        }
        for name in FILES {
            match self.get(name) {
                Some("system") if name == "sslrootcert" => {}
                Some(file) => self.set_file(name, &PathBuf::from(file))?,
                None => {}
            }
        }
        Ok(())
    }

    fn default_file(&mut self, name: &'static str, path: Option<PathBuf>) -> Result<(), String> {
        match (self.get(name), path) {
            (None, Some(path)) => self.set_file(name, &path),
            _ => Ok(()),
        }
    }

    fn set_file(&mut self, name: &'static str, path: &Path) -> Result<(), String> {
        let path = std::path::absolute(path).map_err(|why| format!("`{name}`: {why}"))?;
        self.set(name, path.to_str().ok_or_else(|| format!("the path of `{name}` is not UTF-8"))?);
        Ok(())
    }

    pub(super) fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.values.insert(name, value.into());
    }

    /// An empty value hides those of lower rank, and then counts as none.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|it| !it.is_empty())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.keys().filter_map(|name| Some((*name, self.get(name)?)))
    }

    /// How an error names a parameter. It never shows the value, which may be a misplaced secret.
    pub(super) fn label(&self, name: &str) -> String {
        match self.variables.get(name) {
            Some(variable) => format!("`{name}` (from {variable})"),
            None => format!("`{name}`"),
        }
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let wrong = |_| format!("{} is not a valid number", self.label(name));
        self.get(name).map(|it| it.trim().parse().map_err(wrong)).transpose()
    }

    pub(super) fn choice<T: Copy>(
        &self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(value) = self.get(name) else { return Ok(None) };
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)) {
            Some((_, choice)) => Ok(Some(*choice)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(format!("{} must be one of {}", self.label(name), words.join(", ")))
            }
        }
    }
}
