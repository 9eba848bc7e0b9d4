//! Whether a finding is one that an earlier assessment had. Baselines, `diff` and exceptions all
//! ask here.
//!
//! Two findings are one if the same scanner says the same under the same rule, and the change
//! between the two subjects leads from the one's place to the other's. Each earlier finding is
//! continued at most once, so a copy is new.

mod files;
pub(crate) mod outline;
mod pairing;
mod renames;
mod scanners;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io,
};

use assize_kernel::{Digest, FileRow, Finding, FindingState, Manifest, RuleSetting, State};

pub use self::outline::Outline;
use self::{
    files::{Files, Flagged},
    pairing::{Item, Pairing, is_no_worse},
    scanners::{Groups, Source},
};
use crate::policy::file_name;

/// Gives the outline of a frozen file, or `None` if neither it nor the file's bytes are stored.
pub type Outlines<'a> = &'a dyn Fn(&FileRow) -> io::Result<Option<Outline>>;

/// One of the two assessments.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub state: &'a State,
    pub manifest: &'a Manifest,
    pub outlines: Outlines<'a>,
}

impl Side<'_> {
    fn outline_of(&self, row: Option<&FileRow>) -> io::Result<Option<Outline>> {
        row.filter(|row| row.kind.is_regular()).map_or(Ok(None), self.outlines)
    }
}

/// What became of an earlier assessment's findings. Disproved ones count as absent.
pub struct Matching<'a> {
    /// Each earlier finding with the one that continues it, and is no worse.
    pub known: Vec<(Finding<'a>, Finding<'a>)>,
    /// The earlier findings that nothing continues.
    pub gone: Vec<Gone<'a>>,
    /// For each policy, the earlier scanners whose reports it did not get again.
    pub missing_scanners: BTreeMap<String, Vec<String>>,
}

pub struct Gone<'a> {
    pub finding: Finding<'a>,
    /// Its scanner or its rule did not run again, or it may be one of those that are still there.
    pub may_remain: bool,
}

/// It fails only when one of the sides' `outlines` does.
pub fn match_findings<'a>(old: &Side<'a>, new: &Side<'a>) -> io::Result<Matching<'a>> {
    let groups = Groups::new(old.state, new.state);
    let mut kinds = Kinds::default();
    let (mut olds, unscanned) = kinds.items(old.state, &groups.old);
    let (mut news, _) = kinds.items(new.state, &groups.new);

    let files = Files::new((old, flagged(&olds, old)), (new, flagged(&news, new)))?;
    for item in &mut olds {
        item.file = files.by_old_path[path_of(&item.finding, old)];
    }
    for item in &mut news {
        item.file = files.by_new_path[path_of(&item.finding, new)];
    }
    let mut pairing = Pairing { old: olds, new: news, pairs: Vec::new() };
    pairing.run(&files);

    let unpaired: HashSet<_> = pairing.new.iter().map(|item| (item.kind, item.file)).collect();
    let twins = new.state.findings().flat_map(|finding| finding.twins);
    let twins: HashSet<_> = twins.map(|twin| twin.fingerprint).collect();
    let is_off = |rule: &str| new.state.plan.gate.rules.get(rule) == Some(&RuleSetting::Off);
    let mut lists_above = HashMap::new();
    for (&(role, _), &group) in &groups.new {
        let read = new.state.progress[role].contribution.as_ref();
        lists_above.extend(read.and_then(|read| Some((group, read.lists_above?))));
    }
    let gone = pairing.old.iter().map(|item| {
        let file = &files.all[item.file];
        let is_unproved =
            item.text(file, &file.old).is_none() && unpaired.contains(&(item.kind, item.file));
        let is_hidden = twins.contains(&item.finding.candidate.fingerprint)
            || item.finding.rule().is_some_and(is_off)
            || lists_above.get(&item.group).is_some_and(|&it| item.finding.severity() <= Some(it));
        let may_remain = is_unproved || is_hidden || !groups.is_repeated[item.group];
        Gone { finding: item.finding, may_remain }
    });
    let unscanned = unscanned.into_iter().map(|finding| Gone { finding, may_remain: true });
    let known = pairing.pairs.iter().filter(|(old, new)| is_no_worse(old, new));
    Ok(Matching {
        known: known.map(|(old, new)| (old.finding, new.finding)).collect(),
        gone: gone.chain(unscanned).collect(),
        missing_scanners: groups.missing,
    })
}

/// A number for each combination of a scanner, a rule and what a finding says.
#[derive(Default)]
struct Kinds<'a>(HashMap<(usize, Option<&'a str>, Digest), usize>);

impl<'a> Kinds<'a> {
    /// The findings whose scanners are in both assessments, and the others.
    fn items(
        &mut self,
        state: &'a State,
        groups: &HashMap<Source, usize>,
    ) -> (Vec<Item<'a>>, Vec<Finding<'a>>) {
        let mut items = Vec::new();
        let mut others = Vec::new();
        for finding in state.findings().filter(|it| it.state() != FindingState::Rejected) {
            let identity = finding.candidate.identity.as_ref();
            let tool = identity.map_or(0, |identity| identity.tool);
            let Some(&group) = groups.get(&(finding.id.role, tool)) else {
                others.push(finding);
                continue;
            };
            let what = identity.map_or(finding.candidate.fingerprint, |identity| identity.what);
            let next = self.0.len();
            let kind = *self.0.entry((group, finding.rule(), what)).or_insert(next);
            items.push(Item { finding, group, kind, file: 0 });
        }
        (items, others)
    }
}

fn flagged<'a>(items: &[Item<'a>], side: &Side) -> Flagged<'a> {
    let mut flagged = Flagged::new();
    for item in items {
        flagged.entry(path_of(&item.finding, side)).or_default().push(item.kind);
    }
    flagged
}

/// Of a path on another machine, only the file's name is the same in the next run.
fn path_of<'a>(finding: &Finding<'a>, side: &Side) -> &'a str {
    let path = finding.path().unwrap_or_default();
    if finding.is_guessed() && side.manifest.get(path).is_none() { file_name(path) } else { path }
}
