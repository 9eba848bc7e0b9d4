//! The facade, on a real store.

use assize::{
    Assize, Claim, Config, ErrorCode, Guard, Query, Resume, Run, Stage, Start, Verdict, Verify,
};
use serde_json::{Value, json};

use crate::support::{Sandbox, leases::mission};

#[tokio::test]
async fn the_library_and_the_command_see_the_same_assessment() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/package.json", "{\"scripts\": {\n\"install\": \"make\"}}");
    let assize = Assize::open(sandbox.path("store")).await.unwrap();
    let absent = assize.start(Start::new(sandbox.path("absent"))).await.unwrap_err();
    assert_eq!(absent.code(), ErrorCode::NotFound);

    let view = assize.assess(Start::new(sandbox.path("repo")), Run::default()).await.unwrap();
    assert_eq!(view.verdict, Some(Verdict::Failed));
    assert_eq!(json!(view), sandbox.ok(&["status", "latest"]));
    assert_eq!(json!(assize.list(Query::default()).await.unwrap()), sandbox.ok(&["list"]));
    let findings = assize.findings(&view.id).await.unwrap();
    assert_eq!(json!(findings), sandbox.ok(&["findings", "latest"])["findings"]);

    let source = assize.findings_with_source("latest").await.unwrap().remove(0).source.unwrap();
    assert_eq!(&source.text[source.span], r#""install": "make""#);
    let tail = assize.log(&view.id, view.revision - 1).await.unwrap();
    assert_eq!((tail.len(), &*tail[0].kind, &tail[0].digest), (1, "sealed", &view.head));
}

#[tokio::test]
async fn the_library_revokes_leases_and_scores_agents() {
    let sandbox = Sandbox::new();
    let assize = Assize::open(sandbox.path("store")).await.unwrap();
    let lease = async || assize.create_lease(mission("m", 100), None).await.unwrap().id;
    let [first, second] = [lease().await, lease().await];
    assert!(assize.revoke_lease(&first, None).await.unwrap().ended.is_some());
    assert_eq!(sandbox.ok(&["lease", "show", &second])["ended"], json!(null));
    assert_eq!(assize.lease_log(&first, 1).await.unwrap().len(), 1);
    let revoked = assize.revoke_mission(&second, None).await.unwrap();
    assert_eq!(json!(revoked.ended), "mission_revoked");
    assert!(assize.pending_approvals().await.unwrap().is_empty());

    assize.register_agent("bot", Default::default()).await.unwrap();
    assert_eq!(assize.report_agent("bot", false, "test", None).await.unwrap().score, 480);
    let history = assize.agent_history("bot", 0).await.unwrap();
    assert_eq!(json!(history), sandbox.ok(&["agent", "history", "bot"])["entries"]);
}

const ROLES: &str = r#"
role = [{ id = "a", lease = "1h" }, { id = "b", lease = "1h" }, { id = "c", lease = "1h", after = ["a"] }]
"#;

/// One call, at random. Many are refused: the role is taken, the fence stale, the output wrong.
async fn step(assize: &Assize, id: &str, fences: &mut Vec<String>, rng: &mut fastrand::Rng) {
    const OUTPUTS: [&str; 3] =
        [r#"{"disposition": "COMPLETE"}"#, r#"{"disposition": "COMPLETE"}"#, "{"];
    let fence = rng.choice(fences.iter().rev().take(2)).cloned();
    let guard = Guard::default();
    let result = match (rng.u8(..10), fence) {
        (0..3, _) | (_, None) => {
            let mut claim = Claim::new(["a", "b", "c"][rng.usize(..3)]);
            claim.no_copy = true;
            assize.claim(id, claim).await.map(|task| fences.push(task.fence))
        }
        (3..5, Some(fence)) => {
            assize.record(&fence, rng.u32(..).to_string(), guard).await.map(drop)
        }
        (5..8, Some(fence)) => {
            assize.submit(&fence, OUTPUTS[rng.usize(..3)], guard).await.map(drop)
        }
        (8, Some(fence)) => assize.fail(&fence, "gave up", guard).await.map(drop),
        _ => {
            let mut resume = Resume::default();
            resume.force = rng.bool();
            assize.resume(id, resume, None, guard).await.map(drop)
        }
    };
    if let Err(error) = result {
        use ErrorCode::{Conflict, InvalidRequest, StaleFence};
        assert!(matches!(error.code(), Conflict | InvalidRequest | StaleFence), "{error:?}");
    }
}

/// Ends the assessment: by giving up the outside roles that are left, or by canceling it.
async fn finish(assize: &Assize, id: &str, cancel: bool) {
    let mut resume = Resume::default();
    resume.force = true;
    if cancel {
        assize.resume(id, resume, None, Guard::default()).await.unwrap();
        assize.cancel(id, None, Guard::default()).await.unwrap();
    } else {
        let roles = assize.status(id).await.unwrap().roles.into_iter();
        let left = roles.filter(|role| role.outside && role.state != Stage::Completed);
        resume.skip = left.map(|role| role.id).collect();
        assize.resume(id, resume, Some(Run::default()), Guard::default()).await.unwrap();
    }
}

#[tokio::test]
async fn every_way_of_reading_the_journal_gives_the_live_state() {
    let sandbox = Sandbox::new();
    let live = Assize::open(sandbox.path("store")).await.unwrap();
    let mut endings = std::collections::BTreeSet::new();
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let manifest = ["{}", r#"{"scripts": {"install": "make"}}"#, "{"][seed as usize % 3];
        sandbox.write("repo/package.json", manifest);
        let mut start = Start::new(sandbox.path("repo"));
        start.config = Config::parse(ROLES, sandbox.path("assize.toml")).unwrap();
        let id = live.start(start).await.unwrap().id;

        let mut fences = Vec::new();
        let mut history = Vec::<(u64, Value)>::new();
        for _ in 0..rng.usize(5..90) {
            step(&live, &id, &mut fences, &mut rng).await;
            let view = live.status(&id).await.unwrap();
            history.push((view.revision, json!(view)));
        }
        let fresh = Assize::open(sandbox.path("store")).await.unwrap();
        assert_eq!(json!(fresh.status(&id).await.unwrap()), history.last().unwrap().1, "{seed}");

        finish(&live, &id, seed % 4 == 3).await;
        let last = live.status(&id).await.unwrap();
        history.push((last.revision, json!(last)));
        history.dedup();
        let fresh = Assize::open(sandbox.path("store")).await.unwrap();
        assert_eq!(json!(fresh.status(&id).await.unwrap()), json!(last), "{seed}");
        let findings = [live.findings(&id).await.unwrap(), fresh.findings(&id).await.unwrap()];
        assert_eq!(json!(findings[0]), json!(findings[1]), "{seed}");
        for (revision, seen) in history {
            assert_eq!(json!(fresh.status_at(&id, revision).await.unwrap()), seen, "{seed}");
        }

        let mut verify = Verify::default();
        verify.id = Some(id);
        let replay = fresh.verify(verify).await.unwrap();
        let expected = (true, last.verdict, last.revision);
        assert_eq!((replay.valid, replay.verdict, replay.entries), expected, "{seed}: {replay:?}");
        endings.insert(last.verdict.map(Verdict::name));
    }
    assert_eq!(
        endings.len(),
        4,
        "the seeds must reach each verdict, and a cancellation: {endings:?}"
    );
}
