//! A failing result, from the little that is kept of it while the report streams by to its entry.

use assize_kernel::{Digest, Frame, Manifest, Severity};

use super::{
    flow, level,
    run::{Location, Reference, Run},
    score,
    scrub::quoted_line,
    template::Message,
    wording::{advisories, lasting, package},
};
use crate::{
    policy::{
        report::digests,
        scanners::{
            at,
            details::Details,
            entry::{About, ReportEntry},
            items_at, number_at,
            reading::Reading,
            text_at,
        },
    },
    syntax::Node,
};

pub(super) struct Failure {
    pub(super) at: usize,
    rule: Reference,
    score: Option<Severity>,
    level: Option<Severity>,
    message: Option<Message>,
    location: Option<Location>,
    line: Option<u32>,
    last_line: Option<u32>,
    /// Of the first line of its snippet.
    quoted: Option<u128>,
    /// For a finding in the history.
    commit: Option<String>,
    /// Of the words of its message that last.
    wording: Digest,
    /// Of the package that its message names.
    package: Option<Digest>,
    advisories: Vec<Digest>,
    details: Details<Location>,
}

/// A result's first physical location.
pub(super) fn primary(result: &Node) -> Option<&Node> {
    items_at(result, &["locations"]).first()?.get("physicalLocation")
}

impl Failure {
    pub(super) fn new(reading: &mut Reading, result: &Node, room_for_steps: &mut usize) -> Self {
        let level = at(result, &["level"]).map(|word| {
            word.text().and_then(level).unwrap_or_else(|| {
                reading.gap(word, "the result has an unknown `level`");
                Severity::High
            })
        });
        let physical = primary(result);
        let number = |key| physical.and_then(|place| number_at(place, &["region", key]));
        let snippet = physical.and_then(|place| text_at(place, &["region", "snippet", "text"]));
        let text = text_at(result, &["message", "text"]).or(text_at(result, &["message", "id"]));
        let arguments = items_at(result, &["message", "arguments"]).iter().filter_map(Node::text);
        let said = text.into_iter().chain(arguments).collect::<Vec<_>>().join(" ");
        Self {
            at: result.span.start,
            rule: Reference::new(result),
            score: score(result),
            level,
            message: Message::of(result),
            location: physical.and_then(|place| place.get("artifactLocation")).map(Location::new),
            line: number("startLine"),
            last_line: number("endLine"),
            quoted: snippet.and_then(quoted_line),
            commit: text_at(result, &["partialFingerprints", "commitSha"]).map(String::from),
            wording: Digest::of(lasting(&said).as_bytes()),
            package: package(&said).map(|name| Digest::of(name.as_bytes())),
            advisories: digests(advisories(&said)),
            details: Details {
                advice: None,
                extent: physical.map(flow::extent).unwrap_or_default(),
                flow: flow::first_flow(result, room_for_steps),
            },
        }
    }

    /// `tool` is the index of the run's tool among the report's.
    pub(super) fn into_entry(mut self, run: &Run, tool: usize, manifest: &Manifest) -> ReportEntry {
        let rule = run.rule(&self.rule);
        let id = run.rule_id(&self.rule).to_owned();
        let mut says = Frame::new("assize.sarif.v2");
        let about = if run.finds_secrets(&self.rule) {
            // Its message may repeat the secret.
            self.message = None;
            self.advisories.clear();
            About::secret(&mut says, self.commit.as_deref(), self.line)
        } else if advisories(&id).next().is_some() {
            // The rule is the advisory. Any others in the message are its aliases.
            self.advisories.clear();
            says.field(self.package.unwrap_or(self.wording).0);
            About::Elsewhere
        } else {
            // A message may quote any line of a wide finding, and those may be edited.
            if self.last_line <= self.line {
                says.field(self.wording.0);
            }
            About::Code { quoted: self.quoted }
        };
        let mut print = Frame::new("assize.sarif-print.v2");
        print.field(&run.tool).field(says.finish().0);
        for advisory in &self.advisories {
            print.field(advisory.0);
        }

        let message = self.message.and_then(|it| it.text(|id| run.template(&self.rule, id)));
        let said = message.as_ref().or_else(|| rule?.description.as_ref()).unwrap_or(&id);
        let severity = self.score.or_else(|| rule?.score).or(self.level).or_else(|| rule?.level);
        // An index that the id does not bear out may be stale, so it can only raise the severity.
        let indexed = run.rule_by_index_alone(&self.rule);
        let floors = [
            rule.or(indexed).and_then(|rule| rule.tagged),
            indexed.and_then(|rule| self.score.or(rule.score).or(self.level).or(rule.level)),
        ];
        self.details.advice = rule.and_then(|rule| rule.advice.clone());
        ReportEntry {
            at: self.at,
            severity: floors
                .into_iter()
                .flatten()
                .fold(severity.unwrap_or(Severity::Medium), Ord::max),
            message: format!("{}: {said}", run.tool),
            rule: id,
            file: self.location.and_then(|location| run.file(&location, manifest)),
            line: self.line,
            last_line: self.last_line,
            tool,
            about,
            says: says.finish(),
            advisories: self.advisories,
            print: print.finish(),
            details: self.details.placed(|location| run.file(location, manifest)),
        }
    }
}
