//! The tests in a condition that keep outsiders out.

use super::threats::Threats;

/// The threats that remain where a value is true, and those that remain where it is false.
#[derive(Clone, Copy)]
pub(super) struct Truth {
    pub(super) holds: Threats,
    pub(super) fails: Threats,
}

impl Truth {
    pub(super) const UNKNOWN: Self = Self { holds: Threats::ALL, fails: Threats::ALL };
    pub(super) const FALSE: Self = Self { holds: Threats::NONE, fails: Threats::ALL };

    fn rules_out(threats: Threats) -> Self {
        Self { holds: !threats, fails: Threats::ALL }
    }

    pub(super) fn negated(self) -> Self {
        Self { holds: self.fails, fails: self.holds }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self { holds: self.holds & other.holds, fails: self.fails | other.fails }
    }

    pub(super) fn or(self, other: Self) -> Self {
        self.negated().and(other.negated()).negated()
    }
}

/// Of a field by itself. Here and below, names and strings are in lower case.
pub(super) fn is_set(field: &str) -> Truth {
    match field.strip_prefix("github.event.").unwrap_or_default() {
        "pull_request.head.repo.fork" => Truth::rules_out(fork_of("pull_request")).negated(),
        "workflow_run.head_repository.fork" => Truth::rules_out(fork_of("workflow_run")).negated(),
        "issue.pull_request" => Truth::rules_out(fork_of("issue")).negated(),
        "pull_request.merged" => Truth::rules_out(Threats::COMMIT),
        _ => Truth::UNKNOWN,
    }
}

/// The forks that can come with an object of the event. Under other events the object is null.
fn fork_of(object: &str) -> Threats {
    let others = Threats::under_any(&["issue_comment", "workflow_run"]);
    let events = match object {
        "issue" => Threats::under("issue_comment"),
        "workflow_run" => Threats::under("workflow_run"),
        _ => !others,
    };
    events & Threats::FORK
}

/// Of `field == 'text'`.
pub(super) fn equals_text(field: &str, text: &str) -> Truth {
    if field == "github.event_name" {
        return Truth { holds: Threats::under(text), fails: !Threats::under(text) };
    }
    // A missing field equals the empty string.
    if text.is_empty() {
        return Truth::UNKNOWN;
    }
    let is_member = matches!(text, "owner" | "member" | "collaborator");
    let author = Threats::WORDS | Threats::FORK;
    Truth::rules_out(match field.strip_prefix("github.event.").unwrap_or(field) {
        _ if is_head_repository(field) => Threats::FORK,
        "workflow_run.event" if is_started_by_member(text) => Threats::FORK,
        "label.name" => Threats::COMMIT,
        "action" if text == "labeled" => Threats::COMMIT,
        "comment.body" | "review.body" | "comment.user.login" | "review.user.login" => {
            Threats::COMMENT
        }
        "comment.author_association" | "review.author_association" if is_member => Threats::COMMENT,
        "pull_request.user.login" | "issue.user.login" | "discussion.user.login" => author,
        "pull_request.author_association"
        | "issue.author_association"
        | "discussion.author_association"
            if is_member =>
        {
            author
        }
        // An outsider can make a bot the actor, as by asking Dependabot to rebase.
        "github.actor" | "sender.login" if !text.ends_with("[bot]") => {
            Threats::COMMENT | Threats::COMMIT
        }
        _ => Threats::NONE,
    })
}

/// Of `field == other`.
pub(super) fn equals_field(field: &str, other: &str) -> Truth {
    let is_ours = other.starts_with("github.repository")
        || other.starts_with("github.event.repository.")
        || other.starts_with("github.event.pull_request.base.repo.")
        || other.starts_with("github.event.workflow_run.repository.");
    if is_ours { equals_text(field, other) } else { Truth::UNKNOWN }
}

/// Whether the field tells a fork from the repository itself, as `name` alone does not.
fn is_head_repository(field: &str) -> bool {
    ["github.event.pull_request.head.repo.", "github.event.workflow_run.head_repository."]
        .iter()
        .filter_map(|object| field.strip_prefix(object))
        .any(|key| {
            matches!(key, "full_name" | "id" | "url" | "html_url" | "owner.login" | "owner.id")
        })
}

fn is_started_by_member(event: &str) -> bool {
    matches!(event, "push" | "release" | "schedule" | "workflow_dispatch" | "merge_group")
}
