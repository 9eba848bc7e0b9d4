//! Creating, approving under, ending and reading leases.

use std::{collections::BTreeSet, sync::Arc};

use assize_governance::{
    Fold, Refusal,
    lease::{
        self, Amount, Approval, LARGEST, LeaseChange, Terms,
        account::{self, Account},
    },
};
use assize_kernel::{Event, Frame};
use assize_recovery::{self as recovery, Chain, stream_of};
use assize_store::Scope;
use serde_json::Value;

use super::{Lease, Pending, receipt::issued};
use crate::{
    Assize, Error, ErrorCode, Expiry, Permission, Result, schema,
    service::{digest_of, random, refuse_a_role},
};

/// The newest requests for approval, among which those that still wait are looked for.
const ASKS_SEARCHED: usize = 2000;

impl Assize {
    /// Creates a lease from `{mission, roots, bindings, expires_at}`, which the manual describes.
    pub async fn create_lease(&self, terms: Value, key: Option<&str>) -> Result<Lease> {
        self.require(Permission::Start)?;
        if terms.to_string().len() > LARGEST {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("a lease may have {} MiB", LARGEST >> 20),
            ));
        }
        let terms: Arc<Terms> = schema::read(terms)?;
        if terms.parent.is_none() {
            refuse_a_role("creates a lease that has no parent")?;
            let unending =
                || Error::invalid("a lease needs `expires_at`, unless its mission has one");
            terms.expires_at.or(terms.mission.constraints.expires_at).ok_or_else(unending)?;
        }
        let idempotency = self.idempotency(b"lease", key, digest_of(&terms)?)?;
        // A key names the stream, so that a repeat finds it.
        let seed = idempotency.map_or_else(random, |it| Ok(it.key))?;
        let id = format!("{:.32}", Frame::new("assize.lease.v1").field(seed.0).finish());
        let (own, actor, any_lease) = (id.clone(), self.actor.clone(), self.may(Permission::Admin));
        let created = self.ledger.write(
            Scope::of(stream_of::<lease::Lease>(&id), idempotency),
            move |session| {
                if session.earlier(&stream_of::<lease::Lease>(&own), idempotency)?.is_some() {
                    return Ok(());
                }
                if let Some(parent) = &terms.parent {
                    let ancestors = session.peek_chain(parent)?;
                    ancestors.leases()[0].require_holder(&actor, any_lease)?;
                    check_delegation(&terms, &ancestors)?;
                }
                let change = LeaseChange::Created { terms, origin: None, spent: Amount::default() };
                let event = Event { idempotency, ..Event::new(session.now(), &actor, change) };
                session.extend::<lease::Lease>(&own, event, None)?;
                let chain = session.peek_chain(&own)?;
                if session.is_revoked(&chain)? {
                    let why = "the mission was revoked for good; new work needs a new `mission_id`";
                    return Err(Refusal::Conflict(why.into()).into());
                }
                session.offer_budget(&chain, &actor)
            },
        );
        created.await?;
        self.lease(&id).await
    }

    /// Approves the request of a `require_approval` receipt, for one use before `expires`.
    pub async fn approve(
        &self,
        id: &str,
        receipt: &str,
        expires: Expiry,
        key: Option<&str>,
    ) -> Result<Lease> {
        self.require(Permission::Risk)?;
        refuse_a_role("approves")?;
        let stream = stream_of::<lease::Lease>(id);
        let idempotency =
            self.idempotency(stream.as_bytes(), key, digest_of(&("approve", receipt, expires))?)?;
        let (own, receipt, actor, expires) =
            (id.to_owned(), receipt.to_owned(), self.actor.clone(), expires.time());
        let approved = self.ledger.write(Scope::of(&stream, idempotency), move |session| {
            if session.earlier(&stream, idempotency)?.is_some() {
                return Ok(());
            }
            if session.peek_chain(&own)?.leases().iter().any(|lease| lease.is_agent(&actor)) {
                return Err(Refusal::Forbidden(
                    "an agent cannot approve its own request, or its delegate's".into(),
                )
                .into());
            }
            let (asked, judged) = issued(session.writer, &own, &receipt)?;
            if session.folded::<lease::Lease>(&own)?.state.was_answered(judged.request, asked) {
                let why = "this request was approved and allowed already; the agent must ask again";
                return Err(Refusal::Conflict(why.into()).into());
            }
            let change = LeaseChange::Approved(Approval {
                request: judged.request,
                code: judged.code,
                expires,
            });
            let event =
                Event { idempotency, ..Event::new(session.now_under(&own)?, &actor, change) };
            session.extend::<lease::Lease>(&own, event, None).map(drop)
        });
        approved.await?;
        self.lease(id).await
    }

    /// Ends a lease, and those under it, because its task is done.
    pub async fn complete_lease(&self, id: &str, key: Option<&str>) -> Result<Lease> {
        self.require(Permission::Work)?;
        self.held(id).await?;
        self.change::<lease::Lease>(id, LeaseChange::Completed {}, key).await?;
        self.lease(id).await
    }

    /// Withdraws a lease, and those under it. Other leases of its mission go on.
    pub async fn revoke_lease(&self, id: &str, key: Option<&str>) -> Result<Lease> {
        self.require(Permission::Cancel)?;
        self.change::<lease::Lease>(id, LeaseChange::Revoked {}, key).await?;
        self.lease(id).await
    }

    /// Withdraws a lease's mission for good: it ends every lease with the same `mission_id` and
    /// principal, and those under them. For a role's lease, that is within its assessment.
    pub async fn revoke_mission(&self, id: &str, key: Option<&str>) -> Result<Lease> {
        self.require(Permission::Cancel)?;
        let account = self.chain(id).await?.accounts().swap_remove(0);
        self.change::<Account>(&account, account::AccountChange::Revoked {}, key).await?;
        self.lease(id).await
    }

    /// Where a lease stands.
    pub async fn lease(&self, id: &str) -> Result<Lease> {
        let id = id.to_owned();
        self.blocking(move |this| this.store().read(|reader| Lease::new(this, reader, &id))).await
    }

    /// The requests of all leases that wait for approval, newest first.
    pub async fn pending_approvals(&self) -> Result<Vec<Pending>> {
        self.blocking(|this| {
            this.store().read(|reader| {
                let mut pending = Vec::new();
                for stream in BTreeSet::from_iter(reader.asking(ASKS_SEARCHED)?) {
                    let id = stream.strip_prefix(lease::Lease::PREFIX).unwrap_or_default();
                    pending.extend(Lease::new(this, reader, id)?.pending);
                }
                pending.sort_by_key(|it| std::cmp::Reverse(it.at));
                Ok(pending)
            })
        })
        .await
    }
}

fn check_delegation(terms: &Terms, ancestors: &Chain) -> Result<(), recovery::Error> {
    ancestors.check_room()?;
    // Under another mapping, a tool that is denied would pass for one that is allowed.
    let remaps =
        |above: &Terms| terms.tools.iter().any(|(name, tool)| above.tools.get(name) != Some(tool));
    let widens =
        |above: &Terms| terms.mission.widens(&above.mission).or(remaps(above).then_some("a tool"));
    match ancestors.leases().into_iter().filter_map(lease::Lease::terms).find_map(widens) {
        Some(what) => Err(Refusal::Invalid(format!(
            "a child mission can only narrow, and this has {what} that its parent has not"
        ))
        .into()),
        None => Ok(()),
    }
}
