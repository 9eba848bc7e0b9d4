//! What leases share: their lines of delegation, and their missions' accounts.

use std::sync::Arc;

use assize_governance::{
    Refusal,
    lease::{
        self, LONGEST_CHAIN, Lease,
        account::{self, Account, AccountChange, Census, CensusChange, Funds, Share, Tally},
    },
};
use assize_kernel::{Event, Time};
use assize_store::{Reader, Store};

use super::{Cache, Folded, Ledger, Session, names};
use crate::Error;

/// Leases that are read in one snapshot.
const PAGE: usize = 256;

/// A lease, and then its ancestors.
pub struct Chain(pub Vec<(String, Arc<Folded<Lease>>)>);

impl Chain {
    pub fn load(
        id: &str,
        load: impl Fn(&str) -> Result<Arc<Folded<Lease>>, Error>,
    ) -> Result<Self, Error> {
        let mut chain = Self(Vec::new());
        let mut next = Some(id.to_owned());
        while let Some(id) = next {
            chain.check_room()?;
            let lease = load(&id)?;
            let unknown = || Refusal::Unknown(format!("there is no lease `{id}`"));
            next = lease.state.terms().ok_or_else(unknown)?.parent.clone();
            chain.0.push((id, lease));
        }
        Ok(chain)
    }

    /// Refuses a line of delegation that can have no more leases.
    pub fn check_room(&self) -> Result<(), Refusal> {
        let why = || format!("a line of delegation may have {LONGEST_CHAIN} leases");
        if self.0.len() < LONGEST_CHAIN { Ok(()) } else { Err(Refusal::Limit(why())) }
    }

    pub fn leases(&self) -> Vec<&Lease> {
        self.0.iter().map(|(_, lease)| &lease.state).collect()
    }

    /// The time by which to judge under it. See [`lease::clock`].
    pub fn clock(&self, now: Time) -> Time {
        lease::clock(&self.leases(), now)
    }

    /// Its missions, the root's first.
    pub fn shares(&self) -> Vec<Share<'_>> {
        account::shares(&self.leases())
    }

    /// The name of each lease's account.
    pub fn accounts(&self) -> Vec<String> {
        account::accounts(&self.leases())
    }
}

impl Cache {
    fn chain(&self, reader: &Reader, id: &str) -> Result<Chain, Error> {
        Chain::load(id, |id| self.peek(reader, id))
    }

    fn revoked_at(&self, reader: &Reader, chain: &Chain) -> Result<Option<Time>, Error> {
        let mut times = Vec::new();
        for share in chain.shares() {
            times.extend(self.peek::<Account>(reader, &share.account)?.state.revoked_at);
        }
        Ok(times.into_iter().min())
    }
}

impl Ledger {
    /// When the first of a line's missions was revoked as a whole.
    pub fn revoked_at(&self, reader: &Reader, chain: &Chain) -> Result<Option<Time>, Error> {
        self.cache().revoked_at(reader, chain)
    }
}

impl Session<'_> {
    /// A line of delegation, for its terms. It locks nothing.
    pub fn peek_chain(&self, id: &str) -> Result<Chain, Error> {
        self.cache.chain(self.writer, id)
    }

    /// The time for an entry of a lease.
    pub fn now_under(&self, id: &str) -> Result<Time, Error> {
        Ok(self.peek_chain(id)?.clock(self.now()))
    }

    /// Whether one of a line's missions was revoked as a whole. It locks nothing, so that requests
    /// with no amount do not wait for each other across a mission.
    pub fn is_revoked(&self, chain: &Chain) -> Result<bool, Error> {
        Ok(self.cache.revoked_at(self.writer, chain)?.is_some())
    }

    /// Locks a mission's account, and opens it if need be.
    pub fn funds(&self, account: &str, actor: &str) -> Result<Funds, Error> {
        if let Some(funds) = &self.folded::<Account>(account)?.state.funds {
            return Ok(funds.clone());
        }
        let funds = counted(&self.census(actor)?.state, account);
        let opened = Event::new(self.now(), actor, AccountChange::Opened(funds.clone()));
        self.extend::<Account>(account, opened, None).map(|_| funds)
    }

    /// No lease can spend while it is taken, since spending needs an account, and that needs this.
    fn census(&self, actor: &str) -> Result<Arc<Folded<Census>>, Error> {
        let mut census = self.cache.peek::<Census>(self.writer, "")?;
        if census.state.0.is_none() {
            // Another host may be taking it. This waits for that one.
            census = self.folded("")?;
        }
        if census.state.0.is_some() {
            return Ok(census);
        }
        let mut tally = Tally::default();
        for id in names::<Lease>(self.writer)? {
            tally.add(&self.peek_chain(&id)?.leases());
        }
        let counted = Event::new(self.now(), actor, CensusChange::Counted(tally.missions));
        self.extend("", counted, None)
    }

    /// Gives a new lease's budget to its mission, if that has none. A lease under another of the
    /// same mission gives none, since it must not limit its parent.
    pub fn offer_budget(&self, chain: &Chain, actor: &str) -> Result<(), Error> {
        let own = chain.shares().into_iter().find(|share| share.highest == 0);
        let Some(Share { account, budget: Some(budget), .. }) = own else { return Ok(()) };
        // A budget never changes, so one that is there needs no lock.
        let known = self.cache.peek::<Account>(self.writer, &account)?;
        let has_one = known.state.funds.as_ref().is_some_and(|funds| funds.budget.is_some());
        if !has_one && self.funds(&account, actor)?.budget.is_none() {
            let budgeted = Event::new(self.now(), actor, AccountChange::Budgeted(budget.clone()));
            self.extend::<Account>(&account, budgeted, None)?;
        }
        Ok(())
    }
}

pub(crate) fn counted(census: &Census, account: &str) -> Funds {
    census.0.as_ref().and_then(|missions| missions.get(account)).cloned().unwrap_or_default()
}

/// Visits each lease of a store, with the time at which it ends: by itself, through an ancestor,
/// or through a mission.
pub(crate) fn each_lease(
    store: &Store,
    mut visit: impl FnMut(&Reader, &str, &Chain, Option<Time>) -> Result<(), Error>,
) -> Result<(), Error> {
    let cache = Cache::new();
    for page in store.read(names::<Lease>)?.chunks(PAGE) {
        store.read(|reader| {
            page.iter().try_for_each(|id| {
                let chain = cache.chain(reader, id)?;
                let ends = chain.leases().into_iter().filter_map(Lease::ends_at);
                visit(reader, id, &chain, ends.chain(cache.revoked_at(reader, &chain)?).min())
            })
        })?;
    }
    Ok(())
}
