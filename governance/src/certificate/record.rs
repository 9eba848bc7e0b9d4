//! The kinds of record: their members, their constants and their hash.

use std::collections::BTreeMap;

use assize_kernel::{Digest, named};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{
    Code, Issue, confidential, limits,
    report::escaped,
    schema::{ANY, EVIDENCE, IDENTITY, NAME, SHA256, STEP, Shape, TIME, UUID},
};

pub(super) const FAMILY: &str = "cer.governed.execution.v1";
pub(super) const STEP_FAMILY: &str = "cer.governed.execution.step.v1";
pub(super) const CONTRACT: &str = "urn:cage:governance:v1:attestation-bundle";
pub(super) const HASH: &str = "certificateHash";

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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Whole(Version),
    Step,
}

impl Kind {
    pub(super) fn of(record: &Value) -> Result<Self, Issue> {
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
        if has_identity {
            fields.push("identity");
        }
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

    pub(super) fn sealed(self, mut record: Value) -> Result<Value, Vec<Issue>> {
        for (name, value, _) in self.constants(&record) {
            record[name] = value;
        }
        // A commitment is larger and deeper than the value that it stands for.
        record[HASH] = hash(&members(&record).map_err(|past| vec![past])?).into();
        Ok(record)
    }

    pub(super) fn issues(self, record: &Value) -> Vec<Issue> {
        let constants = self.constants(record).into_iter();
        let differ =
            constants.filter(|(name, value, _)| record.get(name).is_some_and(|it| it != value));
        let identity = record.get("identity").filter(|it| !confidential::is_envelope(it));
        (differ.map(|(name, _, code)| unknown(code, name)))
            .chain(self.shape().issues(record, ""))
            .chain(identity.into_iter().flat_map(|it| IDENTITY.issues(it, "/identity")))
            .chain(confidential::malformed(record))
            .collect()
    }
}

pub(super) fn step_schema() -> Value {
    json!({"step": "urn:cage:governance:v1:step-entry", "bundle": CONTRACT})
}

pub(super) fn unknown(code: Code, member: &str) -> Issue {
    Issue::new(code, format!("/{member}"), format!("this release knows no such `{member}`"))
}

/// A record's members but its hash, in order and in canonical form.
type Members<'a> = BTreeMap<&'a str, Vec<u8>>;

/// Each member has the limits to itself, so that evidence which was legal is legal once sealed.
pub(super) fn members(record: &Value) -> Result<Members<'_>, Issue> {
    let protected = record.as_object().into_iter().flatten().filter(|(name, _)| *name != HASH);
    protected
        .map(|(name, it)| Ok((&**name, limits::check(it, &format!("/{}", escaped(name)))?)))
        .collect()
}

/// Their names are the schema's, which are plain ASCII.
pub(super) fn hash(members: &Members) -> String {
    let mut hasher = Sha256::new();
    for (n, (name, value)) in members.iter().enumerate() {
        hasher.update(format!("{}\"{name}\":", if n == 0 { '{' } else { ',' }));
        hasher.update(value);
    }
    format!("sha256:{}", Digest(hasher.chain_update("}").finalize().into()))
}
