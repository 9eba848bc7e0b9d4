//! The steps of a start: the base's assessment if one is needed, then the first commit.

use assize_kernel::Idempotency;
use assize_recovery::Receipt;
use assize_store::Scope;

use crate::{Assessment, Assize, Baseline, Permission, Result, Run, Start};

impl Assize {
    /// Freezes the subject and the plan, and begins the assessment. It runs none of its roles.
    pub async fn start(&self, start: Start) -> Result<Assessment> {
        self.start_with(start, Run::default()).await
    }

    /// Like [`start`](Self::start). `run` is for the assessment that [`Baseline::Base`] needs.
    pub async fn start_with(&self, start: Start, mut run: Run) -> Result<Assessment> {
        let receipt = self.begin(start, &mut run).await?;
        self.blocking(move |this| this.view(&receipt.assessment.id)).await
    }

    /// The assessment that this start's key has created already. Its first entry is then on disk.
    pub(crate) async fn started(&self, start: &Start) -> Result<Option<String>> {
        let Some(idempotency) = self.start_key(start)? else { return Ok(None) };
        let found =
            self.blocking(move |this| Ok(this.ledger.started_with(Some(idempotency))?)).await?;
        if found.is_some() {
            self.store().write(|writer| writer.confirm()).await?;
        }
        Ok(found)
    }

    fn start_key(&self, start: &Start) -> Result<Option<Idempotency>> {
        self.idempotency(
            b"start",
            start.key.as_deref(),
            start.request.unwrap_or_else(|| start.digest()),
        )
    }

    /// Gives the new assessment, or the one that the key had started.
    pub(super) async fn begin(&self, mut start: Start, run: &mut Run) -> Result<Receipt> {
        self.require(Permission::Start)?;
        let idempotency = self.start_key(&start)?;
        if start.baseline == Some(Baseline::Base) && self.started(&start).await?.is_none() {
            start = self.assess_base(start, idempotency, run).await?;
        }
        self.create(start, idempotency).await
    }

    pub(super) async fn create(
        &self,
        start: Start,
        idempotency: Option<Idempotency>,
    ) -> Result<Receipt> {
        let request = self.blocking(move |this| this.prepare(&start, idempotency)).await?;
        let id = uuid::Uuid::now_v7().to_string();
        Ok(self
            .ledger
            .write(Scope::of(&id, None), move |session| session.start(&id, request))
            .await?)
    }
}
