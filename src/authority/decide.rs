//! Judging a request, in the transaction that journals the decision.

use std::sync::Arc;

use assize_governance::{
    Refusal,
    lease::{
        self, Amount, Change, Code, Entry, Judged, Judgement, LARGEST, LONGEST_CHAIN, Lease,
        Record, Request, Ruling, Via,
    },
};
use assize_kernel::{Digest, Event, Idempotency, limits};
use assize_recovery::{self as recovery, Folded, Session, stream_of};
use assize_store::{Head, Reader, Scope};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Assize, Error, ErrorCode, Permission, Result};

/// The decision on one request.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Checked {
    /// Only `allow` lets the effect happen.
    pub decision: Ruling,
    /// Why.
    pub code: Code,
    /// More about why, for people.
    pub reason: Option<String>,
    /// `None` if there was no journal to write the decision to.
    pub receipt: Option<Receipt>,
    /// This key was allowed before, so the effect may have happened, and must not be repeated.
    pub repeated: bool,
}

/// A decision's entry in the journal.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// Its revision and its digest. An approval or a derived fact cites this.
    pub id: String,
    /// The mission's id.
    pub mission: String,
    /// The lease's id.
    pub lease: String,
    /// The agent's id.
    pub agent: String,
    /// The request's service.
    pub service: String,
    /// The request's action.
    pub action: String,
    /// The BLAKE3 digest of the request.
    pub request_hash: String,
    /// Why it was decided as it was.
    pub code: Code,
    #[serde(skip)]
    pub(super) revision: u64,
}

impl Checked {
    /// The denial that stands for an error, since what cannot be judged is not allowed.
    pub fn unjudged(error: &Error) -> Self {
        let code = if error.code() == ErrorCode::NotFound {
            Code::TaskLeaseUnknown
        } else {
            Code::StoreUnavailable
        };
        Self {
            decision: Ruling::Deny,
            code,
            reason: Some(error.to_string()),
            receipt: None,
            repeated: false,
        }
    }

    pub(super) fn new(id: &str, lease: &Lease, head: Head, judged: Judged) -> Self {
        let (mission, Judged { service, action, request, code, reason, .. }) =
            (lease.terms().map(|it| &it.mission), judged);
        let receipt = Receipt {
            id: format!("{}-{}", head.revision, head.digest),
            mission: mission.map(|it| it.mission_id.clone()).unwrap_or_default(),
            lease: id.into(),
            agent: mission.map(|it| it.agent.id.clone()).unwrap_or_default(),
            service,
            action,
            request_hash: request.to_string(),
            code,
            revision: head.revision,
        };
        Self { decision: code.ruling(), code, reason, receipt: Some(receipt), repeated: false }
    }

    /// The receipt, if the effect is to happen now.
    pub(super) fn go_ahead(&self) -> Option<&Receipt> {
        self.receipt.as_ref().filter(|_| self.decision == Ruling::Allow && !self.repeated)
    }
}

/// A request on its way to a decision.
pub(super) struct Case {
    request: Request,
    via: Via,
    /// It is denied with this code, unless there is an earlier one.
    veto: Option<(Code, String)>,
}

impl Case {
    pub(super) fn new(request: Request, via: Via) -> Self {
        Self { request, via, veto: None }
    }

    pub(super) fn vetoed(self, code: Code, why: impl ToString) -> Self {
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

    pub(super) async fn judge(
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
        let (id, actor, any_lease) =
            (id.to_owned(), self.actor.clone(), self.may(Permission::Admin));
        let decided =
            self.ledger.write(Scope::of(stream_of::<Lease>(&id), idempotency), move |session| {
                let own = session.folded::<Lease>(&id)?;
                check_holder(&own.state, &actor, any_lease)?;
                let earlier = own.state.origin.iter().filter(|_| idempotency.is_some());
                let earlier =
                    earlier.map(|origin| session.earlier_leases(origin)).next().transpose()?;
                for id in [id.clone()].into_iter().chain(earlier.into_iter().flatten()) {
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
                Ok(Checked::unjudged(&error.reworded(crate::remote::without_paths)))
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

pub(super) type Chain = Vec<(String, Arc<Folded<Lease>>)>;

/// A lease, and then its ancestors.
pub(super) fn chain(
    id: &str,
    load: impl Fn(&str) -> Result<Arc<Folded<Lease>>, recovery::Error>,
) -> Result<Chain, recovery::Error> {
    let (mut chain, mut next) = (Chain::new(), Some(id.to_owned()));
    while let Some(id) = next {
        if chain.len() == LONGEST_CHAIN {
            return Err(Refusal::Limit(format!(
                "a line of delegation may have {LONGEST_CHAIN} leases"
            ))
            .into());
        }
        let lease = load(&id)?;
        let terms = lease
            .state
            .terms()
            .ok_or_else(|| Refusal::Unknown(format!("there is no lease `{id}`")))?;
        next = terms.parent.clone();
        chain.push((id, lease));
    }
    Ok(chain)
}

fn decide(
    session: &Session,
    id: &str,
    actor: &str,
    Case { request, via, veto }: Case,
    (body, hash): (Vec<u8>, Digest),
    idempotency: Option<Idempotency>,
) -> Result<Checked, recovery::Error> {
    let chain = chain(id, |id| session.folded(id))?;
    let (leases, now) = (chain.iter().map(|(_, it)| &it.state).collect::<Vec<_>>(), session.now());
    let mut judgement = lease::judge(&leases, &request, hash, now);
    let mut vetoes = Vec::from_iter(veto);
    for origin in leases.iter().flat_map(|lease| &lease.origin) {
        vetoes.extend(
            session
                .has_lapsed(origin, now)?
                .then(|| (Code::TaskLeaseExpired, "its attempt has lapsed".into())),
        );
    }
    if let Some((code, why)) = vetoes.into_iter().min().filter(|(code, _)| *code <= judgement.code)
    {
        judgement = Judgement { reason: Some(cut(&why)), ..code.into() };
    }

    let Judgement { code, reason, redeems, amount } = judgement;
    for (ancestor, lease) in chain.iter().skip(1).filter(|_| amount > Amount::default()) {
        let spent = lease.state.spent.plus(amount).unwrap_or_default();
        let record = Record { spent, entry: Entry::Delegated { lease: id.into(), amount } };
        session.extend::<Lease>(
            ancestor,
            Event::new(now, actor, Change::Recorded(record)),
            None,
        )?;
    }
    let judged = Judged {
        service: cut(&request.service),
        action: cut(&request.action),
        request: hash,
        code,
        reason,
        via,
    };
    let change = leases[0].decided(judged.clone(), amount, redeems, now);
    drop(chain);
    // Only an allow uses its key up, so a request can be made again once it is approved.
    let idempotency = idempotency.filter(|_| code == Code::Allowed);
    let event = Event { idempotency, body: Some(hash), ..Event::new(now, actor, change) };
    let after = session.extend::<Lease>(id, event, Some(&body))?;
    Ok(Checked::new(id, &after.state, after.head, judged))
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(limits::NAME)].into()
}

/// The record in an entry, if it is one.
pub(super) fn record_in(
    id: &str,
    entry: &assize_store::Entry,
) -> Result<Option<Entry>, recovery::Error> {
    Ok(match recovery::decode(id, entry)?.change {
        Change::Recorded(record) | Change::Asked(record) | Change::Redeemed(record) => {
            Some(record.entry)
        }
        _ => None,
    })
}

pub(super) fn judged_in(
    id: &str,
    entry: &assize_store::Entry,
) -> Result<Option<Judged>, recovery::Error> {
    Ok(if let Some(Entry::Judged(judged)) = record_in(id, entry)? { Some(judged) } else { None })
}

/// The decision that a receipt stands for, if this lease really issued it.
pub(super) fn issued(
    reader: &Reader,
    id: &str,
    receipt: &str,
) -> Result<(u64, Judged), recovery::Error> {
    let cited = receipt.split_once('-').and_then(|(at, digest)| {
        Some(Head { revision: at.parse().ok()?, digest: digest.parse().ok()? })
    });
    let entry = cited
        .map(|head| reader.entry(&stream_of::<Lease>(id), head.revision))
        .transpose()?
        .flatten();
    let judged = entry
        .filter(|entry| Some(entry.head) == cited)
        .map(|entry| judged_in(id, &entry))
        .transpose()?;
    let foreign = || Refusal::Invalid("this lease issued no such receipt".into()).into();
    cited.map(|head| head.revision).zip(judged.flatten()).ok_or_else(foreign)
}
