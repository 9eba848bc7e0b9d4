//! What an auditor is given and does: `verify`, `checkpoint` and `key`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use assize_kernel::counted;
use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    output::{GREEN, Page, RED, YELLOW},
    process::{own_program, told_to_stop},
    render::{self, style},
    shell::Shell,
};
use crate::{
    Allowance, Assize, Config, Error, ErrorCode, Fault, PublicKey, Rerun, RerunResult, Result,
    SigningKey, Verdict, Verification, Verify, text::Escaped,
};

const PUBLIC_KEY_VARIABLE: &str = "ASSIZE_PUBLIC_KEY";

#[derive(Args)]
pub(crate) struct PublicKeyArgs {
    /// Trust this signer and no other; may be repeated [default: the keys in ASSIZE_PUBLIC_KEY]
    #[arg(long = "public-key", value_name = "KEY")]
    public_keys: Vec<PublicKey>,
}

impl PublicKeyArgs {
    /// The keys of the flags, or else those of the variable, which has commas between them.
    pub(crate) fn keys(self) -> Result<Vec<PublicKey>> {
        if !self.public_keys.is_empty() {
            return Ok(self.public_keys);
        }
        let text = std::env::var_os(PUBLIC_KEY_VARIABLE).unwrap_or_default();
        let text = text.to_string_lossy();
        let wrong = |why| {
            let why = format!("{PUBLIC_KEY_VARIABLE} is no list of keys: {why}");
            Error::new(ErrorCode::InvalidRequest, why).with_hint("`assize key show` prints one")
        };
        let words = text.split(',').filter(|word| !word.trim().is_empty());
        words.map(|word| word.parse().map_err(wrong)).collect()
    }
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// One assessment, or a bundle [default: the whole store]
    #[arg(value_name = "ID|BUNDLE_FILE")]
    what: Option<PathBuf>,
    /// Prove that the journal still extends this checkpoint
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    signers: PublicKeyArgs,
    /// Check that this folder holds exactly the files that were assessed
    #[arg(long, value_name = "PATH")]
    subject: Option<PathBuf>,
    /// Check that this is the verdict, such as SATISFIED. A bundle then needs a trusted signer
    #[arg(long, value_name = "VERDICT")]
    require: Option<Verdict>,
    /// Check that the plan is the one that this configuration gives
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Let it depart from --config by targets, baseline, skipped, updated, accepted-risks,
    /// given-reports or extra-checks; may be repeated
    #[arg(long, value_name = "WHAT", value_delimiter = ',', requires = "config")]
    allow: Vec<Allowance>,
    /// Run its policies again, and with --config its commands too, and compare their results
    #[arg(long)]
    rerun: bool,
    /// Make it a fault if a role cannot be run again
    #[arg(long, requires = "rerun")]
    trust_nothing: bool,
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Make the store's signing key, which first use would do too
    Generate {
        /// Store nothing, and print the secret of a new key for ASSIZE_SIGNING_KEY
        #[arg(long)]
        print: bool,
    },
    /// Print the public half of the signing key
    Show {
        /// As PEM, for cosign and OpenSSL
        #[arg(long)]
        pem: bool,
    },
}

pub(crate) async fn verify(shell: &Shell, args: VerifyArgs) -> Result<ExitCode> {
    let mut verify = Verify {
        checkpoint: args.checkpoint,
        subject: args.subject.clone(),
        require: args.require,
        config: args.config.map(Config::load).transpose()?,
        allow: args.allow,
        rerun: args.rerun,
        trust_nothing: args.trust_nothing,
        no_sandbox: shell.no_sandbox,
        environment: own_program().into_iter().collect(),
        ..Verify::default()
    };
    if verify.rerun {
        let stop = verify.stop.clone();
        let told = told_to_stop();
        tokio::spawn(async move {
            told.await;
            stop.request("the rerun was stopped");
        });
    }
    let result = match args.what {
        Some(file) if is_file(&file) => {
            verify.public_keys = args.signers.keys()?;
            if verify.require.is_some() && verify.public_keys.is_empty() {
                verify.public_keys.extend(given_signing_key()?.map(|key| key.public()));
            }
            verify.store = shell.own_store().ok();
            verify.bundle(file).await?
        }
        id => {
            // With nothing signed to check, a flag is a mistake and the variable is not.
            verify.public_keys = match verify.checkpoint {
                Some(_) => args.signers.keys()?,
                None => args.signers.public_keys,
            };
            verify.id = id.map(|id| id.to_string_lossy().into());
            match verify.on_server().filter(|_| shell.has_server()) {
                Some(asked) => shell.ask(asked).await?,
                None => shell.inspect_existing().await?.verify(verify).await?,
            }
        }
    };
    shell.print(&result, u8::from(!result.valid), |page, result| {
        verification(page, result);
        if let Some(folder) = args.subject.filter(|_| result.valid) {
            page.line(format_args!(
                "{} holds exactly the assessed files.",
                Escaped(folder.display())
            ));
        }
    })
}

/// A word that could be an id is one, so that a file in a checkout cannot stand in for it.
pub(crate) fn is_file(word: &Path) -> bool {
    let could_be_id = |word: &str| word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    word.to_str().is_none_or(|word| word != "latest" && !could_be_id(word))
}

pub(crate) async fn checkpoint(shell: &Shell, path: PathBuf) -> Result<ExitCode> {
    let assize = signing(shell.inspect_existing().await?)?;
    shell.print(&assize.checkpoint(path).await?, 0, |page, checkpoint| {
        let heads = counted(checkpoint.streams, "head");
        let path = Escaped(checkpoint.path.display());
        page.line(format_args!("Wrote {heads} to {path}, signed by {}", checkpoint.signer));
        page.line("Keep it where those who can write to the store cannot.");
    })
}

pub(crate) async fn key(shell: &Shell, command: KeyCommand) -> Result<ExitCode> {
    let public = match command {
        KeyCommand::Generate { print: true } => {
            let key = crate::new_signing_key()?;
            let both = json!({"signing_key": key.secret(), "public_key": key.public()});
            return shell.print(&both, 0, |page, _| page.line(key.secret()));
        }
        KeyCommand::Generate { print: false } => shell.open().await?.generate_key().await?,
        KeyCommand::Show { pem } => {
            let public = signing(shell.read().await?)?.public_key().await?;
            if pem {
                let both = json!({"public_key": public, "pem": public.pem()});
                return shell.print(&both, 0, |page, _| page.line(public.pem().trim_end()));
            }
            public
        }
    };
    shell.print(&json!({"public_key": public}), 0, |page, _| page.line(public))
}

/// Takes the key from the environment, if one is there.
pub(crate) fn signing(assize: Assize) -> Result<Assize> {
    Ok(match given_signing_key()? {
        Some(key) => assize.with_signing_key(key),
        None => assize,
    })
}

fn given_signing_key() -> Result<Option<SigningKey>> {
    let Some(text) = std::env::var_os(crate::SIGNING_KEY_VARIABLE) else { return Ok(None) };
    let wrong = |why| {
        let why = format!("{} is no key: {why}", crate::SIGNING_KEY_VARIABLE);
        Error::new(ErrorCode::InvalidRequest, why)
            .with_hint("`assize key generate --print` makes one")
    };
    text.to_string_lossy().parse().map(Some).map_err(wrong)
}

pub(crate) fn faults(page: &mut Page, faults: &[Fault]) {
    for fault in faults {
        let stream = fault.stream.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let revision = fault.revision.map(|at| format!(" at entry {at}")).unwrap_or_default();
        let stream = Escaped(stream);
        let message = Escaped(&fault.message);
        page.line(format_args!("{RED}fault{RED:#}{stream}{revision}: {message}"));
    }
}

pub(crate) fn signer(page: &mut Page, signer: PublicKey, checked: bool) {
    page.line(format_args!("Signed by {signer}"));
    if !checked {
        page.line("The signer is unchecked: anyone can sign. Pin the key with --public-key.");
    }
}

fn reruns(page: &mut Page, reruns: &[Rerun]) {
    for Rerun { role, result, reason, .. } in reruns {
        let style = match result {
            RerunResult::Reproduced => GREEN,
            RerunResult::Differs => RED,
            RerunResult::NotRerun => YELLOW,
        };
        // Each difference follows as a fault.
        let reason = reason.as_ref().filter(|_| *result == RerunResult::NotRerun);
        let reason = Escaped(reason.map(|why| format!(": {why}")).unwrap_or_default());
        page.line(format_args!("  {style}{result:10}{style:#} {}{reason}", Escaped(role)));
    }
    if !reruns.is_empty() {
        let count = |result| reruns.iter().filter(|rerun| rerun.result == result).count();
        page.line(format_args!(
            "Of {}: {} reproduced, {} different, {} taken on trust.\n",
            counted(reruns.len(), "role"),
            count(RerunResult::Reproduced),
            count(RerunResult::Differs),
            count(RerunResult::NotRerun),
        ));
    }
}

fn verification(page: &mut Page, result: &Verification) {
    render::programs(page, &result.programs);
    reruns(page, &result.reruns);
    faults(page, &result.faults);
    if !result.valid {
        let faults = counted(result.faults.len(), "fault");
        page.line(format_args!("{RED}NOT VALID{RED:#}: {faults}"));
        let names_signer = |fault: &Fault| {
            result.signer.is_some_and(|key| fault.message.contains(&key.to_string()))
        };
        if result.faults.iter().any(names_signer) {
            page.line(format_args!(
                "To trust a signer, get its key from its owner, and give it with --public-key or \
                 in {PUBLIC_KEY_VARIABLE}."
            ));
        }
        if result.faults.iter().any(|fault| fault.message.ends_with("is not allowed")) {
            page.line("To allow such a departure, name it with --allow.");
        }
        return;
    }
    let scope = result.id.clone().unwrap_or_else(|| counted(result.streams, "stream"));
    let entries = counted(result.entries, "entry");
    page.line(format_args!("{GREEN}VALID{GREEN:#}: replayed {entries} of {}", Escaped(scope)));
    if let Some(verdict) = result.verdict {
        let style = style(result.verdict);
        page.line(format_args!("The evidence gives the verdict {style}{verdict}{style:#}."));
    }
    if result.config_checked {
        page.line("Its plan is the one that the configuration gives.");
    } else if result.id.is_some() {
        page.line("The plan is unchecked: only --config shows that it was strict enough.");
    }
    if !result.left_out_on_trust.is_empty() {
        let policies = Escaped(result.left_out_on_trust.join(", "));
        page.line(format_args!(
            "Without --subject, it is taken on trust that these do not apply: {policies}"
        ));
    }
    if result.id.is_some() && result.reruns.is_empty() {
        page.line("Nothing was run again: only --rerun shows that its workers told the truth.");
    }
    page.line(if result.anchored {
        "Anchored: the journal extends the checkpoint."
    } else {
        "Not anchored: only a checkpoint shows a cut tail or a history rewritten whole."
    });
    if let Some(key) = result.signer {
        signer(page, key, result.signer_checked);
    }
}
