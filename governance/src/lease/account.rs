//! A mission's account: the budget, the spending and the revocation that its leases share.

use std::collections::BTreeMap;

use assize_kernel::{Event, Frame, Time};
use serde::{Deserialize, Serialize};

use super::{Amount, Budget, Code, Lease, Request, Terms};
use crate::{Fold, Refusal};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Funds {
    /// The first that one of its leases stated. No later lease can raise it or leave it out.
    pub budget: Option<Budget>,
    pub spent: Amount,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum AccountChange {
    /// With what the [`Census`] has of the mission.
    Opened(Funds),
    Budgeted(Budget),
    /// A lease reserved `amount`, which brings the mission to `spent`.
    Recorded {
        lease: String,
        amount: Amount,
        spent: Amount,
    },
    Revoked {},
}

#[derive(Clone, Debug, Default)]
pub struct Account {
    /// `None` until it is opened, which a mission that has no budget and no amounts never needs.
    pub funds: Option<Funds>,
    pub revoked_at: Option<Time>,
}

/// One mission's part in a line of delegation.
pub struct Share<'a> {
    /// The name of its account.
    pub account: String,
    /// The place in the line of its highest lease, whose spending includes that of the others.
    pub highest: usize,
    /// Of its leases that state a budget, the highest one's. A budget below that limits only its
    /// own branch.
    pub budget: Option<&'a Budget>,
}

/// The name of the account of each lease in a line. A role's lease, and those under it, have
/// their accounts within its assessment.
pub fn accounts(chain: &[&Lease]) -> Vec<String> {
    let origin = chain.last().and_then(|root| root.origin.as_ref());
    let assessment = origin.map_or("", |origin| &origin.assessment);
    let name = |Terms { mission, .. }: &Terms| {
        let mut frame = Frame::new("assize.mission.v1");
        frame.field(assessment).field(&mission.principal.id).field(&mission.mission_id);
        format!("{:.32}", frame.finish())
    };
    chain.iter().map(|lease| lease.terms().map(name).unwrap_or_default()).collect()
}

/// The missions of a lease and its ancestors, each once, the root's first.
pub fn shares<'a>(chain: &[&'a Lease]) -> Vec<Share<'a>> {
    let mut shares = Vec::<Share>::new();
    for (place, account) in accounts(chain).into_iter().enumerate().rev() {
        let budget = chain[place].budget();
        match shares.iter_mut().find(|share| share.account == account) {
            Some(share) => share.budget = share.budget.or(budget),
            None => shares.push(Share { account, highest: place, budget }),
        }
    }
    shares
}

impl Funds {
    /// Why the mission cannot pay for a request. Its total must stay within its own budget, and
    /// within the one that the lease states.
    pub fn objection(&self, stated: Option<&Budget>, request: &Request) -> Option<(Code, String)> {
        let objection = |budget: &Budget| {
            if request.hides_amount() {
                let why = "under a budget, the amount is in one field, named `amount`";
                return Some((Code::InvalidAmount, why.into()));
            }
            let code = budget.refuses(request, request.amount().ok()??, self.spent)?;
            let spent = String::from(self.spent);
            let most = String::from(budget.amount);
            Some((code, format!("the mission has reserved {spent} of {most} {}", budget.currency)))
        };
        self.budget.iter().chain(stated).filter_map(objection).min()
    }

    /// The entry that reserves an amount for a lease.
    pub fn charge(&self, lease: &str, amount: Amount) -> AccountChange {
        AccountChange::Recorded {
            lease: lease.into(),
            amount,
            spent: self.spent.saturating_plus(amount),
        }
    }
}

impl Fold for Account {
    const PREFIX: &'static str = "mission/";
    type Change = AccountChange;

    fn check(&self, event: &Event<AccountChange>, _: Option<&[u8]>) -> Result<(), Refusal> {
        let holds = match (&event.change, &self.funds) {
            (AccountChange::Revoked {}, _) if self.revoked_at.is_some() => {
                return Err(Refusal::Conflict("the mission is revoked already".into()));
            }
            (AccountChange::Revoked {}, _) | (AccountChange::Opened(_), None) => true,
            (AccountChange::Opened(_), Some(_)) | (_, None) => false,
            (AccountChange::Budgeted(_), Some(funds)) => funds.budget.is_none(),
            (AccountChange::Recorded { amount, spent, .. }, Some(funds)) => {
                self.revoked_at.is_none()
                    && *spent == funds.spent.saturating_plus(*amount)
                    && funds.budget.as_ref().is_none_or(|budget| *spent <= budget.amount)
            }
        };
        if !holds {
            return Err(Refusal::Invalid("the mission does not allow this".into()));
        }
        Ok(())
    }

    fn apply(&mut self, _: u64, event: Event<AccountChange>) {
        match event.change {
            AccountChange::Opened(funds) => self.funds = Some(funds),
            AccountChange::Budgeted(budget) => {
                self.funds.get_or_insert_default().budget = Some(budget)
            }
            AccountChange::Recorded { spent, .. } => {
                self.funds.get_or_insert_default().spent = spent
            }
            AccountChange::Revoked {} => self.revoked_at = Some(event.at),
        }
    }
}

/// The funds of each mission before the store's first account was opened, by the account's name.
/// Leases from before schema version 4 charged no account, so they are added up, once.
#[derive(Clone, Debug, Default)]
pub struct Census(pub Option<BTreeMap<String, Funds>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum CensusChange {
    Counted(BTreeMap<String, Funds>),
}

impl Fold for Census {
    const PREFIX: &'static str = "missions";
    type Change = CensusChange;

    fn check(&self, _: &Event<CensusChange>, _: Option<&[u8]>) -> Result<(), Refusal> {
        match self.0 {
            Some(_) => Err(Refusal::Conflict("the missions are counted already".into())),
            None => Ok(()),
        }
    }

    fn apply(&mut self, _: u64, event: Event<CensusChange>) {
        let CensusChange::Counted(missions) = event.change;
        self.0 = Some(missions);
    }
}

/// Adds leases up by their missions, in any order.
#[derive(Default)]
pub struct Tally {
    pub missions: BTreeMap<String, Funds>,
    /// When the lease that gave each mission its budget was created.
    budgeted_at: BTreeMap<String, Time>,
}

impl Tally {
    /// Adds the first lease of `chain`, unless an ancestor's spending includes it.
    pub fn add(&mut self, chain: &[&Lease]) {
        let Some(Share { account, budget, .. }) =
            shares(chain).into_iter().find(|share| share.highest == 0)
        else {
            return;
        };
        let lease = chain[0];
        let spent = lease.spent.saturating_minus(lease.inherited);
        if budget.is_none() && spent == Amount::default() {
            return;
        }
        let funds = self.missions.entry(account.clone()).or_default();
        funds.spent = funds.spent.saturating_plus(spent);
        let is_first = self.budgeted_at.get(&account).is_none_or(|&at| lease.created_at < at);
        if budget.is_some() && is_first {
            funds.budget = budget.cloned();
            self.budgeted_at.insert(account, lease.created_at);
        }
    }
}
