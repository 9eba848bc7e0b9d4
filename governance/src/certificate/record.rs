//! Sealing records, and checking bundles and records.

use std::collections::BTreeMap;

use assize_kernel::{Digest, named};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{
    Code, Disclosure, Issue, Outcome, Report, Selector, causal, confidential, limits, read,
    report::escaped,
    schema::{self, ANY, EVIDENCE, IDENTITY, NAME, SHA256, STEP, Shape, TIME, UUID, items},
    topology,
};

pub(super) const FAMILY: &str = "cer.governed.execution.v1";
const STEP_FAMILY: &str = "cer.governed.execution.step.v1";
const CONTRACT: &str = "urn:cage:governance:v1:attestation-bundle";
const HASH: &str = "certificateHash";

named! {
    /// What kind of evidence a certificate holds. It is never guessed from its shape.
    #[non_exhaustive]
    pub enum Profile {
        /// A CAGE attestation bundle.
        CageGovernanceV1 = "cage-governance-v1",
    }
}

named! {
    /// The version of a certificate.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Version {
        /// Evidence alone.
        #[default]
        V0_1 = "0.1",
        /// It may have an identity, and commitments in place of values.
        V0_2 = "0.2",
    }
}

pub struct Sealing<'a> {
    pub version: Version,
    pub created_at: &'a str,
    pub identity: Option<Value>,
    pub confidential: &'a [Selector],
    /// Random, and never kept.
    pub secret: Digest,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Whole(Version),
    Step,
}

impl Kind {
    fn of(record: &Value) -> Result<Self, Issue> {
        match (record["bundleType"].as_str(), record["version"].as_str()) {
            (Some(FAMILY), Some("0.1")) => Ok(Self::Whole(Version::V0_1)),
            (Some(FAMILY), Some("0.2")) => Ok(Self::Whole(Version::V0_2)),
            (Some(STEP_FAMILY), Some("1")) => Ok(Self::Step),
            (Some(FAMILY | STEP_FAMILY), _) => Err(unknown(Code::UnknownVersion, "version")),
            _ => Err(unknown(Code::UnknownBundleType, "bundleType")),
        }
    }

    fn shape(self) -> Shape {
        const WHOLE: &[(&str, Shape)] = &[
            ("bundleType", ANY),
            ("version", ANY),
            ("createdAt", TIME),
            ("profile", ANY),
            ("evidence", EVIDENCE),
            ("protectedSet", ANY),
            (HASH, SHA256),
            ("identity?", ANY),
        ];
        Shape::Object(match self {
            Self::Whole(Version::V0_1) => &WHOLE[..WHOLE.len() - 1],
            Self::Whole(Version::V0_2) => WHOLE,
            Self::Step => &[
                ("bundleType", ANY),
                ("version", ANY),
                ("schema", ANY),
                ("bundleId", UUID),
                ("threadId", NAME),
                ("step", STEP),
                ("protectedSet", ANY),
                (HASH, SHA256),
            ],
        })
    }

    /// The members that every record of this kind has the same, each with the code if it has not.
    fn constants(self, record: &Value) -> [(&'static str, Value, Code); 2] {
        let (id, mut fields) = match self {
            Self::Whole(version) => (
                if version == Version::V0_1 {
                    "v1.protected-set.v1"
                } else {
                    "v1.protected-set.v2"
                },
                vec!["bundleType", "createdAt", "version", "profile", "evidence"],
            ),
            Self::Step => (
                "step.v1.protected-set.v1",
                vec!["bundleType", "version", "schema", "bundleId", "threadId", "step"],
            ),
        };
        let has_identity = self == Self::Whole(Version::V0_2) && record.get("identity").is_some();
        fields.extend(has_identity.then_some("identity"));
        let set = json!({
            "stabilitySchemeId": "jcs-v1",
            "protectedSetId": format!("nexart.governed.execution.{id}"),
            "protectedFields": fields,
        });
        let profile = json!({
            "id": Profile::CageGovernanceV1,
            "version": "1",
            "contract": CONTRACT,
            "source": {"system": "CAGE", "profile": "provider_02"},
        });
        let own = match self {
            Self::Whole(_) => ("profile", profile, Code::UnknownProfile),
            Self::Step => ("schema", step_schema(), Code::UnknownSchema),
        };
        [own, ("protectedSet", set, Code::UnknownProtectedSet)]
    }

    fn sealed(self, mut record: Value) -> Result<Value, Vec<Issue>> {
        for (name, value, _) in self.constants(&record) {
            record[name] = value;
        }
        // A commitment is larger and deeper than the value that it stands for.
        record[HASH] = hash(&members(&record).map_err(|past| vec![past])?).into();
        Ok(record)
    }

    fn issues(self, record: &Value) -> Vec<Issue> {
        let constants = self.constants(record).into_iter();
        let differ =
            constants.filter(|(name, value, _)| record.get(name).is_some_and(|it| it != value));
        let identity = record.get("identity").filter(|it| !confidential::is_envelope(it));
        (differ.map(|(name, _, code)| unknown(code, name)))
            .chain(self.shape().issues(record, ""))
            .chain(identity.into_iter().flat_map(|it| IDENTITY.issues(it, "/identity")))
            .collect()
    }
}

fn step_schema() -> Value {
    json!({"step": "urn:cage:governance:v1:step-entry", "bundle": CONTRACT})
}

fn unknown(code: Code, member: &str) -> Issue {
    Issue::new(code, format!("/{member}"), format!("this release knows no such `{member}`"))
}

/// A record's members but its hash, in order and in canonical form.
type Members<'a> = BTreeMap<&'a str, Vec<u8>>;

/// Each member has the limits to itself, so that evidence which was legal is legal once sealed.
fn members(record: &Value) -> Result<Members<'_>, Issue> {
    let protected = record.as_object().into_iter().flatten().filter(|(name, _)| *name != HASH);
    protected
        .map(|(name, it)| Ok((&**name, limits::check(it, &format!("/{}", escaped(name)))?)))
        .collect()
}

/// Their names are the schema's, which are plain ASCII.
fn hash(members: &Members) -> String {
    let mut hasher = Sha256::new();
    for (n, (name, value)) in members.iter().enumerate() {
        hasher.update(format!("{}\"{name}\":", if n == 0 { '{' } else { ',' }));
        hasher.update(value);
    }
    format!("sha256:{}", Digest(hasher.chain_update("}").finalize().into()))
}

impl Report {
    /// Takes the issue of a limit, if there is one.
    fn bound(&mut self, past: Option<Issue>) -> bool {
        self.checks.resource_safety = self.add(past);
        self.checks.canonical_form =
            if self.valid { Outcome::Valid } else { Outcome::NotPerformed };
        self.valid
    }

    /// Checks the graph of evidence that fits the schema.
    fn follow(&mut self, evidence: &Value, at: &str) {
        let (bundle, path) = (&evidence["bundle"], format!("{at}/bundle/terminalPath"));
        let (steps, mut terminal) =
            (items(&bundle["steps"]), schema::text(&bundle["terminalPath"]));
        self.checks.causality = self.add(causal::issues(steps, &format!("{at}/bundle/steps")));
        self.checks.topology = Outcome::NotSupplied;
        if let Some(graph) = evidence.get("topology") {
            self.checks.topology = self.add(topology::issues(steps, graph, at));
            terminal = topology::terminal_path(steps, graph);
        }
        if self.valid && bundle["terminalPath"] != terminal {
            let why = format!("the steps give `{terminal}`");
            self.checks.topology = self.add([Issue::new(Code::TerminalPathMismatch, &path, why)]);
        }
        if terminal == "unknown" {
            let why = "no rule says how the run ended";
            self.warnings.push(Issue::new(Code::TerminalPathUnknown, path, why));
        }
    }
}

/// The evidence in a bundle, or in `{bundle, topology?, schema?}`, and its report.
fn examine(bytes: &[u8]) -> (Value, Report) {
    let mut report = Report::new();
    let (mut evidence, is_bare) = match read(bytes) {
        Ok(document) if document.get("bundle").is_some() => (document, false),
        Ok(bundle) => (Value::from_iter([("bundle", bundle)]), true),
        Err(issue) => return (Value::Null, report.unread(issue)),
    };
    let schema = evidence.as_object_mut().and_then(|members| members.remove("schema"));
    let schema =
        schema.filter(|it| *it != step_schema()).map(|_| unknown(Code::UnknownSchema, "schema"));
    if report.bound(limits::check(&evidence, "").err()) {
        report.checks.schema = report.add(schema.into_iter().chain(EVIDENCE.issues(&evidence, "")));
    }
    if report.valid {
        report.follow(&evidence, "");
    }
    for issue in report.issues.iter_mut().chain(&mut report.warnings).filter(|_| is_bare) {
        issue.path = issue.path.strip_prefix("/bundle").unwrap_or_default().into();
    }
    (evidence, report)
}

/// Checks a bundle, or `{bundle, topology?, schema?}`, as sealing would.
pub fn check(bytes: &[u8]) -> Report {
    examine(bytes).1
}

fn sound(bytes: &[u8]) -> Result<Value, Vec<Issue>> {
    let (evidence, report) = examine(bytes);
    if report.valid { Ok(evidence) } else { Err(report.issues) }
}

/// Gives the certificate, and its openings if it has commitments.
pub fn seal(bytes: &[u8], sealing: Sealing) -> Result<(Value, Option<Value>), Vec<Issue>> {
    let Sealing { version, created_at, identity, confidential, secret } = sealing;
    let mut record = json!({"bundleType": FAMILY, "version": version, "createdAt": created_at});
    record["evidence"] = sound(bytes)?;
    let mut issues = TIME.issues(&record["createdAt"], "/createdAt");
    if version == Version::V0_1 && (identity.is_some() || !confidential.is_empty()) {
        let why = "an identity or a commitment needs version 0.2";
        issues.push(Issue::new(Code::InvalidValue, "/version", why));
    }
    if let Some(identity) = identity {
        issues.extend(IDENTITY.issues(&identity, "/identity"));
        record["identity"] = identity;
    }
    if !issues.is_empty() {
        return Err(issues);
    }
    let openings =
        confidential::commit(&mut record, confidential, secret).map_err(|it| vec![it])?;
    let record = Kind::Whole(version).sealed(record)?;
    let openings = json!({HASH: record[HASH], "openings": openings});
    Ok((record, (!confidential.is_empty()).then_some(openings)))
}

/// One record for each step.
pub fn steps(bytes: &[u8]) -> Result<Vec<Value>, Vec<Issue>> {
    let bundle = &sound(bytes)?["bundle"];
    let record = |step| {
        Kind::Step.sealed(json!({
            "bundleType": STEP_FAMILY,
            "version": "1",
            "bundleId": bundle["bundleId"],
            "threadId": bundle["threadId"],
            "step": step,
        }))
    };
    items(&bundle["steps"]).iter().map(record).collect()
}

/// Checks a certificate or a step's record, and any openings against it.
pub fn verify(bytes: &[u8], openings: Option<&[u8]>) -> Report {
    let mut report = Report { disclosure: Some(Disclosure::Invalid), ..Report::new() };
    let record = match read(bytes) {
        Ok(record) => record,
        Err(issue) => return report.unread(issue),
    };
    let members = members(&record);
    if report.bound(members.as_ref().err().cloned()) {
        let issues = Kind::of(&record).map_or_else(|it| vec![it], |kind| kind.issues(&record));
        report.checks.schema = report.add(issues);
    }
    if !report.valid {
        return report;
    }
    match record.get("evidence") {
        Some(evidence) => report.follow(evidence, "/evidence"),
        None => {
            let faults = causal::own_faults(&record["step"]);
            let issue = |(code, n, why)| Issue::new(code, format!("/step/parentStepIds/{n}"), why);
            // One step can show that the graph is unsound, and never that it is sound.
            if report.add(faults.map(issue)) == Outcome::Invalid {
                report.checks.causality = Outcome::Invalid;
            }
        }
    }
    let changed = || {
        Issue::new(
            Code::CertificateHashMismatch,
            format!("/{HASH}"),
            "it was changed after it was sealed",
        )
    };
    report.checks.integrity =
        report.add((record[HASH] != hash(&members.unwrap_or_default())).then(changed));
    if report.valid {
        let disclosure;
        (disclosure, report.disclosed) = match openings.map(|it| confidential::open(&record, it)) {
            Some(Ok(values)) if !values.is_empty() => (Disclosure::Verified, values),
            Some(Err(issue)) => {
                let wrong = issue.code == Code::OpeningMismatch;
                report.add([issue]);
                (
                    if wrong { Disclosure::Invalid } else { Disclosure::Unverifiable },
                    Default::default(),
                )
            }
            _ => (Disclosure::Authentic, Default::default()),
        };
        report.disclosure = Some(disclosure);
    }
    report
}
