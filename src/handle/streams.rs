//! Reading and extending the streams that are no assessments.

use std::sync::Arc;

use assize_governance::Fold;
use assize_kernel::Event;
use assize_recovery::{self as recovery, Folded, stream_of};
use assize_store::Scope;

use super::guard::digest_of;
use crate::{Assize, Result};

impl Assize {
    /// Appends one change, unless its key has done so before.
    pub(crate) async fn change<F: Fold<Change: Clone + Send>>(
        &self,
        name: &str,
        change: F::Change,
        key: Option<&str>,
    ) -> Result<Arc<Folded<F>>> {
        let actor = self.actor.clone();
        let stream = stream_of::<F>(name);
        let name = name.to_owned();
        let request = digest_of(&change)?;
        let idempotency = self.idempotency(stream.as_bytes(), key, request)?;
        let written = self.ledger.write(Scope::of(&stream, idempotency), move |session| {
            if session.earlier(&stream, idempotency)?.is_some() {
                return session.folded(&name);
            }
            let event = Event { idempotency, ..Event::new(session.now(), &actor, change) };
            session.extend(&name, event, None)
        });
        Ok(written.await?)
    }

    pub(crate) async fn folded<F: Fold>(&self, name: &str) -> Result<Arc<Folded<F>>> {
        let name = name.to_owned();
        self.patiently(move |this| {
            Ok(this.store().read(|reader| this.ledger.folded(reader, &name))?)
        })
        .await
    }

    /// A view of each stream of one kind, in the order of their names.
    pub(crate) async fn each<F: Fold, V: Send + 'static>(
        &self,
        view: fn(String, &F) -> Option<V>,
    ) -> Result<Vec<V>> {
        self.blocking(move |this| {
            this.store().read(|reader| {
                let mut views = Vec::new();
                for name in recovery::names::<F>(reader)? {
                    let folded = this.ledger.folded(reader, &name)?;
                    views.extend(view(name, &folded.state));
                }
                Ok(views)
            })
        })
        .await
    }
}
