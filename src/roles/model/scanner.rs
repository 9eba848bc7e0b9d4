//! The operator's own scanner, which must clear each text before it is sent.

use std::{io, process::Stdio, time::Duration};

use assize_kernel::{Cause, Plan};
use tokio::{io::AsyncWriteExt, time::timeout};

use crate::roles::{command::child, failure::Failure};

const LONGEST_SCAN: Duration = Duration::from_secs(120);

/// Whether it exits with 0 on the redacted text, or there is none.
pub(super) async fn clears(plan: &Plan, text: &str) -> Result<bool, Failure> {
    let scanner = plan.deep.as_ref().and_then(|deep| deep.scanner.split_first());
    let Some((program, args)) = scanner else { return Ok(true) };
    let scan = async {
        let mut command = tokio::process::Command::new(program);
        child::withhold_secrets(&mut command);
        // What it prints may be the secret that it found.
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let read_all = input.write_all(text.as_bytes()).await.is_ok();
        drop(input);
        Ok::<_, io::Error>(child.wait().await?.success() && read_all)
    };
    let scanned = timeout(LONGEST_SCAN, scan).await.unwrap_or_else(|late| Err(late.into()));
    scanned.map_err(|why| Failure::new(Cause::Review, format!("the second scanner failed: {why}")))
}
