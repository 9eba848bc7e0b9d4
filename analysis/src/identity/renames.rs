//! Which file that is gone lives on under a new name.

use std::collections::{BTreeMap, HashMap};

use assize_kernel::Digest;

use super::files::{File, Version};
use crate::policy::file_name;

/// As for git, two files that share half of their lines are one.
const LEAST_SIMILARITY: f64 = 0.5;
/// How many vanished files one clue may suggest. It keeps the search linear when a whole folder
/// of files that look alike is moved.
const MOST_PER_CLUE: usize = 8;
/// How many vanished files are compared in full with one that appeared.
const MOST_COMPARED: usize = 16;

/// Something that a renamed file is likely to keep.
#[derive(PartialEq, Eq, Hash)]
enum Clue<'a> {
    Name(&'a str),
    Line(u128),
    Finding(usize),
}

/// Pairs of indexes: a file with findings that vanished, and the one with findings that it became.
pub(super) fn find(files: &[File]) -> Vec<(usize, usize)> {
    let mut vanished = BTreeMap::new();
    let mut appeared = BTreeMap::new();
    for (index, file) in files.iter().enumerate() {
        match (file.old.row, file.new.row) {
            (Some(_), None) if !file.old.kinds.is_empty() => {
                vanished.insert(index, &file.old);
            }
            (None, Some(_)) if !file.new.kinds.is_empty() => {
                appeared.insert(index, &file.new);
            }
            _ => {}
        }
    }
    let mut renames = identical(&vanished, &appeared);
    for (from, to) in &renames {
        vanished.remove(from);
        appeared.remove(to);
    }
    for (from, to) in similar(&vanished, &appeared) {
        if vanished.contains_key(&from) && appeared.remove(&to).is_some() {
            vanished.remove(&from);
            renames.push((from, to));
        }
    }
    renames
}

type Versions<'a> = BTreeMap<usize, &'a Version<'a>>;

fn identical(vanished: &Versions, appeared: &Versions) -> Vec<(usize, usize)> {
    let mut by_digest = HashMap::<Option<Digest>, Vec<usize>>::new();
    for (&index, version) in vanished.iter().rev() {
        by_digest.entry(version.row.map(|row| row.digest)).or_default().push(index);
    }
    let origin = |(&index, version): (&usize, &&Version)| {
        Some((by_digest.get_mut(&version.row.map(|row| row.digest))?.pop()?, index))
    };
    appeared.iter().filter_map(origin).collect()
}

/// Every pair that is similar enough, the most similar first.
fn similar(vanished: &Versions, appeared: &Versions) -> Vec<(usize, usize)> {
    let mut suggested = HashMap::<Clue, Vec<usize>>::new();
    let mut old_lines = HashMap::new();
    for (&index, version) in vanished {
        let lines = sorted_lines(version);
        for clue in clues(version, &lines) {
            let files = suggested.entry(clue).or_default();
            if files.len() < MOST_PER_CLUE && files.last() != Some(&index) {
                files.push(index);
            }
        }
        old_lines.insert(index, lines);
    }

    let mut pairs = Vec::new();
    for (&to, new) in appeared {
        let lines = sorted_lines(new);
        let mut votes = BTreeMap::<usize, f64>::new();
        for files in clues(new, &lines).filter_map(|clue| suggested.get(&clue)) {
            for &from in files {
                // The fewer files have it, the more a clue says.
                *votes.entry(from).or_default() += 1.0 / (files.len() * files.len()) as f64;
            }
        }
        let mut likely = Vec::from_iter(votes);
        likely.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        for (from, _) in likely.into_iter().take(MOST_COMPARED) {
            let old = vanished[&from];
            let similarity = match (&old_lines[&from], &lines) {
                (Some(before), Some(after)) => shared(before, after),
                // A bundle has no lines. Its findings and its sizes are all the evidence there is.
                _ if has_like_size(old, new) => shared(&old.kinds, &new.kinds),
                _ => 0.0,
            };
            if similarity >= LEAST_SIMILARITY {
                pairs.push((similarity, from, to));
            }
        }
    }
    pairs.sort_by(|(a, ..), (b, ..)| b.total_cmp(a));
    pairs.into_iter().map(|(_, from, to)| (from, to)).collect()
}

fn clues<'a>(version: &Version<'a>, lines: &Option<Vec<u128>>) -> impl Iterator<Item = Clue<'a>> {
    let name = version.row.map(|row| Clue::Name(file_name(&row.path)));
    let lines = lines.iter().flatten().map(|&line| Clue::Line(line));
    name.into_iter().chain(lines).chain(version.kinds.iter().map(|&kind| Clue::Finding(kind)))
}

/// Blank lines and lone brackets are in every file, so they are left out.
fn sorted_lines(version: &Version) -> Option<Vec<u128>> {
    let written = version.outline.as_ref()?.lines.iter().filter(|line| line.weight > 0);
    let mut lines: Vec<_> = written.map(|line| line.digest).collect();
    lines.sort_unstable();
    Some(lines)
}

fn has_like_size(old: &Version, new: &Version) -> bool {
    let sizes = old.row.zip(new.row).map(|(old, new)| (old.size, new.size));
    sizes.is_some_and(|(old, new)| old.max(new) / 2 <= old.min(new))
}

/// The part of two sorted lists that both have, from 0 to 1.
fn shared<T: Ord>(one: &[T], other: &[T]) -> f64 {
    let mut rest = other.iter().peekable();
    let mut common = 0;
    for item in one {
        while rest.next_if(|next| *next < item).is_some() {}
        if rest.next_if_eq(&item).is_some() {
            common += 1;
        }
    }
    (2 * common) as f64 / (one.len() + other.len()).max(1) as f64
}
