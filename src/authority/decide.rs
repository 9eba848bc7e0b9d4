//! Judging a request, in the transaction that journals the decision.

use std::sync::Arc;

use assize_governance::{
    Refusal,
    lease::{
        self, Amount, Change, Code, Entry, Judged, Judgement, LARGEST, Lease, Record, Request,
        Rules, Via, account::Account,
    },
};
use assize_kernel::{Cause, Command, Digest, Event, Idempotency, limits};
use assize_recovery::{self as recovery, Chain, Folded, Session, stream_of};
use assize_store::Scope;

use super::{Checked, receipt::judged_in};
use crate::{Assize, Error, ErrorCode, Permission, Result, plain::without_paths};

/// A request on its way to a decision.
#[derive(Clone)]
pub(crate) struct Case {
    request: Request,
    via: Via,
    /// It is denied with this code, unless there is an earlier one.
    veto: Option<(Code, String)>,
}

impl Case {
    pub(crate) fn new(request: Request, via: Via) -> Self {
        Self { request, via, veto: None }
    }

    pub(crate) fn vetoed(self, code: Code, why: impl ToString) -> Self {
        Self { veto: Some((code, why.to_string())), ..self }
    }
}

impl Assize {
    /// Judges a request under a lease, and journals the decision. An `allow` reserves its amount
    /// and uses up its approvals. A store that fails gives a denial, and no error.
    pub async fn check(
        &self,
        lease: &str,
        request: &Request,
        key: Option<&str>,
    ) -> Result<Checked> {
        self.judge(lease, Case::new(request.clone(), Via::Host), key).await
    }

    /// Like [`check`](Self::check), for a request as JSON. One that is malformed is denied.
    pub async fn check_json(&self, lease: &str, json: &[u8], key: Option<&str>) -> Result<Checked> {
        let within = if json.len() > LARGEST { Err(too_large()) } else { crate::parse::json(json) };
        let case = match within.and_then(crate::schema::read) {
            Ok(request) => Case::new(request, Via::Host),
            Err(why) => Case::new(Request::new("", "", Default::default()), Via::Host)
                .vetoed(Code::InvalidRequest, why),
        };
        self.judge(lease, case, key).await
    }

    /// Runs `effect` only on `allow`, with the very request that was judged, and for one key
    /// never twice.
    pub async fn guard<T>(
        &self,
        lease: &str,
        request: Request,
        key: Option<&str>,
        effect: impl AsyncFnOnce(Request) -> T,
    ) -> Result<(Checked, Option<T>)> {
        let checked = self.check(lease, &request, key).await?;
        let output = if checked.go_ahead().is_some() { Some(effect(request).await) } else { None };
        Ok((checked, output))
    }

    /// A lease, if the caller may act under it.
    pub(crate) async fn held(&self, id: &str) -> Result<Arc<Folded<Lease>>> {
        let lease = self.folded::<Lease>(id).await?;
        check_holder(&lease.state, &self.actor, self.may(Permission::Admin))?;
        Ok(lease)
    }

    pub(super) async fn chain(&self, id: &str) -> Result<Chain> {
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

    pub(crate) async fn judge(
        &self,
        id: &str,
        mut case: Case,
        key: Option<&str>,
    ) -> Result<Checked> {
        self.require(Permission::Work)?;
        let mut encoded = case.request.encoded();
        if encoded.0.len() > LARGEST {
            case.request.context.clear();
            (encoded, case.veto) =
                (case.request.encoded(), Some((Code::InvalidRequest, too_large().to_string())));
        }
        // An effect is the task's, so another token or a role's next attempt must not repeat it.
        let idempotency = crate::service::idempotency("", b"effect", key, encoded.1)?;
        // Hosts that spend from one mission take turns at it, and so cannot deadlock over it.
        let mission = if case.request.may_spend() { self.root_account(id).await } else { None };
        let scope = match mission {
            Some(account) => Scope::of(stream_of::<Account>(&account), None),
            None => Scope::of(stream_of::<Lease>(id), idempotency),
        };
        let (id, actor, any_lease) =
            (id.to_owned(), self.actor.clone(), self.may(Permission::Admin));
        let decided = self.ledger.write(scope, move |session| {
            let own = session.folded::<Lease>(&id)?;
            check_holder(&own.state, &actor, any_lease)?;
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
            decide(session, &id, &actor, case, encoded, idempotency)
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

fn too_large() -> Error {
    Error::new(ErrorCode::LimitExceeded, format!("a request may have {} MiB", LARGEST >> 20))
}

/// A token acts only under a lease that it created, or whose agent it is.
pub(super) fn check_holder(lease: &Lease, actor: &str, any_lease: bool) -> Result<(), Refusal> {
    match lease.terms() {
        None => Err(Refusal::Unknown("there is no such lease".into())),
        Some(_) if any_lease || lease.creator == actor || lease.is_agent(actor) => Ok(()),
        Some(_) => Err(Refusal::Forbidden(format!(
            "token `{actor}` is neither the lease's agent nor its creator"
        ))),
    }
}

fn decide(
    session: &Session,
    id: &str,
    actor: &str,
    Case { request, via, veto }: Case,
    (body, hash): (Vec<u8>, Digest),
    idempotency: Option<Idempotency>,
) -> Result<Checked, recovery::Error> {
    let chain = Chain::load(id, |id| session.folded(id))?;
    let leases = chain.leases();
    let now = chain.clock(session.now());
    let mut judgement = lease::judge(&leases, &request, hash, now, Rules::NEWEST);
    let mut vetoes = Vec::from_iter(veto);
    if leases.iter().any(|lease| lease.distrusts(now)) {
        let why = "the clock is far behind the lease's creation, so its expiry cannot be judged";
        vetoes.push((Code::StoreUnavailable, why.into()));
    }
    let mut expired_in = None;
    for origin in leases.iter().flat_map(|lease| &lease.origin) {
        let Some(cause) = session.lapse_of(origin)? else { continue };
        vetoes.push((Code::TaskLeaseExpired, "its attempt has lapsed".into()));
        if cause != Cause::Interrupted {
            expired_in = Some(origin.assessment.clone());
        }
    }
    let mut accounts = Vec::new();
    if request.may_spend() {
        for share in chain.shares() {
            let funds = session.funds(&share.account, actor)?;
            vetoes.extend(funds.objection(share.budget, &request));
            accounts.push((share.account, funds));
        }
    }
    if session.is_revoked(&chain)? {
        vetoes.push((Code::MissionRevoked, "the whole mission was revoked".into()));
    }
    if let Some((code, why)) = vetoes.into_iter().min().filter(|(code, _)| *code <= judgement.code)
    {
        judgement = Judgement { reason: Some(cut(&why)), ..code.into() };
    }

    let Judgement { code, reason, redeems, amount } = judgement;
    if amount > Amount::default() {
        for (ancestor, lease) in &chain.0[1..] {
            let spent = lease.state.spent.plus(amount).unwrap_or_default();
            let record = Record { spent, entry: Entry::Delegated { lease: id.into(), amount } };
            let event = Event::new(now, actor, Change::Recorded(record));
            session.extend::<Lease>(ancestor, event, None)?;
        }
        for (account, funds) in &accounts {
            let event = Event::new(now, actor, funds.charge(id, amount));
            session.extend::<Account>(account, event, None)?;
        }
    }
    let judged = Judged {
        service: cut(&request.service),
        action: cut(&request.action),
        request: hash,
        code,
        // A parser's complaint quotes the request, and no prune could erase it from an event.
        reason: reason.clone().filter(|_| code != Code::InvalidRequest),
        via,
        rules: Rules::NEWEST,
    };
    let change = leases[0].decided(judged.clone(), amount, redeems, now);
    drop(chain);
    // Only an allow uses its key up, so a request can be made again once it is approved.
    let idempotency = idempotency.filter(|_| code == Code::Allowed);
    let event = Event { idempotency, body: Some(hash), ..Event::new(now, actor, change) };
    let after = session.extend::<Lease>(id, event, Some(&body))?;
    // With an entry for the expiry, no step of a clock brings the attempt or its lease back.
    if let Some(assessment) = expired_in {
        session.execute(&assessment, recovery::Request::new(&actor.into(), Command::Reconcile))?;
    }
    Ok(Checked { reason, ..Checked::new(id, &after.state, after.head, judged) })
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(limits::NAME)].into()
}
