//! `assize repo` and `assize token`: what a server offers, and to whom.

use std::{path::PathBuf, process::ExitCode};

use clap::Subcommand;
use serde_json::json;

use super::{
    args::KeyArg,
    output::{self, Page},
    render::when,
    shell::Shell,
};
use crate::{Expiry, Permission, Repository, Result, Timestamp, Token};

#[derive(Subcommand)]
pub(crate) enum RepoCommand {
    /// Let remote callers assess a folder, by this name
    Add {
        /// Its name
        name: String,
        /// Its folder
        path: PathBuf,
        /// The configuration of its assessments, which each start reads anew
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        #[command(flatten)]
        key: KeyArg,
    },
    /// List the registered repositories
    List,
    /// Refuse new assessments of a repository
    Disable {
        /// Its name
        name: String,
        #[command(flatten)]
        key: KeyArg,
    },
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token, this once
    Create {
        /// The actor of all that it does
        name: String,
        /// read, start, resume, cancel, work, export, risk, break-glass, disclose or admin
        #[arg(long, value_name = "PERMISSION", required = true, num_args = 1.., value_delimiter = ',')]
        allow: Vec<Permission>,
        /// When it ends: a time such as 12h, a date (UTC) or an instant
        #[arg(long, value_name = "TIME", default_value = "90d")]
        expires: Expiry,
    },
    /// List the tokens, without their secrets
    List,
    /// End a token
    Revoke {
        /// Its name
        name: String,
        #[command(flatten)]
        key: KeyArg,
    },
}

pub(crate) async fn repo(shell: &Shell, command: RepoCommand) -> Result<ExitCode> {
    let assize = match command {
        RepoCommand::Add { .. } => shell.open().await?,
        RepoCommand::List => shell.read().await?,
        _ => shell.open_with_hint().await?,
    };
    let changed = match command {
        RepoCommand::Add { name, path, config, key } => {
            assize.add_repository(&name, path, config, key.key.as_deref()).await?
        }
        RepoCommand::Disable { name, key } => {
            assize.disable_repository(&name, key.key.as_deref()).await?
        }
        RepoCommand::List => {
            let all = assize.repositories().await?;
            return shell
                .print(&json!({"repositories": all}), 0, |page, _| repositories(page, &all));
        }
    };
    shell.print(&changed, 0, |page, one| repositories(page, std::slice::from_ref(one)))
}

fn repositories(page: &mut Page, all: &[Repository]) {
    let rows = all.iter().map(|it| {
        let config = it.config.as_ref().map(|file| file.display().to_string()).unwrap_or_default();
        let state = if it.enabled { "enabled" } else { "disabled" };
        [it.name.clone(), state.into(), it.path.display().to_string(), config]
    });
    page.titled_table(["NAME", "STATE", "PATH", "CONFIGURATION"], rows);
}

pub(crate) async fn token(shell: &Shell, command: TokenCommand) -> Result<ExitCode> {
    let assize = match command {
        TokenCommand::Create { .. } => shell.open().await?,
        TokenCommand::List => shell.read().await?,
        _ => shell.open_with_hint().await?,
    };
    match command {
        TokenCommand::Create { name, allow, expires } => {
            shell.print(&assize.create_token(&name, allow, expires).await?, 0, |page, made| {
                output::note(format_args!(
                    "This is shown once. It expires {}.",
                    when(made.expires)
                ));
                page.line(made.token.as_deref().unwrap_or_default());
            })
        }
        TokenCommand::Revoke { name, key } => {
            let revoked = assize.revoke_token(&name, key.key.as_deref()).await?;
            shell.print(&revoked, 0, |page, one| tokens(page, std::slice::from_ref(one)))
        }
        TokenCommand::List => {
            let all = assize.tokens().await?;
            shell.print(&json!({"tokens": all}), 0, |page, _| tokens(page, &all))
        }
    }
}

fn tokens(page: &mut Page, all: &[Token]) {
    let rows = all.iter().map(|token| {
        let state = if token.revoked {
            "revoked"
        } else if token.expires <= Timestamp::now() {
            "expired"
        } else {
            "valid"
        };
        let permissions: Vec<_> =
            token.permissions.iter().map(|permission| permission.name()).collect();
        [token.name.clone(), state.into(), when(token.expires), permissions.join(" ")]
    });
    page.titled_table(["NAME", "STATE", "EXPIRES", "PERMISSIONS"], rows);
}
