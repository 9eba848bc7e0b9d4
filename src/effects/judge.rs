//! Judging a request, in the transaction that journals the decision.

use std::sync::Arc;

use assize_governance::lease::{Case, Circumstances, Code, Lease, account::Account};
use assize_kernel::{Cause, Command, Event, Idempotency};
use assize_recovery::{self as recovery, Chain, Folded, Session, stream_of};
use assize_store::Scope;

use super::{Checked, receipt::judged_in};
use crate::{
    Assize, Error, ErrorCode, Permission, Result, handle::idempotency, text::without_paths,
};

impl Assize {
    /// A lease, if the caller may act under it.
    pub(crate) async fn held(&self, id: &str) -> Result<Arc<Folded<Lease>>> {
        let lease = self.folded::<Lease>(id).await?;
        lease.state.require_holder(&self.actor, self.may(Permission::Admin))?;
        Ok(lease)
    }

    pub(crate) async fn chain(&self, id: &str) -> Result<Chain> {
        let id = id.to_owned();
        self.blocking(move |this| {
            Ok(this.store().read(|reader| Chain::load(&id, |id| this.ledger.folded(reader, id)))?)
        })
        .await
    }

    /// `None` if the lease cannot be read, which its decision then reports.
    async fn root_account(&self, id: &str) -> Option<String> {
        self.chain(id).await.ok()?.accounts().pop()
    }

    pub(crate) async fn judge(&self, id: &str, case: Case, key: Option<&str>) -> Result<Checked> {
        self.require(Permission::Work)?;
        // An effect is the task's, so another token or a role's next attempt must not repeat it.
        let idempotency = idempotency("", b"effect", key, case.hash)?;
        // Hosts that spend from one mission take turns at it, and so cannot deadlock over it.
        let mission = if case.may_spend() { self.root_account(id).await } else { None };
        let scope = match mission {
            Some(account) => Scope::of(stream_of::<Account>(&account), None),
            None => Scope::of(stream_of::<Lease>(id), idempotency),
        };
        let id = id.to_owned();
        let actor = self.actor.clone();
        let any_lease = self.may(Permission::Admin);
        let decided = self.ledger.write(scope, move |session| {
            let own = session.folded::<Lease>(&id)?;
            own.state.require_holder(&actor, any_lease)?;
            let earlier = match (&own.state.origin, idempotency) {
                (Some(origin), Some(_)) => session.earlier_leases(origin)?,
                _ => vec![],
            };
            for id in [id.clone()].into_iter().chain(earlier) {
                if let Some(first) = session.earlier(&stream_of::<Lease>(&id), idempotency)? {
                    let judged = judged_in(&id, &first)?.ok_or(recovery::Error::KeyReused)?;
                    return Ok(Checked {
                        repeated: true,
                        ..Checked::new(&id, &own.state, first.head, judged)
                    });
                }
            }
            drop(own);
            decide(session, &id, &actor, &case, idempotency)
        });
        match decided.await.map_err(Error::from) {
            Err(error)
                if !matches!(
                    error.code(),
                    ErrorCode::Unauthorized | ErrorCode::IdempotencyConflict
                ) =>
            {
                Ok(Checked::unjudged(&error.reworded(without_paths)))
            }
            result => result,
        }
    }
}

fn decide(
    session: &Session,
    id: &str,
    actor: &str,
    case: &Case,
    idempotency: Option<Idempotency>,
) -> Result<Checked, recovery::Error> {
    let chain = Chain::load(id, |id| session.folded(id))?;
    let leases = chain.leases();
    let now = chain.clock(session.now());
    let mut attempt_lapsed = false;
    let mut expired_in = None;
    for origin in leases.iter().flat_map(|lease| &lease.origin) {
        let Some(cause) = session.lapse_of(origin)? else { continue };
        attempt_lapsed = true;
        if cause != Cause::Interrupted {
            expired_in = Some(origin.assessment.clone());
        }
    }
    let shares = if case.may_spend() { chain.shares() } else { vec![] };
    let funds = shares.iter().map(|share| session.funds(&share.account, actor));
    let decision = case.decide(&Circumstances {
        lease: id,
        chain: &leases,
        now,
        attempt_lapsed,
        funds: &funds.collect::<Result<Vec<_>, _>>()?,
        mission_revoked: session.is_revoked(&chain)?,
    })?;

    for ((ancestor, _), change) in chain.0.iter().skip(1).zip(decision.ancestors) {
        session.extend::<Lease>(ancestor, Event::new(now, actor, change), None)?;
    }
    for (share, change) in shares.iter().zip(decision.accounts) {
        session.extend::<Account>(&share.account, Event::new(now, actor, change), None)?;
    }
    // With no other holder of the lease's state, it is changed in place.
    drop(chain);
    // Only an allow uses its key up, so a request can be made again once it is approved.
    let idempotency = idempotency.filter(|_| decision.judged.code == Code::Allowed);
    let event =
        Event { idempotency, body: Some(case.hash), ..Event::new(now, actor, decision.change) };
    let after = session.extend::<Lease>(id, event, Some(&case.body))?;
    // With an entry for the expiry, no step of a clock brings the attempt or its lease back.
    if let Some(assessment) = expired_in {
        session.execute(&assessment, recovery::Request::new(&actor.into(), Command::Reconcile))?;
    }
    let checked = Checked::new(id, &after.state, after.head, decision.judged);
    Ok(Checked { reason: decision.reason, authority_delta: decision.delta, ..checked })
}
