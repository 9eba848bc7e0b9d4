//! What a caller can do about an error.

/// Advice that each surface may put in its own words, as the command line does with its flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Advice {
    AllowHost,
    CheckCertificate,
    CreateToken,
    DecideReview,
    FreeDisk,
    ImportTransfer,
    KeepBaselineOutside,
    ListAssessments,
    ListFaults,
    ListPolicies,
    ListRules,
    ListenAddress,
    MatchFileToCheck,
    ReadVerdict,
    RegisterAgent,
    RepeatWithKey,
    StartReview,
    StopOtherUsers,
    TakeOver,
    TrustSigner,
    Upgrade,
}

impl Advice {
    /// In words that hold for any caller.
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::AllowHost => "the server's operator can allow this name",
            Self::CheckCertificate => "a check of the evidence lists every issue",
            Self::CreateToken => "an administrator can create one",
            Self::DecideReview => "a review waits for a decision on each blocking finding",
            Self::FreeDisk => "cancelling, skipping a role and pruning work on a full disk",
            Self::ImportTransfer => "it goes on in the store that imports its transfer file",
            Self::KeepBaselineOutside => {
                "keep the bundle outside the subject, or use the base as the baseline"
            }
            Self::ListAssessments => "the list of assessments has their ids",
            Self::ListFaults => "verifying the store lists every fault, if it still opens",
            Self::ListPolicies => "the catalog lists them",
            Self::ListRules => "the catalog lists its rules",
            Self::ListenAddress => "the address is HOST:PORT",
            Self::MatchFileToCheck => {
                "bundles, checkpoints and certificates are each verified in their own way"
            }
            Self::ReadVerdict => "there is nothing left to do; its status has the verdict",
            Self::RegisterAgent => "register it first",
            Self::RepeatWithKey => {
                "repeat the request with the same idempotency key: it then applies once"
            }
            Self::StartReview => "risks are decided before the seal, so start a run with a review",
            Self::StopOtherUsers => "stop its servers, and any run",
            Self::TakeOver => "wait for it, or take over with a forced resume",
            Self::TrustSigner => "give the public key that you expect",
            Self::Upgrade => "upgrade Assize, or use another store",
        }
    }
}
