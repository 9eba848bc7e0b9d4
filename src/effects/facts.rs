//! What came of an effect, and the facts that are derived from it.

use std::sync::Arc;

use assize_governance::{
    Refusal,
    lease::{self, Activity, Code, Derived, Fact, LARGEST, LeaseChange, Record, Via},
};
use assize_kernel::{Digest, Event, Frame, Idempotency};
use assize_recovery::{self as recovery, Session, stream_of};
use assize_store::{Reader, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::receipt::{issued, record_in};
use crate::{Assize, Result};

/// A fact to add to a lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Derive {
    /// The id by which bindings name it.
    pub fact_id: String,
    /// What it is, for people.
    #[serde(default)]
    pub kind: String,
    /// The id of an `allow` receipt of this lease.
    pub receipt: String,
    /// The ids of the facts that led to it.
    pub from: Vec<String>,
    /// A JSON pointer into the effect's response, or a dotted path such as `output.sender`.
    pub selector: String,
    /// Needed if the host carried the effect out. Otherwise it is taken from the recorded response.
    pub value: Option<Value>,
}

/// An effect's entry has this key, so that it is found at once and written once.
fn effect_key(revision: u64) -> Digest {
    Frame::new("assize.effect.v1").number(revision).finish()
}

/// What came of an effect.
pub(crate) struct Effect {
    pub(crate) succeeded: bool,
    /// Null if it was too large to record, or was pruned.
    pub(crate) response: Value,
}

/// `None` if it is not known.
pub(super) fn effect_of(
    reader: &Reader,
    id: &str,
    revision: u64,
) -> Result<Option<Effect>, recovery::Error> {
    let stream = stream_of::<lease::Lease>(id);
    let Some(entry) = reader.keyed(&stream, &effect_key(revision))? else { return Ok(None) };
    let succeeded =
        matches!(record_in(id, &entry)?, Some(Activity::Effect { succeeded: true, .. }));
    let body = recovery::body(reader, &stream, entry.head.revision)?.unwrap_or_default();
    Ok(Some(Effect { succeeded, response: serde_json::from_slice(&body).unwrap_or_default() }))
}

/// Who says what came of an effect.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Witness {
    /// The gateway or the broker of this process, which saw the response.
    Assize,
    /// A caller who may derive facts by hand.
    Host,
    Agent,
}

impl Assize {
    /// Records the response to an allowed request, once, and derives the facts that the lease takes from it.
    pub(crate) async fn record_effect(
        &self,
        lease: &str,
        receipt: &str,
        witness: Witness,
        effect: Effect,
    ) -> Result<()> {
        let (id, receipt, actor) = (lease.to_owned(), receipt.to_owned(), self.actor.clone());
        let effect = Arc::new(effect);
        let record =
            move |session: &Session| record(session, &id, &receipt, &actor, witness, &effect);
        Ok(self.ledger.write(Scope::of(stream_of::<lease::Lease>(lease), None), record).await?)
    }
}

fn record(
    session: &Session,
    id: &str,
    receipt: &str,
    actor: &str,
    witness: Witness,
    Effect { succeeded, response }: &Effect,
) -> Result<(), recovery::Error> {
    let (of, judged) = issued(session.writer, id, receipt)?;
    let may_tell = match judged.via {
        Via::Host => true,
        Via::Gateway => witness != Witness::Agent,
        Via::Broker => witness == Witness::Assize,
    };
    // A lease's first result counts, so an agent must not answer for a request of its host.
    let asked = session.writer.entry(&stream_of::<lease::Lease>(id), of)?;
    let asked = asked.map(|entry| recovery::decode::<IgnoredAny>(id, &entry)).transpose()?;
    let is_own = asked.is_some_and(|event| *event.actor == *actor);
    if witness == Witness::Agent && !is_own {
        return Err(Refusal::Forbidden("an agent reports only on its own requests".into()).into());
    } else if judged.code != Code::Allowed {
        return Err(Refusal::Invalid("only an `allow` has a result".into()).into());
    } else if !may_tell {
        return Err(Refusal::Forbidden(format!("only the {} knows this result", judged.via)).into());
    } else if effect_of(session.writer, id, of)?.is_some() {
        return Ok(());
    }

    let body = Some(response.to_string().into_bytes()).filter(|body| body.len() <= LARGEST);
    let spent = session.folded::<lease::Lease>(id)?.state.spent;
    let change = LeaseChange::Recorded(Record {
        spent,
        entry: Activity::Effect { of, succeeded: *succeeded },
    });
    let event = Event {
        idempotency: Some(Idempotency { key: effect_key(of), request: Digest::default() }),
        body: body.as_deref().map(Digest::of),
        ..Event::new(session.now_under(id)?, actor, change)
    };
    let after = session.extend::<lease::Lease>(id, event, body.as_deref())?;
    let rules = after.state.derivations_of(&judged.service, &judged.action);
    for rule in rules.filter(|rule| *succeeded && (rule.reported || witness != Witness::Agent)) {
        let lease::Derivation { fact_id, kind, selector, from, .. } = rule.clone();
        let value = response.pointer(&selector).filter(|_| judged.via == Via::Host).cloned();
        let derive = Derive { fact_id, kind, receipt: receipt.into(), from, selector, value };
        match add_fact(session, id, actor, derive, None) {
            // An earlier rule gave the fact, or this response does not have it.
            Ok(()) | Err(recovery::Error::Denied(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub(crate) fn add_fact(
    session: &Session,
    id: &str,
    actor: &str,
    derive: Derive,
    idempotency: Option<Idempotency>,
) -> Result<(), recovery::Error> {
    let Derive { fact_id, kind, receipt, from, selector, value } = derive;
    let kind = if kind.is_empty() { lease::USUAL_KIND.into() } else { kind };
    let selector = lease::pointer(&selector);
    let invalid = |why: &str| recovery::Error::from(Refusal::Invalid(why.into()));
    let (receipt, judged) = issued(session.writer, id, &receipt)?;
    if judged.code != Code::Allowed {
        return Err(invalid("a fact can be derived only from an `allow`"));
    }
    let host_supplied = judged.via == Via::Host;
    let value = if host_supplied {
        value.ok_or_else(|| {
            invalid("Assize did not see this effect's response, so the value must be given")
        })?
    } else {
        let recorded = effect_of(session.writer, id, receipt)?.filter(|it| it.succeeded);
        let response =
            recorded.ok_or_else(|| invalid("this effect has no successful response"))?.response;
        let body = if judged.via == Via::Broker { &response["body"] } else { &response };
        let found = body
            .pointer(&selector)
            .ok_or_else(|| invalid("the recorded response has nothing at this selector"))?;
        if value.is_some_and(|given| given != *found) {
            return Err(invalid("the recorded response has another value at this selector"));
        }
        found.clone()
    };
    let derived =
        Derived { fact: Fact { fact_id, kind, value }, receipt, from, selector, host_supplied };
    let event = Event {
        idempotency,
        ..Event::new(session.now_under(id)?, actor, LeaseChange::Derived(derived))
    };
    session.extend::<lease::Lease>(id, event, None).map(drop)
}
