//! A release gate in a few lines: `cargo run --example gate -- STORE REPOSITORY`.

use std::process::ExitCode;

use assize::{Assize, Run, Start, Verdict};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut args = std::env::args_os().skip(1);
    let (store, repository) = args.next().zip(args.next()).ok_or("give STORE and REPOSITORY")?;

    let assize = Assize::open(store).await?;
    let assessment = assize.assess(Start::new(repository), Run::default()).await?;
    for finding in assize.findings(&assessment.id).await? {
        // `{:?}` keeps a repository's text from controlling the terminal.
        println!("{:?}: {:?}", finding.path.unwrap_or_default(), finding.message);
    }
    let passed = assessment.verdict == Some(Verdict::Satisfied);
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
