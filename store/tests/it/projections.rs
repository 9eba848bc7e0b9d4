//! Finding and listing assessments.

use assize_kernel::{Digest, Time};
use assize_store::{Filter, Store, Summary};

use crate::support::*;

fn summary(stream: &str, at: u8, commit: &str, team: &str) -> Summary {
    Summary {
        stream: stream.into(),
        created_at: Time(at.into()),
        subject: "repository".into(),
        commit: Some(commit.into()),
        start_key: Some(Digest::of(stream.as_bytes())),
        status: "running".parse().unwrap(),
        verdict: None,
        labels: [("team".into(), team.into())].into(),
    }
}

fn three() -> (Folder, Store) {
    let (folder, store) = new_store();
    let all =
        [summary("b", 1, "abc", "x"), summary("a2", 2, "abd", "y"), summary("a1", 3, "ff", "x")];
    write(&store, move |writer| all.iter().try_for_each(|one| writer.add_summary(one))).unwrap();
    (folder, store)
}

#[test]
fn a_list_is_newest_first_and_filtered_before_it_is_cut() {
    let (_folder, store) = three();
    let list = |filter: Filter, limit| -> Vec<_> {
        let found = read(&store, |reader| reader.list(&filter, limit));
        found.into_iter().map(|summary| summary.stream).collect()
    };
    let all = Filter::default;
    assert_eq!(list(all(), 2), ["a1", "a2"]);
    assert_eq!(list(Filter { before: Some("a2".into()), ..all() }, 2), ["b"]);
    assert_eq!(list(Filter { labels: vec![("team".into(), "x".into())], ..all() }, 2), ["a1", "b"]);
    assert_eq!(list(Filter { commit: Some("ab".into()), ..all() }, 9), ["a2", "b"]);
    assert!(list(Filter { commit: Some("a%".into()), ..all() }, 9).is_empty());
    assert_eq!(list(Filter { since: Some(Time(2)), until: Some(Time(3)), ..all() }, 9), ["a2"]);
}

#[test]
fn an_assessment_is_found_by_id_prefix_or_start_key() {
    let (_folder, store) = three();
    assert_eq!(read(&store, |reader| reader.summary("b")), Some(summary("b", 1, "abc", "x")));
    assert_eq!(read(&store, |reader| reader.with_prefix("a")), ["a1", "a2"]);
    assert_eq!(read(&store, |reader| reader.with_prefix("a2")), ["a2"]);
    assert_eq!(read(&store, |reader| reader.started_with(&Digest::of(b"a1"))).unwrap(), "a1");
}

#[test]
fn a_projection_without_entries_is_stray() {
    let (_folder, store) = three();
    append(&store, "a1", "{}");
    append(&store, "b", "{}");
    assert_eq!(read(&store, |reader| reader.stray_streams()), ["a2"]);
}
