//! The first commit of an assessment, and the key that makes a start safe to repeat.

use std::{sync::Mutex, time::Duration};

use assize_kernel::{Command, Digest, Frame, Idempotency, Time};
use assize_recovery::{Receipt, Request};
use assize_store::Scope;
use uuid::{ContextV7, Uuid};

use crate::{Assessment, Assize, Guard, Permission, Result, Run, Start};

/// What a start writes.
pub(super) struct Creation {
    pub(super) request: Request,
    /// The id and the start of the base's assessment, for [`Baseline::Base`](crate::Baseline::Base).
    pub(super) base: Option<(String, Request)>,
}

/// It is not given the system's time, since that panics before 1970.
pub(crate) fn new_id() -> String {
    static ORDER: Mutex<ContextV7> = Mutex::new(ContextV7::new());
    let now = Duration::from_millis(assize_recovery::now().since(Time(0)));
    Uuid::new_v7(uuid::Timestamp::from_unix(&ORDER, now.as_secs(), now.subsec_nanos())).to_string()
}

impl Assize {
    /// Freezes the subject and the plan, and begins the assessment. It runs none of its roles.
    pub async fn start(&self, start: Start) -> Result<Assessment> {
        self.start_with(start, Run::default()).await
    }

    /// Like [`start`](Self::start). `run` is for the assessment that
    /// [`Baseline::Base`](crate::Baseline::Base) needs.
    pub async fn start_with(&self, start: Start, run: Run) -> Result<Assessment> {
        let receipt = self.begin(start).await?;
        let id = receipt.assessment.id.clone();
        if let Some(base) = self.open_base(&id).await? {
            self.reopen_if_repeated(&receipt, &base).await?;
            run.carry_out(self, async |runner| runner.run_alone(&base, Guard::default()).await)
                .await?;
        }
        self.blocking(move |this| this.view(&id)).await
    }

    /// Gives the new assessment, or the one that the key had started.
    pub(super) async fn begin(&self, start: Start) -> Result<Receipt> {
        self.require(Permission::Start)?;
        let Creation { request, base } = self.blocking(move |this| this.creation(&start)).await?;
        let id = new_id();
        let written = self.commit(Scope::of(&id, None), move |session| match base {
            Some((base, first)) => session.start_after(&base, first, &id, request),
            None => session.start(&id, request),
        });
        Ok(written.await?)
    }

    fn creation(&self, start: &Start) -> Result<Creation> {
        self.ledger.make_room();
        if !self.has_started(start.key.as_deref())? {
            return self.prepare(start);
        }
        // The session answers a repeat by its key alone, so nothing is stored for it.
        let idempotency = self.start_key(start, self.content_of(start)?)?;
        let request = Request { idempotency, ..self.request(Command::Reconcile) };
        Ok(Creation { request, base: None })
    }

    /// Whether this caller has started an assessment with the key.
    pub(crate) fn has_started(&self, key: Option<&str>) -> Result<bool> {
        let Some(scoped) = self.idempotency(b"start", key, Digest::default())? else {
            return Ok(false);
        };
        Ok(self.store().read(|reader| reader.started_with(&scoped.key))?.is_some())
    }

    /// A key remembers what was asked, and the `content` that it was asked about.
    pub(super) fn start_key(&self, start: &Start, content: Digest) -> Result<Option<Idempotency>> {
        let asked = start.request.unwrap_or_else(|| start.digest());
        let request = Frame::new("assize.start.v2").field(asked.0).field(content.0).finish();
        self.idempotency(b"start", start.key.as_deref(), request)
    }
}
