//! Small plans and contributions, and one assessment to give commands to.

use std::collections::BTreeMap;

use assize_kernel::*;

use crate::journal::Journal;

pub(crate) const START: Time = Time(1_000_000);
pub(crate) const LEASE: u64 = 1000;
pub(crate) const DAY: u64 = 24 * 60 * 60 * 1000;
/// The first candidate of the first role.
pub(crate) const FIRST: CandidateId = CandidateId { role: 0, index: 0 };

/// One row of a table: a change to the usual value.
pub(crate) type Edit<T> = fn(&mut T);

pub(crate) fn edited<T>(mut value: T, edit: impl FnOnce(&mut T)) -> T {
    edit(&mut value);
    value
}

pub(crate) fn names(words: &str) -> Vec<String> {
    words.split_whitespace().map(Into::into).collect()
}

pub(crate) fn digest(text: &str) -> Digest {
    Digest::of(text.as_bytes())
}

pub(crate) fn row(path: &str, kind: FileKind) -> FileRow {
    FileRow { path: path.into(), kind, size: 10, digest: Digest([0xf1; 32]) }
}

pub(crate) fn files() -> Vec<FileRow> {
    vec![row("link", FileKind::Symlink), row("src/a.rs", FileKind::File)]
}

pub(crate) fn outside(id: &str, after: &str) -> Role {
    let worker = Worker::Outside { lease_ms: LEASE };
    Role::new(id.into(), worker, names(after))
}

pub(crate) fn local(id: &str, after: &str) -> Role {
    let worker = Worker::Command { argv: names("scan"), ok_exit_codes: vec![0] };
    Role { worker, ..outside(id, after) }
}

pub(crate) fn builtin(report: Option<Report>) -> Worker {
    Worker::Builtin(Builtin { policy: "policy".into(), version: 1, validates: None, report })
}

/// A plan in which each role is an obligation.
pub(crate) fn plan(roles: Vec<Role>) -> Plan {
    let owed = |role: &Role| Obligation::new(&role.id, names(&role.id));
    Plan { obligations: roles.iter().map(owed).collect(), roles, ..Plan::default() }
}

pub(crate) fn contract() -> Contract {
    Contract {
        id: "rule".into(),
        weakness: "CWE-89".into(),
        control: "query".into(),
        severity: Some(Severity::High),
        validators: names("check"),
        claim: "reachable".into(),
        rejections: names("escaped"),
        min_lineages: 1,
        ..Contract::default()
    }
}

/// `find` proposes candidates, and `check` validates them.
pub(crate) fn pair() -> Plan {
    Plan {
        contracts: vec![contract()],
        ..plan(vec![outside("find", ""), outside("check", "find")])
    }
}

pub(crate) fn candidate(id: &str) -> Candidate {
    Candidate {
        id: id.into(),
        weakness: "CWE-89".into(),
        control: "query".into(),
        ecosystem: None,
        anchors: vec![Anchor { path: "src/a.rs".into(), start: 0, end: 10 }],
        evidence: vec![],
        fingerprint: digest(id),
        line: None,
        stated: None,
        identity: None,
    }
}

pub(crate) fn stated(advisory: bool) -> Option<Stated> {
    Some(Stated {
        rule: "stated".into(),
        severity: Severity::Low,
        advisory,
        path: None,
        guessed: false,
        same_as: vec![],
    })
}

pub(crate) fn exception(expires: Time) -> Exception {
    let reason = "known".into();
    Exception { rule: None, path: None, fingerprint: None, reason, approved_by: None, expires }
}

pub(crate) fn proof(candidate: CandidateId, purpose: Purpose) -> Proof {
    let condition = match purpose {
        Purpose::ClaimValidation => "reachable",
        Purpose::ClaimRejection => "escaped",
        Purpose::NegativeControl => "benign",
    };
    Proof { candidate, purpose, condition: condition.into(), result: ProofResult::Proved }
}

pub(crate) fn nothing() -> Contribution {
    Contribution::empty(Disposition::Complete)
}

pub(crate) fn proposing(candidates: Vec<Candidate>) -> Contribution {
    Contribution { candidates, ..nothing() }
}

pub(crate) fn proving(proofs: Vec<Proof>) -> Contribution {
    Contribution { proofs, ..nothing() }
}

pub(crate) fn submit(fence: Digest, contribution: Contribution) -> Command {
    let submission = Digest::of(&serde_json::to_vec(&contribution).unwrap());
    Command::Submit { fence, submission, contribution: contribution.into() }
}

pub(crate) fn claim(role: &str, fence: Digest) -> Command {
    Command::Claim { role: role.into(), fence, launch: Default::default() }
}

pub(crate) fn resume(edit: impl FnOnce(&mut Resume)) -> Command {
    Command::Resume(edited(Resume::default(), edit))
}

pub(crate) const CANCEL: Command = Command::RequestCancel { reason: None };

#[derive(Clone, Default)]
pub(crate) struct Case {
    pub(crate) journal: Journal,
    pub(crate) now: Time,
    pub(crate) owner_alive: bool,
    pub(crate) heartbeats: BTreeMap<AttemptId, Time>,
}

impl Case {
    pub(crate) fn start(plan: Plan) -> Self {
        let mut case = Self { now: START, ..Self::default() };
        case.run(Command::Start(plan.into())).unwrap();
        case
    }

    /// A [`pair`] whose one candidate is validated, with the last step still to take.
    pub(crate) fn validated(plan: Plan, candidate: Candidate) -> Self {
        let mut case = Self::start(plan);
        case.complete("find", proposing(vec![candidate]));
        let fence = case.claim("check");
        case.run(submit(fence, proving(vec![proof(FIRST, Purpose::ClaimValidation)]))).unwrap();
        case.run(Command::Advance).unwrap();
        assert!(case.state().finding(FIRST).unwrap().is_validated());
        case
    }

    pub(crate) fn state(&self) -> &State {
        &self.journal.state
    }

    pub(crate) fn context(&self) -> Context {
        let heartbeats = self.heartbeats.clone();
        Context { owner_alive: self.owner_alive, heartbeats, ..self.journal.context(self.now) }
    }

    pub(crate) fn decide(&self, command: Command) -> Decision {
        decide(self.state(), command, &self.context())
    }

    pub(crate) fn run(&mut self, command: Command) -> Result<u64, Refusal> {
        self.run_as(None, command)
    }

    pub(crate) fn run_as(&mut self, runner: Option<u32>, command: Command) -> Result<u64, Refusal> {
        let decision = decide(self.state(), command, &Context { runner, ..self.context() });
        for change in decision.changes {
            self.owner_alive |= matches!(change, Change::OwnerTaken { .. });
            self.journal.append(&Event::new(self.now, "test", change)).unwrap();
        }
        decision.result
    }

    /// The refusal of a command that must also write nothing.
    #[track_caller]
    pub(crate) fn refusal(&self, command: Command) -> Refusal {
        let decision = self.decide(command);
        assert_eq!(decision.changes, []);
        decision.result.unwrap_err()
    }

    /// Starts an attempt, as the owner if the role is local, and gives its fence.
    #[track_caller]
    pub(crate) fn claim(&mut self, role: &str) -> Digest {
        let is_local = self.state().plan.roles.iter().any(|r| r.id == role && r.is_local());
        if is_local && !self.owner_alive {
            self.run(Command::Own).unwrap();
        }
        let fence = digest(&format!("fence {}", self.state().attempts.len()));
        self.run_as(is_local.then_some(self.state().generation), claim(role, fence)).unwrap();
        fence
    }

    /// Runs a role, and then every pure step.
    #[track_caller]
    pub(crate) fn complete(&mut self, role: &str, contribution: Contribution) {
        let fence = self.claim(role);
        self.run(submit(fence, contribution)).unwrap();
        self.advance();
    }

    pub(crate) fn fail(&mut self, role: &str) -> Digest {
        let fence = self.claim(role);
        self.run(Command::Fail { fence, cause: Cause::Exit }).unwrap();
        fence
    }

    pub(crate) fn advance(&mut self) -> Option<Verdict> {
        while self.state().can_advance(self.now) {
            self.run(Command::Advance).unwrap();
        }
        self.state().seal().map(|seal| seal.verdict)
    }

    pub(crate) fn wait(&mut self, millis: u64) {
        self.now = self.now.plus(millis);
    }

    pub(crate) fn stages(&self) -> Vec<Stage> {
        (0..self.state().progress.len()).map(|role| self.state().stage(role)).collect()
    }

    pub(crate) fn causes(&self) -> Vec<Option<Cause>> {
        self.state().attempts.iter().map(|attempt| attempt.cause).collect()
    }
}
