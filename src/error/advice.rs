//! What a caller can do about an error.

assize_kernel::named! {
    /// Advice, named by words that hold for any caller. A surface may put it in its own, as the
    /// command line does with its flags.
    pub(crate) enum Advice {
        AllowHost = "the server's operator can allow this name",
        CheckCertificate = "a check of the evidence lists every issue",
        CreateToken = "an administrator can create one",
        DecideReview = "a review waits for a decision on each blocking finding",
        FreeDisk = "cancelling, skipping a role and pruning work on a full disk",
        ImportTransfer = "it goes on in the store that imports its transfer file",
        KeepBaselineOutside = "keep the bundle outside the subject, or use the base as the baseline",
        ListAssessments = "the list of assessments has their ids",
        ListFaults = "verifying the store lists every fault, if it still opens",
        ListPolicies = "the catalog lists them",
        ListRules = "the catalog lists its rules",
        ListenAddress = "the address is HOST:PORT",
        MatchFileToCheck = "bundles, checkpoints and certificates are each verified in their own way",
        NameSubject = "name a folder that holds them as the subject",
        ReadVerdict = "there is nothing left to do; its status has the verdict",
        RegisterAgent = "register it first",
        RepeatWithKey = "repeat the request with the same idempotency key: it then applies once",
        StartReview = "risks are decided before the seal, so start a run with a review",
        StopOtherUsers = "stop its servers, and any run",
        TakeOver = "wait for it, or take over with a forced resume",
        TrustSigner = "give the public key that you expect",
        Upgrade = "upgrade Assize, or use another store",
    }
}
