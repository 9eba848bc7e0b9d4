//! An in-toto Statement v1 in a DSSE envelope.

use std::collections::BTreeMap;

use assize_kernel::{CandidateId, Digest};
use assize_recovery::Assessment;
use assize_store::Store;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use sha2::{Digest as _, Sha256};

use crate::{
    Result, SigningKey,
    report::{redact::Redact, view},
    text::{Redactor, time},
};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

pub(crate) fn envelope(
    store: &Store,
    key: &SigningKey,
    sealed: &Assessment,
    status: &view::Assessment,
    redactor: Option<&Redactor>,
) -> Result<String> {
    let subject = &sealed.state.plan.subject;
    let manifest = store.read(|reader| reader.blob(&subject.digest))?;
    let coverage = status.coverage.iter();
    let coverage = coverage.map(|one| json!({"obligation": one.obligation, "status": one.status}));
    let decision = |(finding, decided): (&CandidateId, _)| {
        let mut decided = view::Decided::new(decided, &sealed.id);
        redactor.inspect(|redactor| decided.redact(redactor));
        (finding.to_string(), decided)
    };
    let decisions: BTreeMap<_, _> = sealed.state.decisions.iter().map(decision).collect();
    // The commit is no digest of the subject, which may be a part of it or differ from it.
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{
            "name": subject.name,
            "digest": {"sha256": Digest(Sha256::digest(manifest).into()), "blake3": subject.digest},
        }],
        "predicateType": "urn:assize:assessment:v1",
        "predicate": {
            "assessment": sealed.id,
            "verdict": status.verdict,
            "revision": status.revision,
            "head": status.head,
            "created_at": status.created_at,
            "sealed_at": sealed.state.seal().map(|seal| time::timestamp(seal.judged_at)),
            "subject": status.subject,
            "scope": status.scope,
            "labels": status.labels,
            "coverage": coverage.collect::<Vec<_>>(),
            "programs": status.programs,
            "unexamined": status.unexamined,
            "rules": status.gate.rules,
            "tally": status.tally,
            "decisions": decisions,
            "seal": sealed.state.seal(),
        },
    });

    let payload = statement.to_string();
    let signed =
        format!("DSSEv1 {} {PAYLOAD_TYPE} {} {payload}", PAYLOAD_TYPE.len(), payload.len());
    let signature = BASE64_STANDARD.encode(key.sign(signed.as_bytes()));
    let envelope = json!({
        "payloadType": PAYLOAD_TYPE,
        "payload": BASE64_STANDARD.encode(payload),
        "signatures": [{"keyid": key.public(), "sig": signature}],
    });
    Ok(format!("{envelope}\n"))
}
