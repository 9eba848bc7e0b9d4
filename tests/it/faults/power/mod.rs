//! A power cut at each sync of the commands that create, rename and delete files.
//!
//! A cut between two syncs leaves nothing that a cut just before the second could not, so only
//! those are made, and one as the command answers and one as it ends.

mod cases;
mod disk;
mod tape;

use std::collections::HashSet;

use fastrand::Rng;

use cases::{Case, DISK};
use disk::{Effect, Luck, is_folder};

/// Each cut is made with the extremes, and then with `ASSIZE_FAULT_POINTS` random subsets.
const EXTREMES: [Luck; 3] = [
    Luck { names: 0.0, sectors: 0.0 },
    Luck { names: 1.0, sectors: 0.0 },
    Luck { names: 0.0, sectors: 1.0 },
];
const MOST_SUBSETS: u64 = 16;

/// Gives how many different disks it judged, or the first fault.
fn cut_everywhere(case: &Case) -> Result<usize, String> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let seed = setting("ASSIZE_SEED", 1);
    let subsets = setting("ASSIZE_FAULT_POINTS", 2).min(MOST_SUBSETS);
    let (mut rng, mut judged) = (Rng::with_seed(seed), HashSet::new());

    let effects = &case.tape.effects;
    let answer = effects.iter().position(|effect| matches!(effect, Effect::Answer)).unwrap();
    let syncs = (0..effects.len()).filter(|&at| matches!(effects[at], Effect::Sync(_)));
    // The last come first, since they show a fault most plainly.
    for cut in syncs.chain([answer + 1, effects.len()]).rev() {
        let random = (0..subsets).map(|n| Luck { names: 0.5, sectors: [0.5, 1.0][n as usize % 2] });
        for luck in EXTREMES.into_iter().chain(random) {
            let files = case.tape.before.clone().cut(&effects[..cut], luck, &mut rng);
            disk::replace(&case.sandbox.path(DISK), &files);
            let acknowledged = answer < cut;
            if judged.insert((files, acknowledged)) {
                case.judge(acknowledged).map_err(|fault| {
                    let calls = effects.len();
                    format!("ASSIZE_SEED={seed}: after {cut} of {calls} calls, {luck:?}: {fault}")
                })?;
            }
        }
    }
    Ok(judged.len())
}

macro_rules! cuts {
    ($($case:ident),*) => {$(
        #[test]
        #[ignore = "needs strace"]
        fn $case() {
            let disks = cut_everywhere(&cases::$case()).unwrap_or_else(|fault| panic!("{fault}"));
            println!("power cuts in {}: {disks} disks", stringify!($case));
        }
    )*};
}

cuts!(migration, backup, restore, restore_of_an_older_backup_elsewhere, signing_key);

/// Judges a command as if its syncs of folders, or those of files, did nothing.
#[track_caller]
fn assert_caught(mut case: Case, ignored: fn(usize) -> bool, expected: &str) {
    case.tape.effects.retain(|effect| !matches!(effect, Effect::Sync(node) if ignored(*node)));
    let fault = cut_everywhere(&case).unwrap_err();
    assert!(fault.contains(expected), "{fault}");
}

#[test]
#[ignore = "needs strace"]
fn ignored_syncs_of_folders_are_caught() {
    assert_caught(cases::migration(), is_folder, "which its history names");
    assert_caught(cases::backup(), is_folder, "the acknowledged backup is lost");
    assert_caught(cases::restore(), is_folder, "the acknowledged restore is lost");
    assert_caught(cases::signing_key(), is_folder, "the acknowledged key is lost");
}

#[test]
#[ignore = "needs strace"]
fn ignored_syncs_of_files_are_caught() {
    let is_file = |node| !is_folder(node);
    assert_caught(cases::backup(), is_file, "the backup is partial");
    assert_caught(cases::signing_key(), is_file, "the key is partial");
}
