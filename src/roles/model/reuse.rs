//! The replies that a store has already. A call's key covers its whole conversation, so a reply is
//! used again only if the model would be told exactly what it was told then.

use std::{collections::HashMap, sync::Arc};

use assize_kernel::{Digest, Manifest, Plan, Role, State, model::Reused};
use assize_store::Reader;
use serde::Deserialize;

use super::{
    conversation::Conversation,
    library::{Library, Read},
    provider::Prompt,
    repair,
    reply::Reply,
    roles::{Duty, ROLES},
    said::{Heard, Said},
};
use crate::{Assize, Result};

/// The reply that this assessment has had to a call with `key`, or else that of another.
pub(super) fn find(
    reader: &Reader,
    state: &State,
    key: Digest,
) -> Result<Option<(Reused, String)>> {
    match state.reply_to(key) {
        Some(reply) => with_text(reader, Reused { assessment: None, reply }),
        None => find_elsewhere(reader, &state.plan, key),
    }
}

fn find_elsewhere(reader: &Reader, plan: &Plan, key: Digest) -> Result<Option<(Reused, String)>> {
    let Some(lasts) = plan.replies_last_ms() else { return Ok(None) };
    let now = reader.now();
    // A reply from the future would stay young for longer than it may.
    match reader
        .unit_results(&[key])?
        .remove(&key)
        .filter(|it| it.at <= now && now < it.at.plus(lasts))
    {
        Some(found) => {
            with_text(reader, Reused { assessment: Some(found.assessment), reply: found.output })
        }
        None => Ok(None),
    }
}

fn with_text(reader: &Reader, reused: Reused) -> Result<Option<(Reused, String)>> {
    Ok(String::from_utf8(reader.blob(&reused.reply)?).ok().map(|text| (reused, text)))
}

/// The indexes of the roles that would make no call. Where the threat modeler would make one, its
/// new hypotheses are not known, and may cost the parts that they name. It blocks.
pub(super) fn free_roles(
    assize: &Assize,
    plan: &Plan,
    manifest: &Manifest,
    read: Read,
) -> Result<Vec<usize>> {
    let library = Arc::new(Library::new(plan, manifest));
    let mut said = HashMap::<&str, (&Role, Said)>::new();
    let mut free = Vec::new();
    for (index, role) in plan.roles.iter().enumerate() {
        let definition = ROLES.iter().find(|it| role.model().is_some() && role.answers_to(it.id));
        let Some(definition) = definition else { continue };
        let heard: Heard = role.after.iter().filter_map(|id| said.get(&**id).cloned()).collect();
        let examines = matches!(definition.duty, Duty::Prove | Duty::Challenge);
        let outcome = if examines && heard.len() < role.after.len() {
            None
        } else if examines && heard.iter().all(|(_, said)| said.candidates.is_empty()) {
            Some(Said::default())
        } else {
            let talk = Conversation::open(library.clone(), plan, (role, definition), &heard, read)?;
            replay(assize, plan, role, talk, read)?
        };
        if let Some(outcome) = outcome {
            said.insert(&role.id, (role, outcome));
            free.push(index);
        }
    }
    Ok(free)
}

/// What a role would say, if the store has every reply of its conversation.
fn replay(
    assize: &Assize,
    plan: &Plan,
    role: &Role,
    mut talk: Conversation,
    read: Read,
) -> Result<Option<Said>> {
    let stored = |prompt: &Prompt| {
        let key = plan.call_key(role, prompt.digest());
        let found = assize.store().read(|reader| find_elsewhere(reader, plan, key));
        found.map(|found| found.map(|(_, text)| text))
    };
    while let Some(text) = stored(&talk.prompt)? {
        let reply = match Reply::read(&text, &talk) {
            None => stored(&repair::prompt(&text, &talk))?.and_then(|it| Reply::read(&it, &talk)),
            reply => reply,
        };
        let Some(reply) = reply.and_then(Result::ok).filter(|it| !it.leaves_a_gap(&talk)) else {
            break;
        };
        if !talk.goes_on_after(&reply) {
            return Ok(reply.contribution(&talk).ok().and_then(|it| Said::deserialize(it).ok()));
        }
        talk.answer(&reply, read)?;
    }
    Ok(None)
}
