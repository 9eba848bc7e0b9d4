//! Bundles and checkpoints as they arrive: converted, cut, damaged or made to do harm.

use std::fs::File;

use crate::support::{
    evidence::{bytes, failed},
    scene::Scene,
};

/// Each kind of file, with the command that reads it from `given`.
fn each_kind(check: impl Fn(&Scene, Vec<u8>, &[&str])) {
    let (scene, _) = failed();
    scene.ok(&["export", "latest", "--format", "bundle", "-o", "bundle"]);
    scene.ok(&["checkpoint", "-o", "heads"]);
    check(&scene, bytes(&scene, "bundle"), &["verify", "given"]);
    check(&scene, bytes(&scene, "heads"), &["verify", "--checkpoint", "given"]);
}

#[test]
fn another_encoding_or_line_ending_gives_the_same_result() {
    each_kind(|scene, sound, verify| {
        scene.write("given", &sound);
        let expected = scene.ok(verify);
        let text = String::from_utf8(sound).unwrap();
        let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for converted in [windows.into_bytes(), utf16, text.trim_end().into()] {
            scene.write("given", converted);
            assert_eq!(scene.ok(verify), expected);
        }
    });
}

#[test]
fn a_cut_a_flipped_bit_or_an_addition_is_refused() {
    each_kind(|scene, sound, verify| {
        let refused = |content: &[u8], what: String| {
            scene.write("given", content);
            assert_eq!(scene.refusal(verify, ""), "INVALID_REQUEST", "{what}");
        };
        let mut rng = fastrand::Rng::with_seed(4);
        let end = sound.len() - 1;
        let line_ends = (1..end).filter(|&at| sound[at - 1] == b'\n');
        for at in line_ends.chain([0, 1, end / 2, end - 1]) {
            refused(&sound[..at], format!("cut at {at}"));
        }
        for _ in 0..40 {
            let mut damaged = sound.clone();
            let at = rng.usize(..end);
            let bit = rng.u8(..8);
            damaged[at] ^= 1 << bit;
            refused(&damaged, format!("byte {at}, bit {bit}"));
        }
        refused(&sound.repeat(2), "twice".into());
    });
}

#[test]
fn a_huge_or_deeply_nested_file_is_refused() {
    each_kind(|scene, sound, verify| {
        let header = sound.split_inclusive(|&byte| byte == b'\n').next().unwrap();
        for nested in ["[".repeat(4000), r#"{"entry":"#.repeat(400)] {
            for before in [&[][..], header] {
                scene.write("given", [before, nested.as_bytes()].concat());
                assert_eq!(scene.refusal(verify, ""), "INVALID_REQUEST");
            }
        }
        // A hole takes no space.
        for (begins, code) in [(header, "LIMIT_EXCEEDED"), (&[], "INVALID_REQUEST")] {
            scene.write("given", begins);
            let file = File::options().append(true).open(scene.path("given")).unwrap();
            file.set_len(9 << 30).unwrap();
            assert_eq!(scene.refusal(verify, ""), code);
        }
    });
}

#[test]
fn a_file_of_another_kind_is_named_as_such() {
    each_kind(|scene, sound, verify| {
        let message = || scene.json(verify, "").1["error"]["message"].to_string();
        let other = if verify.contains(&"--checkpoint") { "bundle" } else { "heads" };
        scene.write("given", bytes(scene, other));
        assert!(message().contains("is no "), "{}", message());
        let text = String::from_utf8(sound).unwrap();
        scene.write("given", text.replacen(r#""format":1"#, r#""format":2"#, 1));
        assert!(message().contains("newer Assize"), "{}", message());
    });
}
