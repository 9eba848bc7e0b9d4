//! The first message of an attempt. It has only what concerns that attempt's part, so that a change
//! elsewhere leaves it as it was.

use std::collections::BTreeSet;

use assize_kernel::{
    Anchor,
    model::{Category, Slice},
};
use serde_json::{Value, json};

use super::{
    conversation::Conversation,
    imports,
    library::{File, Library, Read},
    parts::is_entry_point,
    roles::{Duty, WEAKNESSES},
    said::Heard,
};
use crate::Result;

/// Bytes of one text of another role that are passed on.
const QUOTED: usize = 1000;
/// Lines on each side of a cited place that an examiner is shown.
const AROUND: u32 = 12;

pub(super) fn brief(
    talk: &mut Conversation,
    slices: &[Slice],
    heard: &Heard,
    read: Read,
) -> Result<()> {
    let library = talk.library.clone();
    let mut own = Vec::new();
    for slice in slices {
        let file = library.file(&slice.path)?;
        if talk.sendable(file, read)?.is_none() {
            talk.gaps
                .push(format!("{} was not read, since a secret is now found in it", file.name));
            continue;
        }
        talk.show(file, &[(slice.first, slice.last)]);
        own.push(file);
    }

    let quoted = |text: &str| {
        let text = library.clean(text);
        Value::from(&text[..text.floor_char_boundary(QUOTED)])
    };
    let mut candidates = Vec::new();
    let mut cited = Vec::new();
    for (number, candidate) in (1..).zip(heard.iter().flat_map(|(_, said)| &said.candidates)) {
        let places = candidate.anchors.iter().map(|anchor| place(&library, anchor, read));
        let places = places.collect::<Result<Vec<_>>>()?;
        let lines =
            places.iter().map(|(file, first, last)| format!("{}:{first}-{last}", file.name));
        let weakness = WEAKNESSES.iter().find(|(_, cwe, _)| *cwe == candidate.weakness);
        candidates.push(json!({
            "candidate": number, "weakness": weakness.map(|(name, ..)| name),
            "claim": quoted(&candidate.claim), "lines": Vec::from_iter(lines),
        }));
        cited.extend(places);
    }
    let proofs = heard.iter().flat_map(|(role, said)| {
        let by = role.model().map(|model| &model.definition);
        said.proofs.iter().map(move |proof| {
            json!({
                "by": by, "candidate": proof.candidate.index + 1, "purpose": proof.purpose,
                "result": proof.result, "evidence": quoted(&proof.evidence),
            })
        })
    });
    let is_about_part =
        |lead: &&str| own.iter().any(|it| lead.starts_with(&format!("{}: ", it.name)));
    let leads = heard.iter().flat_map(|(_, said)| said.hypotheses()).filter(is_about_part);

    // A candidate that is left out for want of room stays unresolved.
    section(talk, Category::Candidates, "candidates", candidates);
    section(talk, Category::Proofs, "proofs", proofs.collect());
    section(talk, Category::Hypotheses, "hypotheses", leads.map(quoted).collect());
    if talk.definition.duty == Duty::Model {
        let folders = library.files().filter_map(|file| Some(&file.name[..=file.name.rfind('/')?]));
        let entries = library.files().filter(|it| is_entry_point(&it.row.path)).map(|it| &*it.name);
        section(talk, Category::Paths, "likely entry points", shallow_first(entries));
        section(talk, Category::Paths, "folders", shallow_first(folders));
    } else {
        section(talk, Category::Paths, "other files that these import", imported(&library, &own));
    }
    for (file, first, last) in cited {
        if !talk.has_shown(&file.row.path, first, last) && talk.sendable(file, read)?.is_some() {
            let most = talk.room() / 3;
            talk.show_within(file, first.saturating_sub(AROUND).max(1), last + AROUND, most);
        }
    }
    Ok(())
}

/// An anchor's file, and its first and last line.
fn place<'a>(library: &'a Library, anchor: &Anchor, read: Read) -> Result<(&'a File, u32, u32)> {
    let file = library.file(&anchor.path)?;
    let Ok(source) = file.source(read)? else { return Ok((file, 1, 1)) };
    Ok((file, source.line_at(anchor.start), source.line_at(anchor.end.saturating_sub(1))))
}

fn imported(library: &Library, own: &[&File]) -> Vec<Value> {
    let mut paths = BTreeSet::new();
    for file in own {
        let names = file.shown().map(|source| imports::named(&source.lines)).unwrap_or_default();
        paths.extend(names.iter().filter_map(|name| library.modules.resolve(&file.row.path, name)));
    }
    own.iter().for_each(|file| _ = paths.remove(&*file.row.path));
    paths
        .into_iter()
        .filter_map(|path| Some(library.file(path).ok()?.name.clone().into()))
        .collect()
}

fn shallow_first<'a>(names: impl Iterator<Item = &'a str>) -> Vec<Value> {
    let sorted: BTreeSet<_> = names.map(|name| (name.matches('/').count(), name)).collect();
    sorted.into_iter().map(|(_, name)| name.into()).collect()
}

/// As lines of JSON, in which no text can pass for a heading.
fn section(talk: &mut Conversation, category: Category, heading: &str, lines: Vec<Value>) {
    if lines.is_empty() || !talk.categories.contains(&category) {
        return;
    }
    let is_evidence = matches!(category, Category::Candidates | Category::Proofs);
    let most = talk.room() / if is_evidence { 2 } else { 6 };
    let mut text = format!("# {heading}\n");
    for line in lines.iter().map(Value::to_string) {
        if text.len() + line.len() > most {
            text += "and more\n";
            break;
        }
        text += &(line + "\n");
    }
    talk.say(&text);
}
