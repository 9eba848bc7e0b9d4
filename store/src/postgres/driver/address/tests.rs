//! How settings are gathered, with no server and none of the process's own environment.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::TempDir;

use super::*;
use crate::postgres::driver::{passfile, target::Mode};

/// `variables` is `NAME=value`, with spaces between.
pub(super) fn environment(home: &Path, variables: &str) -> Environment {
    let pairs = variables.split_whitespace().map(|it| it.split_once('=').unwrap());
    Environment {
        variables: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
        home: Some(home.into()),
        user: Some("me".into()),
        ..Environment::default()
    }
}

pub(super) fn write(file: &Path, text: impl AsRef<[u8]>, mode: u32) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
    fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
}

fn parse(url: &str, variables: &str) -> Result<Address, Error> {
    Address::parse_in(url, &environment(TempDir::new().unwrap().path(), variables))
}

#[test]
fn the_variables_fill_in_only_what_the_url_leaves_out() {
    let all = "PGHOST=far PGPORT=7 PGDATABASE=other PGUSER=you";
    for (url, variables, expected) in [
        ("postgres://", all, "far:7/other"),
        ("postgres://", "PGHOST=far PGPORT=", "far:5432/me"),
        ("postgresql:///db", all, "far:7/db"),
        ("postgres://near", all, "near:7/other"),
        ("postgres://:8", all, "far:8/other"),
        ("postgres://near:8/db?host=next&port=9&dbname=last", all, "next:9/last"),
        ("postgres://near?port=&dbname=", all, "near:5432/you"),
        ("postgres://a,[::1]:8/db", all, "a:5432,[::1]:8/db"),
        ("postgres:///db?host=a,b", all, "a:7,b:7/db"),
        ("postgres://%2Frun%2Fpg/d%20b", "", "/run/pg:5432/d b"),
        ("postgres://", "PGHOSTADDR=192.0.2.1", "192.0.2.1:5432/me"),
    ] {
        assert_eq!(parse(url, variables).unwrap().to_string(), format!("postgres://{expected}"));
    }
}

#[test]
fn a_service_ranks_between_the_url_and_the_variables() {
    let home = TempDir::new().unwrap();
    let own = "[a]\nhost=no\n[b]\n# note\n host=own \nport=1\nport=2\n[bad]\npassword CANARY\n";
    write(&home.path().join(".pg_service.conf"), own, 0o644);
    write(&home.path().join("pg_service.conf"), "[b]\ndbname=no\n[c]\nhost=shared", 0o644);
    let folder = home.path().display();
    let variables = format!("PGSERVICE=b PGHOST=no PGPORT=3 PGDATABASE=db PGSYSCONFDIR={folder}");
    let shown = |url| match Address::parse_in(url, &environment(home.path(), &variables)) {
        Ok(address) => address.to_string(),
        Err(error) => error.to_string(),
    };
    assert_eq!(shown("postgres://"), "postgres://own:1/db");
    assert_eq!(shown("postgres://url"), "postgres://url:1/db");
    assert_eq!(shown("postgres://?service=c"), "postgres://shared:3/db");
    assert!(shown("postgres://?service=d").ends_with("defines the service `d`"));
    assert!(shown("postgres://?service=bad").ends_with("line 9 is not a known `name=value`"));
}

#[test]
fn only_a_host_that_is_not_local_is_verified_by_default() {
    use Mode::*;
    for (rest, variables, expected) in [
        ("db.example,192.0.2.1,localhost.example", "", &[VerifyFull; 3][..]),
        ("LocalHost,127.0.0.9,[::1],[::ffff:127.0.0.1]", "", &[Prefer; 4]),
        ("localhost,db.example,%2Frun", "", &[Prefer, VerifyFull, Disable]),
        ("localhost,db.example?hostaddr=192.0.2.1,127.0.0.1", "", &[VerifyFull, Prefer]),
        ("%2Frun", "PGHOSTADDR=192.0.2.1", &[VerifyFull]),
        ("db.example,%2Frun", "PGSSLMODE=require", &[Require, Disable]),
        ("db.example?sslmode=allow", "PGSSLMODE=require", &[Allow]),
        ("db.example?sslmode=disable", "PGSSLROOTCERT=root.crt", &[Disable]),
        ("db.example?sslmode=disable", "PGSSLROOTCERT=system", &[Disable]),
        ("localhost", "PGSSLROOTCERT=system", &[VerifyFull]),
        ("localhost", "PGREQUIRESSL=1", &[Require]),
        ("localhost?ssl=true", "", &[Require]),
    ] {
        let address = parse(&format!("postgres://{rest}"), variables).unwrap();
        let modes: Vec<_> = address.dialer.targets.iter().map(|it| it.mode).collect();
        assert_eq!(modes, expected, "{rest}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_and_without_a_secret() {
    for (rest, variables, expected) in [
        ("", "PGREQUIREAUTH=scram-sha-256", "`require_auth` (from PGREQUIREAUTH) is not supported"),
        ("", "PGREQUIREPEER=postgres", "PGREQUIREPEER"),
        ("", "PGGSSENCMODE=require", "PGGSSENCMODE"),
        ("", "PGSSLCERTMODE=require", "PGSSLCERTMODE"),
        ("", "PGMINPROTOCOLVERSION=3.2", "PGMINPROTOCOLVERSION"),
        ("", "PGSSLMAXPROTOCOLVERSION=TLSv1.1", "PGSSLMAXPROTOCOLVERSION"),
        ("", "PGSSLMODE=CANARY", "PGSSLMODE"),
        ("", "PGCONNECT_TIMEOUT=soon", "PGCONNECT_TIMEOUT"),
        ("", "PGSERVICE=a PGSERVICEFILE=/no/such/file", "/no/such/file"),
        ("?sslmode=prefer", "PGSSLNEGOTIATION=direct", "PGSSLNEGOTIATION"),
        ("?sslmode=require&sslrootcert=system", "", "must be verify-full"),
        ("?oauth_client_secret=CANARY", "", "oauth_client_secret"),
        ("?host=%40abstract", "", "abstract"),
        ("?port=1,2", "", "one for each host"),
        ("?hostaddr=name", "", "numeric"),
        ("?owner_lease=0", "", "owner_lease"),
        ("?colour=red", "", "`colour`"),
        ("?password=a&CANARY=b", "", "%26"),
        ("?options=%00", "", "NUL"),
        (":CANARY", "", "`port`"),
        ("@CANARY", "", "%40"),
    ] {
        let error = parse(&format!("postgres://me:CANARY@host{rest}"), variables).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(matches!(error, Error::Address(why) if !why.contains("CANARY")));
    }
    parse("postgres://host?sslcompression=1", "PGGSSENCMODE=prefer PGCLIENTENCODING=auto").unwrap();
}

#[test]
fn the_secret_url_means_the_same_in_any_environment() {
    let home = TempDir::new().unwrap();
    write(&home.path().join(".postgresql/root.crt"), "", 0o644);
    write(&home.path().join("second/.s.PGSQL.7"), "", 0o644);
    let mut first = environment(home.path(), "PGPORT=7 PGPASSWORD=CANARY@&?%é PGSSLCERT=my.crt");
    let folder = home.path().to_str().unwrap();
    first.socket_folders = vec![folder.into(), format!("{folder}/second")];
    let address = Address::parse_in("postgres:///db?owner_lease=3", &first).unwrap();
    assert_eq!(format!("{address:?}"), format!("postgres://{folder}/second:7/db"));

    let settings = url::parse(address.secret_url()).unwrap();
    assert_eq!(settings.get("password"), Some("CANARY@&?%é"));
    assert_eq!(settings.get("sslcert"), std::path::absolute("my.crt").unwrap().to_str());
    assert_eq!(settings.get("sslrootcert"), home.path().join(".postgresql/root.crt").to_str());
    for variables in ["", "PGHOSTADDR=192.0.2.1 PGSERVICE=none PGOPTIONS=-x PGSSLMODE=disable"] {
        let again = parse(address.secret_url(), variables).unwrap();
        assert_eq!((again.secret_url(), again.tenure), (address.secret_url(), address.tenure));
    }
}

#[test]
fn the_password_file_gives_its_first_match_unless_others_have_access() {
    let home = TempDir::new().unwrap();
    let file = home.path().join(".pgpass");
    let lines = "#a:*:*:*:comment\n\\*:*:*:*:star\na:1:db:me\na:1:db:me:one\\:\\\\:rest\n\
        \\:\\:1:*:*:*:six\r\na:*:*:me:any\\";
    write(&file, lines, 0o600);
    let find = |host, port| passfile::find(file.to_str().unwrap(), &[host], [port, "db", "me"]);
    for (host, port, expected) in [("a", "1", "one:\\"), ("a", "2", "any\\"), ("::1", "1", "six")] {
        assert_eq!(find(host, port).unwrap(), expected.as_bytes());
    }
    assert!(find("#a", "1").unwrap_err().starts_with("no line"));
    write(&file, lines, 0o640);
    assert!(find("a", "1").unwrap_err().contains("chmod 600"));
}
