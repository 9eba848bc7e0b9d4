//! Connections to the server of `.ci/postgres`, each compared with what psql does.

use std::{
    env, fs,
    net::TcpListener,
    path::Path,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use rustls::{
    client::danger::ServerCertVerifier,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
};
use tempfile::TempDir;
use x509_cert::{Certificate, Version, der::Decode};

use super::{
    tests::{environment, write},
    *,
};
use crate::postgres::driver::{
    target::Mode,
    trust::{Roots, Trust, Verifier},
};
use assize_migrations::Queries;

const HOW: &str = "SELECT CASE WHEN ssl THEN 'tls' ELSE 'plain' END FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

#[derive(Clone, Copy, Debug)]
enum Expected {
    Tls,
    Plain,
    /// It fails for good, with this in its message.
    Refused(&'static str),
    /// It fails, but may succeed later.
    Away(&'static str),
}
use Expected::*;

/// The server, for one test at a time, since some change its certificate.
struct Server {
    admin: Link,
    folder: String,
    port: u16,
    home: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Server {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let address = Address::parse(&env::var("ASSIZE_TEST_POSTGRES").unwrap()).unwrap();
        let admin = address.connect().unwrap();
        for (role, limit) in [("certified", -1), ("plain", -1), ("encrypted", -1), ("crowded", 0)] {
            let sql = format!(
                "DROP ROLE IF EXISTS {role};
                CREATE ROLE {role} LOGIN PASSWORD 'CANARY-password' CONNECTION LIMIT {limit}"
            );
            admin.script(&sql).unwrap();
        }
        Self {
            admin,
            folder: env::var("ASSIZE_TEST_POSTGRES_FOLDER").unwrap(),
            port: address.dialer.targets[0].port,
            home: TempDir::new().unwrap(),
            _turn: turn,
        }
    }

    /// Changes a setting, and waits until new connections have it.
    fn set(&self, name: &str, value: &str) {
        self.admin.script(&format!("ALTER SYSTEM SET {name} = '{value}'")).unwrap();
        self.admin.script("SELECT pg_reload_conf()").unwrap();
        let sql = format!("SELECT current_setting('{name}') = '{value}'");
        while !self.admin.address.connect().unwrap().value::<bool>(&sql).unwrap() {
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn present(&self, name: &str) {
        self.set("ssl_cert_file", &format!("{}/{name}.crt", self.folder));
        self.set("ssl_key_file", &format!("{}/{name}.key", self.folder));
    }

    fn install(&self, file: &str, in_home: &str, mode: u32) {
        let bytes = fs::read(Path::new(&self.folder).join(file)).unwrap();
        write(&self.home.path().join(in_home), bytes, mode);
    }

    /// A case is the query of a URL and then any variables. `$` stands for the server's folder.
    fn url_and_environment(&self, case: &str) -> (String, Environment) {
        let case = case.replace('$', &self.folder);
        let (query, variables) = case.split_once(' ').unwrap_or((&case, ""));
        let variables = format!(
            "PGHOST=localhost PGHOSTADDR=127.0.0.1 PGPORT={} PGDATABASE=postgres PGUSER=assize
            PGPASSWORD=CANARY-password {variables}",
            self.port
        );
        (format!("postgres://?{query}"), environment(self.home.path(), &variables))
    }

    fn address(&self, case: &str) -> Address {
        let (url, environment) = self.url_and_environment(case);
        let first = Address::parse_in(&url, &environment).unwrap();
        // Each case thus shows too that a child needs nothing but the URL.
        Address::parse_in(first.secret_url(), &Environment::default()).unwrap()
    }

    /// psql prints nothing if it cannot connect.
    fn psql(&self, case: &str) -> String {
        let (url, environment) = self.url_and_environment(case);
        let output = Command::new(env::var("ASSIZE_TEST_POSTGRES_PSQL").unwrap())
            .args(["-XwAt", "-c", HOW, &url])
            .env_clear()
            .env("HOME", self.home.path())
            .envs(environment.variables.iter().filter(|(_, value)| !value.is_empty()))
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap().trim().into()
    }

    #[track_caller]
    fn like_psql(&self, case: &str, expected: Expected) {
        assert_eq!(check(&self.address(case), expected), self.psql(case), "{case}");
    }

    #[track_caller]
    fn stricter_than_psql(&self, case: &str, message: &'static str) {
        check(&self.address(case), Refused(message));
        assert_ne!(self.psql(case), "", "{case}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.set("ssl", "on");
        self.set("ssl_cert_file", &format!("{}/certificate", self.folder));
        self.set("ssl_key_file", &format!("{}/key", self.folder));
    }
}

/// It gives what psql would print.
#[track_caller]
fn check(address: &Address, expected: Expected) -> String {
    let how = address.connect().map(|link| link.value::<String>(HOW).unwrap());
    let fits = match (&how, expected) {
        (Ok(how), Tls) => how == "tls",
        (Ok(how), Plain) => how == "plain",
        (Err(error @ Error::Address(_)), Refused(text))
        | (Err(error @ Error::Disconnected(_)), Away(text)) => {
            let why = error.to_string();
            why.starts_with("cannot connect to ") && why.contains(text) && !why.contains("CANARY")
        }
        _ => false,
    };
    assert!(fits, "{how:?} is not {expected:?}");
    how.unwrap_or_default()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_mode_falls_back_as_in_psql() {
    let server = Server::new();
    server.like_psql("", Tls);
    server.like_psql("sslmode=disable PGSSLMODE=require PGSSLROOTCERT=$/root.crt", Plain);
    server.like_psql("sslmode=allow", Plain);
    server.like_psql("sslmode=allow&user=encrypted", Tls);
    server.like_psql("sslmode=disable&user=encrypted", Refused("pg_hba.conf"));
    server.like_psql("sslmode=prefer&user=plain", Plain);
    server.like_psql("sslmode=require&user=plain", Refused("pg_hba.conf"));
    server.like_psql("sslmode=prefer&sslrootcert=$/root.crt", Plain);
    server.like_psql("sslmode=require&sslrootcert=$/root.crt", Refused("not trusted"));
    server.like_psql("channel_binding=require", Tls);
    server.like_psql("sslmode=disable PGCHANNELBINDING=require", Refused("channel binding"));
    server.stricter_than_psql("sslmode=require&sslrootcert=$/none", "`sslrootcert`");
    server.stricter_than_psql("sslmode=require&sslcrl=$/root.crl", "need a file");

    let mut far = server.address("");
    Arc::get_mut(&mut far.dialer).unwrap().targets[0].mode = Mode::VerifyFull;
    check(&far, Refused("`sslrootcert=FILE`, or choose another `sslmode`"));
    server.set("ssl", "off");
    check(&far, Refused("choose another `sslmode`"));
    server.like_psql("", Plain);
    server.like_psql("sslmode=require", Refused("does not support TLS"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_certificates_of_postgres_s_manual_are_checked_as_in_psql() {
    let server = Server::new();
    let old = CertificateDer::from_pem_file(format!("{}/version-1.crt", server.folder)).unwrap();
    assert_eq!(Certificate::from_der(&old).unwrap().tbs_certificate.version, Version::V1);
    for (name, root) in
        [("version-1", "root"), ("common-name", "root"), ("self-signed", "self-signed")]
    {
        server.present(name);
        server.like_psql("sslmode=prefer", Tls);
        server.like_psql("sslmode=require&channel_binding=require", Tls);
        server.like_psql("sslmode=require&ssl_max_protocol_version=TLSv1.2", Tls);
        server.like_psql("sslmode=verify-full", Refused("not trusted"));
        server.like_psql("sslmode=verify-ca&sslrootcert=$/impostor.crt", Refused("not trusted"));
        let with_root = |query| format!("{query} PGSSLROOTCERT=$/{root}.crt");
        server.like_psql(&with_root("sslmode=verify-full"), Tls);
        server.like_psql(&with_root("sslmode=verify-ca&host=other"), Tls);
        server.like_psql(&with_root("sslmode=verify-full&host=other"), Refused("the name other"));
    }
    server.present("outside");
    let outside = "sslmode=verify-full&host=db.invalid&sslrootcert=$/constrained.crt";
    server.like_psql(outside, Refused("not trusted"));
    server.install("root.crt", ".postgresql/root.crt", 0o644);
    server.like_psql("sslmode=require", Refused("not trusted"));
    server.present("other-name");
    server.like_psql("sslmode=verify-full&host=db.example", Tls);
    server.like_psql("sslmode=verify-full", Refused("the name localhost"));

    server.install("root.crl", ".postgresql/root.crl", 0o644);
    server.like_psql("sslmode=verify-ca", Refused("revoked"));
    server.install("root.crl", "lists/root.crl", 0o644);
    let lists = server.home.path().join("lists");
    assert!(Command::new("openssl").arg("rehash").arg(&lists).status().unwrap().success());
    let with_folder = format!("sslmode=verify-ca&sslcrldir={}", lists.display());
    server.like_psql(&with_folder, Refused("revoked"));
    server.present("common-name");
    server.like_psql("sslmode=verify-ca", Tls);
    server.like_psql(&with_folder, Tls);
    server.present("version-1");
    server.stricter_than_psql("sslmode=verify-ca", "version 1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_certificate_that_webpki_cannot_read_still_expires() {
    let folder = env::var("ASSIZE_TEST_POSTGRES_FOLDER").unwrap();
    let read = |name| CertificateDer::from_pem_file(format!("{folder}/{name}.crt")).unwrap();
    let certificates = vec![read("root"), read("self-signed")];
    #[allow(deprecated, reason = "it is the provider that connections use")]
    let verifier = Verifier {
        trust: Trust::Roots(Roots { certificates, revocations: Vec::new(), checks_name: true }),
        algorithms: rustls::crypto::ring::default_provider().signature_verification_algorithms,
    };
    let host = "localhost".try_into().unwrap();
    for certificate in [read("version-1"), read("self-signed")] {
        let is_trusted = |seconds| {
            let at = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            verifier.verify_server_cert(&certificate, &[], &host, &[], at).is_ok()
        };
        let now = UnixTime::now().as_secs();
        assert_eq!([now - 200_000, now, now + 200_000].map(is_trusted), [false, true, false]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_certificate_stands_for_a_password() {
    let server = Server::new();
    let case = |query| format!("user=certified&sslmode=require{query} PGPASSWORD=");
    server.like_psql(&case(""), Refused("client certificate"));
    server.like_psql(&case("&sslcert=$/client.crt&sslkey=$/client.key"), Tls);
    server.like_psql(&case("&sslcert=$/client.crt&sslkey=$/root.key"), Refused("not the key"));
    server.install("client.crt", ".postgresql/postgresql.crt", 0o644);
    server.like_psql(&case(""), Refused("`sslkey`"));
    server.install("client.key", ".postgresql/postgresql.key", 0o644);
    server.like_psql(&case(""), Refused("chmod 600"));
    server.install("client.key", ".postgresql/postgresql.key", 0o600);
    server.like_psql(&case(""), Tls);
    check(&server.address(&case("&sslcertmode=disable")), Refused("client certificate"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sockets_the_password_file_and_options_work_as_in_psql() {
    let server = Server::new();
    server.like_psql("host=$&sslmode=verify-full PGHOSTADDR=", Plain);
    let (_, mut environment) = server.url_and_environment(" PGHOST= PGHOSTADDR=");
    environment.socket_folders = vec![server.folder.clone()];
    check(&Address::parse_in("postgres://", &environment).unwrap(), Plain);

    let file = server.home.path().join(".pgpass");
    let lines = format!("*:1:*:*:wrong\nlocalhost:{}:*:assize:CANARY\\-password", server.port);
    write(&file, &lines, 0o600);
    server.like_psql(" PGPASSWORD=", Tls);
    server.like_psql(" PGPASSWORD=CANARY-wrong", Refused("password authentication failed"));
    server.like_psql("host=other PGPASSWORD=", Refused("no line"));
    write(&file, &lines, 0o644);
    server.like_psql(" PGPASSWORD=", Refused("chmod 600"));

    let link = server.address(" PGAPPNAME=mine PGOPTIONS=-csearch_path=here").connect().unwrap();
    let sql = "SELECT current_setting('application_name') || current_setting('search_path')";
    assert_eq!(link.value::<String>(sql).unwrap(), "minehere");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn failures_that_may_pass_are_told_from_the_others() {
    let server = Server::new();
    server.like_psql("dbname=none", Refused("does not exist"));
    server.like_psql("user=nobody", Refused("authentication failed"));
    server.like_psql("user=crowded", Away("too many connections"));
    server.like_psql("target_session_attrs=primary", Tls);
    server.like_psql("target_session_attrs=prefer-standby", Tls);
    server.like_psql("target_session_attrs=standby", Away("target_session_attrs"));
    let read_only = "target_session_attrs=read-write PGOPTIONS=-cdefault_transaction_read_only=on";
    server.like_psql(read_only, Away("target_session_attrs"));

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap().port();
    server.like_psql(&format!("port={silent}&connect_timeout=1"), Away("does not answer"));
    let hosts = |hosts| format!("host={hosts} PGHOSTADDR=");
    server.like_psql(&hosts("$/none"), Away("No such file"));
    server.like_psql(&hosts("$/none,127.0.0.1"), Tls);
    server.like_psql(&hosts("127.0.0.1,$/none&password=wrong"), Refused("authentication failed"));
}
