//! Requests and answers come back from JSON as they were.

use serde_json::{Value, json};

use super::{
    Message,
    assessments::{decide_risk::DecideRisk, finding_page::ListFindings, log::ListEntries},
    attempts::record::Record,
    leases::approve::Approve,
};
use crate::{Assize, ErrorCode, Query, Resume, Run, Start, catalog};

#[track_caller]
fn comes_back<T: Message>(message: T) -> Value {
    let written = serde_json::to_value(message).unwrap();
    let read: T = serde_json::from_value(written.clone()).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), written);
    written
}

#[track_caller]
fn keeps<T: Message>(given: Value) {
    let written = comes_back(serde_json::from_value::<T>(given.clone()).unwrap());
    for (name, value) in given.as_object().unwrap() {
        assert_eq!(&written[name], value, "{name}");
    }
}

#[test]
fn requests_keep_all_that_they_were_given() {
    keeps::<Resume>(
        json!({"id": "a", "skip": ["b"], "timeouts": {"c": "4h 30m"}, "idempotency_key": "k"}),
    );
    keeps::<Query>(
        json!({"label": ["a=b", "c=d=e"], "since": "2027-01-31T06:00:00Z", "interrupted": true}),
    );
    keeps::<DecideRisk>(
        json!({"id": "a", "finding": "c1.1", "decision": "accept", "reason": "r", "expires": "168h"}),
    );
    keeps::<Approve>(json!({"lease": "a", "receipt": "b", "expires": "2027-01-31T06:00:00Z"}));
    keeps::<ListFindings>(json!({"id": "a", "severity": "HIGH", "limit": 3}));
    keeps::<Record>(json!({"assize_fence": "f", "records": ["{}"], "first_index": 7}));
}

#[tokio::test]
async fn answers_can_be_read_back() {
    let scratch = tempfile::tempdir().unwrap();
    let subject = scratch.path().join("subject");
    std::fs::create_dir(&subject).unwrap();
    std::fs::write(subject.join("package.json"), r#"{"scripts": {"install": "x"}}"#).unwrap();
    let assize = Assize::open(scratch.path().join("store")).await.unwrap();

    comes_back(catalog());
    comes_back(assize.preflight(Start::new(&subject)).await.unwrap());
    comes_back(assize.assess(Start::new(&subject), Run::default()).await.unwrap());
    comes_back(assize.list(Query::default()).await.unwrap());
    comes_back(assize.diff("latest", "latest").await.unwrap());
    comes_back(assize.verify(Default::default()).await.unwrap());
    comes_back(assize.call(ListEntries::after("latest", 0)).await.unwrap());
    let findings = comes_back(assize.findings_with_source("latest").await.unwrap());
    assert!(findings[0]["fix"].is_string() && findings[0]["source"].is_object(), "{findings}");
}

#[tokio::test]
async fn an_error_keeps_its_cause_and_names_no_command() {
    let scratch = tempfile::tempdir().unwrap();
    let error = crate::Config::load(scratch.path().join("absent.toml")).unwrap_err();
    let cause = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(cause.unwrap().kind(), std::io::ErrorKind::NotFound);

    let assize = Assize::open(scratch.path()).await.unwrap();
    let error = assize.status("latest").await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::NotFound);
    assert!(!error.hint().unwrap().contains("assize"));
}
