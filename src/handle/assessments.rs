//! Finding, loading and viewing assessments, and clearing up after their attempts.

use std::sync::Arc;

use assize_kernel::Context;
use assize_recovery as recovery;
use assize_store::{Filter, Reader, files};

use crate::{Assessment, Assize, Error, ErrorCode, Notice, Permission, Result, error::Advice};

type Loaded = Arc<recovery::Assessment>;

impl Assize {
    /// Like [`blocking`](Self::blocking), given the full id of an assessment.
    pub(crate) async fn with_id<T: Send + 'static>(
        &self,
        id: &str,
        work: impl FnOnce(&Self, String) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = id.to_owned();
        self.blocking(move |this| {
            let full = || this.store().read(|reader| resolve(reader, &id));
            work(this, this.wait().repeat_blocking(full)?)
        })
        .await
    }

    pub(crate) async fn resolve(&self, id: &str) -> Result<String> {
        self.with_id(id, |_, id| Ok(id)).await
    }

    pub(crate) async fn load(&self, id: &str) -> Result<Loaded> {
        let id = id.to_owned();
        let load = move |this: &Self| {
            this.store().read(|reader| Ok(this.ledger.load(reader, &resolve(reader, &id)?)?))
        };
        self.patiently(load).await
    }

    /// An assessment, and what the journal does not hold of it: the time, and who is alive.
    pub(crate) async fn observe(&self, id: &str) -> Result<(Loaded, Context)> {
        let id = id.to_owned();
        self.patiently(move |this| Ok(this.ledger.observe(&id)?)).await
    }

    /// The id of the base's assessment, while a change waits for it.
    pub(crate) async fn open_base(&self, id: &str) -> Result<Option<String>> {
        let (change, context) = self.observe(id).await?;
        Ok(change.state.awaited_base(&context).map(String::from))
    }

    /// Where an assessment stands now.
    pub(crate) async fn standing(&self, id: &str) -> Result<Assessment> {
        self.with_id(id, |this, id| this.wait().repeat_blocking(|| this.view(&id))).await
    }

    /// Like [`standing`](Self::standing), given the full id. It blocks.
    pub(crate) fn view(&self, id: &str) -> Result<Assessment> {
        let (assessment, context) = self.ledger.observe(id)?;
        let mut view =
            self.store().read(|reader| Assessment::new(reader, &assessment, &context))?;
        if let Some(base) = assessment.state.awaited_base(&context) {
            self.add_base(&mut view, base)?;
        }
        Ok(self.as_permitted(view))
    }

    /// Shows in a change's view what holds up its base.
    fn add_base(&self, view: &mut Assessment, base: &str) -> Result<()> {
        let base = self.view(base)?;
        view.owned |= base.owned;
        view.interrupted |= base.interrupted;
        view.waits_for = base.waits_for;
        let of_base = |why| format!("its base, {}, is not assessed yet: {why}", base.id);
        view.blockers.extend(base.blockers.iter().map(of_base));
        Ok(())
    }

    pub(crate) fn as_permitted(&self, mut view: Assessment) -> Assessment {
        if !self.may(Permission::Disclose) {
            view.attempts.iter_mut().for_each(|attempt| attempt.stderr = None);
        }
        view
    }

    /// Tells the observer where the assessment stands.
    pub(crate) async fn show(&self, id: &str) -> Result<()> {
        if self.observer.is_some() {
            self.notify(Notice::Running(&self.standing(id).await?));
        }
        Ok(())
    }

    /// Stops the processes of attempts that have ended, and removes their copies.
    pub(crate) async fn sweep(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.patiently(move |this| Ok(this.ledger.sweep(&id)?)).await
    }

    pub(crate) async fn remove_copies(&self, assessment: Loaded) -> Result<()> {
        if !self.ledger.has_copies(&assessment.id) {
            return Ok(());
        }
        self.blocking(move |this| {
            this.ledger.remove_copies(&assessment);
            Ok(())
        })
        .await
    }

    /// For a request that frees a full disk, and must first write to it.
    pub(crate) async fn free_disk(&self) -> Result<()> {
        self.blocking(|this| {
            files::release_reserve(this.folder());
            this.ledger.make_room();
            Ok(())
        })
        .await
    }
}

/// The full id for an id, a prefix of one, or `latest`.
pub(crate) fn resolve(reader: &Reader, id: &str) -> Result<String> {
    let mut found = match id {
        "latest" => reader.list(&Filter::default(), 1)?.into_iter().map(|row| row.stream).collect(),
        "" => vec![],
        prefix => reader.with_prefix(prefix)?,
    };
    match (found.pop(), found.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => Err(Error::invalid(format!("more than one id begins with `{id}`"))),
        (None, _) => Err(Error::new(ErrorCode::NotFound, format!("there is no assessment `{id}`"))
            .advising(Advice::ListAssessments)),
    }
}
