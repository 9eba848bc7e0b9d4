//! `assize token`: who may use a server.

use std::process::ExitCode;

use clap::Subcommand;
use serde_json::json;

use super::{
    args::KeyArg,
    output::{self, Page},
    render::when,
    shell::Shell,
};
use crate::{Expiry, Permission, Result, Timestamp, Token};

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
