//! Where a worker's candidate is, and what identifies it there.

use assize_analysis::{Outline, SourceText, secrets, speaks_of_secrets};
use assize_kernel::{Anchor, Digest, FileRow, Frame, Identity, NotText, text_of};

/// Bytes at the start of an anchor that go into a fingerprint.
const FINGERPRINTED: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Place {
    /// On which its first anchor begins.
    pub(super) line: Option<u32>,
    /// Of its path and its source there, for its fingerprint.
    pub(super) source: Digest,
    pub(super) identity: Identity,
}

impl Place {
    /// `kind` is the candidate's weakness and control. `None` if the anchor is outside the file.
    pub(super) fn new(
        file: &FileRow,
        bytes: &[u8],
        text: &SourceText,
        anchor: &Anchor,
        kind: [&String; 2],
    ) -> Option<Self> {
        let span = bytes.get(anchor.start as usize..anchor.end as usize)?;
        let span = &span[..span.len().min(FINGERPRINTED)];
        let excerpt = text.excerpt(anchor.start..anchor.end);
        let line = excerpt.as_ref().map(|excerpt| excerpt.line);
        let own_line = excerpt.as_ref().map_or("", |excerpt| excerpt.text.trim());
        let is_secret = kind.iter().any(|name| speaks_of_secrets(name));
        let holds_secret = |text: &str| !secrets::find(text).is_empty();
        let hides_line = is_secret || holds_secret(own_line);

        let mut source = Frame::new("assize.source.v1");
        source.field(&file.path);
        if hides_line || holds_secret(&text_of(span).unwrap_or_else(NotText::into_lossy)) {
            // The manifest has the file's digest anyway, so this gives nothing away.
            source.field(file.digest.0).number(anchor.start);
        } else {
            source.field(own_line).field(span);
        }

        let mut what = Frame::new("assize.identity.v1");
        what.field(kind[0]).field(kind[1]);
        let mut lines = 1;
        let last = text.excerpt(anchor.end.saturating_sub(1)..anchor.end).map(|it| it.line);
        if is_secret {
            lines += last.zip(line).map_or(0, |(last, first)| last.saturating_sub(first));
        } else if line.is_none() {
            what.field(source.finish().0);
        } else if !hides_line {
            what.field(own_line.split_whitespace().collect::<String>());
        }
        let is_wide = last > line && !hides_line;
        let identity = Identity {
            what: what.finish(),
            lines,
            further: is_wide.then(|| Outline::new(span).further(1, u32::MAX)).flatten(),
            secret: hides_line,
            ..Identity::default()
        };
        Some(Self { line, source: source.finish(), identity })
    }
}
