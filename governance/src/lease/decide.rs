//! The whole decision on a request: what the leases say, what overrules them, and who is charged.

use assize_kernel::{Digest, Time, limits};

use super::{
    Activity, Amount, Code, Delta, Judged, Judgement, LARGEST, Lease, LeaseChange, Record, Request,
    Rules, Terms, Via,
    account::{self, AccountChange, Funds},
    delta, judge,
};
use crate::Refusal;

/// A request on its way to a decision.
#[derive(Clone)]
pub struct Case {
    request: Request,
    /// The request as it is stored.
    pub body: Vec<u8>,
    pub hash: Digest,
    via: Via,
    /// It is denied with this code, unless there is an earlier one.
    veto: Option<(Code, String)>,
}

/// What a decision depends on, beside the request.
pub struct Circumstances<'a> {
    /// The id of the lease under which the request is made.
    pub lease: &'a str,
    /// That lease, and then its ancestors.
    pub chain: &'a [&'a Lease],
    pub now: Time,
    /// One of them belongs to an attempt that has lapsed.
    pub attempt_lapsed: bool,
    /// One of their missions was revoked as a whole.
    pub mission_revoked: bool,
    /// Those of each of [`account::shares`], if the request [may spend](Case::may_spend).
    pub funds: &'a [Funds],
}

/// A decision, and the changes that record it. They are appended together or not at all.
pub struct Decision {
    pub judged: Judged,
    /// For the caller. It may say more than the journal keeps.
    pub reason: Option<String>,
    pub delta: Option<Delta>,
    /// For the lease itself.
    pub change: LeaseChange,
    /// For each ancestor, the parent first. There are none if nothing was reserved.
    pub ancestors: Vec<LeaseChange>,
    /// For the account of each of the funds, likewise.
    pub accounts: Vec<AccountChange>,
}

impl Case {
    pub fn new(mut request: Request, via: Via) -> Self {
        let (body, hash) = request.encoded();
        if body.len() <= LARGEST {
            return Self { request, body, hash, via, veto: None };
        }
        request.context.clear();
        let (body, hash) = request.encoded();
        Self { request, body, hash, via, veto: Some((Code::InvalidRequest, too_large())) }
    }

    /// What could not be read as a request is still journaled, as a denial.
    pub fn unreadable(via: Via, why: impl ToString) -> Self {
        Self::new(Request::new("", "", Default::default()), via).vetoed(Code::InvalidRequest, why)
    }

    /// Has it denied for a reason that only its host can see. An earlier veto stands.
    pub fn vetoed(mut self, code: Code, why: impl ToString) -> Self {
        self.veto.get_or_insert_with(|| (code, why.to_string()));
        self
    }

    /// Whether a budget has anything to say about it.
    pub fn may_spend(&self) -> bool {
        self.request.may_spend()
    }

    pub fn decide(&self, around: &Circumstances) -> Result<Decision, Refusal> {
        let Some((lease, ancestors)) = around.chain.split_first() else {
            return Err(Refusal::Unknown("there is no such lease".into()));
        };
        let Judgement { code, reason, redeems, amount } = self.judge(around);
        let judged = Judged {
            service: cut(&self.request.service),
            action: cut(&self.request.action),
            request: self.hash,
            code,
            // A parser's complaint quotes the request, and no prune could erase it from an event.
            reason: reason.clone().filter(|_| code != Code::InvalidRequest),
            via: self.via,
            rules: Rules::NEWEST,
        };
        let change = lease.decided(judged.clone(), amount, redeems, around.now);
        let mut decision = Decision {
            judged,
            reason,
            delta: delta(around.chain, &self.request, code),
            change,
            ancestors: vec![],
            accounts: vec![],
        };
        if amount > Amount::default() {
            for ancestor in ancestors {
                let spent = ancestor.spent.plus(amount).unwrap_or_default();
                let entry = Activity::Delegated { lease: around.lease.into(), amount };
                decision.ancestors.push(LeaseChange::Recorded(Record { spent, entry }));
            }
            for funds in around.funds {
                decision.accounts.push(funds.charge(around.lease, amount));
            }
        }
        Ok(decision)
    }

    /// Of several reasons to deny, the one whose code comes first is given.
    fn judge(&self, around: &Circumstances) -> Judgement {
        let by_leases = judge(around.chain, &self.request, self.hash, around.now, Rules::NEWEST);
        match self.vetoes(around).into_iter().min() {
            Some((code, why)) if code <= by_leases.code => {
                Judgement { reason: Some(cut(&why)), ..code.into() }
            }
            _ => by_leases,
        }
    }

    /// The reasons to deny that no lease's own stream shows.
    fn vetoes(&self, around: &Circumstances) -> Vec<(Code, String)> {
        let mut vetoes = Vec::from_iter(self.veto.clone());
        if around.chain.iter().any(|lease| lease.distrusts(around.now)) {
            let why =
                "the clock is far behind the lease's creation, so its expiry cannot be judged";
            vetoes.push((Code::StoreUnavailable, why.into()));
        }
        // A provider that takes no notice of case may read the value that was not judged.
        let ambiguous = self.request.ambiguous_fields();
        let mut restricted =
            around.chain.iter().flat_map(|lease| lease.terms()).flat_map(Terms::restricted_fields);
        if !ambiguous.is_empty()
            && let Some(field) =
                restricted.find(|field| ambiguous.contains(&field.to_ascii_lowercase()))
        {
            vetoes.push((Code::InvalidRequest, format!("it has `{field}` in several cases")));
        }
        if around.attempt_lapsed {
            vetoes.push((Code::TaskLeaseExpired, "its attempt has lapsed".into()));
        }
        if around.mission_revoked {
            vetoes.push((Code::MissionRevoked, "the whole mission was revoked".into()));
        }
        // A delegate must not get what its parent was refused.
        if let Some(denial) = around.chain.iter().find_map(|lease| lease.denial(self.hash)) {
            let why = denial.reason.as_deref().unwrap_or("a person turned this request down");
            vetoes.push((Code::ApprovalDenied, why.into()));
        }
        if !around.funds.is_empty() {
            let stated = around.chain.iter().filter_map(|lease| lease.budget());
            let budgets = stated.chain(around.funds.iter().flat_map(|funds| &funds.budget));
            let currencies = std::collections::BTreeSet::from_iter(budgets.map(|it| &it.currency));
            if currencies.len() > 1 && self.request.field("currency").is_none() {
                let why = "its budgets are in several currencies";
                vetoes.push((Code::BudgetCurrencyMismatch, why.into()));
            }
            if !currencies.is_empty() && self.request.has_currency_elsewhere() {
                vetoes.push((Code::BudgetCurrencyMismatch, "write the field as `currency`".into()));
            }
            for (share, funds) in account::shares(around.chain).iter().zip(around.funds) {
                vetoes.extend(funds.objection(share.budget, &self.request));
            }
        }
        vetoes
    }
}

impl Terms {
    /// Refuses the terms of a child that has anything which one of its ancestors has not.
    pub fn check_narrows(&self, ancestors: &[&Lease]) -> Result<(), Refusal> {
        for above in ancestors.iter().filter_map(|lease| lease.terms()) {
            // Under another mapping, a tool that is denied would pass for one that is allowed.
            let remaps =
                self.tools.iter().any(|(name, tool)| above.tool(name).as_ref() != Some(tool))
                    || self.mcp_service().is_some_and(|own| above.mcp_service() != Some(own));
            let what = match self.mission.widens(&above.mission) {
                Some(what) => what,
                None if remaps => "a tool",
                None => continue,
            };
            let why = format!(
                "a child mission can only narrow, and this has {what} that its parent has not"
            );
            return Err(Refusal::Invalid(why));
        }
        Ok(())
    }
}

impl Lease {
    /// A token acts only under a lease that it created, or whose agent it is, unless it may act
    /// under any.
    pub fn require_holder(&self, actor: &str, any_lease: bool) -> Result<(), Refusal> {
        if self.terms().is_none() {
            Err(Refusal::Unknown("there is no such lease".into()))
        } else if any_lease || self.creator == actor || self.is_agent(actor) {
            Ok(())
        } else {
            let why = format!("token `{actor}` is neither the lease's agent nor its creator");
            Err(Refusal::Forbidden(why))
        }
    }
}

/// Why a request of more than [`LARGEST`] bytes is denied.
pub fn too_large() -> String {
    format!("a request may have {} MiB", LARGEST >> 20)
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(limits::NAME)].into()
}
