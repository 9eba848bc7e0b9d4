//! Work on the store as a whole: migrating, backing up, restoring, importing and pruning.

use std::path::PathBuf;

use assize_recovery as recovery;
use assize_store::{files, migrations};

use super::{blocking, local_actor};
use crate::{
    Assize, Backup, Error, ErrorCode, Imported, Location, MigrationPlan, Notice, Permission,
    Pruned, Rebuilt, Restored, Result, StoreStatus, Timestamp, Verify, view,
};

impl Assize {
    /// The store's schema, history and size.
    pub async fn store_status(&self) -> Result<StoreStatus> {
        self.blocking(|this| {
            Ok(StoreStatus::new(this.store(), this.store().read(|reader| reader.size())?))
        })
        .await
    }

    /// Whether it was [opened to read](Self::open_to_read), and is older than this build.
    pub fn needs_migration(&self) -> bool {
        self.store().schema().version() < migrations::VERSION
    }

    /// What opening a store would migrate. It creates and changes nothing.
    pub async fn plan_migration(location: impl Into<Location>) -> Result<MigrationPlan> {
        let location = location.into().checked()?;
        blocking(move || {
            Ok(MigrationPlan { from: location.peek()?.version(), to: migrations::VERSION })
        })
        .await
    }

    /// Copies the database beside any live writers, and verifies the copy.
    pub async fn back_up(&self, path: impl Into<PathBuf>) -> Result<Backup> {
        self.require(Permission::Admin)?;
        let path = path.into();
        self.blocking(move |this| {
            let (staged, target) = this.stage(&path)?;
            let (staged, progress) = (staged.into_temp_path(), this.progress());
            let copy = this.store().back_up(&staged, &progress)?;
            // The copy has the store's rows, so it replays if the store does. One that could not
            // be restored must not replace an earlier backup.
            this.require_no_fault("no backup was written")?;
            staged
                .persist(&target)
                .map_err(|failure| Error::file("write", &path, failure.error))?;
            files::sync_folder(target.parent().unwrap_or(&target))?;
            Ok(Backup { path, digest: copy.digest().into() })
        })
        .await
    }

    /// Copies the store to one that is absent or empty, on either engine, with every digest
    /// unchanged. It is refused if the store is written to meanwhile.
    pub async fn copy_to(&self, target: impl Into<Location>) -> Result<StoreStatus> {
        self.require(Permission::Admin)?;
        let target = target.into().checked()?;
        self.blocking(move |this| {
            this.require_no_fault("nothing was copied")?;
            this.store().copy_to(&target, &this.progress())?;
            let copy = assize_store::Store::open(target, &this.progress())?;
            Ok(StoreStatus::new(&copy, copy.read(|reader| reader.size())?))
        })
        .await
    }

    fn require_no_fault(&self, or_else: &str) -> Result<()> {
        let audit = recovery::verify_store(self.store(), &self.progress())?;
        let Some(fault) = audit.faults.first() else { return Ok(()) };
        let why = format!("{or_else}, since the store has a fault: {fault}");
        Err(Error::new(ErrorCode::CorruptStore, why).with_hint("`assize verify` lists every fault"))
    }

    /// Verifies a backup and puts it in place of a store in a folder, which nothing may have
    /// open. It keeps the database that it replaces, and revives no right.
    pub async fn restore(
        location: impl Into<Location>,
        backup: impl Into<PathBuf>,
        observer: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Restored> {
        let backup = backup.into();
        let Some(folder) = location.into().checked()?.as_folder().map(PathBuf::from) else {
            return Err(Error::invalid("a backup is not restored over a PostgreSQL store")
                .with_hint(
                    "restore it into a folder, and `store copy` that to an empty database",
                ));
        };
        blocking(move || {
            let progress =
                |step: &str, done, total| observer(Notice::Progress { step, done, total });
            let recovery::Restored { entries, ended_attempts, kept, other_store } =
                recovery::restore(&folder, &backup, &local_actor(), &progress)?;
            Ok(Restored { entries, ended_attempts, kept, other_store })
        })
        .await
    }

    /// Adds a bundle's assessment to the store, if the bundle passes `verify`. Its signer must be
    /// one of the keys given there, or with none, this store's own.
    pub async fn import(&self, bundle: impl Into<PathBuf>, verify: Verify) -> Result<Imported> {
        self.require(Permission::Admin)?;
        let path = bundle.into();
        self.blocking(move |this| {
            let (bundle, result) = this.read_trusted_bundle(verify, &path)?;
            if let Some(fault) = result.faults.first() {
                let why = format!("{} does not verify: {}", path.display(), fault.message);
                return Err(Error::invalid(why));
            }
            Ok(Imported {
                added: bundle.import(this.store(), &path, this.actor.clone())?,
                id: bundle.assessment.id,
                verdict: result.verdict,
                signer: bundle.signer,
                signer_checked: result.signer_checked,
            })
        })
        .await
    }

    /// Makes the projections again from the journal. A store with any other fault is refused.
    pub async fn rebuild(&self) -> Result<Rebuilt> {
        self.require(Permission::Admin)?;
        self.blocking(|this| {
            let faults = recovery::rebuild(this.store(), this.actor.clone(), &this.progress())?;
            Ok(Rebuilt { repaired: faults.into_iter().map(view::Fault::new).collect() })
        })
        .await
    }

    /// For a command that frees a full disk, and must first write to it. It blocks.
    pub(crate) fn make_room(&self) {
        files::release_reserve(self.folder());
        self.ledger.make_room();
    }

    /// Erases the source, reports and text that only assessments which ended before `before`
    /// cite, the requests and responses of leases that ended before then, and older migration
    /// backups. Their journals and verdicts still verify.
    pub async fn prune(&self, before: Timestamp, dry_run: bool) -> Result<Pruned> {
        self.require(Permission::Admin)?;
        self.blocking(move |this| {
            this.make_room();
            let (before, progress) = (view::time(before), this.progress());
            let recovery::Pruned { assessments, leases, blobs, bytes, backups, backups_left } =
                recovery::prune(this.store(), before, dry_run, &this.actor, &progress)?;
            Ok(Pruned { dry_run, assessments, leases, blobs, bytes, backups, backups_left })
        })
        .await
    }
}
