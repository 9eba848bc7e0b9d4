//! A lease's stream, and its state.

use std::{collections::BTreeMap, sync::Arc};

use assize_kernel::{AttemptId, Digest, Event, Time, limits, named};
use serde::{Deserialize, Serialize};

use super::{
    Amount, Budget, Code, Derivation, Fact, Request, Rules, Ruling, Terms, judge,
    terms::check_selector,
};
use crate::{Fold, Refusal, is_actor};

/// Requests that are listed as waiting. More can be made and approved, but are not listed.
const MOST_ASKS: usize = 100;
const MOST_FACTS: usize = 1000;
/// How long a request is listed, and the longest that an approval lasts.
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum LeaseChange {
    Created {
        terms: Arc<Terms>,
        origin: Option<Origin>,
        /// By the earlier attempts of its role.
        spent: Amount,
    },
    Recorded(Record),
    /// A `require_approval` that is now listed as waiting.
    Asked(Record),
    /// An `allow` that uses approvals up.
    Redeemed(Record),
    Approved(Approval),
    Denied(Denial),
    Derived(Derived),
    Completed {},
    Revoked {},
}

/// The attempt whose fence a lease ends with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    pub assessment: String,
    pub attempt: AttemptId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// All that the lease has reserved, with this entry.
    pub spent: Amount,
    pub entry: Activity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Activity {
    /// Its body is the request.
    Judged(Judged),
    /// A descendant reserved an amount.
    Delegated { lease: String, amount: Amount },
    /// What came of the allow at revision `of`. Its body is the response.
    Effect { of: u64, succeeded: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judged {
    pub service: String,
    pub action: String,
    pub request: Digest,
    pub code: Code,
    pub reason: Option<String>,
    pub via: Via,
    #[serde(default)]
    pub rules: Rules,
}

named! {
    /// Who carries an effect out.
    pub enum Via {
        Host = "host",
        Gateway = "gateway",
        Broker = "broker",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub request: Digest,
    pub code: Code,
    pub expires: Time,
}

/// A person turned a request down, for as long as the lease lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    pub request: Digest,
    /// The agent is told it.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Derived {
    pub fact: Fact,
    /// The revision of the allow that it came from.
    pub receipt: u64,
    pub from: Vec<String>,
    pub selector: String,
    /// Assize saw no response, and has only the host's word for the value.
    pub host_supplied: bool,
}

/// A request that waits for approval.
#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub revision: u64,
    pub until: Time,
}

/// What is large is shared, so a decision copies little.
#[derive(Clone, Debug, Default)]
pub struct Lease {
    terms: Option<Arc<Terms>>,
    pub creator: String,
    pub origin: Option<Origin>,
    pub derived: Arc<Vec<Derived>>,
    pub spent: Amount,
    /// The part of `spent` that its role's earlier attempts reserved.
    pub(super) inherited: Amount,
    pub created_at: Time,
    /// The latest time in any entry that was folded.
    latest_at: Time,
    /// The latest expiry of an approval that a later entry has seen pass.
    lapsed_approval: Option<Time>,
    /// When it was first completed or revoked.
    pub(super) closed_at: Option<Time>,
    pub(super) completed: bool,
    pub(super) revoked: bool,
    asks: Arc<BTreeMap<(Digest, Code), Ask>>,
    approvals: Arc<BTreeMap<(Digest, Code), Time>>,
    denials: Arc<BTreeMap<Digest, Denial>>,
    /// The revision at which each request last used an approval.
    redeemed: Arc<BTreeMap<Digest, u64>>,
}

/// The time by which to judge under a lease and its ancestors. If the clock has stepped back, it
/// stays at the last expiry that one of their entries has seen pass.
pub fn clock(chain: &[&Lease], now: Time) -> Time {
    let mut clock = now;
    for (place, lease) in chain.iter().enumerate() {
        // An ancestor's entry may be older than this lease, and so says nothing of its expiry.
        let is_seen = |expiry: &Time| chain[..=place].iter().any(|it| *expiry <= it.latest_at);
        clock =
            lease.expiries().filter(is_seen).chain(lease.lapsed_approval).fold(clock, Time::max);
    }
    clock
}

impl Lease {
    /// Whether the clock is so far behind its creation that no expiry can be judged by it.
    pub fn distrusts(&self, now: Time) -> bool {
        crate::is_far_behind(now, self.created_at)
    }

    /// Its own and its mission's.
    pub(super) fn expiries(&self) -> impl Iterator<Item = Time> {
        let stated = |it: &Terms| [it.expires_at, it.mission.constraints.expires_at];
        self.terms().into_iter().flat_map(stated).flatten().map(|at| Time(at.as_millisecond()))
    }

    pub fn terms(&self) -> Option<&Terms> {
        self.terms.as_deref()
    }

    pub(super) fn budget(&self) -> Option<&Budget> {
        self.terms()?.mission.constraints.budget.as_ref()
    }

    pub fn fact(&self, id: &str) -> Option<&Fact> {
        let roots = self.terms.iter().flat_map(|terms| &terms.roots);
        roots.chain(self.derived.iter().map(|it| &it.fact)).find(|fact| fact.fact_id == id)
    }

    /// The rules that still wait for a response to this action.
    pub fn derivations_of(&self, service: &str, action: &str) -> impl Iterator<Item = &Derivation> {
        let rules = self.terms.iter().flat_map(|terms| &terms.derivations);
        rules.filter(move |it| {
            it.service == service && it.action == action && self.fact(&it.fact_id).is_none()
        })
    }

    /// Whether `actor` acts under this lease. A remote worker does, under its role's.
    pub fn is_agent(&self, actor: &str) -> bool {
        let worker = self.origin.is_some() && actor == self.creator && !actor.contains(':');
        worker || self.terms().is_some_and(|terms| is_actor(&terms.mission.agent.id, actor))
    }

    pub(super) fn is_approved(&self, request: Digest, code: Code, now: Time) -> bool {
        self.approvals.get(&(request, code)).is_some_and(|&expires| now < expires)
    }

    pub fn denial(&self, request: Digest) -> Option<&Denial> {
        self.denials.get(&request)
    }

    /// Whether what was asked at this revision has since been approved and done.
    pub fn was_answered(&self, request: Digest, revision: u64) -> bool {
        self.redeemed.get(&request).is_some_and(|&at| at > revision)
    }

    pub fn asks(&self, now: Time) -> impl Iterator<Item = Ask> {
        self.asks.values().copied().filter(move |ask| now < ask.until && self.end(now).is_none())
    }

    /// The entry for a decision. `amount` is what it reserves.
    pub fn decided(&self, judged: Judged, amount: Amount, redeems: bool, now: Time) -> LeaseChange {
        let listed =
            self.asks.get(&(judged.request, judged.code)).is_some_and(|ask| now < ask.until);
        let asks = judged.code.ruling() == Ruling::RequireApproval
            && !listed
            && self.asks(now).count() < MOST_ASKS;
        let record = Record {
            spent: self.spent.plus(amount).unwrap_or(self.spent),
            entry: Activity::Judged(judged),
        };
        if redeems {
            LeaseChange::Redeemed(record)
        } else if asks {
            LeaseChange::Asked(record)
        } else {
            LeaseChange::Recorded(record)
        }
    }

    /// Ancestors and missions are other streams, so only this lease's own part in an allow is
    /// checked. Once its request is pruned, that is its time and its total.
    fn check_record(
        &self,
        event: &Event<LeaseChange>,
        record: &Record,
        body: Option<&[u8]>,
    ) -> Result<(), Refusal> {
        let unfounded = || Refusal::Invalid("the lease does not allow this".into());
        let within = self.end(event.at).is_none()
            && self.budget().is_none_or(|it| record.spent <= it.amount);
        let amount = match &record.entry {
            Activity::Judged(judged) if judged.code == Code::Allowed && body.is_none() => {
                let is_cited = event.body == Some(judged.request);
                if !within || !is_cited {
                    return Err(unfounded());
                }
                record.spent.saturating_minus(self.spent)
            }
            Activity::Judged(judged) if judged.code == Code::Allowed => {
                let request: Request =
                    body.and_then(|it| serde_json::from_slice(it).ok()).ok_or_else(unfounded)?;
                let again = judge(&[self], &request, judged.request, event.at, judged.rules);
                let same = request.service == judged.service
                    && request.action == judged.action
                    && event.body == Some(judged.request);
                let redeemed = !again.redeems || matches!(event.change, LeaseChange::Redeemed(_));
                if again.code != Code::Allowed || !same || !redeemed {
                    return Err(unfounded());
                }
                again.amount
            }
            Activity::Delegated { amount, .. } if within => *amount,
            Activity::Delegated { .. } => return Err(unfounded()),
            _ => Amount::default(),
        };
        if self.spent.plus(amount) != Some(record.spent) {
            return Err(Refusal::Invalid("its total is not the sum of what was reserved".into()));
        }
        Ok(())
    }

    fn check_derived(&self, Derived { fact, from, selector, .. }: &Derived) -> Result<(), Refusal> {
        fact.check().and(check_selector(selector))?;
        if self.fact(&fact.fact_id).is_some() {
            Err(Refusal::Conflict(format!("the lease has the fact `{}` already", fact.fact_id)))
        } else if from.is_empty() || !from.iter().all(|id| self.fact(id).is_some()) {
            Err(Refusal::Invalid("a derived fact needs parents that the lease has".into()))
        } else if self.derived.len() >= MOST_FACTS {
            Err(Refusal::Limit(format!("a lease may derive {MOST_FACTS} facts")))
        } else {
            Ok(())
        }
    }
}

impl Fold for Lease {
    const PREFIX: &'static str = "lease/";
    type Change = LeaseChange;

    fn check(&self, event: &Event<LeaseChange>, body: Option<&[u8]>) -> Result<(), Refusal> {
        let conflict = |why: &str| Err(Refusal::Conflict(why.into()));
        match (&event.change, self.end(event.at)) {
            (LeaseChange::Created { terms, .. }, Some(Code::TaskLeaseUnknown)) => terms.check(),
            (LeaseChange::Created { .. }, _) => conflict("the lease exists"),
            (_, Some(Code::TaskLeaseUnknown)) => {
                Err(Refusal::Unknown("there is no such lease".into()))
            }
            (LeaseChange::Recorded(it) | LeaseChange::Asked(it) | LeaseChange::Redeemed(it), _) => {
                self.check_record(event, it, body)
            }
            (LeaseChange::Completed {}, _) if self.completed => {
                conflict("the lease is completed already")
            }
            (LeaseChange::Revoked {}, _) if self.revoked => {
                conflict("the lease is revoked already")
            }
            (LeaseChange::Completed {} | LeaseChange::Revoked {}, _) => Ok(()),
            (_, Some(end)) => conflict(&format!("the lease has ended ({end})")),
            (LeaseChange::Derived(derived), _) => self.check_derived(derived),
            (
                LeaseChange::Approved(Approval { request, .. })
                | LeaseChange::Denied(Denial { request, .. }),
                _,
            ) if self.denials.contains_key(request) => conflict("this request was turned down"),
            (LeaseChange::Denied(Denial { reason: Some(reason), .. }), _)
                if reason.len() > limits::NAME =>
            {
                Err(Refusal::Limit(format!("the reason may have {} bytes", limits::NAME)))
            }
            (LeaseChange::Denied(_), _) => Ok(()),
            (LeaseChange::Approved(_), _) if self.is_agent(&event.actor) => {
                Err(Refusal::Forbidden("an agent cannot approve its own request".into()))
            }
            (LeaseChange::Approved(Approval { code, .. }), _)
                if code.ruling() != Ruling::RequireApproval =>
            {
                Err(Refusal::Invalid(format!(
                    "only a request that needs approval can have it, and this is `{code}`"
                )))
            }
            (LeaseChange::Approved(Approval { expires, .. }), _)
                if *expires <= event.at || *expires > event.at.plus(DAY_MS) =>
            {
                Err(Refusal::Invalid("an approval needs an expiry within the next 24 hours".into()))
            }
            (LeaseChange::Approved(_), _) => Ok(()),
        }
    }

    fn apply(&mut self, revision: u64, event: Event<LeaseChange>) {
        let now = event.at;
        self.latest_at = self.latest_at.max(now);
        let lapsed = self.approvals.values().copied().filter(|&expires| expires <= now).max();
        self.lapsed_approval = self.lapsed_approval.max(lapsed);
        if let LeaseChange::Recorded(it) | LeaseChange::Asked(it) | LeaseChange::Redeemed(it) =
            &event.change
        {
            self.spent = self.spent.max(it.spent);
        }
        if let LeaseChange::Completed {} | LeaseChange::Revoked {} = event.change {
            self.closed_at.get_or_insert(now);
        }
        match event.change {
            LeaseChange::Created { terms, origin, spent } => {
                *self = Self {
                    terms: Some(terms),
                    creator: event.actor,
                    origin,
                    spent,
                    inherited: spent,
                    created_at: now,
                    ..Self::default()
                };
            }
            LeaseChange::Asked(Record { entry: Activity::Judged(judged), .. }) => {
                let asks = Arc::make_mut(&mut self.asks);
                asks.retain(|_, ask| now < ask.until);
                asks.insert(
                    (judged.request, judged.code),
                    Ask { revision, until: now.plus(DAY_MS) },
                );
            }
            LeaseChange::Redeemed(Record { entry: Activity::Judged(judged), .. }) => {
                let unused = |(request, _): &(Digest, Code), expires: &mut Time| {
                    *request != judged.request && now < *expires
                };
                Arc::make_mut(&mut self.approvals).retain(unused);
                Arc::make_mut(&mut self.redeemed).insert(judged.request, revision);
            }
            LeaseChange::Approved(Approval { request, code, expires }) => {
                Arc::make_mut(&mut self.asks).remove(&(request, code));
                Arc::make_mut(&mut self.approvals).insert((request, code), expires);
            }
            LeaseChange::Denied(denial) => {
                Arc::make_mut(&mut self.asks).retain(|(it, _), _| *it != denial.request);
                Arc::make_mut(&mut self.approvals).retain(|(it, _), _| *it != denial.request);
                Arc::make_mut(&mut self.denials).insert(denial.request, denial);
            }
            LeaseChange::Derived(derived) => Arc::make_mut(&mut self.derived).push(derived),
            LeaseChange::Completed {} => self.completed = true,
            LeaseChange::Revoked {} => self.revoked = true,
            LeaseChange::Recorded(_) | LeaseChange::Asked(_) | LeaseChange::Redeemed(_) => {}
        }
    }
}
