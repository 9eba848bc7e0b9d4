//! Pairing findings one to one, by the strongest evidence first.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

use assize_kernel::{Finding, Identity};

use super::{
    files::{File, Files, Version},
    outline::Line,
};

/// How many findings with one key are tried for a partner. It keeps pairing linear.
const MOST_TRIED: usize = 32;
/// The letters and digits that must move together with a line, for it to be a moved block.
const LEAST_BLOCK_WEIGHT: u32 = 8;

/// A finding that has yet to be paired.
pub(super) struct Item<'a> {
    pub(super) finding: Finding<'a>,
    /// Of its scanner.
    pub(super) group: usize,
    /// The same for findings of one group and rule that say the same, wherever they are.
    pub(super) kind: usize,
    /// An index into the files.
    pub(super) file: usize,
}

impl Item<'_> {
    fn identity(&self) -> Option<&Identity> {
        self.finding.candidate.identity.as_ref()
    }

    fn line(&self) -> Option<u32> {
        self.finding.candidate.line
    }

    fn parts(&self) -> &[assize_kernel::Digest] {
        self.identity().map_or(&[], |identity| &identity.parts)
    }

    /// Whether it has every write scope or advisory that `other` has.
    fn includes(&self, other: &Item) -> bool {
        other.parts().iter().all(|part| self.parts().binary_search(part).is_ok())
    }

    /// What must agree beyond its kind, as far as `file` can show it. `None` for a secret that
    /// could have been replaced unseen.
    pub(super) fn text(&self, file: &File, version: &Version) -> Option<u128> {
        let Some(identity) = self.identity() else { return Some(0) };
        if identity.secret && file.is_unchanged() {
            return Some(self.line().unwrap_or_default().into());
        }
        let outline = file.outlines().and(version.outline.as_ref());
        let exact = outline.and_then(|outline| outline.digest(self.line()?, identity.lines));
        if identity.secret { exact } else { exact.or(Some(0)) }
    }
}

/// Whether `new` is no more severe than `old`, and has no further write scope or advisory.
pub(super) fn is_no_worse(old: &Item, new: &Item) -> bool {
    // The first rules kept no list of those, but a fingerprint covers them.
    let is_same = old.identity().is_none()
        && old.finding.candidate.fingerprint == new.finding.candidate.fingerprint;
    new.finding.severity() <= old.finding.severity() && (is_same || old.includes(new))
}

/// Whether `new` is `old` with more to it.
fn has_grown(old: &Item, new: &Item) -> bool {
    new.includes(old)
}

pub(super) struct Pairing<'a> {
    pub(super) old: Vec<Item<'a>>,
    pub(super) new: Vec<Item<'a>>,
    pub(super) pairs: Vec<(Item<'a>, Item<'a>)>,
}

/// Whether the nearest line above a finding must agree, and whether the nearest line below it.
type Sides = [bool; 2];

impl Pairing<'_> {
    pub(super) fn run(&mut self, files: &Files) {
        let file = |item: &Item| &files.all[item.file];
        let old_place = |it: &Item| Some((it.kind, it.file, it.text(file(it), &file(it).old)?));
        let new_place = |it: &Item| Some((it.kind, it.file, it.text(file(it), &file(it).new)?));
        // Where the diff leads its line, and where it is.
        let old_line = |it: &Item| Some((old_place(it)?, file(it).successor(it.line()?)?));
        let new_line = |it: &Item| Some((new_place(it)?, it.line()?));

        self.pair_even_if_worse(|it| old_line(it).filter(|_| file(it).is_unchanged()), new_line);

        // A diff may take one of two identical lines for the other, and their neighbours do not.
        for sides in [[true, true], [true, false], [false, true]] {
            let before = |it: &Item| neighbours(it, &file(it).old, sides);
            let after = |it: &Item| neighbours(it, &file(it).new, sides);
            self.pair_even_if_worse(
                |it| old_line(it).zip(before(it)),
                |it| new_line(it).zip(after(it)),
            );
            self.pair_even_if_worse(
                |it| old_place(it).zip(before(it)),
                |it| new_place(it).zip(after(it)),
            );
            self.pair_moved_blocks(files, sides);
        }
        self.pair_even_if_worse(old_line, new_line);

        // Nothing around these links them, so all the lines of a wide finding must agree.
        let old_whole = |it: &Item| Some((old_place(it)?, it.identity().map(|it| it.further)));
        let new_whole = |it: &Item| Some((new_place(it)?, it.identity().map(|it| it.further)));
        // Where there are no lines to go by, a fingerprint still tells two jobs apart.
        let print = |it: &Item| (it.group, it.finding.candidate.fingerprint);
        self.pair(
            |it| Some((print(it), old_whole(it)?)),
            |it| Some((print(it), new_whole(it)?)),
            is_no_worse,
        );
        self.pair_even_if_worse(old_whole, new_whole);
        self.pair_moved_blocks(files, [false, false]);
        // Without the earlier lines, only one that stayed on its line may have been edited inside.
        let is_unmapped = |it: &Item| file(it).outlines().is_none();
        self.pair_even_if_worse(
            |it| old_place(it).zip(it.line()).filter(|_| is_unmapped(it)),
            new_line,
        );

        // An assessment under the first rules has only fingerprints.
        let lacks_identity = |old: &Item, new: &Item| old.identity().and(new.identity()).is_none();
        self.pair(|it| Some(print(it)), |it| Some(print(it)), lacks_identity);
    }

    /// Pairs findings whose lines left one file and came to another, with the lines around them.
    fn pair_moved_blocks(&mut self, files: &Files, sides: Sides) {
        let file = |item: &Item| &files.all[item.file];
        let key = |it: &Item, version: &Version| {
            let text = version.outline.as_ref()?.digest(it.line()?, it.identity()?.lines.max(1))?;
            Some((it.kind, text, neighbours(it, version, sides)?))
        };
        let is_moved = |old: &Item, new: &Item| {
            (is_no_worse(old, new) || has_grown(old, new))
                && is_moved_block(file(old), old, file(new), new) == Some(true)
        };
        self.pair(|it| key(it, &file(it).old), |it| key(it, &file(it).new), is_moved);
    }

    /// A finding that got worse is new, but the one that it grew from is not fixed.
    fn pair_even_if_worse<K: Hash + Eq>(
        &mut self,
        old_key: impl Fn(&Item) -> Option<K>,
        new_key: impl Fn(&Item) -> Option<K>,
    ) {
        self.pair(&old_key, &new_key, is_no_worse);
        self.pair(&old_key, &new_key, has_grown);
    }

    /// Pairs, in order, the findings that have equal keys and that `fits` accepts.
    fn pair<K: Hash + Eq>(
        &mut self,
        old_key: impl Fn(&Item) -> Option<K>,
        new_key: impl Fn(&Item) -> Option<K>,
        fits: impl Fn(&Item, &Item) -> bool,
    ) {
        if self.old.is_empty() || self.new.is_empty() {
            return;
        }
        let mut waiting = HashMap::<K, VecDeque<usize>>::new();
        for (index, item) in self.old.iter().enumerate() {
            if let Some(key) = old_key(item) {
                waiting.entry(key).or_default().push_back(index);
            }
        }
        if waiting.is_empty() {
            return;
        }
        let mut olds: Vec<_> = self.old.drain(..).map(Some).collect();
        for new in std::mem::take(&mut self.new) {
            let partner = new_key(&new).and_then(|key| {
                let queue = waiting.get_mut(&key)?;
                let is_fit = |&index: &usize| olds[index].as_ref().is_some_and(|it| fits(it, &new));
                let position = queue.iter().take(MOST_TRIED).position(is_fit)?;
                olds[queue.remove(position)?].take()
            });
            match partner {
                Some(old) => self.pairs.push((old, new)),
                None => self.new.push(new),
            }
        }
        self.old.extend(olds.into_iter().flatten());
    }
}

fn neighbours(item: &Item, version: &Version, [above, below]: Sides) -> Option<[Option<u128>; 2]> {
    let outline = version.outline.as_ref()?;
    let line = item.line()?;
    let nearest = [
        outline.above(line).next().filter(|_| above),
        outline.below(line).next().filter(|_| below),
    ];
    Some(nearest.map(|found| found.map(|(_, line)| line.digest)))
}

/// Whether enough of the lines around `old` left their file and stand around `new`. Without them,
/// it is a finding that was fixed in one file and made again in another.
fn is_moved_block(from: &File, old: &Item, to: &File, new: &Item) -> Option<bool> {
    let before = from.old.outline.as_ref()?;
    let old_line = old.line()?;
    let after = to.new.outline.as_ref()?;
    let new_line = new.line()?;
    let came_along = |((number, was), (_, is)): &((u32, Line), (u32, Line))| {
        was.digest == is.digest && from.lost(*number)
    };
    let above = before.above(old_line).zip(after.above(new_line)).filter(came_along);
    let below = before.below(old_line).zip(after.below(new_line)).filter(came_along);
    let weight = |(_, line): (u32, Line)| u32::from(line.weight);
    let moved: u32 = above.chain(below).map(|(was, _)| weight(was)).sum();
    let there_was: u32 = before.above(old_line).chain(before.below(old_line)).map(weight).sum();
    Some(moved >= LEAST_BLOCK_WEIGHT || (moved == there_was && from.lost(old_line)))
}
