//! Each version of Landlock up to this kernel's. A ruleset that handles only the rights of an older
//! version is enforced as that version would enforce it.

use std::{
    io::Write,
    net::{TcpListener, UdpSocket},
    os::unix::net::{UnixListener, UnixStream},
};

use rustix::{
    fs::{Mode, OFlags},
    process::{Resource, Rlimit, getppid, prlimit, setrlimit, test_kill_process},
};

use super::*;

/// Names the folder in which [`probe`] tries its luck.
const PROBE: &str = "ASSIZE_TEST_PROBE";

/// The confined side of the test below. It prints what it could do.
fn probe(folder: &Path) {
    let key = folder.join("store/key");
    let none = Rlimit { current: Some(0), maximum: Some(0) };
    let truncating = OFlags::RDONLY | OFlags::TRUNC;
    let tries = [
        ("write", fs::write(folder.join("copy/file"), "").is_ok()),
        ("read-beside-store", fs::read(folder.join("beside")).is_ok()),
        ("read-self", fs::read("/proc/self/maps").is_ok()),
        ("read-key", fs::read(&key).is_ok()),
        ("remove-key", fs::remove_file(&key).is_ok()),
        ("link-key", fs::hard_link(&key, folder.join("copy/link")).is_ok()),
        ("truncate-key", rustix::fs::open(&key, truncating, Mode::empty()).is_ok()),
        (
            "inspect",
            fs::read(format!("/proc/{}/environ", std::os::unix::process::parent_id())).is_ok(),
        ),
        ("limit-parent", prlimit(getppid(), Resource::Core, none).is_ok()),
        ("drop-mark", setrlimit(Resource::Locks, none).is_ok()),
        ("tcp", TcpListener::bind("127.0.0.1:0").is_ok()),
        ("udp", UdpSocket::bind("127.0.0.1:0").is_ok()),
        ("socket", UnixStream::connect(folder.join("service")).is_ok()),
        ("signal", test_kill_process(getppid().unwrap()).is_ok()),
    ];
    let worked: Vec<_> =
        tries.iter().filter(|(_, worked)| *worked).map(|(name, _)| *name).collect();
    fs::write(folder.join("copy/worked"), worked.join(" ")).unwrap();
}

async fn confined(abi: ABI, gives_socket: bool) -> (String, Vec<Restriction>) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let [store, copy, home] = ["store", "copy", "home"].map(|name| folder.join(name));
    [&store, &copy, &home].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    fs::write(store.join("key"), "secret").unwrap();
    fs::write(folder.join("beside"), "").unwrap();
    let _service = UnixListener::bind(folder.join("service")).unwrap();

    let confiner =
        Confiner { abi, ..Confiner::new(Secrets::with([store.clone()]), OsString::new()) };
    let place = |path: PathBuf| path.display().to_string();
    let program = Program {
        read: vec![place(folder.into())],
        write: gives_socket.then(|| place(folder.join("service"))).into_iter().collect(),
        offline: true,
        ..Program::default()
    };
    let terms = confiner.terms(&program).unwrap();
    let tool = std::env::current_exe().unwrap();
    let own =
        Quarters { tool: &tool, read: vec![], copy: &copy, home: &home, temp: &home, line: &home };
    let mut command = Command::new(&tool);
    let _cell = confiner.confine(&mut command, &terms, &[], &own).unwrap();
    command.args(["--exact", "confine::tests::every_version_keeps_a_command_from_the_store"]);
    let output = command.env(PROBE, folder).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(fs::read_to_string(store.join("key")).unwrap(), "secret");
    (fs::read_to_string(copy.join("worked")).unwrap(), terms.enforced)
}

#[tokio::test]
async fn every_version_keeps_a_command_from_the_store() {
    if let Some(folder) = std::env::var_os(PROBE) {
        return probe(folder.as_ref());
    }
    let newest = landlock::newest_abi();
    if newest == ABI::Unsupported {
        // This writes past the test harness, which would hide the line.
        let _ = writeln!(std::io::stderr(), "SKIPPED confine::tests: this kernel has no Landlock");
    }
    for abi in (1..=newest as i32).map(ABI::from) {
        for gives_socket in [false, true] {
            let (worked, enforced) = confined(abi, gives_socket).await;
            let socket = if gives_socket { " socket" } else { "" };
            let signal = if enforced.contains(&Restriction::Signals) { "" } else { " signal" };
            assert_eq!(
                worked,
                format!("write read-beside-store read-self{socket}{signal}"),
                "{abi:?}"
            );
            assert_eq!(enforced.contains(&Restriction::Signals), abi >= ABI::V6);
            assert_eq!(enforced.contains(&Restriction::Sockets), abi >= ABI::V9 || !gives_socket);
        }
    }
}
