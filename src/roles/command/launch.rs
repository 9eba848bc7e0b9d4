//! Finding out what an attempt will run, before the journal says that it has started.

use std::{sync::Arc, time::Duration};

use assize_analysis::secrets;
use assize_kernel::{Cause, Digest, Launch, NotText, Role, limits, text_of};
use tokio::time::sleep;

use super::{
    child::{self, Watch},
    job::{Environment, Site},
    line::Nobody,
    program,
    result::ok_exit_codes,
};
use crate::{
    Assize, Error,
    roles::{failure::Failure, worker::new_fence},
    system::Scratch,
};

const VERSION_TIME: Duration = Duration::from_secs(60);
const VERSION_BYTES: usize = 1 << 20;

impl Environment {
    /// Why a role's command could not start on this host. It blocks.
    pub(crate) fn blocker(&self, role: &Role) -> Option<String> {
        role.argv().and_then(|_| self.find(role).err()).map(|failure| failure.reason)
    }

    fn find(&self, role: &Role) -> Result<Launch, Failure> {
        let executable =
            program::executable(role).map_err(|why| Failure::new(Cause::Error, why))?;
        let enforced = self.terms(role)?.map(|terms| terms.enforced).unwrap_or_default();
        Ok(Launch { executable: Some(executable), version: None, enforced })
    }

    /// If the role's `version` fails, `stderr` is left with its last lines.
    pub(crate) async fn launch(
        self: &Arc<Self>,
        assize: &Assize,
        role: &Role,
        stderr: &mut String,
        stop: impl Future<Output = Failure>,
    ) -> Result<Launch, Failure> {
        let environment = self.clone();
        let codes = [&[0], ok_exit_codes(role)].concat();
        let role = role.clone();
        let prepare = move |assize: &Assize| {
            let launch = environment.find(&role)?;
            let words = role.program.as_ref().map_or(&[][..], |program| &program.version);
            if words.is_empty() {
                return Ok((launch, None));
            }
            let scratch = Scratch::new()?;
            let copy = scratch.path().join("empty");
            std::fs::create_dir(&copy).map_err(|cause| Error::file("make", &copy, cause))?;
            let site = Site { fence: &new_fence()?, copy: &copy, private: scratch.path() };
            let job = environment.job(&role, words, &site, &|digest| assize.blob(digest));
            Ok::<_, Failure>((launch, Some((job.map_err(|why| of_version(why.into()))?, scratch))))
        };
        let (launch, probe) = assize.blocking(move |assize| Ok(prepare(assize))).await??;
        let Some((job, _scratch)) = probe else { return Ok(launch) };

        let known = job.secrets.clone();
        let stop = async {
            tokio::select! {
                failure = stop => failure,
                () = sleep(VERSION_TIME) => Failure::new(Cause::Timeout, "it ran for a minute"),
            }
        };
        let watch = Watch { output_bytes: VERSION_BYTES, ..Watch::new(&codes, None) };
        let exited = child::run(job, watch, &Nobody, async |_| Ok(()), stderr, stop).await;
        let exited = exited.map_err(of_version)?;
        stderr.clear();
        // Java, for one, prints its version as an error.
        let printed =
            if exited.output.trim_ascii().is_empty() { exited.log } else { exited.output };
        let silent = || of_version(Failure::new(Cause::BadOutput, "it printed nothing"));
        Ok(Launch { version: Some(one_line(&printed, &known).ok_or_else(silent)?), ..launch })
    }
}

fn of_version(Failure { cause, reason }: Failure) -> Failure {
    Failure::new(cause, format!("its `version` failed: {reason}"))
}

/// A version as the journal holds it. A long one ends in a digest, so that any change shows.
fn one_line(printed: &[u8], known_secrets: &[String]) -> Option<String> {
    let text = text_of(printed).unwrap_or_else(NotText::into_lossy);
    let text = secrets::redact_known(text.into(), "variable", known_secrets);
    let text = secrets::redact(&text);
    let words = text.split(|it: char| it.is_whitespace() || it.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() > limits::NAME {
        let end = format!("… {:.16}", Digest::of(line.as_bytes()));
        line.replace_range(line.floor_char_boundary(limits::NAME - end.len()).., &end);
    }
    Some(line).filter(|line| !line.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_one_short_line_that_changes_with_any_of_its_text() {
        let known = ["hunter2-hunter2".to_owned()];
        let line = one_line(b"tool 1.2\r\n\tfor hunter2-hunter2\n", &known);
        assert_eq!(line.as_deref(), Some("tool 1.2 for [REDACTED:variable]"));
        assert_eq!(one_line(b" \n", &[]), None);

        let long = |end| one_line(format!("{} {end}", "é ".repeat(300)).as_bytes(), &[]).unwrap();
        assert!(assize_kernel::is_name(&long(1)));
        assert_ne!(long(1), long(2));
    }
}
