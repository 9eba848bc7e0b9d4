//! The first commit of an assessment, and the key that makes a start safe to repeat.

use assize_kernel::{Command, Digest, Frame, Idempotency};
use assize_recovery::{Receipt, Request};
use assize_store::Scope;

use crate::{Assize, Result, Start, handle::NewBlobs, system::new_id};

/// What a start writes.
pub(super) struct Creation {
    pub(super) request: Request,
    /// The id and the start of the base's assessment, for [`Baseline::Base`](crate::Baseline::Base).
    pub(super) base: Option<(String, Request)>,
    pub(super) just_stored: NewBlobs,
}

pub(crate) struct Begun {
    pub(crate) receipt: Receipt,
    /// The last of the subject's files that it wrote.
    pub(crate) just_stored: NewBlobs,
}

impl Assize {
    /// Gives the new assessment, or the one that the key had started.
    pub(crate) async fn begin(&self, start: Start) -> Result<Begun> {
        let begun = self.create(start.clone()).await;
        if let Err(error) = &begun {
            self.note_refusal_of(start, error).await;
        }
        begun
    }

    async fn create(&self, start: Start) -> Result<Begun> {
        let Creation { request, base, just_stored } =
            self.blocking(move |this| this.creation(&start)).await?;
        let id = new_id();
        let written = self.commit(Scope::of(&id, None), move |session| match base {
            Some((base, first)) => session.start_after(&base, first, &id, request),
            None => session.start(&id, request),
        });
        Ok(Begun { receipt: written.await?, just_stored })
    }

    fn creation(&self, start: &Start) -> Result<Creation> {
        self.ledger.make_room();
        if !self.has_started(start.key.as_deref())? {
            return self.prepare(start);
        }
        // The session answers a repeat by its key alone, so nothing is stored for it.
        let idempotency = self.start_key(start, self.content_of(start)?)?;
        let request = Request { idempotency, ..self.request(Command::Reconcile) };
        Ok(Creation { request, base: None, just_stored: NewBlobs::default() })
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
