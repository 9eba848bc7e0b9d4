//! `assize store`: the store as a whole.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use assize_kernel::counted;
use clap::Subcommand;

use super::{
    audit,
    output::{Page, YELLOW},
    render::when,
    shell::{Shell, location},
};
use crate::{
    Assize, MigrationPlan, Pruned, Result, StoreStatus, Timestamp, Verify,
    text::{Escaped, parse},
};

#[derive(Subcommand)]
pub(crate) enum StoreCommand {
    /// Show the schema version, the migration history and the size
    Status,
    /// Migrate now, as most commands would on first use
    Migrate {
        /// Only say what would be done
        #[arg(long)]
        dry_run: bool,
    },
    /// Copy the database beside live writers, and verify the copy
    Backup {
        /// The file to write
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Verify a backup and put it in the store's place, keeping what it replaces
    Restore {
        /// A file that `store backup` wrote
        file: PathBuf,
    },
    /// Copy the store to an empty one, on either engine, with every digest unchanged
    Copy {
        /// A folder, or a postgres:// URL
        to: PathBuf,
    },
    /// Verify a bundle and add its assessment, or take up the work in a transfer file
    Import {
        /// A file that `export --format bundle` or `--format transfer` wrote
        bundle: PathBuf,
        #[command(flatten)]
        public_keys: audit::PublicKeyArgs,
    },
    /// Make the tables for listing and finding again from the journal
    Rebuild,
    /// Erase the source, reports and text of old finished assessments and leases, and old migration backups
    #[command(group = clap::ArgGroup::new("age").required(true))]
    Prune {
        /// Those that ended before this date (UTC) or instant
        #[arg(long, value_name = "TIME", value_parser = parse::from_time, group = "age")]
        before: Option<Timestamp>,
        /// Those that ended longer ago than a time such as 90d
        #[arg(long, value_name = "TIME", value_parser = parse::duration, group = "age")]
        older_than: Option<Duration>,
        /// Only say what would be erased
        #[arg(long)]
        dry_run: bool,
    },
}

pub(crate) async fn run(shell: &Shell, command: StoreCommand) -> Result<ExitCode> {
    match command {
        StoreCommand::Status => {
            shell.hint_if_new().await?;
            shell.print(&shell.inspect().await?.store_status().await?, 0, status)
        }
        StoreCommand::Migrate { dry_run } => {
            let plan = Assize::plan_migration(shell.store()?).await?;
            if !dry_run {
                shell.open().await?;
            }
            shell.print(&plan, 0, |page, plan| migration(page, *plan, dry_run))
        }
        StoreCommand::Backup { output } => shell.print(
            &shell.inspect_existing().await?.back_up(output).await?,
            0,
            |page, backup| {
                let path = Escaped(backup.path.display());
                page.line(format_args!("Wrote and verified {path}. It holds no signing key."));
            },
        ),
        StoreCommand::Restore { file } => {
            let live = shell.live.clone();
            let restored = Assize::restore(shell.store()?, file, move |notice| live.show(notice));
            shell.print(&restored.await?, 0, |page, restored| {
                let entries = counted(restored.entries, "entry");
                let ended = counted(restored.ended_attempts, "running attempt");
                page.line(format_args!("Restored {entries}, and ended {ended}."));
                if restored.other_store {
                    page.line(format_args!(
                        "{YELLOW}The backup is of another store{YELLOW:#} than the one that it replaced."
                    ));
                }
                match &restored.kept {
    Some(kept) => page.line(format_args!("The old database is in {}", Escaped(kept.display()))),
    None => page.line("A backup holds no signing key. To keep your signer, put its signing.key in the store's folder."),
}
            })
        }
        StoreCommand::Copy { to } => {
            let to = location(to)?;
            shell.print(
                &shell.open_existing().await?.copy_to(to.clone()).await?,
                0,
                |page, copy| {
                    page.line(format_args!(
                        "Copied {} to {}.",
                        counted(copy.entries, "entry"),
                        Escaped(to)
                    ));
                    page.line(
                        "Write to only one of the two from now on. The signing key was not copied.",
                    );
                },
            )
        }
        StoreCommand::Import { bundle, public_keys } => {
            let verify = Verify { public_keys: public_keys.keys()?, ..Verify::default() };
            let assize = audit::signing(shell.open().await?)?;
            shell.print(&assize.import(bundle, verify).await?, 0, |page, imported| {
                let done = if imported.added { "Imported" } else { "The store already has" };
                page.line(format_args!("{done} assessment {}.", imported.id));
                if imported.verdict.is_none() {
                    page.line(format_args!(
                        "To continue: {} resume {}",
                        shell.invocation, imported.id
                    ));
                }
                audit::signer(page, imported.signer, imported.signer_checked);
            })
        }
        StoreCommand::Rebuild => {
            shell.print(&shell.open_existing().await?.rebuild().await?, 0, |page, rebuilt| {
                audit::faults(page, &rebuilt.repaired);
                let repaired = counted(rebuilt.repaired.len(), "fault");
                page.line(format_args!("Rebuilt the projections, and repaired {repaired}."));
            })
        }
        StoreCommand::Prune { before, older_than, dry_run } => {
            let ago = older_than.and_then(|age| Timestamp::now().checked_sub(age).ok());
            let before = before.or(ago).unwrap_or(Timestamp::MIN);
            shell.print(&shell.open_to_free().await?.prune(before, dry_run).await?, 0, pruned)
        }
    }
}

fn status(page: &mut Page, status: &StoreStatus) {
    page.line(format_args!("store {}, schema version {}", status.id, status.schema_version));
    let assessments = counted(status.assessments, "assessment");
    let entries = counted(status.entries, "entry");
    let blobs = counted(status.blobs, "blob");
    let size = indicatif::HumanBytes(status.bytes);
    page.line(format_args!("{assessments}, {entries}, {blobs}, {size}\n"));
    let rows = status.migrations.iter().map(|step| {
        let versions = format!("{} to {}", step.from, step.to);
        let digest = &step.digest;
        let backup = step.backup.clone().unwrap_or_default();
        [versions, when(step.applied_at), format!("{digest:.12}"), backup]
    });
    page.titled_table(["MIGRATION", "APPLIED", "DIGEST", "BACKUP"], rows);
}

fn migration(page: &mut Page, MigrationPlan { from, to, .. }: MigrationPlan, dry_run: bool) {
    let is = if dry_run { "would be" } else { "was" };
    page.line(match from {
        0 => format!("A new store {is} created, at schema version {to}."),
        _ if from == to => format!("The store is up to date, at schema version {to}."),
        _ => format!("The store {is} migrated from version {from} to {to}, with a backup of each."),
    });
}

fn pruned(page: &mut Page, pruned: &Pruned) {
    let no_text = pruned.assessments.is_empty() && pruned.leases.is_empty();
    if no_text && pruned.blobs == 0 && pruned.backups.is_empty() {
        return page.line("There is nothing so old that is left to erase.");
    }
    page.line(format_args!(
        "{} the text of {} and {}, {} ({}) and {}.",
        if pruned.dry_run { "Would erase" } else { "Erased" },
        counted(pruned.assessments.len(), "assessment"),
        counted(pruned.leases.len(), "lease"),
        counted(pruned.blobs, "blob"),
        indicatif::HumanBytes(pruned.bytes),
        counted(pruned.backups.len(), "migration backup"),
    ));
    for name in &pruned.backups_left {
        page.line(format_args!("backups/{} stays, and may still hold them.", Escaped(name)));
    }
}
