//! How bytes become text.

use std::borrow::Cow;

use assize_kernel::text_of;

#[test]
fn a_byte_order_mark_chooses_the_encoding_and_is_left_off() {
    let marked = "\u{feff}é😀\r\n";
    let little: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [little, big] {
        assert!(matches!(text_of(&bytes), Ok(Cow::Owned(text)) if text == "é😀\r\n"));
    }
    for text in [marked, "é😀\r\n"] {
        assert!(matches!(text_of(text.as_bytes()), Ok(Cow::Borrowed("é😀\r\n"))));
    }
}

#[test]
fn damage_names_the_encoding_and_shows_the_text_only_when_asked() {
    for (bytes, encoding) in [(&b"Z\xff"[..], "UTF-8"), (b"\xff\xfeZ\0\0", "UTF-16LE")] {
        let damage = text_of(bytes).unwrap_err();
        assert_eq!(damage.to_string(), format!("the text is not valid {encoding}"));
        assert!(!format!("{damage:?}").contains('Z'));
        assert_eq!(damage.into_lossy(), "Z\u{fffd}");
    }
}
