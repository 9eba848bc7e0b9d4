//! A fixed series of commands, each safe to repeat, on the real library.

use std::{fs, path::PathBuf};

use assize::{Assessment, Assize, Claim, Config, Guard, Result, Resume, Start};
use tempfile::TempDir;

const CONFIG: &str = "policies = []\nrole = [{ id = 'a', lease = '1h' }]";
const V1: &[u8] = include_bytes!("../fixtures/stores/v1/assize.db");

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Start,
    Claim,
    Record,
    Submit,
    Fail,
    Resume,
    Cancel,
}

/// One assessment that is sealed, and one that is canceled.
pub(crate) const STEPS: [Step; 16] = {
    use Step::*;
    [
        Start, Claim, Record, Record, Record, Record, Record, Submit, Start, Claim, Record, Record,
        Record, Fail, Resume, Cancel,
    ]
};

pub(crate) struct Workload {
    _scratch: TempDir,
    subject: PathBuf,
    pub(crate) store: PathBuf,
    record_bytes: usize,
}

impl Workload {
    /// An `old` store must be migrated, and any other created.
    pub(crate) fn new(old: bool, record_bytes: usize) -> Self {
        let scratch = TempDir::new().unwrap();
        let [subject, store] = ["subject", "store"].map(|name| {
            let folder = scratch.path().canonicalize().unwrap().join(name);
            fs::create_dir(&folder).map(|()| folder).unwrap()
        });
        fs::write(subject.join("a.js"), "query(input)\n").unwrap();
        if old {
            fs::write(store.join("assize.db"), V1).unwrap();
        }
        Self { _scratch: scratch, subject, store, record_bytes }
    }

    /// Takes step `n`, on the assessment `id` unless it starts one, and gives the status after it.
    pub(crate) async fn step(&self, assize: &Assize, n: usize, id: &str) -> Result<Assessment> {
        let (fence, guard) = (format!("fence-{id}"), Guard::key(n.to_string()));
        match STEPS[n] {
            Step::Start => {
                let mut start = Start::new(&self.subject);
                (start.config, start.key) = (Config::parse(CONFIG, "assize.toml")?, guard.key);
                return assize.start(start).await;
            }
            Step::Claim => {
                let mut claim = Claim::new("a");
                (claim.fence, claim.no_copy) = (Some(fence), true);
                assize.claim(id, claim).await?;
            }
            Step::Record => {
                let record = format!("\"{n}{}\"", "x".repeat(self.record_bytes));
                assize.record(&fence, record, guard).await?;
            }
            Step::Submit => {
                _ = assize.submit(&fence, r#"{"disposition":"COMPLETE"}"#, guard).await?
            }
            Step::Fail => _ = assize.fail(&fence, "gave up", guard).await?,
            Step::Resume => _ = assize.resume(id, Resume::default(), None, guard).await?,
            Step::Cancel => _ = assize.cancel(id, None, guard).await?,
        }
        assize.status(id).await
    }
}
