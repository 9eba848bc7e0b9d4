//! Stored formats. A failure here means that journals already written would no longer verify:
//! add to the pinned values, never change one.

use std::collections::BTreeSet;

use assize_kernel::{model::*, *};

use crate::fixture::*;

/// A plan with every optional field set.
fn full_plan() -> Plan {
    let file = row("report", FileKind::File);
    let reads = |id, report| Role { worker: builtin(Some(report)), ..local(id, "scan") };
    let validates = Some("scan".into());
    let validator = Builtin { policy: "policy".into(), version: 2, validates, report: None };
    let prints = Some(ReportKind::Sarif);
    let mut plan = plan(vec![
        Role { retries: 2, timeout_ms: Some(5), prints, ..local("scan", "") },
        reads("given", Report::Given(file.clone())),
        reads("inside", Report::InSubject(file)),
        reads("printed", Report::FromRole("scan".into())),
        Role { worker: Worker::Builtin(validator), ..local("check", "scan") },
    ]);
    plan.made_by = "0.1.0".into();
    plan.subject = Subject {
        name: "app".into(),
        mode: Mode::Change,
        digest: Digest([1; 32]),
        files: 2,
        kept: Digest([2; 32]),
        commit: Some("c0".into()),
        dirty: true,
        base: Some(Base { commit: "b0".into(), diff: Digest([3; 32]) }),
        ..Subject::default()
    };
    plan.labels.insert("team".into(), "web".into());
    plan.left_out.insert("npm".into(), "no lockfile".into());
    (plan.targets, plan.exclude) = (names("src"), names("vendor/**"));
    plan.obligations[0].gap = Some("too large".into());
    plan.contracts.push(Contract {
        negative_controls: names("benign"),
        mode: Some(Mode::Commit),
        ecosystem: Some("npm".into()),
        valid_from: Some(Time(1)),
        valid_until: Some(Time(2)),
        ..contract()
    });
    let findings = [(Digest([4; 32]), Severity::Medium)].into();
    plan.gate = Gate {
        rules: Default::default(),
        fail_on: Some(Severity::Low),
        exceptions: vec![Exception {
            rule: Some("rule".into()),
            path: Some("src/*".into()),
            fingerprint: Some(Digest([5; 32])),
            approved_by: Some("security".into()),
            ..exception(START)
        }],
        baseline: Some(Baseline { findings, ..Baseline::new("earlier".into()) }),
        review: true,
    };
    plan
}

/// A reviewed assessment, so that each digest of its seal covers something.
fn sealed() -> Case {
    let mut case = Case::validated(edited(pair(), |p| p.gate.review = true), candidate("x"));
    case.advance();
    let accepted =
        Some(Acceptance { expires: START.plus(DAY), controls: names("waf"), approver: None });
    let decision = RiskDecision { reason: "why".into(), accepted };
    case.run(Command::DecideRisk { finding: FIRST, decision }).unwrap();
    case.advance();
    case
}

/// The kinds and optional fields that [`sealed`] does not have.
fn other_events() -> Vec<Event> {
    let (attempt, submission) = (AttemptId(1), Digest([6; 32]));
    let stated = stated(true).map(|stated| Stated { path: Some("b.js".into()), ..stated });
    let ecosystem = Some("npm".into());
    let found = Candidate { ecosystem, evidence: vec![7], line: Some(3), stated, ..candidate("x") };
    let contribution = Contribution {
        disposition: Disposition::Partial,
        challenges: vec![FIRST],
        report: Some(row("report", FileKind::Executable)),
        ..proposing(vec![found])
    };
    let (code, reason) = (Rejection::LineageMismatch, Some("why".to_owned()));
    let outcomes = [Outcome::Rejected, Outcome::Unresolved(vec![Missing::Contested])].into();
    let denial = RiskDecision { reason: "no".into(), accepted: None };
    let terms =
        Acceptance { expires: START, controls: names("a b"), approver: Some("test".into()) };
    let approval = RiskDecision { reason: "why".into(), accepted: Some(terms) };
    let changes = [
        Change::Created { plan: full_plan().into() },
        Change::OwnerTaken { generation: 2 },
        Change::AttemptStarted {
            attempt,
            role: "scan".into(),
            parent: Some(AttemptId(0)),
            generation: Some(2),
            fence: Digest([7; 32]),
            executable: Some(Digest([8; 32])),
            version: None,
            enforced: vec![],
            repair: false,
            units: Spans::default(),
        },
        Change::AdmissionRejected { attempt, submission, code, candidate: "x".into() },
        Change::ContributionAdmitted {
            attempt,
            submission,
            contribution: contribution.into(),
            files: files(),
        },
        Change::failure(attempt, Cause::LeaseExpired),
        Change::OutcomesDerived { role: "scan".into(), outcomes },
        Change::Resumed {
            reopened: names("scan"),
            skipped: names("check"),
            timeouts_ms: [("scan".into(), 9)].into(),
            added_tokens: 0,
            reason: reason.clone(),
        },
        Change::RiskDecided { finding: FIRST, decision: denial },
        Change::RiskApproved { finding: FIRST, decision: approval },
        Change::CancelRequested { reason },
        Change::StopAcknowledged { attempt },
        Change::Canceled {},
    ];
    let keyed = Event {
        idempotency: Some(Idempotency { key: Digest([9; 32]), request: Digest([10; 32]) }),
        body: Some(Digest([11; 32])),
        ..Event::new(START, "test", Change::Recorded { attempt })
    };
    changes.into_iter().map(|change| Event::new(START, "test", change)).chain([keyed]).collect()
}

fn events_of_the_second_rules() -> Vec<Event> {
    let own = Report::Own(row("api/report", FileKind::File));
    let mut plan = plan(vec![Role { worker: builtin(Some(own)), ..local("own", "") }]);
    plan.rules = Rules(2);
    plan.is_base = true;
    plan.subject.folder = Some(Digest([1; 32]));
    plan.subject.prefix = "app/".into();
    plan.subject.outlines = Some(Digest([2; 32]));
    plan.obligations[0].unasked = true;
    let bundle = Some(Digest([3; 32]));
    plan.gate.baseline = Some(Baseline { bundle, ..Baseline::new("earlier".into()) });

    let parts = vec![Digest([5; 32])];
    let found = Candidate {
        stated: stated(false).map(|stated| Stated { guessed: true, ..stated }),
        identity: Some(Identity {
            what: Digest([4; 32]),
            parts,
            lines: 2,
            further: None,
            secret: true,
            tool: 1,
        }),
        ..candidate("x")
    };
    let contribution = Contribution { tools: names("one two"), ..proposing(vec![found]) }.into();
    let known = Known { severity: Severity::High, until: Some(START), exceptions: vec![0] };
    let comparison =
        Comparison { known: [(FIRST, known)].into(), gaps: [("own".into(), "why".into())].into() };
    let (attempt, submission) = (AttemptId(0), Digest([6; 32]));
    let changes = [
        Change::Created { plan: plan.into() },
        Change::ContributionAdmitted { attempt, submission, contribution, files: vec![] },
        Change::Compared(comparison.into()),
        Change::Upgraded { role: "own".into(), version: 2 },
    ];
    changes.map(|change| Event::new(START, "test", change)).into()
}

/// A plan with the optional fields that the others lack.
fn plan_with_a_preset() -> Plan {
    let preset = Preset {
        name: "scanner".into(),
        install: "how".into(),
        examines: names("python"),
        skips: "tests".into(),
        trusts_subject: true,
        environment: [("QUIET".into(), "1".into())].into(),
        unset: names("CONFIG"),
        hides: names("**/.ignore"),
        writes: [(".ignore".into(), "text".into())].into(),
        comments: Some("nosec".into()),
        unparsed: names("error"),
        gap_exit_codes: vec![2],
    };
    let examiner = Model {
        definition: "judge".into(),
        version: 1,
        prompt: Digest([1; 32]),
        schema: Digest([2; 32]),
        destination: "local".into(),
        categories: vec![],
        slices: vec![],
        examines: Some("find:1".into()),
        repair: true,
    };
    let mut plan = plan(vec![
        Role { preset: Some(preset), ..local("scan", "") },
        Role { agent: Some("bot".into()), mission: Some("{}".into()), ..outside("act", "") },
        Role { worker: Worker::Model(examiner), ..local("judge:1", "") },
    ]);
    plan.content.insert("python".into(), 3);
    plan.contracts.push(Contract { independence: Independence::ModelFamily, ..contract() });
    plan.deep = Some(Deep { exclude: names("*.pem"), scanner: names("clear"), ..Deep::default() });
    plan.gate.rules.insert("advised".into(), RuleSetting::Advisory);
    plan.gate.rules.insert("raised".into(), RuleSetting::Severity(Severity::High));
    plan.gate.rules.insert("unwanted".into(), RuleSetting::Off);
    let denied = [Digest([3; 32])].into();
    plan.gate.baseline = Some(Baseline { denied, ..Baseline::new("earlier".into()) });
    plan
}

fn events_of_presets_and_lapses() -> Vec<Event> {
    let found = Candidate {
        stated: stated(false).map(|stated| Stated { same_as: names("built-in"), ..stated }),
        identity: Some(Identity { further: Some(Digest([4; 32])), ..Identity::default() }),
        ..candidate("x")
    };
    let lists_above = Some(Severity::Low);
    let contribution = Contribution { lists_above, ..proposing(vec![found]) }.into();
    let (attempt, submission) = (AttemptId(0), Digest([6; 32]));
    let release = Release {
        definition: "judge".into(),
        version: 2,
        prompt: Digest([7; 32]),
        schema: Digest([8; 32]),
    };
    let last_seen = Some(START.minus(LEASE));
    let changes = [
        Change::Created { plan: plan_with_a_preset().into() },
        Change::ContributionAdmitted { attempt, submission, contribution, files: vec![] },
        Change::AttemptFailed { attempt, cause: Cause::Interrupted, last_seen },
        Change::ModelUpgraded(release),
    ];
    changes.map(|change| Event::new(START, "test", change)).into()
}

fn events_of_programs_and_transfers() -> Vec<Event> {
    let program = Program {
        files: vec![row("../lib/scan.sh", FileKind::Executable)],
        named: ["../lib/scan.sh".into()].into(),
        version: names("scan --version"),
        env: names("SCAN_*"),
        read: names("./data"),
        write: names("~/.cache/scan"),
        beside: Some("/srv/gate".into()),
        offline: true,
        unconfined: true,
    };
    let role = Role { program: Some(program), ..local("scan", "") };
    let changes = [
        Change::AttemptStarted {
            attempt: AttemptId(0),
            role: "scan".into(),
            parent: None,
            generation: Some(1),
            fence: Digest([7; 32]),
            executable: Some(Digest([8; 32])),
            version: Some("scan 1.2".into()),
            enforced: Restriction::ALL.into(),
            repair: false,
            units: Spans::default(),
        },
        Change::Updated(role.into()),
        Change::HandedOver {},
        Change::Received { signer: "ed25519:00".into() },
    ];
    changes.map(|change| Event::new(START, "test", change)).into()
}

fn events_of_units() -> Vec<Event> {
    let units = Units {
        each: names("*.py"),
        context: names("*.cfg"),
        batch: 2,
        total: 9,
        reuse_ms: Some(5),
        version: Some("1".into()),
    };
    let mut plan = plan(vec![Role { units: Some(units), ..outside("scan", "") }]);
    plan.no_reuse = true;
    plan.reuse_within = Some("app".into());
    let spans = |numbers: &[u32]| numbers.iter().copied().collect::<Spans>();
    let reuse =
        Reuse { assessment: "earlier".into(), units: spans(&[0, 1, 5]), outputs: Digest([1; 32]) };
    let launch = Launch { executable: Some(Digest([2; 32])), ..Launch::default() };
    let spared = Spared { role: "scan".into(), launch, reused: vec![reuse], idle: spans(&[2]) };
    let attempt = AttemptId(0);
    let changes = [
        Change::Created { plan: plan.into() },
        Change::UnitsSpared(spared.into()),
        Change::AttemptStarted {
            attempt,
            role: "scan".into(),
            parent: None,
            generation: None,
            fence: Digest([3; 32]),
            executable: None,
            version: None,
            enforced: vec![],
            repair: false,
            units: spans(&[3]),
        },
        Change::UnitsFinished { attempt, output: Digest([4; 32]), keys: [Digest([5; 32])].into() },
    ];
    changes.map(|change| Event::new(START, "test", change)).into()
}

fn events_of_repositories() -> Vec<Event> {
    let mut plan = plan(vec![local("scan", "")]);
    plan.subject.reference = Some("main".into());
    plan.repository = Some(Membership {
        config: Digest::default(),
        name: "shop".into(),
        origin: Digest([1; 32]),
        registration: 2,
        partial: Some(Partial::Branch),
    });
    let finding = CandidateId { role: 0, index: 1 };
    let withdrawal = Withdrawal { by: "bo".into(), at: Time(3), reason: "exposed".into() };
    let terms = Acceptance { expires: Time(9), controls: names("watched"), approver: None };
    let decided = Decided {
        assessment: Some("review".into()),
        finding,
        by: names("al"),
        at: Time(2),
        decision: RiskDecision { reason: "soon".into(), accepted: Some(terms) },
        withdrawn: Some(withdrawal.clone()),
    };
    let trace = Trace {
        sightings: vec![("first".into(), Time(1))],
        seen: [(finding, (0, finding))].into(),
        accepted: [(finding, decided)].into(),
        unchecked: names("older"),
    };
    let changes = [
        Change::Created { plan: plan.into() },
        Change::Traced(trace.into()),
        Change::Withdrawn { finding, withdrawal },
    ];
    changes.map(|change| Event::new(START, "test", change)).into()
}

#[test]
fn every_kind_of_event_is_written_and_read_as_pinned() {
    let mut events: Vec<Event> =
        sealed().journal.entries.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    events.extend(other_events());
    events.extend(crate::models::events());
    events.extend(events_of_the_second_rules());
    events.extend(events_of_presets_and_lapses());
    events.extend(events_of_programs_and_transfers());
    events.extend(events_of_units());
    events.extend(events_of_repositories());
    events.extend(crate::models::events_of_reuse());
    let pinned: Vec<_> = include_str!("pinned.jsonl").lines().collect();
    assert_eq!(events.len(), pinned.len());
    for (event, line) in events.iter().zip(pinned) {
        assert_eq!(serde_json::to_string(event).unwrap(), line);
        assert_eq!(&serde_json::from_str::<Event>(line).unwrap(), event);
        assert!(line.contains(&format!(r#""change":{{"{}":"#, event.change.kind())));
    }

    // Serde lists the kinds that it knows, so a new one cannot go unpinned.
    let error = serde_json::from_str::<Change>(r#"{"?":{}}"#).unwrap_err().to_string();
    let known: BTreeSet<_> = error.split('`').skip(3).step_by(2).collect();
    assert_eq!(known, events.iter().map(|event| event.change.kind()).collect());
}

#[test]
fn the_digests_of_a_manifest_a_plan_and_a_seal_are_pinned() {
    let odd = row(&path_text(b"caf\xe9 au lait"), FileKind::Executable);
    let rest = [odd, row("vendor", FileKind::Submodule), row("pipe", FileKind::Special)];
    let manifest = Manifest::new(files().into_iter().chain(rest).collect());
    let seal = sealed().state().seal().cloned().unwrap();
    let table = [
        (
            Digest::of(&manifest.encode()),
            "3b6f1df3a61720a249cf0e35292aac438d87a8a359ded61885c1931b9911e04f",
        ),
        (
            Digest::of(&serde_json::to_vec(&full_plan()).unwrap()),
            "a18049f2a9c8cb43ddc25c0d78ad6b392fa69c348be988052bccfe63fca423f6",
        ),
        (seal.coverage, "5c35f4b8a87f99fc5b15976cc89c1e94dfb36e56d30d727765ffe013b314167a"),
        (seal.findings, "0fde0758d1d3dd90d3e16a8668651f93552012e1971888c73a64f1446c91b5ed"),
        (seal.decisions, "b481e91106dd8b8b7409bad9ceb78755b466c15abb89372858b96378f2ffaf4a"),
    ];
    for (row, (digest, pinned)) in table.into_iter().enumerate() {
        assert_eq!(digest.to_string(), pinned, "row {row}");
    }
}

#[test]
fn stored_names_are_pinned() {
    fn stored<T: std::str::FromStr<Err = UnknownName>>(pinned: &str) {
        assert_eq!("".parse::<T>().err().unwrap().0, names(pinned));
    }
    stored::<Verdict>("SATISFIED FAILED INDETERMINATE");
    stored::<Severity>("INFO LOW MEDIUM HIGH CRITICAL");
    stored::<CoverageStatus>("PENDING COMPLETE GAP");
    stored::<FindingState>("PENDING VALIDATED REJECTED UNRESOLVED");
    stored::<Purpose>("CLAIM_VALIDATION CLAIM_REJECTION NEGATIVE_CONTROL");
    stored::<ProofResult>("PROVED NOT_PROVED INCONCLUSIVE");
    stored::<Partial>(
        "uncommitted branch configuration targets policies report baseline change upload",
    );
    stored::<ReportKind>("npm-audit gitleaks sarif");
    stored::<Rejection>(
        "SOURCE_ANCHOR_UNBOUND EVIDENCE_UNAVAILABLE CANDIDATE_AMBIGUOUS LINEAGE_MISMATCH",
    );
    stored::<Missing>(
        "NO_CONTRACT SEVERAL_CONTRACTS CONTESTED NEGATIVE_CONTROL_MISSING PROOF_MISSING \
         TOO_FEW_LINEAGES",
    );
    stored::<Cause>(
        "exit error timeout bad_output gave_up lease_expired interrupted taken_over skipped \
         restored budget provider review",
    );
}
