//! Saving a worker's progress, for its role's next attempt.

use assize_kernel::{Command, limits};
use assize_recovery::fence_digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, ErrorCode, Guard, Permission, Receipt, Result,
    ops::{Operation, caller::Caller},
};

/// Saves each line of JSON as one revision, all in one transaction, and keeps the attempt alive.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record {
    /// The fence from the task.
    assize_fence: String,
    /// Over HTTP they are the body.
    #[serde(default)]
    #[schemars(skip)]
    pub(crate) records: Vec<String>,
    /// The index of the first line, among all that are sent under this idempotency key.
    #[serde(default)]
    #[schemars(with = "u32")]
    first_index: u64,
    /// Refuse unless the assessment is at this revision.
    expect_revision: Option<u64>,
    /// Any text of your own. Repeated with it, each line applies once.
    idempotency_key: Option<String>,
}

impl Operation for Record {
    const NEEDS: Permission = Permission::Work;
    const OPEN_ON_HOST: bool = true;
    type Answer = Receipt;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Receipt> {
        let Self { records, first_index, expect_revision, idempotency_key, .. } = self;
        let Some(end) = first_index.checked_add(records.len() as u64) else {
            return Err(Error::invalid("`first_index` is too large"));
        };
        let fence = fence_digest(&self.assize_fence);
        let mut requests = Vec::with_capacity(records.len());
        for (index, record) in (first_index..end).zip(records) {
            check_record(index, &record)?;
            let mut request = assize.request(Command::Record { fence }).with_body(record.into());
            if let Some((text, _)) = request.body {
                let target = [&fence.0[..], &index.to_be_bytes()].concat();
                request.idempotency =
                    assize.idempotency(&target, idempotency_key.as_deref(), text)?;
            }
            request.expected_revision = expect_revision.filter(|_| index == first_index);
            requests.push(request);
        }
        if requests.is_empty() {
            requests.push(assize.request(Command::Heartbeat { fence }));
        }
        assize.save(fence, requests).await
    }
}

impl Assize {
    /// Saves one JSON value, as one revision, for the role's next attempt. It keeps the attempt alive.
    pub async fn record(
        &self,
        fence: &str,
        record: impl Into<String>,
        guard: Guard,
    ) -> Result<Receipt> {
        self.record_all(fence, vec![record.into()], 0, guard).await
    }

    /// Saves several records in one transaction. A key covers each by its index, which for the
    /// first of these is `first_index`.
    pub async fn record_all(
        &self,
        fence: &str,
        records: Vec<String>,
        first_index: u64,
        guard: Guard,
    ) -> Result<Receipt> {
        let Guard { key: idempotency_key, expect_revision } = guard;
        self.call(Record {
            assize_fence: fence.into(),
            records,
            first_index,
            expect_revision,
            idempotency_key,
        })
        .await
    }
}

fn check_record(index: u64, record: &str) -> Result<()> {
    let number = index + 1;
    if record.len() > limits::RECORD {
        let why = format!("record {number} is past the limit of {} MiB", limits::RECORD >> 20);
        return Err(Error::new(ErrorCode::LimitExceeded, why));
    }
    // It is handed back inside a task, so it must be JSON exactly as it stands.
    let wrong =
        |why: &dyn std::fmt::Display| Error::invalid(format!("record {number} is not JSON: {why}"));
    if record.starts_with('\u{feff}') {
        return Err(wrong(&"it begins with a byte-order mark"));
    }
    assize_analysis::json::parse(record.as_bytes()).map(drop).map_err(|why| wrong(&why.cause))
}
