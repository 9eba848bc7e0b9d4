//! All that one attempt has been told and has replied. It follows from the frozen files and the
//! replies alone, so the same replies lead to the same conversation.

use std::{collections::HashSet, sync::Arc};

use assize_kernel::{
    Anchor, Plan, Role,
    model::{Category, Destination, Slice},
};
use serde_json::Value;

use super::{
    briefing::brief,
    library::{File, Library, Read},
    provider::Prompt,
    reply::{Citation, Reply},
    roles::Definition,
    said::Heard,
    source::Source,
    tokens,
    tools::Request,
};
use crate::{Error, Result};

/// The calls of one conversation.
const STEPS: usize = 12;
/// The requests of one reply that are answered.
const REQUESTS: usize = 8;
/// Bytes that are kept free for headings and refusals.
const SPARE: usize = 256;
/// With less room than this, no request can be answered.
const LEAST_ROOM: usize = 512;
const LAST_STEP: &str = "# no more requests will be answered\nGive your result now. Put in `ask` \
    only what you cannot judge without, which is then reported as a gap.\n";

pub(super) struct Conversation {
    pub(super) library: Arc<Library>,
    pub(super) definition: &'static Definition,
    pub(super) to: Destination,
    pub(super) categories: Vec<Category>,
    pub(super) prompt: Prompt,
    pub(super) shown: Vec<Slice>,
    /// The index of the finder whose candidates it judges, and how many those are.
    pub(super) examined: Option<(usize, usize)>,
    /// Each request that was not answered, and why.
    pub(super) refusals: Vec<String>,
    /// What it should have read, and was not shown.
    pub(super) gaps: Vec<String>,
    /// The candidates of its earlier replies. Only examiners can dismiss one.
    pub(super) proposed: Vec<Value>,
    asked: HashSet<Request>,
    is_ending: bool,
}

impl Conversation {
    /// It blocks.
    pub(super) fn open(
        library: Arc<Library>,
        plan: &Plan,
        (role, definition): (&Role, &'static Definition),
        heard: &Heard,
        read: Read,
    ) -> Result<Self> {
        let planned = role.model().zip(plan.destination_of(role));
        let (model, to) = planned.ok_or_else(|| Error::internal("it is no model role"))?;
        let finder = model.examines.as_ref().and_then(|id| plan.role_index(id));
        let candidates = heard.iter().map(|(_, said)| said.candidates.len()).sum();
        let mut talk = Self {
            library,
            definition,
            to: to.clone(),
            categories: model.categories.clone(),
            prompt: Prompt::new(&definition.prompt, &definition.schema, String::new()),
            shown: vec![],
            examined: finder.map(|finder| (finder, candidates)),
            refusals: vec![],
            gaps: vec![],
            proposed: vec![],
            asked: HashSet::new(),
            is_ending: false,
        };
        brief(&mut talk, plan.slices_of(role), heard, read)?;
        if talk.prompt.turns.concat().is_empty() {
            talk.say("# no file is shown yet\n");
        }
        Ok(talk)
    }

    /// A file's source, if this provider may have it. A plan from an older version may have a file
    /// that this one would withhold.
    pub(super) fn sendable<'a>(&self, file: &'a File, read: Read) -> Result<Option<&'a Source>> {
        Ok(file
            .source(read)?
            .ok()
            .filter(|source| self.to.takes(&file.row.path, source.sensitivity)))
    }

    /// The bytes that may still be added. Where the model's context is the limit, each could be a token.
    pub(super) fn room(&self) -> usize {
        let bytes = (self.to.input_bytes as usize).saturating_sub(self.prompt.bytes());
        let free = |context: u32| {
            (context.saturating_sub(self.to.output_tokens) as usize)
                .saturating_sub(tokens::most(&self.prompt))
        };
        let room = self.to.context_tokens.map_or(bytes, |context| bytes.min(free(context)));
        room.saturating_sub(SPARE + LAST_STEP.len())
    }

    /// Adds to the message that is being written.
    pub(super) fn say(&mut self, text: &str) {
        let text = self.library.without_credentials(text.into());
        self.prompt.turns.last_mut().into_iter().for_each(|message| *message += &text);
    }

    /// Adds runs of lines of a file whose source has been read.
    pub(super) fn show(&mut self, file: &File, runs: &[(u32, u32)]) {
        let Some(source) = file.shown() else { return };
        let mut text =
            format!("# file {}, of {} lines\n", Value::from(&*file.name), source.lines.len());
        for &(first, last) in runs {
            let slice = Slice { path: file.row.path.clone(), digest: file.row.digest, first, last };
            text += &source.numbered(&slice);
            self.shown.push(slice);
        }
        self.say(&text);
    }

    /// Shows as many of these lines as fit in `most` bytes, and gives the last of them.
    pub(super) fn show_within(
        &mut self,
        file: &File,
        first: u32,
        last: u32,
        most: usize,
    ) -> Option<u32> {
        let last =
            file.shown()?.last_within(first, last, most.checked_sub(file.heading_size())?)?;
        self.show(file, &[(first, last)]);
        Some(last)
    }

    pub(super) fn has_shown(&self, path: &str, first: u32, last: u32) -> bool {
        let slices = Vec::from_iter(self.shown.iter().filter(|slice| slice.path == path));
        (first..=last).all(|line| slices.iter().any(|it| (it.first..=it.last).contains(&line)))
    }

    /// `None` unless the lines were shown, and hold the quote.
    pub(super) fn anchor(&self, citation: &Citation) -> Option<Anchor> {
        let Citation { file, first_line, last_line, quote } = citation;
        let file = self.library.named(file)?;
        let span = file.shown()?.locate(*first_line, *last_line, quote)?;
        let anchor =
            Anchor { path: file.row.path.clone(), start: span.start as u64, end: span.end as u64 };
        self.has_shown(&anchor.path, *first_line, *last_line).then_some(anchor)
    }

    /// Whether a reply asks for something, and there is a step and room to answer it.
    pub(super) fn goes_on_after(&self, reply: &Reply) -> bool {
        !reply.requests().is_empty()
            && !self.is_ending
            && self.room() >= reply.text.len() + LEAST_ROOM
    }

    /// Adds a reply, and the answers to its requests. It blocks.
    pub(super) fn answer(&mut self, reply: &Reply, read: Read) -> Result<()> {
        let proposed = reply.candidates(self).filter_map(Result::ok).collect::<Vec<_>>();
        self.proposed.extend(proposed);
        self.prompt.turns.extend([reply.text.clone(), String::new()]);
        let (requests, others) = reply.requests().split_at(reply.requests().len().min(REQUESTS));
        let mut has_news = false;
        for (index, request) in requests.iter().enumerate() {
            let heading = format!("# you asked to {request}\n");
            // No step takes all the room, so that there is some for what it leads to.
            let share =
                self.room().saturating_sub(heading.len()) * 2 / 3 / (requests.len() - index);
            if share < SPARE / 2 {
                self.refusals.push(format!("to {request}: the conversation has no room for it"));
                continue;
            }
            self.say(&heading);
            if !self.asked.insert(request.clone()) {
                self.say("It was answered above.\n");
                continue;
            }
            has_news = true;
            if let Err(why) = request.answer(self, share, read)? {
                self.say(&format!("It is refused: {why}.\n"));
                self.refusals.push(format!("to {request}: {why}"));
            }
        }
        if !others.is_empty() {
            self.say(&format!("# only the first {REQUESTS} requests of a reply are answered\n"));
            self.refusals
                .extend(others.iter().map(|it| format!("to {it}: it asked for too much at once")));
        }
        let calls = self.prompt.turns.len().div_ceil(2);
        self.is_ending = !has_news || calls == STEPS || self.room() < LEAST_ROOM;
        if self.is_ending {
            self.say(LAST_STEP);
        }
        Ok(())
    }
}
