//! Cutting a review into parts that follow the code.
//!
//! Files stand in the order of their folders, but one that few others import follows its importer.
//! That row is then cut at its weakest seams until each piece fits. A seam's strength depends only
//! on its neighbours, so a file that grows changes its own part and no other.

use std::collections::{BTreeSet, HashMap};

use assize_kernel::{Digest, model::Slice};

use super::imports::Modules;

/// A file with more importers than this belongs to none of them.
const FEW_IMPORTERS: usize = 3;
/// Seams between folders have their depth as their strength. Those within a chain of imports hold better.
const IMPORT_SEAM: usize = 1000;
/// Deeper chains hold no better, so that a long one is cut in the middle.
const DEEPEST: usize = 8;
/// Names of files and folders through which input tends to arrive.
const ENTRY_NAMES: &str = "api app cli cmd controller controllers handler handlers main middleware \
    route router routes server urls views";
const TEST_NAMES: &str = "__tests__ e2e fixtures spec test testdata tests";

pub(super) struct File {
    pub(super) path: String,
    /// Each with its size, as it is shown.
    pub(super) slices: Vec<(Slice, usize)>,
    pub(super) imports: BTreeSet<String>,
}

/// A slice in the row, and how well it holds to the one before it.
struct Link<'a> {
    slice: &'a Slice,
    size: usize,
    strength: (usize, Digest),
}

fn is_test(path: &str) -> bool {
    path.split(['/', '.', '_']).chain(path.split('/')).any(|word| has(TEST_NAMES, word))
}

pub(super) fn is_entry_point(path: &str) -> bool {
    // Nearly every file of some projects is under `app/`.
    let path = path.strip_prefix("app/").unwrap_or(path).to_ascii_lowercase();
    let is_data = [".json", ".md", ".crt", ".css"].iter().any(|end| path.ends_with(end));
    !is_data
        && !is_test(&path)
        && path.rsplit(['/', '.']).skip(1).take(2).any(|word| has(ENTRY_NAMES, word))
}

fn has(names: &str, word: &str) -> bool {
    names.split(' ').any(|name| name == word)
}

/// `files` are in the order of their paths. Parts with an entry point come first, and tests last.
pub(super) fn cut(files: &[File], room: usize) -> Vec<Vec<Slice>> {
    let row = row(files);
    let mut parts = Vec::new();
    let mut pieces = vec![&row[..]];
    while let Some(piece) = pieces.pop() {
        let is_too_large = piece.iter().map(|link| link.size).sum::<usize>() > room;
        match (1..piece.len()).min_by_key(|&at| piece[at].strength).filter(|_| is_too_large) {
            Some(seam) => pieces.extend([&piece[seam..], &piece[..seam]]),
            None => parts.push(Vec::from_iter(piece.iter().map(|link| link.slice.clone()))),
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.sort_by_cached_key(|part| {
        let mut paths = part.iter().map(|slice| &*slice.path);
        (!paths.clone().any(is_entry_point), paths.all(is_test))
    });
    parts
}

/// For each file, the importer that it follows.
fn leaders(files: &[File]) -> Vec<Option<usize>> {
    let modules = Modules::new(files.iter().map(|file| &*file.path));
    let indexes: HashMap<_, _> = files.iter().map(|file| &*file.path).zip(0..).collect();
    let mut importers = vec![BTreeSet::new(); files.len()];
    for (index, file) in files.iter().enumerate().filter(|(_, file)| !is_test(&file.path)) {
        for path in file.imports.iter().filter_map(|name| modules.resolve(&file.path, name)) {
            importers[indexes[path]].insert((!is_entry_point(&file.path), index));
        }
    }
    let leader = |all: &BTreeSet<(bool, usize)>| {
        all.first().filter(|_| all.len() <= FEW_IMPORTERS).map(|(_, index)| *index)
    };
    importers.iter().map(leader).collect()
}

fn row(files: &[File]) -> Vec<Link<'_>> {
    let leaders = leaders(files);
    let mut followers = vec![vec![]; files.len()];
    for (index, leader) in leaders.iter().enumerate() {
        leader.iter().for_each(|&leader| followers[leader].push(index));
    }
    let mut row = Vec::new();
    let mut is_placed = vec![false; files.len()];
    let mut previous = "";
    // The second round finds the files that import each other in a circle.
    let unled = (0..files.len()).filter(|&index| leaders[index].is_none());
    for first in unled.chain(0..files.len()) {
        let mut waiting = vec![(first, 0)];
        while let Some((index, depth)) = waiting.pop() {
            if std::mem::replace(&mut is_placed[index], true) {
                continue;
            }
            let File { path, slices, .. } = &files[index];
            let mut seam = IMPORT_SEAM + DEEPEST.min(depth);
            if depth == 0 {
                seam = path.split('/').zip(previous.split('/')).take_while(|(a, b)| a == b).count();
                previous = path;
            }
            for (slice, size) in slices {
                let strength = if slice.first == 1 { seam } else { usize::MAX };
                row.push(Link {
                    slice,
                    size: *size,
                    strength: (strength, Digest::of(path.as_bytes())),
                });
            }
            waiting.extend(followers[index].iter().rev().map(|&follower| (follower, depth + 1)));
        }
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, size: usize, imports: &str) -> File {
        let slice = Slice { path: path.into(), digest: Digest::default(), first: 1, last: 1 };
        let imports = imports.split_whitespace().map(String::from).collect();
        File { path: path.into(), slices: vec![(slice, size)], imports }
    }

    fn paths(files: &[File], room: usize) -> Vec<String> {
        let names = |part: Vec<Slice>| Vec::from_iter(part.into_iter().map(|it| it.path)).join(" ");
        cut(files, room).into_iter().map(names).collect()
    }

    #[test]
    fn a_route_keeps_its_data_access_and_comes_first() {
        let files = [
            file("a/test/x.js", 10, "../../data/memos"),
            file("circle/one.js", 4, "./two"),
            file("circle/two.js", 4, "./one"),
            file("data/memos.js", 4, ""),
            file("data/users.js", 4, ""),
            file("routes/memos.js", 4, "../data/memos"),
            file("routes/users.js", 4, "../data/users"),
        ];
        let expected = [
            "routes/memos.js data/memos.js",
            "routes/users.js data/users.js",
            "circle/one.js circle/two.js",
            "a/test/x.js",
        ];
        assert_eq!(paths(&files, 10), expected);
    }

    #[test]
    fn a_file_that_grows_changes_no_other_part() {
        let path = |number: usize| format!("f{}/g{}/{number:03}.js", number / 50, number / 7);
        let tree = |grown: usize| {
            let size = |number| if number == grown { 90 } else { 5 + number * 7 % 20 };
            Vec::from_iter((0..200).map(|number| file(&path(number), size(number), "")))
        };
        let before = paths(&tree(usize::MAX), 100);
        for grown in 0..200 {
            let after = paths(&tree(grown), 100);
            let changed = Vec::from_iter(before.iter().filter(|part| !after.contains(part)));
            assert!(changed.iter().all(|part| part.contains(&path(grown))), "{changed:?}");
            assert_eq!(after.join(" ").split(' ').count(), 200);
        }
    }
}
