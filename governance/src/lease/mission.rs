//! A mission: the ceiling of all that a lease can allow.

use std::{cell::LazyCell, collections::BTreeMap};

use assize_kernel::Time;
use jiff::Timestamp;
use rust_decimal::Decimal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Code, Request, Rules,
    pattern::{Choices, Glob, Pattern},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mission {
    pub mission_id: String,
    pub principal: Party,
    pub agent: Party,
    pub objective: String,
    pub(super) resources: Vec<Resource>,
    #[serde(default)]
    pub constraints: Limits,
    #[serde(default)]
    approvals: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Party {
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Resource {
    pub(super) service: Pattern,
    #[serde(default)]
    pub(super) allow: Vec<Pattern>,
    #[serde(default)]
    pub(super) deny: Vec<Glob>,
    #[serde(default)]
    pub(super) constraints: BTreeMap<String, Choices>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// How many leases may follow this one in a line. Left out, as many as its parent allows, or none.
    pub max_delegation_depth: Option<usize>,
    pub budget: Option<Budget>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub currency: String,
    pub amount: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(rename = "match")]
    when: Condition,
    /// Left out, it is true.
    required: Option<bool>,
    reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Condition {
    service: Option<Pattern>,
    action: Option<Pattern>,
    amount_gt: Option<Amount>,
    context: BTreeMap<String, Choices>,
}

/// An exact decimal from 0 to under 10^18, with at most 9 places, so that no sum is rounded.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "Value", into = "String")]
#[schemars(!try_from, !into, with = "Value")]
pub struct Amount(Decimal);

impl TryFrom<Value> for Amount {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = match value {
            Value::String(text) => text,
            Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or(-1.0).to_string(),
            other => other.to_string(),
        };
        let plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let exact = Decimal::from_str_exact(&text).ok().filter(|_| plain).map(|it| it.normalize());
        let expected = "expected an amount from 0 to under 10^18, with at most 9 decimal places";
        exact.and_then(Self::new).ok_or(expected)
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.0.to_string()
    }
}

impl Amount {
    fn new(exact: Decimal) -> Option<Self> {
        (exact.scale() <= 9 && exact < Decimal::from(10_u64.pow(18))).then_some(Self(exact))
    }

    /// `None` if the sum is too large to be an amount.
    pub fn plus(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).and_then(|sum| Self::new(sum.normalize()))
    }

    /// The sum, or else the largest amount.
    pub(super) fn saturating_plus(self, other: Self) -> Self {
        self.plus(other).unwrap_or(Self(Decimal::from(10_u64.pow(18)) - Decimal::new(1, 9)))
    }

    /// The difference, or else 0.
    pub(super) fn saturating_minus(self, other: Self) -> Self {
        Self((self.0 - other.0.min(self.0)).normalize())
    }
}

impl Budget {
    /// Why it has no room for a request's amount, after `spent`.
    pub(super) fn refuses(&self, request: &Request, amount: Amount, spent: Amount) -> Option<Code> {
        // With no currency, it is in the budget's.
        if request.field("currency").is_some_and(|it| *it != *self.currency) {
            Some(Code::BudgetCurrencyMismatch)
        } else if amount > self.amount {
            Some(Code::BudgetExceeded)
        } else {
            let is_over = spent.plus(amount).is_none_or(|total| total > self.amount);
            is_over.then_some(Code::CumulativeBudgetExceeded)
        }
    }
}

pub(super) fn has_passed(end: Option<Timestamp>, now: Time) -> bool {
    end.is_some_and(|end| end.as_millisecond() <= now.0)
}

impl Mission {
    /// The first of the checks of service, action and constraints that the request fails.
    pub(super) fn forbids(&self, request: &Request) -> Option<Code> {
        let any = |patterns: &[Pattern]| patterns.iter().any(|it| it.matches(&request.action));
        let named = || self.resources.iter().filter(|it| it.service.matches(&request.service));
        let unmet = |resource: &Resource| {
            let unmet = resource.constraints.iter().filter_map(|(field, choices)| {
                match request.field(field) {
                    None => Some(Code::ResourceContextMissing),
                    Some(value) => {
                        (!choices.admit(value)).then_some(Code::ResourceConstraintMismatch)
                    }
                }
            });
            unmet.min()
        };
        if named().next().is_none() {
            Some(Code::ServiceNotAuthorized)
        } else if (self.resources.iter().filter(|it| it.service.may_match(&request.service)))
            .flat_map(|resource| &resource.deny)
            .any(|it| it.may_match(&request.action))
        {
            Some(Code::ExplicitDeny)
        } else {
            // One resource whose constraints hold is enough, and `None` is the least.
            named()
                .filter(|it| any(&it.allow))
                .map(unmet)
                .min()
                .unwrap_or(Some(Code::ActionNotAuthorized))
        }
    }

    /// The reason of the first rule that wants the request approved. A rule applies unless the
    /// request shows that it does not.
    pub(super) fn wants_approval(
        &self,
        request: &Request,
        amount: Option<Amount>,
        rules: Rules,
    ) -> Option<&str> {
        let ambiguous = LazyCell::new(|| request.ambiguous_fields());
        let may_exceed = |most: Amount| match rules {
            Rules::V1 => amount.is_some_and(|it| it > most),
            Rules::V2 => amount.is_none_or(|it| it > most) || ambiguous.contains("amount"),
        };
        let may_hold = |(field, choices): (&String, &Choices)| match rules {
            Rules::V1 => request.field(field).is_some_and(|it| choices.may_hold(it)),
            Rules::V2 => {
                request.field(field).is_none_or(|it| !choices.rule_out(it))
                    || ambiguous.contains(&field.to_ascii_lowercase())
            }
        };
        let holds = |Condition { service, action, amount_gt, context }: &Condition| {
            service.as_ref().is_none_or(|it| it.may_match(&request.service))
                && action.as_ref().is_none_or(|it| it.may_match(&request.action))
                && amount_gt.is_none_or(may_exceed)
                && context.iter().all(may_hold)
        };
        let rule =
            self.approvals.iter().find(|rule| rule.required != Some(false) && holds(&rule.when))?;
        Some(rule.reason.as_deref().unwrap_or_default())
    }

    /// What it claims beyond `parent`. A decision holds it to its parent anyway, so this only
    /// tells its author early.
    pub fn widens(&self, parent: &Self) -> Option<&'static str> {
        let granted = |service: &Pattern, action: &Pattern| {
            parent
                .resources
                .iter()
                .any(|it| it.service.covers(service) && it.allow.iter().any(|it| it.covers(action)))
        };
        let own = &self.constraints;
        let theirs = &parent.constraints;
        let budgets = own.budget.as_ref().zip(theirs.budget.as_ref());
        if !self
            .resources
            .iter()
            .all(|it| it.allow.iter().all(|action| granted(&it.service, action)))
        {
            Some("an action")
        } else if theirs.expires_at.is_some() && own.expires_at > theirs.expires_at {
            Some("a later expiry")
        } else if budgets.is_some_and(|(own, theirs)| {
            own.currency != theirs.currency || own.amount > theirs.amount
        }) {
            Some("a budget")
        } else {
            (self.principal != parent.principal).then_some("another principal")
        }
    }
}
