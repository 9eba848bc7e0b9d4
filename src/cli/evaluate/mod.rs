//! `assize evaluate`: how well the configured models find flaws that span files.

mod corpus;

use std::{path::Path, process::ExitCode};

use serde::Serialize;

use self::corpus::{Corpus, Twin};
use super::{output::Page, shell::Shell};
use crate::{
    Assessment, Assize, Cause, Config, Error, ErrorCode, Finding, FindingState, Guard, Profile,
    Result, Resume, Run, Stage, Start,
};

/// Parts so small that a flaw's files lie in several, as they would in a large repository.
const PART_BYTES: usize = 900;

#[derive(Serialize)]
struct Evaluation {
    flaws: Vec<Planted>,
    /// The share of the flaws that became validated findings.
    recall: f64,
    /// Validated findings in the fixed twin.
    false_findings: usize,
    /// Validated findings in the flawed tree that are none of its flaws.
    other_findings: usize,
    /// Findings of both trees on which the examiners did not agree.
    unresolved: usize,
    /// Parts of roles that gave no usable reply in two tries, with those that follow them.
    skipped_roles: usize,
    calls: u64,
    input_tokens: u64,
    output_tokens: u64,
    charged_tokens: u64,
}

#[derive(Serialize)]
struct Planted {
    name: String,
    found: bool,
}

pub(crate) async fn run(shell: &Shell, config: &Path) -> Result<ExitCode> {
    let mut config = Config::load(config)?.models_only();
    config.deep.part_bytes = Some(PART_BYTES);
    let corpus = Corpus::new()?;
    let scratch =
        tempfile::tempdir().map_err(|cause| Error::file("create", &std::env::temp_dir(), cause))?;
    let assize = Assize::open(scratch.path().join("store")).await?.with_patience(shell.patience);
    let mut runs = Vec::new();
    for (twin, name) in [(Twin::Flawed, "flawed"), (Twin::Fixed, "fixed")] {
        let folder = scratch.path().join(name);
        corpus.write(twin, &folder)?;
        let start = Start {
            config: config.clone(),
            profile: Profile::Deep,
            no_reuse: true,
            ..Start::new(folder)
        };
        let view = to_the_end(&assize, start).await?;
        runs.push((twin, assize.findings(&view.id).await?, view));
    }
    shell.print(&Evaluation::new(&corpus, &runs), 0, show)
}

/// A part whose model gives no usable reply is tried once more, and then given up.
async fn to_the_end(assize: &Assize, start: Start) -> Result<Assessment> {
    let mut view = assize.assess(start, Run::default()).await?;
    while view.verdict.is_none() {
        let causes = |role: &str| {
            let own = view.attempts.iter().filter(|attempt| attempt.role == role);
            own.filter_map(|attempt| attempt.cause).collect::<Vec<_>>()
        };
        let failed: Vec<_> = view.roles.iter().filter(|role| role.state == Stage::Failed).collect();
        if failed.is_empty()
            || failed.iter().any(|it| causes(&it.id).last() != Some(&Cause::BadOutput))
        {
            let why = format!("the evaluation cannot go on: {}", view.blockers.join("; "));
            return Err(Error::new(ErrorCode::Unavailable, why));
        }
        let mut resume = Resume::default();
        resume.skip =
            failed.iter().map(|it| it.id.clone()).filter(|id| causes(id).len() > 1).collect();
        view = assize.resume(&view.id, resume, Some(Run::default()), Guard::default()).await?;
    }
    Ok(view)
}

impl Evaluation {
    fn new(corpus: &Corpus, runs: &[(Twin, Vec<Finding>, Assessment)]) -> Self {
        let findings = |state| {
            let all = runs
                .iter()
                .flat_map(|(twin, findings, _)| findings.iter().map(move |it| (*twin, it)));
            all.filter(move |(_, finding)| finding.state == state)
        };
        let validated = |wanted| {
            findings(FindingState::Validated)
                .filter(move |(twin, _)| *twin == wanted)
                .map(|(_, it)| it)
        };
        let flaws = corpus.flaws.iter().map(|flaw| Planted {
            name: flaw.name.clone(),
            found: validated(Twin::Flawed).any(|finding| flaw.is(finding)),
        });
        let flaws: Vec<_> = flaws.collect();
        let views = || runs.iter().map(|(_, _, view)| view);
        let usages = || views().flat_map(|view| &view.attempts).filter_map(|attempt| attempt.usage);
        Self {
            recall: flaws.iter().filter(|flaw| flaw.found).count() as f64 / flaws.len() as f64,
            flaws,
            false_findings: validated(Twin::Fixed).count(),
            other_findings: validated(Twin::Flawed)
                .filter(|it| !corpus.flaws.iter().any(|flaw| flaw.is(it)))
                .count(),
            unresolved: findings(FindingState::Unresolved).count(),
            skipped_roles: views()
                .flat_map(|view| &view.roles)
                .filter(|it| it.state == Stage::Skipped)
                .count(),
            calls: usages().map(|usage| usage.calls).sum(),
            input_tokens: usages().map(|usage| usage.input_tokens).sum(),
            output_tokens: usages().map(|usage| usage.output_tokens).sum(),
            charged_tokens: usages().map(|usage| usage.charged_tokens).sum(),
        }
    }
}

fn show(page: &mut Page, it: &Evaluation) {
    let word = |flaw: &Planted| if flaw.found { "found" } else { "missed" };
    page.table(it.flaws.iter().map(|flaw| [word(flaw).into(), flaw.name.clone()]));
    page.line("");
    let found = it.flaws.iter().filter(|flaw| flaw.found).count();
    let Evaluation { calls, input_tokens, output_tokens, charged_tokens, .. } = it;
    let rows = [
        ("Recall", format!("{found} of {}", it.flaws.len())),
        ("False findings", format!("{} in the fixed twin", it.false_findings)),
        ("Other findings", format!("{} in the flawed tree", it.other_findings)),
        ("Unresolved", it.unresolved.to_string()),
        ("Skipped roles", it.skipped_roles.to_string()),
        (
            "Tokens",
            format!(
                "{input_tokens} in, {output_tokens} out and {charged_tokens} charged, in {calls} calls"
            ),
        ),
    ];
    page.table(rows.map(|(name, value)| [name.into(), value]));
}
