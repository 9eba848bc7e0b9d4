//! Erasing the source, reports and text of old assessments and leases. Their journals still verify.

use std::{
    collections::BTreeMap,
    fs,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, UNIX_EPOCH},
};

use assize_governance::lease::Lease;
use assize_kernel::Time;
use assize_store::{
    Scope, Store,
    files::{BACKUPS, is_short_of_room},
    migrations::{IoContext, Progress},
};
use serde::de::IgnoredAny;

use super::needed::{Needed, load};
use crate::{
    Error,
    audit::{StoreChange, StoreHistory, require_sound_record},
    ledger::{decode, each_lease, stream_of},
};

/// Assessments, leases or blobs in one transaction, so that other writers get their turn.
const BATCH: usize = 256;
/// The same on a disk that is short of room, where a transaction must fit in the reserve.
const SMALL_BATCH: usize = 4;

/// What a prune erased, or would erase.
#[derive(Debug, Default)]
pub struct Pruned {
    pub assessments: Vec<String>,
    pub leases: Vec<String>,
    pub blobs: u64,
    pub bytes: u64,
    pub backups: Vec<String>,
    /// What stays in the `backups` folder, and may still hold what was erased.
    pub backups_left: Vec<String>,
}

/// Erases what only assessments and leases that ended before `before` cite, and older migration
/// backups. Each step is journaled before anything goes, so a prune that is cut short can be repeated.
pub fn prune(
    store: &Store,
    before: Time,
    dry_run: bool,
    actor: &Arc<str>,
    progress: Progress,
) -> Result<Pruned, Error> {
    let is_short = is_short_of_room(store.folder());
    if is_short {
        store.fold_log();
    }
    // Erasing a changed text or blob would hide the change, and a lost entry would cost its blobs.
    require_sound_record(store, progress)?;
    let (assessments, needed) = survey(store, before, progress)?;
    let (backups, backups_left) = old_backups(store, before);
    let leases = old_leases(store, before)?;
    let mut pruned = Pruned { assessments, leases, backups, backups_left, ..Pruned::default() };
    let batch = if is_short { SMALL_BATCH } else { BATCH };
    if !dry_run {
        // These go first, since the room that they give back is there at once.
        if !pruned.backups.is_empty() {
            Step { backups: pruned.backups.clone(), ..Step::default() }
                .take(store, before, actor)?;
        }
        for path in pruned.backups.iter().map(|name| store.folder().join(BACKUPS).join(name)) {
            fs::remove_file(&path).at(&path)?;
        }
        for ids in pruned.assessments.chunks(batch) {
            Step { assessments: ids.to_vec(), ..Step::default() }.take(store, before, actor)?;
        }
        for ids in pruned.leases.chunks(batch) {
            Step { leases: ids.to_vec(), ..Step::default() }.take(store, before, actor)?;
        }
    }
    let needed = Arc::new(Mutex::new(needed));
    erase_blobs(store, &needed, batch, dry_run, &mut pruned, progress)?;
    pruned.bytes +=
        if dry_run { size_of_parts(store, needed)? } else { erase_parts(store, batch)? };
    if !dry_run {
        progress("rewriting the database", 0, 0);
        store.scrub().map_err(Error::NotRewritten)?;
    }
    Ok(pruned)
}

/// What one entry of a prune names.
#[derive(Clone, Default)]
struct Step {
    assessments: Vec<String>,
    leases: Vec<String>,
    backups: Vec<String>,
}

impl Step {
    /// Journals it and erases its text, in one transaction.
    fn take(self, store: &Store, before: Time, actor: &Arc<str>) -> Result<(), Error> {
        let actor = actor.clone();
        let written = store.write_in(Scope::Store, move |writer| {
            let mut leases = BTreeMap::new();
            for id in self.leases {
                let stream = stream_of::<Lease>(&id);
                leases.insert(id, writer.last(&stream)?.unwrap_or_default().revision);
                writer.erase_bodies(&stream)?;
            }
            let Self { assessments, backups, .. } = self;
            for id in &assessments {
                writer.erase_bodies(id)?;
                writer.forget_unit_results(id)?;
            }
            StoreChange::Pruned { before, assessments, backups, leases }.append(writer, &actor)
        });
        Ok(written.wait()?)
    }
}

/// The leases that ended before `before`, and still have text.
fn old_leases(store: &Store, before: Time) -> Result<Vec<String>, Error> {
    let mut old = Vec::new();
    each_lease(store, |reader, id, chain, ends_at| {
        // `before` may be in the future, and so may an expiry.
        let has_ended = ends_at.is_some_and(|end| end < before && end <= reader.now());
        if !has_ended || !reader.has_bodies(&stream_of::<Lease>(id))? {
            return Ok(());
        }
        // A role's next attempt is answered with the responses that its earlier ones got.
        if let Some(origin) = &chain.leases()[0].origin
            && load(reader, &origin.assessment)?.is_some_and(|it| !it.state.is_final())
        {
            return Ok(());
        }
        old.push(id.to_owned());
        Ok(())
    })?;
    Ok(old)
}

/// The assessments to prune, and the blobs that the others need.
fn survey(store: &Store, before: Time, progress: Progress) -> Result<(Vec<String>, Needed), Error> {
    let place = store.write_in(Scope::Store, |writer| writer.end()).wait()?;
    let history = store.read(StoreHistory::load)?;
    let mut old = Vec::new();
    let mut needed = Needed::as_of(place);
    let mut after = String::new();
    let mut done = 0;
    loop {
        let mut page = store.read(|reader| {
            let page = reader.streams(&after, BATCH)?;
            for id in &page {
                let Some(assessment) = load(reader, id)? else { continue };
                let last = reader.entry(id, assessment.head.revision)?;
                let ended = last.map(|entry| decode::<IgnoredAny>(id, &entry)).transpose()?;
                let is_old =
                    assessment.state.is_final() && ended.is_some_and(|end| end.at < before);
                needed.add(reader, &assessment, is_old || history.is_erased(id))?;
                if is_old && !history.pruned.contains(id) {
                    old.push(id.clone());
                }
            }
            Ok::<_, Error>(page)
        })?;
        done += page.len() as u64;
        progress("looking through streams", done, 0);
        let Some(last) = page.pop() else { return Ok((old, needed)) };
        after = last;
    }
}

fn erase_blobs(
    store: &Store,
    shared: &Arc<Mutex<Needed>>,
    batch: usize,
    dry_run: bool,
    pruned: &mut Pruned,
    progress: Progress,
) -> Result<(), Error> {
    let mut after = i64::MIN;
    loop {
        let mut page = store.read(|reader| reader.blobs(after, batch))?;
        let Some(&(last, _)) = page.last() else { return Ok(()) };
        after = last;
        let needed = shared.lock().unwrap_or_else(PoisonError::into_inner);
        page.retain(|(_, digest)| !needed.blobs.contains(digest));
        drop(needed);
        if page.is_empty() {
            continue;
        }
        let shared = shared.clone();
        let written = store.write_in(Scope::Store, move |writer| {
            let mut needed = shared.lock().unwrap_or_else(PoisonError::into_inner);
            needed.catch_up(writer)?;
            let mut sizes = Vec::new();
            for (_, digest) in page.iter().filter(|(_, digest)| !needed.blobs.contains(digest)) {
                sizes.push(writer.blob_size(digest)?);
                if !dry_run {
                    writer.erase_blob(digest)?;
                }
            }
            Ok::<_, Error>(sizes)
        });
        let sizes = written.wait()?;
        pruned.blobs += sizes.len() as u64;
        pruned.bytes += sizes.iter().sum::<u64>();
        progress("erasing blobs", pruned.blobs, 0);
    }
}

/// Erases the parts that no manifest lists any more, and gives their size.
fn erase_parts(store: &Store, batch: usize) -> Result<u64, Error> {
    let mut bytes = 0;
    loop {
        let written = store.write_in(Scope::Store, move |writer| {
            let mut loose = writer.loose_parts(|_| true)?;
            loose.truncate(batch);
            loose.iter().try_for_each(|(digest, _)| writer.erase_part(digest)).map(|()| loose)
        });
        let erased = written.wait()?;
        bytes += erased.iter().map(|(_, size)| size).sum::<u64>();
        if erased.len() < batch {
            return Ok(bytes);
        }
    }
}

/// The size of the parts that would go with the blobs which are not needed.
fn size_of_parts(store: &Store, needed: Arc<Mutex<Needed>>) -> Result<u64, Error> {
    let loose = store.write_in(Scope::Store, move |writer| {
        let needed = needed.lock().unwrap_or_else(PoisonError::into_inner);
        writer.loose_parts(|digest| needed.blobs.contains(digest))
    });
    Ok(loose.wait()?.iter().map(|(_, size)| size).sum())
}

/// The names of the old migration backups, and of all else in their folder.
fn old_backups(store: &Store, before: Time) -> (Vec<String>, Vec<String>) {
    let before = UNIX_EPOCH + Duration::from_millis(before.0.try_into().unwrap_or_default());
    let files = fs::read_dir(store.folder().join(BACKUPS)).into_iter().flatten().flatten();
    let mut old = Vec::new();
    let mut left = Vec::new();
    for file in files {
        let name = file.file_name().to_string_lossy().into_owned();
        let is_old = file.metadata().and_then(|m| m.modified()).is_ok_and(|at| at < before);
        let goes = is_old && is_migration_backup(&name);
        if goes { old.push(name) } else { left.push(name) }
    }
    old.sort();
    left.sort();
    (old, left)
}

/// `schema-VERSION-DIGEST.db`. The folder may hold the user's own backups too.
fn is_migration_backup(name: &str) -> bool {
    let middle = name.strip_prefix("schema-").and_then(|rest| rest.strip_suffix(".db"));
    middle.and_then(|middle| middle.split_once('-')).is_some_and(|(version, digest)| {
        version.parse::<u32>().is_ok()
            && digest.len() == 16
            && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}
