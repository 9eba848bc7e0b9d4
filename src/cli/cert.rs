//! `assize cert`: execution certificates. None of it opens a store.

use std::{
    fs::OpenOptions,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use assize_kernel::counted;
use clap::Subcommand;
use serde_json::{Value, json};

use super::{
    output::{DIM, GREEN, Output, Page, RED, YELLOW},
    process::read_up_to,
    shell::Shell,
};
use crate::{
    Error, ErrorCode, Result,
    certificate::{
        self, Checks, Disclosure, LARGEST_FILE, Profile, Report, Seal, Selector, Version,
    },
    text::{Escaped, parse},
};

#[derive(Subcommand)]
pub(crate) enum CertCommand {
    /// Seal a CAGE bundle, or {bundle, topology}, and print the certificate
    Seal {
        /// A JSON file, or `-` for standard input
        file: PathBuf,
        /// What kind of evidence it is: cage-governance-v1
        #[arg(long)]
        profile: Profile,
        /// An RFC 3339 time, which is hashed as it is written [default: now]
        #[arg(long, value_name = "TIME")]
        created_at: Option<String>,
        /// 0.1, or 0.2 for an identity and commitments
        #[arg(long, value_name = "VERSION", default_value = "0.1")]
        cert_version: Version,
        /// A JSON file with {provider, sub, assertionHash, verified}
        #[arg(long, value_name = "FILE")]
        identity: Option<PathBuf>,
        /// Hide `identity`, or a value such as `*/signals/reviewer`; may be repeated
        #[arg(long, value_name = "SELECTOR", requires = "openings")]
        confidential: Vec<Selector>,
        /// A new, private file for what reveals the hidden values
        #[arg(long, value_name = "FILE", requires = "confidential")]
        openings: Option<PathBuf>,
    },
    /// Print one record for each step of a CAGE bundle, a line each
    Steps {
        /// A JSON file, or `-` for standard input
        file: PathBuf,
    },
    /// Check a CAGE bundle. It exits with 0 if it is valid, and else with 1
    Check {
        /// A JSON file, or `-` for standard input
        file: PathBuf,
    },
    /// Check a certificate or a step's record. It exits with 0 if it is valid, and else with 1
    Verify {
        /// A JSON file, or `-` for standard input
        file: PathBuf,
        /// Check these openings against its commitments too
        #[arg(long, value_name = "FILE")]
        openings: Option<PathBuf>,
    },
    /// Print only some of a file's openings, for someone who may see only those
    Disclose {
        /// The file that `seal --openings` wrote
        openings: PathBuf,
        /// As `seal --confidential` takes them
        #[arg(required = true, value_name = "SELECTOR")]
        selectors: Vec<Selector>,
    },
}

pub(crate) fn run(shell: &Shell, command: CertCommand) -> Result<ExitCode> {
    // The library names a file that is too large.
    let read = |file: PathBuf| read_up_to(&file, LARGEST_FILE + 1);
    let document = |name: &str, value: Value| {
        shell.print(&json!({name: value}), 0, |page, _| page.line(Output::json_text(&value)))
    };
    let report = |report: Report| shell.print(&report, u8::from(!report.valid), show);
    match command {
        CertCommand::Seal {
            file,
            profile,
            created_at,
            cert_version,
            identity,
            confidential,
            openings,
        } => {
            let mut seal = Seal::new(profile);
            seal.version = cert_version;
            seal.created_at = created_at;
            seal.confidential = confidential;
            seal.identity = identity.map(|file| parse::json(&read(file)?)).transpose()?;
            let sealed = certificate::seal(&read(file)?, seal)?;
            if let Some((path, openings)) = openings.zip(sealed.openings) {
                keep(&path, &openings)?;
            }
            document("certificate", sealed.certificate)
        }
        CertCommand::Steps { file } => {
            let records = certificate::steps(&read(file)?)?;
            shell.print(&json!({"certificates": records}), 0, |page, _| {
                records.iter().for_each(|record| page.line(Output::json_text(record)));
            })
        }
        CertCommand::Check { file } => report(certificate::check(&read(file)?)),
        CertCommand::Verify { file, openings } => {
            report(certificate::verify(&read(file)?, openings.map(read).transpose()?.as_deref()))
        }
        CertCommand::Disclose { openings, selectors } => {
            document("openings", certificate::disclose(&read(openings)?, &selectors)?)
        }
    }
}

/// Openings cannot be made again, so none is overwritten, and these are synced first.
fn keep(path: &Path, openings: &Value) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| {
        file.write_all(format!("{openings:#}\n").as_bytes()).and_then(|()| file.sync_all())
    });
    written.map_err(|why| {
        Error::new(ErrorCode::InvalidRequest, format!("cannot write {}: {why}", path.display()))
    })
}

fn show(page: &mut Page, report: &Report) {
    report
        .issues
        .iter()
        .for_each(|it| page.line(format_args!("{RED}issue{RED:#} {}", Escaped(it))));
    for warning in &report.warnings {
        page.line(format_args!("{YELLOW}warning{YELLOW:#} {}", Escaped(warning)));
    }
    let Checks { resource_safety, canonical_form, schema, causality, topology, integrity, .. } =
        report.checks;
    let checks = [
        ("resource safety", resource_safety),
        ("canonical form", canonical_form),
        ("schema", schema),
        ("causality", causality),
        ("topology", topology),
        ("integrity", integrity),
    ];
    let rows = checks.map(|(name, outcome)| [name.into(), outcome.to_string()]).into_iter();
    page.table(
        rows.chain(
            report
                .disclosure
                .filter(|it| *it != Disclosure::Authentic)
                .map(|it| ["disclosure".into(), it.to_string()]),
        ),
    );
    page.table(report.disclosed.iter().map(|(at, value)| [format!("  {at}"), value.to_string()]));
    if report.valid {
        page.line(format_args!(
            "{GREEN}VALID{GREEN:#}\n{DIM}This does not prove who made it, what its state hashes are of, or that no step is missing.{DIM:#}"
        ))
    } else {
        page.line(format_args!("{RED}NOT VALID{RED:#}: {}", counted(report.issues.len(), "issue")))
    }
}
