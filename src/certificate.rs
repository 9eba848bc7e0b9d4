//! Execution certificates: portable proof of what an agent graph did. They need no store.
//!
//! Each function takes the bytes of a JSON file, so that it can refuse duplicate keys.

use assize_governance::certificate as pure;
use serde_json::Value;

use crate::{Error, ErrorCode, Result, Timestamp, error::Advice, system::random};

pub use pure::{
    Checks, Code, Disclosure, Issue, LARGEST_FILE, NotClaimed, Outcome, Profile, Report, Selector,
    Version, check, verify,
};

/// The issues that an error names.
const NAMED: usize = 5;

/// How to seal evidence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Seal {
    /// What kind of evidence it is.
    pub profile: Profile,
    /// The certificate's version.
    pub version: Version,
    /// An RFC 3339 time, which is hashed as it is written. The default is now.
    pub created_at: Option<String>,
    /// For 0.2, `{provider, sub, assertionHash, verified}`. It is bound, and not checked.
    pub identity: Option<Value>,
    /// For 0.2, the values to replace by commitments.
    pub confidential: Vec<Selector>,
}

impl Seal {
    /// Version 0.1, dated now.
    pub fn new(profile: Profile) -> Self {
        let version = Version::default();
        Self { profile, version, created_at: None, identity: None, confidential: vec![] }
    }
}

/// A certificate, and what opens its commitments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sealed {
    /// It can be published.
    pub certificate: Value,
    /// They hold the confidential values, and cannot be made again.
    pub openings: Option<Value>,
}

/// Seals a bundle, or `{bundle, topology?, schema?}`, which must pass [`check`].
pub fn seal(evidence: &[u8], seal: Seal) -> Result<Sealed> {
    let Seal { profile: _, version, created_at, identity, confidential } = seal;
    let created_at = &created_at.unwrap_or_else(|| format!("{:.3}", Timestamp::now()));
    let confidential = &confidential;
    let sealing = pure::Sealing { version, created_at, identity, confidential, secret: random()? };
    let (certificate, openings) = pure::seal(evidence, sealing).map_err(refusal)?;
    Ok(Sealed { certificate, openings })
}

/// One record for each step of evidence that passes [`check`].
pub fn steps(evidence: &[u8]) -> Result<Vec<Value>> {
    pure::steps(evidence).map_err(refusal)
}

/// The openings of the selected values alone, for someone who may see only those.
pub fn disclose(openings: &[u8], selectors: &[Selector]) -> Result<Value> {
    pure::disclose(openings, selectors).map_err(|issue| refusal(vec![issue]))
}

fn refusal(issues: Vec<Issue>) -> Error {
    let is_limit = issues.iter().any(|issue| issue.code.is_limit());
    let code = if is_limit { ErrorCode::LimitExceeded } else { ErrorCode::InvalidRequest };
    let named: Vec<_> = issues.iter().take(NAMED).map(Issue::to_string).collect();
    let error = Error::new(code, named.join("; "));
    if issues.len() > NAMED { error.advising(Advice::CheckCertificate) } else { error }
}
