//! The copy of the subject in which a scanner runs: one with nothing that could switch it off.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, ErrorKind, Write},
    path::Path,
};

use assize_analysis::content::{SECRETS, WORKFLOWS};
use assize_kernel::{Digest, FileRow, Manifest, Preset, Role, text_of};
use regex::bytes::Regex;

use super::pattern;
use crate::{Result, text::glob_set};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Tells whether a file is among those that the preset hides. Some file systems ignore case.
pub(super) fn hidden(preset: &Preset) -> Result<impl Fn(&FileRow) -> bool + use<>> {
    let hides = glob_set(&preset.hides)?;
    Ok(move |row: &FileRow| hides.is_match(row.path.to_lowercase()))
}

/// Tells whether a role's copy would have a file. Only a preset's lacks any.
pub(crate) fn copied(role: &Role, exclude: &[String]) -> Result<impl Fn(&FileRow) -> bool + use<>> {
    let exclude = glob_set(if role.preset.is_some() { exclude } else { &[] })?;
    let is_hidden = role.preset.as_ref().map(hidden).transpose()?;
    Ok(move |row: &FileRow| {
        !exclude.is_match(&row.path) && !is_hidden.as_ref().is_some_and(|it| it(row))
    })
}

/// Writes the files into the empty folder `into`, without those that are excluded or hidden.
pub(crate) fn unpack(
    preset: &Preset,
    exclude: &[String],
    files: &Manifest,
    read: &dyn Fn(&Digest) -> io::Result<Vec<u8>>,
    into: &Path,
) -> io::Result<()> {
    let exclude = glob_set(exclude).map_err(io::Error::other)?;
    let is_hidden = hidden(preset).map_err(io::Error::other)?;
    let comments = preset.comments.as_deref().map(pattern).transpose().map_err(io::Error::other)?;

    let copied = files.rows().iter().filter(|row| !exclude.is_match(&row.path) && !is_hidden(row));
    let examines = |kind: &str| preset.examines.iter().any(|it| it == kind);
    let read = |digest: &Digest| {
        let mut bytes = read(digest)?;
        // GitHub runs a workflow that begins with the mark, and zizmor cannot parse it.
        if examines(WORKFLOWS) && bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        // PowerShell saves text as UTF-16, in which the scanners find no secret.
        if examines(SECRETS)
            && let Ok(Cow::Owned(text)) = text_of(&bytes)
        {
            bytes = text.into();
        }
        match &comments {
            Some(comments) => Ok(disarmed(bytes, comments)),
            None => Ok(bytes),
        }
    };
    assize_analysis::unpack(&Manifest::new(copied.cloned().collect()), &read, into)?;

    for (name, text) in &preset.writes {
        match File::create_new(into.join(name)) {
            Ok(mut file) => file.write_all(text.as_bytes())?,
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists && preset.trusts_subject => {}
            Err(cause) => return Err(io::Error::new(cause.kind(), format!("{name}: {cause}"))),
        }
    }
    Ok(())
}

/// With `x` for its first letter, a comment means nothing to a scanner, and no line or column moves.
fn disarmed(mut bytes: Vec<u8>, comments: &Regex) -> Vec<u8> {
    let starts: Vec<_> = comments.find_iter(&bytes).map(|found| found.start()).collect();
    for start in starts {
        if let Some(letter) = bytes.get_mut(start) {
            *letter = if letter.is_ascii_uppercase() { b'X' } else { b'x' };
        }
    }
    bytes
}
