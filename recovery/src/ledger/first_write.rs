//! A short way for a process that starts only to save a record or to give a sign of life. It reads
//! none of the findings that came before its attempt, since those may be very many.

use std::sync::Arc;

use assize_kernel::{Change, Command, Context, Digest, Event};

use super::{Assessment, Receipt, Request, Session, decode, entry, heartbeats};
use crate::Error;

impl Session<'_> {
    /// Carries out records and heartbeats of an outside attempt. `None` means that it did nothing,
    /// and that only the whole state can decide them. The receipt's state lacks those findings.
    pub fn write_first(
        &self,
        id: &str,
        fence: &Digest,
        requests: &[Request],
    ) -> Result<Option<Receipt>, Error> {
        let Some(mut head) = self.writer.head(id)? else { return Ok(None) };
        let mut seen = Assessment::new(id);
        for entry in self.writer.changes_for(id, fence)? {
            entry::check_link(self.writer, id, seen.head, &entry)?;
            seen.fold(entry.head, &decode(id, &entry)?);
        }
        let mut context = Context { now: seen.state.clock(self.now()), ..Context::default() };
        heartbeats::read(self.writer, id, self.uptime().as_ref(), &mut context)?;
        let Some(attempt) = seen.state.live_outside_attempt(fence, &context) else {
            return Ok(None);
        };
        for request in requests {
            let is_repeat = self.earlier(id, request.idempotency)?.is_some();
            if is_repeat || request.expected_revision.is_some() {
                return Ok(None);
            }
        }

        let before = head;
        for request in requests.iter().filter(|it| matches!(it.command, Command::Record { .. })) {
            let (digest, text) =
                request.body.as_ref().map(|(digest, text)| (*digest, &text[..])).unzip();
            let event = Event {
                idempotency: request.idempotency,
                body: digest,
                ..Event::new(context.now, &request.actor, Change::Recorded { attempt: attempt.id })
            };
            (head, _) =
                entry::append(self.writer, id, head, event.change.kind(), &event, text, None)?;
        }
        if let Some(beat) = heartbeats::next(&seen.state, attempt, self.uptime(), &context) {
            self.writer.set_heartbeat(id, attempt.id, beat)?;
        }
        let assessment = Arc::new(Assessment { head, ..seen });
        Ok(Some(Receipt {
            revision: head.revision,
            changed: head != before,
            assessment,
            ownership: None,
        }))
    }
}
