//! The container of bundles and checkpoints: a header, lines of JSON, and a signature over them.
//!
//! It is read and written as a stream. Lines are signed without their endings, so a file that
//! git or an editor has converted still verifies.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use assize_kernel::Frame;
use assize_store::migrations::IoContext;
use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{PublicKey, SigningKey};
use crate::Error;

const FORMAT: u32 = 1;
const TAG: &str = "assize.signed.v1";
const LONGEST_HEADER: usize = 4096;
const LARGEST_FILE: u64 = 8 << 30;

/// What tells one kind of signed file from another.
pub(crate) trait Header: Serialize + DeserializeOwned {
    const KIND: &str;
    const LONGEST_LINE: usize;
    type Line: Serialize + DeserializeOwned;
}

#[derive(Serialize, Deserialize)]
struct First<H> {
    assize: String,
    format: u32,
    signer: PublicKey,
    #[serde(flatten)]
    rest: H,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Last {
    signature: String,
}

pub(crate) struct SignedWriter<'a> {
    out: &'a mut dyn Write,
    key: &'a SigningKey,
    frame: Frame,
}

impl<'a> SignedWriter<'a> {
    pub(crate) fn new<H: Header>(
        out: &'a mut dyn Write,
        key: &'a SigningKey,
        rest: H,
    ) -> Result<Self, Error> {
        let mut writer = Self { out, key, frame: Frame::new(TAG) };
        let first = First { assize: H::KIND.into(), format: FORMAT, signer: key.public(), rest };
        writer.line(&first).map(|()| writer)
    }

    pub(crate) fn line(&mut self, value: &impl Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(value).map_err(|e| Error::Output(e.into()))?;
        self.frame.field(&line);
        line.push(b'\n');
        self.out.write_all(&line).map_err(Error::Output)
    }

    pub(crate) fn finish(mut self) -> Result<(), Error> {
        let signature = BASE64_STANDARD.encode(self.key.sign(&self.frame.finish().0));
        self.line(&Last { signature })
    }
}

/// Nothing that it gives is vouched for until [`next`](Self::next) has given `None`.
pub(crate) struct SignedReader<H> {
    pub(crate) header: H,
    pub(crate) signer: PublicKey,
    lines: Lines,
    frame: Frame,
}

impl<H: Header> SignedReader<H> {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).at(path)?;
        let size = file.metadata().at(path)?.len();
        let input = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
        let mut lines = Lines { input, path: path.into(), number: 0 };

        let other = || Error::OtherFile(path.into(), H::KIND);
        let line = match lines.next(LONGEST_HEADER) {
            Err(Error::TooLarge(..)) | Ok(None) => return Err(other()),
            line => line?.unwrap_or_default(),
        };
        let known = serde_json::from_slice::<serde_json::Value>(&line).ok();
        let known = known.filter(|first| first["assize"] == H::KIND).ok_or_else(other)?;
        if known["format"].as_u64().ok_or_else(other)? != u64::from(FORMAT) {
            let why = format!("its format is not {FORMAT}, so it may be from a newer Assize");
            return Err(Error::BadFile(path.into(), why));
        }
        if size > LARGEST_FILE {
            return Err(Error::TooLarge(path.into(), format!("{} GiB", LARGEST_FILE >> 30)));
        }
        let First { signer, rest: header, .. } = lines.parse(&line)?;
        let mut frame = Frame::new(TAG);
        frame.field(line);
        Ok(Self { header, signer, lines, frame })
    }

    /// The next line, or `None` once the signature has been checked.
    pub(crate) fn next(&mut self) -> Result<Option<H::Line>, Error> {
        let Some(line) = self.lines.next(H::LONGEST_LINE)? else {
            return Err(self.lines.damaged("it was cut off before its signature"));
        };
        if !line.starts_with(br#"{"signature":"#) {
            self.frame.field(&line);
            return self.lines.parse(&line).map(Some);
        }
        let signature = BASE64_STANDARD.decode(self.lines.parse::<Last>(&line)?.signature);
        if !self.signer.has_signed(&self.frame.finish().0, &signature.unwrap_or_default()) {
            return Err(self.lines.damaged("it was changed after it was signed"));
        }
        match self.lines.next(LONGEST_HEADER)? {
            Some(_) => Err(self.lines.damaged("something was added after its signature")),
            None => Ok(None),
        }
    }
}

struct Lines {
    input: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    path: PathBuf,
    number: u64,
}

impl Lines {
    /// The next line that is not blank, without its ending.
    fn next(&mut self, longest: usize) -> Result<Option<Vec<u8>>, Error> {
        let mut line = Vec::new();
        while line.is_empty() {
            let read = self.input.by_ref().take(longest as u64 + 1).read_until(b'\n', &mut line);
            match read.at(&self.path)? {
                0 => return Ok(None),
                read if read > longest => {
                    let limit = format!("{longest} bytes for a line");
                    return Err(Error::TooLarge(self.path.clone(), limit));
                }
                _ => self.number += 1,
            }
            line.truncate(line.trim_ascii_end().len());
        }
        Ok(Some(line))
    }

    fn parse<T: DeserializeOwned>(&self, line: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(line).map_err(|error| {
            let cut = error.is_eof();
            let how = if cut { "was cut off" } else { "is damaged" };
            self.damaged(&format!("line {} {how}", self.number))
        })
    }

    fn damaged(&self, why: &str) -> Error {
        Error::BadFile(self.path.clone(), why.into())
    }
}
