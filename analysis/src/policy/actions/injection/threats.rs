//! What an outsider can put into a run of a workflow, and under which event.

use std::ops::{BitAnd, BitOr, BitOrAssign, Not};

use crate::policy::actions::model::Trigger;

/// The events that carry something of an outsider's.
const EVENTS: [&str; 15] = [
    "check_run",
    "check_suite",
    "discussion",
    "discussion_comment",
    "fork",
    "gollum",
    "issue_comment",
    "issues",
    "merge_group",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_target",
    "push",
    "workflow_run",
];

/// A set of pairs of an event and a kind of input. Each kind has 16 bits, one for each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Threats(u64);

impl Threats {
    pub(super) const NONE: Self = Self(0);
    pub(super) const ALL: Self = Self(u64::MAX);
    /// A title, a description or a commit message.
    pub(super) const WORDS: Self = Self(0xffff);
    /// The text of a comment or a review.
    pub(super) const COMMENT: Self = Self(0xffff << 16);
    /// The commit of a fork that the event names, and that a maintainer may thus have approved.
    pub(super) const COMMIT: Self = Self(0xffff << 32);
    /// A fork or its branch: its name, and whatever it holds by now.
    pub(super) const BRANCH: Self = Self(0xffff << 48);
    pub(super) const FORK: Self = Self(Self::COMMIT.0 | Self::BRANCH.0);

    /// Every kind of input under one event.
    pub(super) fn under(event: &str) -> Self {
        let index = EVENTS.iter().position(|known| known.eq_ignore_ascii_case(event));
        index.map_or(Self::NONE, |index| Self(0x0001_0001_0001_0001 << index))
    }

    pub(super) fn under_any(events: &[&str]) -> Self {
        events.iter().fold(Self::NONE, |all, event| all | Self::under(event))
    }

    /// The events that give a run the repository's secrets, although an outsider caused them.
    pub(super) fn privileged() -> Self {
        Self::under_any(&["pull_request_target", "workflow_run", "issue_comment"])
    }

    pub(super) fn of(trigger: &Trigger) -> Self {
        // Only someone with rights can label a pull request, which approves its present commit.
        let is_approved = trigger.types == ["labeled"];
        Self::under(trigger.event) & if is_approved { !Self::COMMIT } else { Self::ALL }
    }

    pub(super) fn any(self) -> bool {
        self != Self::NONE
    }

    /// One of its events, for a message: a privileged one if it can.
    pub(super) fn event(self) -> &'static str {
        let first = |set: Self| EVENTS.into_iter().find(|event| (set & Self::under(event)).any());
        first(self & Self::privileged()).or_else(|| first(self)).unwrap_or_default()
    }
}

impl BitOr for Threats {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Threats {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Threats {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// What of an outsider's a value holds, and under which threats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Taint {
    /// The value has their text in it.
    pub(super) text: Threats,
    /// It is an object or a list with their text inside, which shows once it is serialised.
    pub(super) inside: Threats,
    /// It names their code: a commit, a branch or a repository.
    pub(super) code: Threats,
    /// It may be the number of their pull request.
    pub(super) number: Threats,
}

impl Taint {
    pub(super) fn is_clean(self) -> bool {
        self == Self::default()
    }

    pub(super) fn only(self, threats: Threats) -> Self {
        Self {
            text: self.text & threats,
            inside: self.inside & threats,
            code: self.code & threats,
            number: self.number & threats,
        }
    }

    /// Of an object that has this value in it.
    pub(super) fn wrapped(self) -> Self {
        Self { inside: self.text | self.inside, ..Self::default() }
    }

    pub(super) fn serialised(self) -> Self {
        Self { text: self.text | self.inside, inside: Threats::NONE, ..self }
    }

    /// Of `text` with this value in it. A number names code as part of `refs/pull/N/head`.
    pub(super) fn within(self, text: &str) -> Self {
        if text.contains("pull/") { Self { code: self.code | self.number, ..self } } else { self }
    }
}

impl BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            text: self.text | other.text,
            inside: self.inside | other.inside,
            code: self.code | other.code,
            number: self.number | other.number,
        }
    }
}

impl BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
