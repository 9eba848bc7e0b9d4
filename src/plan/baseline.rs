//! Baselines: the findings that were known before, and so do not block.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use assize_kernel::{Change, Digest, Finding, Manifest, Plan, State, Verdict};
use assize_recovery::{self as recovery, Bundle};
use assize_store::{Filter, Reader};

use crate::{
    Assize, Error, ErrorCode, PublicKey, Result, Start, Status, error::Advice, handle::resolve,
    report::view::REPOSITORY_LABEL,
};

/// The assessments that are listed at a time, in the search for `latest`.
const PAGE: usize = 64;

/// Where known findings come from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Baseline {
    /// A sealed assessment of this store. `latest` is the newest one of the same repository, less
    /// any base or upload, and any change or run with a baseline that did not pass.
    Assessment(String),
    /// A bundle's file, which is verified first. It needs a signer in [`Start::public_keys`], or this store's.
    Bundle(PathBuf),
    /// The base commit, which is assessed first with the same policies and configuration.
    Base,
}

/// `base`, an id or `latest`, and otherwise a file. The disk is not asked, since a change could
/// add a file with the name of an id.
impl From<&str> for Baseline {
    fn from(word: &str) -> Self {
        let is_id = word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        match word {
            "base" => Self::Base,
            _ if is_id || word == "latest" => Self::Assessment(word.into()),
            _ => Self::Bundle(word.into()),
        }
    }
}

/// A baseline's assessment.
pub(super) struct Earlier {
    pub(super) id: String,
    pub(super) state: State,
    pub(super) manifest: Arc<Manifest>,
    /// The fingerprints of the risks that later runs denied, if `latest` skipped any.
    pub(super) denied_since: BTreeSet<Digest>,
}

/// A baseline from a file that has verified, whoever signed it.
pub(super) struct Bundled {
    pub(super) earlier: Earlier,
    signer: PublicKey,
    pub(super) extract: Vec<u8>,
}

impl Bundled {
    pub(super) fn read(file: &Path) -> Result<Self> {
        let bundle = Bundle::read(file, None)?;
        let refuse = |why: &str| {
            Error::invalid(format!("the baseline {} does not verify: {why}", file.display()))
        };
        if let Some(fault) = bundle.audit.faults.first() {
            return Err(refuse(&fault.message));
        }
        let extract = bundle.extract();
        let manifest = bundle.manifest.ok_or_else(|| refuse("it has no manifest"))?;
        let recovery::Assessment { id, state, .. } = bundle.assessment;
        let earlier = Earlier { id, state, manifest, denied_since: BTreeSet::new() };
        Ok(Self { earlier, signer: bundle.signer, extract })
    }
}

impl Start {
    /// Whether a plan is of the same repository: by its registered name, or else by its folder.
    fn has_repository_of(&self, plan: &Plan) -> bool {
        match (self.labels.get(REPOSITORY_LABEL), plan.labels.get(REPOSITORY_LABEL)) {
            (Some(own), Some(other)) => own == other,
            _ => plan.subject.folder == Some(self.folder_digest()),
        }
    }

    /// Refuses a bundle that is among the changed files. It could be that of the change's own run.
    pub(super) fn check_bundle_is_untouched(&self, diff: &Manifest) -> Result<()> {
        let Some(Baseline::Bundle(file)) = &self.baseline else { return Ok(()) };
        // A changed link on the way to it is as good as a changed file.
        let file = std::path::absolute(file).map_err(|cause| Error::file("find", file, cause))?;
        let link = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let places = file.ancestors().filter_map(link).chain(file.canonicalize());
        match places.filter_map(|path| self.relative(&path)).find(|path| diff.get(path).is_some()) {
            Some(path) => Err(Error::invalid(format!("the change wrote its own baseline, {path}"))
                .advising(Advice::KeepBaselineOutside)),
            None => Ok(()),
        }
    }
}

impl Assize {
    /// The baseline, if it is an assessment of this store.
    pub(super) fn stored_baseline(&self, start: &Start) -> Result<Option<Earlier>> {
        let Some(Baseline::Assessment(named)) = &start.baseline else { return Ok(None) };
        self.store().read(|reader| {
            let (id, reviews) = match &**named {
                "latest" => latest(reader, start)?,
                id => (resolve(reader, id)?, vec![]),
            };
            let mut denied_since = BTreeSet::new();
            for review in reviews {
                let skipped = self.ledger.load(reader, &review)?;
                let is_denied =
                    |it: &Finding| it.decided.is_some_and(|it| it.decision.accepted.is_none());
                let denied = skipped.state.findings().filter(is_denied);
                denied_since.extend(denied.map(|finding| finding.candidate.fingerprint));
            }
            let state = self.ledger.load(reader, &id)?.state.clone();
            // On this host the operator may choose any, as for a fork or a folder that has moved.
            if let Some(name) =
                start.name.as_ref().filter(|_| !start.has_repository_of(&state.plan))
            {
                return Err(Error::invalid(format!(
                    "{id} is no assessment of repository `{name}`"
                )));
            }
            if state.seal().is_none() {
                let status = state.status();
                let revision = state.revision;
                let why =
                    format!("a baseline must be sealed; {id} is {status} at revision {revision}");
                return Err(Error::new(ErrorCode::Conflict, why));
            }
            let manifest = reader.manifest(&state.plan.subject.digest)?.into();
            Ok(Some(Earlier { id, state, manifest, denied_since }))
        })
    }

    /// Anyone can sign a bundle, and so could excuse anything with one.
    pub(super) fn check_signer(&self, start: &Start, bundle: &Bundled) -> Result<()> {
        let signer = bundle.signer;
        let is_trusted = match &start.public_keys[..] {
            [] => self.own_public_key()? == Some(signer),
            given => given.contains(&signer),
        };
        if is_trusted {
            return Ok(());
        }
        let why = format!("the baseline's bundle was signed by {signer}, which is not trusted");
        Err(Error::new(ErrorCode::Unauthorized, why).advising(Advice::TrustSigner))
    }
}

/// A run that was judged against earlier work and did not pass is left out. Otherwise its retry
/// would be excused by the very findings, or the very missing scanner, that stopped it.
/// Beside the baseline, it gives those of the skipped runs that had a risk review.
fn latest(reader: &Reader, start: &Start) -> Result<(String, Vec<String>)> {
    let mut reviews = Vec::new();
    let mut filter = Filter { status: Some(Status::Sealed), ..Filter::default() };
    loop {
        let page = reader.list(&filter, PAGE)?;
        for row in &page {
            let Some(first) = reader.entry(&row.stream, 1)? else { continue };
            let Change::Created { plan } = recovery::decode(&row.stream, &first)?.change else {
                continue;
            };
            let was_gated = plan.gate.baseline.is_some() || plan.subject.base.is_some();
            // Whoever uploads chooses the findings, and so what they would excuse.
            let is_fit = !plan.is_base
                && !plan.subject.uploaded
                && (!was_gated || row.verdict == Some(Verdict::Satisfied));
            if !start.has_repository_of(&plan) {
                continue;
            } else if is_fit {
                return Ok((row.stream.clone(), reviews));
            } else if plan.gate.review {
                reviews.push(row.stream.clone());
            }
        }
        let Some(last) = page.last() else {
            let why = "this repository has no earlier assessment that can be a baseline";
            return Err(Error::new(ErrorCode::NotFound, why).with_hint(
                "assess it once with no baseline and no base, or name a baseline by its id",
            ));
        };
        filter.before = Some(last.stream.clone());
    }
}
