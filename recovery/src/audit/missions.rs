//! Checking leases against their missions' accounts.

use assize_governance::lease::{
    Lease,
    account::{Account, Census, Tally},
};
use assize_store::Store;

use super::{Fault, StoreHistory};
use crate::{
    Error,
    ledger::{Cache, counted, each_lease, stream_of},
};

/// What no lease or mission shows by itself: spending that a mission was not charged, and a lease
/// that was pruned while it was in force.
pub(crate) fn faults(store: &Store, history: &StoreHistory) -> Result<Vec<Fault>, Error> {
    let mut faults = Vec::new();
    let mut tally = Tally::default();
    each_lease(store, |_, id, chain, ends_at| {
        tally.add(&chain.leases());
        if let Some(pruned) = history.pruned_leases.get(id)
            && ends_at.is_none_or(|end| pruned.at < end)
        {
            let why = "it was pruned, though it had not ended";
            faults.push(Fault::at(&stream_of::<Lease>(id), 1, why));
        }
        Ok(())
    })?;
    // The accounts are read after the leases, so beside a writer they may have more, and never less.
    let cache = Cache::new();
    let census = store.read(|reader| cache.peek::<Census>(reader, ""))?;
    for (name, of_leases) in &tally.missions {
        let account = store.read(|reader| cache.peek::<Account>(reader, name))?;
        let charged = match (&account.state.funds, &census.state.0) {
            (Some(funds), _) => funds.spent,
            (None, Some(_)) => counted(&census.state, name).spent,
            (None, None) => continue,
        };
        if charged < of_leases.spent {
            let why = "the mission's leases have reserved more than it was charged";
            faults.push(Fault::at(&stream_of::<Account>(name), account.head.revision + 1, why));
        }
    }
    Ok(faults)
}
