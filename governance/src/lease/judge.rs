//! The decision on one request.

use assize_kernel::{Digest, Time, named};

use super::{Amount, Lease, Request, Terms, mission::has_passed};

named! {
    /// Whether an effect may happen.
    pub enum Ruling {
        /// It may, once.
        Allow = "allow",
        /// It may not.
        Deny = "deny",
        /// It may not, until someone approves this very request.
        RequireApproval = "require_approval",
    }
}

named! {
    /// Why a request was decided as it was. Of all that apply, the first of these is given.
    #[non_exhaustive]
    #[allow(missing_docs, reason = "the manual has them as a table")]
    pub enum Code {
        StoreUnavailable = "store_unavailable",
        TaskLeaseUnknown = "task_lease_unknown",
        UnmappedTool = "unmapped_tool",
        InvalidRequest = "invalid_request",
        TaskLeaseCompleted = "task_lease_completed",
        TaskLeaseExpired = "task_lease_expired",
        MissionRevoked = "mission_revoked",
        MissionExpired = "mission_expired",
        DelegationDepthExceeded = "delegation_depth_exceeded",
        InvalidAmount = "invalid_amount",
        BudgetCurrencyMismatch = "budget_currency_mismatch",
        BudgetExceeded = "budget_exceeded",
        CumulativeBudgetExceeded = "cumulative_budget_exceeded",
        ServiceNotAuthorized = "service_not_authorized",
        ExplicitDeny = "explicit_deny",
        ActionNotAuthorized = "action_not_authorized",
        ResourceContextMissing = "resource_context_missing",
        ResourceConstraintMismatch = "resource_constraint_mismatch",
        AuthorityFactUnresolved = "authority_fact_unresolved",
        AuthorityContextMissing = "authority_context_missing",
        UnmappedAction = "unmapped_action",
        ApprovalDenied = "approval_denied",
        AuthorityDeltaRequired = "authority_delta_required",
        ApprovalRequired = "approval_required",
        Allowed = "allowed",
    }
}

named! {
    /// The version of the rules that a request is judged by. Replay goes by the one in its entry.
    #[derive(Default)]
    pub enum Rules {
        /// An approval rule passes over a request that it cannot compare. An entry that names no
        /// version was judged so.
        #[default]
        V1 = "v1",
        /// An approval rule applies to such a request.
        V2 = "v2",
    }
}

impl Rules {
    /// For every new request, however old its lease.
    pub const NEWEST: Self = Self::V2;
}

impl Code {
    /// The decision that it stands for.
    pub fn ruling(self) -> Ruling {
        match self {
            Self::Allowed => Ruling::Allow,
            Self::AuthorityDeltaRequired | Self::ApprovalRequired => Ruling::RequireApproval,
            _ => Ruling::Deny,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub code: Code,
    /// For an approver, why it is wanted.
    pub reason: Option<String>,
    /// Whether an allow rests on approvals, which it uses up.
    pub redeems: bool,
    pub amount: Amount,
}

impl From<Code> for Judgement {
    fn from(code: Code) -> Self {
        Self { code, reason: None, redeems: false, amount: Amount::default() }
    }
}

/// `chain` is a lease and then its ancestors. Every one of them must allow the request, so a
/// child can only narrow. Approvals are the first one's.
pub fn judge(
    chain: &[&Lease],
    request: &Request,
    hash: Digest,
    now: Time,
    rules: Rules,
) -> Judgement {
    let Some(terms) = chain
        .iter()
        .map(|lease| lease.terms())
        .collect::<Option<Vec<_>>>()
        .filter(|it| !it.is_empty())
    else {
        return Code::TaskLeaseUnknown.into();
    };
    if !request.is_well_formed() {
        return Code::InvalidRequest.into();
    }
    let amount = request.amount();
    let mut objections = Vec::new();
    for (depth, (lease, terms)) in chain.iter().zip(&terms).enumerate() {
        let deepest = terms.mission.constraints.max_delegation_depth;
        let too_deep = match deepest {
            Some(most) => depth > most,
            None => terms.parent.is_none() && depth > 0,
        };
        let spending =
            amount.map_or(Some(Code::InvalidAmount), |it| overspends(lease, terms, request, it?));
        let denials = [
            lease.end(now),
            too_deep.then_some(Code::DelegationDepthExceeded),
            spending,
            terms.mission.forbids(request),
        ];
        objections.extend(denials.into_iter().flatten().map(|code| (code, None)));
        objections.extend(unbound(lease, terms, request));
        let rule = terms.mission.wants_approval(request, amount.unwrap_or_default(), rules);
        objections.extend(rule.map(|reason| (Code::ApprovalRequired, Some(reason.to_owned()))));
    }
    let redeems = !objections.is_empty();
    objections.retain(|(code, _)| !chain[0].is_approved(hash, *code, now));
    match objections.iter().map(|(code, _)| *code).min() {
        Some(first) => {
            // One approval answers them all, so the approver is told them all, the root's first.
            let same = objections.into_iter().rev().filter(|(code, _)| *code == first);
            let reasons: Vec<_> =
                same.filter_map(|(_, why)| why.filter(|it| !it.is_empty())).collect();
            Judgement { reason: (!reasons.is_empty()).then(|| reasons.join("; ")), ..first.into() }
        }
        None => Judgement {
            redeems,
            amount: amount.ok().flatten().unwrap_or_default(),
            ..Code::Allowed.into()
        },
    }
}

fn overspends(lease: &Lease, terms: &Terms, request: &Request, amount: Amount) -> Option<Code> {
    match &terms.mission.constraints.budget {
        Some(budget) => budget.refuses(request, amount, lease.spent),
        None => lease.spent.plus(amount).is_none().then_some(Code::InvalidAmount),
    }
}

fn unbound(
    lease: &Lease,
    terms: &Terms,
    request: &Request,
) -> impl Iterator<Item = (Code, Option<String>)> {
    terms.bindings_of(request).filter_map(|binding| {
        let field = &binding.context_field;
        let id = &binding.fact_id;
        match (lease.fact(id), request.field(field)) {
            (None, _) => Some((Code::AuthorityFactUnresolved, None)),
            (_, None) => Some((Code::AuthorityContextMissing, None)),
            (Some(fact), Some(value)) if fact.value == *value => None,
            _ => Some((
                Code::AuthorityDeltaRequired,
                Some(format!("`{field}` is not the fact `{id}`")),
            )),
        }
    })
}

impl Lease {
    /// Why it allows nothing any more.
    pub fn end(&self, now: Time) -> Option<Code> {
        let Some(terms) = self.terms() else { return Some(Code::TaskLeaseUnknown) };
        let ends = [
            (self.completed, Code::TaskLeaseCompleted),
            (has_passed(terms.expires_at, now), Code::TaskLeaseExpired),
            (self.revoked, Code::MissionRevoked),
            (has_passed(terms.mission.constraints.expires_at, now), Code::MissionExpired),
        ];
        ends.into_iter().find_map(|(holds, code)| holds.then_some(code))
    }

    /// When it ended or will expire, whatever becomes of its ancestors and its mission's account.
    pub fn ends_at(&self) -> Option<Time> {
        self.expiries().chain(self.closed_at).min()
    }
}
