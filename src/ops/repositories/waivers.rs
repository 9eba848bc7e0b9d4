//! Listing the exceptions and acceptances of registered repositories.

use assize_governance::repository::Repository;
use assize_recovery::names;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Expiry, ListedWaiver, Permission, Result, Waiver,
    ops::{Operation, caller::Caller, paging},
    report::{redact::Redact, view::unknown_repository},
    text::{Redactor, time::timestamp},
};

/// Which exceptions and acceptances to list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WaiverQuery {
    /// Only those of this registered repository.
    pub repository: Option<String>,
    /// Only those that end by then.
    pub within: Option<Expiry>,
    /// Also the acceptances that have expired or were withdrawn.
    pub ended: bool,
}

impl Operation for WaiverQuery {
    const NEEDS: Permission = Permission::Read;
    type Answer = Vec<ListedWaiver>;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Vec<ListedWaiver>> {
        assize.blocking(move |assize| assize.store().read(|reader| self.read(assize, reader))).await
    }
}

impl WaiverQuery {
    fn read(&self, assize: &Assize, reader: &Reader) -> Result<Vec<ListedWaiver>> {
        let now = reader.now();
        let names = match &self.repository {
            Some(name) => vec![name.clone()],
            None => names::<Repository>(reader)?,
        };
        let mut waivers = Vec::new();
        for name in &names {
            let repository = &assize.ledger.folded::<Repository>(reader, name)?.state;
            repository.place.as_ref().ok_or_else(|| unknown_repository(name))?;
            let risks = repository.risks.iter();
            waivers.extend(risks.filter_map(|risk| ListedWaiver::of_risk(name, risk, now)));
            if let Some(last) = repository.standing.last.as_ref().filter(|it| it.exceptions > 0) {
                let run = assize.ledger.load(reader, &last.assessment)?;
                let exceptions = run.state.plan.gate.exceptions.iter();
                waivers.extend(
                    exceptions.map(|it| ListedWaiver::of_exception(name, &run.id, it, now)),
                );
            }
        }
        let latest = self.within.map(|end| timestamp(end.time()));
        // An expired exception is still in the configuration, and someone must deal with it.
        waivers.retain(|it| self.ended || !it.ended || it.kind == Waiver::Exception);
        waivers.retain(|it| latest.is_none_or(|latest| it.expires <= latest));
        waivers.sort_by_key(|it| it.expires);
        Ok(waivers)
    }
}

impl Assize {
    /// The acceptances of registered repositories and the exceptions of their last whole runs, the
    /// first to expire first.
    pub async fn waivers(&self, query: WaiverQuery) -> Result<Vec<ListedWaiver>> {
        self.call(query).await
    }
}

/// Lists the exceptions and the risk acceptances of registered repositories, the first to expire first.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListWaivers {
    /// Only those of this repository.
    pub(crate) repository: Option<String>,
    /// Only those that end within a time such as `7d`, or by a date (UTC) or an instant.
    pub(crate) within: Option<String>,
    /// Also the acceptances that have expired or were withdrawn.
    pub(crate) ended: Option<bool>,
    /// The `cursor` of the page before.
    pub(crate) cursor: Option<String>,
    /// How many to give. The default is 100.
    pub(crate) limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Waivers {
    pub(crate) waivers: Vec<ListedWaiver>,
    /// Gives the next page, if there is one.
    pub(crate) cursor: Option<String>,
}

impl Redact for Waivers {
    fn redact(&mut self, redactor: &Redactor) {
        self.waivers.redact(redactor);
    }
}

impl Operation for ListWaivers {
    const NEEDS: Permission = Permission::Read;
    type Answer = Waivers;

    async fn run(self, caller: &Caller) -> Result<Waivers> {
        let skip = paging::cursor(self.cursor.as_deref())?;
        let end = skip.saturating_add(paging::limit(self.limit, 100)?);
        let within = self.within.map(|text| text.parse()).transpose()?;
        let ended = self.ended.unwrap_or_default();
        let all = WaiverQuery { repository: self.repository, within, ended }.run(caller).await?;
        let cursor = (end < all.len()).then(|| end.to_string());
        Ok(Waivers { waivers: all.into_iter().take(end).skip(skip).collect(), cursor })
    }
}
