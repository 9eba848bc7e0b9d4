//! Reading a page of the findings that pass a filter.

use std::{cmp::Reverse, sync::Arc};

use assize_kernel::Time;
use assize_recovery as recovery;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::state_at;
use crate::{
    Assize, Finding, FindingFilter, FindingState, Permission, Result, Severity,
    ops::{Operation, caller::Caller, paging},
    report::{
        paged::Version,
        redact::Redact,
        view::{self, Rank, StoredFindings},
    },
    text::Redactor,
};

/// The lines that a page shows on each side of a finding's own.
const CONTEXT: usize = 2;
const MOST_CONTEXT: usize = 20;
/// Up to this many findings, each page is worked out anew.
const FEW: usize = 200;

/// Gives a page of an assessment's findings, blocking ones first.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListFindings {
    /// The assessment's id.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) id: String,
    /// Only those that block.
    pub(crate) blocking: Option<bool>,
    /// Only those of this severity or a higher one.
    pub(crate) severity: Option<Severity>,
    pub(crate) state: Option<FindingState>,
    pub(crate) rule: Option<String>,
    /// Only those of this policy or role.
    pub(crate) policy: Option<String>,
    /// Only those with this id or at this `path:line`, or whose rule, path or message holds this
    /// text in any case.
    pub(crate) text: Option<String>,
    /// Only those that block, and that this assessment's review has not decided.
    pub(crate) undecided: Option<bool>,
    /// Only those that no earlier whole run of the repository had.
    pub(crate) new: Option<bool>,
    /// Show them as they were at this revision.
    pub(crate) at: Option<u64>,
    /// Give them in the order of their ids.
    pub(crate) by_id: Option<bool>,
    /// The lines of source on each side of a finding's own, up to 20. The default is 2.
    pub(crate) context: Option<usize>,
    /// The `cursor` of the page before.
    pub(crate) cursor: Option<String>,
    /// How many to give. The default is 50.
    pub(crate) limit: Option<usize>,
}

/// A page of findings. Those that block come first, and the most severe of them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct FindingPage {
    pub(crate) findings: Vec<Finding>,
    /// How many pass the filter.
    pub(crate) total: usize,
    /// The revision that the page shows. If it differs between pages, so may their order.
    pub(crate) revision: u64,
    /// Gives the next page, if there is one.
    pub(crate) cursor: Option<String>,
}

impl Redact for FindingPage {
    fn redact(&mut self, redactor: &Redactor) {
        self.findings.redact(redactor);
    }
}

impl ListFindings {
    pub(crate) fn filter(&self) -> FindingFilter {
        FindingFilter {
            blocking: self.blocking.unwrap_or_default(),
            severity: self.severity,
            state: self.state,
            rule: self.rule.clone(),
            policy: self.policy.clone(),
            text: self.text.clone().filter(|text| !text.trim().is_empty()),
            undecided: self.undecided.unwrap_or_default(),
            new: self.new.unwrap_or_default(),
        }
    }
}

impl Operation for ListFindings {
    const NEEDS: Permission = Permission::Read;
    type Answer = FindingPage;

    async fn run(self, caller: &Caller) -> Result<FindingPage> {
        let filter = self.filter();
        let at = self.at;
        let by_id = self.by_id.unwrap_or_default();
        let context = self.context.unwrap_or(CONTEXT).min(MOST_CONTEXT);
        let skip = paging::cursor(self.cursor.as_deref())?;
        let end = skip.saturating_add(paging::limit(self.limit, 50)?);
        // Only the text that the caller is shown is searched, or searches could spell out the rest.
        let redactor = if filter.text.is_some() { caller.redactor().await? } else { None };
        let own = caller.clone();

        let read = move |assize: &Assize, id: String| {
            assize.store().read(|reader| {
                let now = recovery::now();
                let asked = format!("findings {filter:?} at {at:?} by id {by_id}");
                let key = own.page_key(Version::read(reader, &id)?, asked, redactor.clone());
                let paged = own.host.as_ref().map(|host| host.paged());
                let kept = paged.and_then(|paged| paged.get::<Chosen>(&key));
                let chosen = match kept.filter(|chosen| at.is_some() || chosen.holds_at(now)) {
                    Some(chosen) => chosen,
                    None => {
                        let (assessment, now) = match at {
                            Some(at) => {
                                state_at(reader, &id, at).map(|(past, then)| (past.into(), then))?
                            }
                            None => (assize.ledger.load(reader, &id)?, now),
                        };
                        let mut chosen =
                            Chosen::new(reader, assessment, &filter, redactor.as_ref(), now)?;
                        if !by_id {
                            chosen.put_worst_first();
                        }
                        let chosen = Arc::new(chosen);
                        if let Some(paged) = paged.filter(|_| chosen.is_worth_keeping()) {
                            paged.keep(key, chosen.clone(), chosen.weight());
                        }
                        chosen
                    }
                };
                let Chosen { assessment, stored, order, made_at } = &*chosen;
                let total = order.len();
                let page = &order[skip.min(total)..end.min(total)];
                let mut findings: Vec<_> =
                    stored.list(&assessment.state, *made_at).at(page).collect();
                if own.discloses && !findings.is_empty() {
                    view::add_source(reader, assessment, &mut findings, context)?;
                }
                let cursor = (end < total).then(|| end.to_string());
                Ok(FindingPage { findings, total, revision: assessment.head.revision, cursor })
            })
        };
        caller.assize.with_id(&self.id, read).await
    }
}

/// The findings that pass a filter, in the order of their pages.
struct Chosen {
    assessment: Arc<recovery::Assessment>,
    stored: StoredFindings,
    order: Vec<Rank>,
    made_at: Time,
}

impl Chosen {
    fn new(
        reader: &Reader,
        assessment: Arc<recovery::Assessment>,
        filter: &FindingFilter,
        redactor: Option<&Redactor>,
        now: Time,
    ) -> Result<Self> {
        let stored = StoredFindings::read(reader, &assessment)?;
        let list = stored.list(&assessment.state, now);
        let facts = FindingFilter { text: None, ..filter.clone() };
        let search = FindingFilter { text: filter.text.clone(), ..FindingFilter::default() };
        let passes = |mut finding: Finding| {
            facts.matches_in(&assessment.id, &finding) && {
                redactor.inspect(|redactor| finding.redact(redactor));
                search.matches(&finding)
            }
        };
        let mut order: Vec<_> = list.ranks().collect();
        if !filter.is_empty() {
            order.retain(|rank| list.at(&[*rank]).any(passes));
        }
        Ok(Self { assessment, stored, order, made_at: now })
    }

    fn put_worst_first(&mut self) {
        self.order.sort_by_key(|it| {
            (!it.blocking, it.rejected, it.waiver.is_some(), Reverse(it.severity))
        });
    }

    /// Until the seal, a finding may begin to block by the clock alone.
    fn holds_at(&self, now: Time) -> bool {
        let state = &self.assessment.state;
        let unchanged = self.made_at <= now
            && state.clock(self.made_at) == self.made_at
            && state.deadlines.next_after(self.made_at).is_none_or(|deadline| now < deadline);
        state.seal().is_some() || unchanged
    }

    fn is_worth_keeping(&self) -> bool {
        self.assessment.state.findings().nth(FEW).is_some()
    }

    fn weight(&self) -> usize {
        // A state takes about twice the bytes of its entries.
        2 * self.assessment.weight + self.stored.weight() + size_of_val(&self.order[..])
    }
}
