//! Making a certificate, or a record for each step, from evidence that passes its checks.

use assize_kernel::Digest;
use serde_json::{Value, json};

use super::{
    Code, Issue, Selector, Version,
    check::examine,
    confidential,
    record::{FAMILY, HASH, Kind, STEP_FAMILY},
    schema::{IDENTITY, TIME, items},
};

pub struct Sealing<'a> {
    pub version: Version,
    pub created_at: &'a str,
    pub identity: Option<Value>,
    pub confidential: &'a [Selector],
    /// Random, and never kept.
    pub secret: Digest,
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
    issues.extend(confidential::malformed(&record));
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
