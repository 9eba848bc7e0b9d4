//! The fields of the `github` context that an outsider controls.

use std::sync::LazyLock;

use super::threats::{Taint, Threats};

const PULL_REQUESTS: &[&str] =
    &["pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment"];
const COMMENTS: &[&str] = &["issue_comment", "discussion_comment", "pull_request_review_comment"];
const COMMIT_TEXT: &str =
    "message author.name author.email committer.name committer.email added.* modified.* removed.*";

#[derive(Clone, Copy)]
enum Holds {
    Text(Threats),
    /// The name of a fork's branch, which may have `$`, backticks and quotes in it.
    Branch,
    /// A commit id, or the name of a fork, which has only harmless characters.
    Code(Threats),
    Number,
}

/// Events, an object that they carry, its fields, and what those hold. A `*` is any list item.
const TABLE: &[(&[&str], &str, &str, Holds)] = {
    use Holds::{Branch, Code, Number, Text};
    let words = Text(Threats::WORDS);
    let fork_words = Text(Threats::BRANCH);
    let commit = Code(Threats::COMMIT);
    let fork = Code(Threats::BRANCH);
    &[
        (&["issues", "issue_comment"], "event.issue", "title body", words),
        (&["issue_comment"], "event.issue", "number", Number),
        (&["discussion", "discussion_comment"], "event.discussion", "title body", words),
        (&["discussion"], "event.answer", "body", words),
        (COMMENTS, "event.comment", "body", Text(Threats::COMMENT)),
        (COMMENTS, "event.changes", "body.from", Text(Threats::COMMENT)),
        (&["pull_request_review_comment"], "event.comment", "path diff_hunk", fork_words),
        (&["pull_request_review"], "event.review", "body", Text(Threats::COMMENT)),
        (&["issues", "discussion"], "event.changes", "title.from body.from", words),
        (PULL_REQUESTS, "event.changes", "title.from body.from", words),
        (PULL_REQUESTS, "event.pull_request", "title body", words),
        (PULL_REQUESTS, "event.pull_request.head", "ref label repo.default_branch", Branch),
        (PULL_REQUESTS, "event.pull_request.head.repo", "description homepage", fork_words),
        (PULL_REQUESTS, "event.pull_request", "head.sha merge_commit_sha", commit),
        (PULL_REQUESTS, "event.pull_request.head.repo", "full_name owner.login", fork),
        (PULL_REQUESTS, "event.pull_request.head.repo", "clone_url html_url ssh_url", fork),
        (PULL_REQUESTS, "event", "number pull_request.number", Number),
        (&["pull_request_target"], "event", "after", commit),
        (&["pull_request", "pull_request_target"], "", "head_ref", Branch),
        (&["push"], "event.head_commit", COMMIT_TEXT, words),
        (&["push"], "event.commits.*", COMMIT_TEXT, words),
        (&["merge_group"], "event.merge_group.head_commit", COMMIT_TEXT, words),
        (&["gollum"], "event.pages.*", "page_name title summary", words),
        (&["fork"], "event.forkee", "description homepage", words),
        (&["check_suite"], "event.check_suite.head_commit", COMMIT_TEXT, words),
        (&["check_suite"], "event.check_suite", "head_branch", Branch),
        (&["check_run"], "event.check_run.check_suite", "head_branch", Branch),
        (&["workflow_run"], "event.workflow_run", "display_title", words),
        (&["workflow_run"], "event.workflow_run.head_commit", COMMIT_TEXT, words),
        (&["workflow_run"], "event.workflow_run", "head_branch pull_requests.*.head.ref", Branch),
        (&["workflow_run"], "event.workflow_run", "path head_repository.description", fork_words),
        (&["workflow_run"], "event.workflow_run", "head_sha head_commit.id", commit),
        (&["workflow_run"], "event.workflow_run", "pull_requests.*.head.sha", commit),
        (&["workflow_run"], "event.workflow_run.head_repository", "full_name html_url", fork),
        (&["workflow_run"], "event.workflow_run", "pull_requests.*.number", Number),
    ]
};

static FIELDS: LazyLock<Vec<(Vec<&str>, Taint)>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for &(events, object, fields, holds) in TABLE {
        let clean = Taint::default();
        let taint = match holds {
            Holds::Text(text) => Taint { text, ..clean },
            Holds::Branch => Taint { text: Threats::BRANCH, code: Threats::BRANCH, ..clean },
            Holds::Code(code) => Taint { code, ..clean },
            Holds::Number => Taint { number: Threats::BRANCH, ..clean },
        };
        for field in fields.split(' ') {
            let path = object.split_terminator('.').chain(field.split('.')).collect();
            all.push((path, taint.only(Threats::under_any(events))));
        }
    }
    all
});

/// Of the value at `path` in the `github` context. A `*` in the path is any key.
pub(super) fn github(path: &[String]) -> Taint {
    let mut taint = Taint::default();
    for (field, holds) in FIELDS.iter().filter(|(field, _)| path.len() <= field.len()) {
        if path.iter().zip(field).all(|(key, part)| key == part || key == "*" || *part == "*") {
            taint |= if path.len() == field.len() { *holds } else { holds.wrapped() };
        }
    }
    taint
}
