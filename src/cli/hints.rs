//! Advice, in terms of commands and flags.

use crate::{Error, error::Advice};

/// The same error, with a hint that names what to type.
pub(super) fn with_commands(error: Error) -> Error {
    let Some(advice) = error.advice() else { return error };
    error.with_hint(match advice {
        Advice::AllowHost => "`assize serve --allow-host NAME` adds a name",
        Advice::CheckCertificate => "`assize cert check` lists every issue",
        Advice::CreateToken => "`assize token create` makes one",
        Advice::DecideReview => "a review waits for `assize risk accept` or `deny`",
        Advice::FreeDisk => "`assize cancel`, `resume --skip` and `store prune` work on a full disk",
        Advice::ImportTransfer => "it goes on where `assize store import` reads its transfer file",
        Advice::KeepBaselineOutside => "keep the bundle outside the subject, or use `--baseline base`",
        Advice::ListAssessments => "`assize list` shows the store's assessments",
        Advice::ListFaults => "`assize verify` lists the faults, if the store still opens",
        Advice::ListPolicies => "`assize catalog` lists them",
        Advice::ListRules => "`assize catalog` lists its rules",
        Advice::ListenAddress => "--listen takes HOST:PORT",
        Advice::MatchFileToCheck => "`verify` takes a bundle, `verify --checkpoint` a checkpoint, and `cert verify` a certificate",
        Advice::NameSubject => "--subject names a folder that holds them",
        Advice::ReadVerdict => "there is nothing left to do; `assize status` shows its verdict",
        Advice::RegisterAgent => "`assize agent register` adds one",
        Advice::RepeatWithKey => "repeat the command with the same --key: it then applies once",
        Advice::StartReview => "risks are decided before the seal: assess again with `--review`",
        Advice::StopOtherUsers => "stop `assize serve`, and any run",
        Advice::TakeOver => "wait for it, or take over with `assize resume --force`",
        Advice::TrustSigner => "give the key that you expect with --public-key or ASSIZE_PUBLIC_KEY; \
             `assize key show` prints it where the bundle is made",
        Advice::Upgrade => "upgrade Assize, or name another store with --store",
    })
}
