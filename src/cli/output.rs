//! The one way out to the terminal, which keeps a repository's text from controlling it.

use std::{
    fmt::{self, Write as _},
    io::{self, Write as _},
    process::ExitCode,
};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use crate::{Error, text::Escaped};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

const REFUSED: u8 = 2;

/// Lines for people.
#[derive(Default)]
pub(crate) struct Page(pub(crate) String);

impl Page {
    pub(crate) fn line(&mut self, line: impl fmt::Display) {
        let _ = writeln!(self.0, "{line}");
    }

    pub(crate) fn titled_table<const N: usize>(
        &mut self,
        titles: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.table([titles.map(String::from)].into_iter().chain(rows));
    }

    /// Rows with their columns aligned. Cells are escaped here.
    pub(crate) fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = [String; N]>) {
        let rows: Vec<_> =
            rows.into_iter().map(|row| row.map(|cell| Escaped(cell).to_string())).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
        for row in &rows {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            self.line(cells.collect::<String>().trim_end());
        }
    }
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    ok: bool,
    value: &'a T,
}

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints a result as JSON, or as `render` writes it, and gives `code` to exit with.
    pub(crate) fn result<T: Serialize>(
        self,
        value: &T,
        code: u8,
        render: impl FnOnce(&mut Page, &T),
    ) -> ExitCode {
        let written = if self.json {
            print_json(&Envelope { ok: true, value })
        } else {
            let mut page = Page::default();
            render(&mut page, value);
            print(&page)
        };
        after_write(written, code)
    }

    /// A result as `--json` prints it.
    pub(crate) fn enveloped(value: &impl Serialize) -> String {
        Self::json_text(&Envelope { ok: true, value })
    }

    pub(crate) fn json_text(value: &impl Serialize) -> String {
        let mut text = Vec::new();
        let _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, Escaping));
        String::from_utf8_lossy(&text).into_owned()
    }

    pub(crate) fn error(self, error: &Error) -> ExitCode {
        if self.json {
            let _ = print_json(&json!({"ok": false, "error": error}));
        } else {
            note(format_args!("{RED}error[{}]{RED:#}: {}", error.code(), Escaped(error)));
            error.hint().into_iter().for_each(hint);
        }
        REFUSED.into()
    }
}

/// The code to exit with. A reader that has seen enough changes nothing about the verdict.
pub(crate) fn after_write(written: io::Result<()>, code: u8) -> ExitCode {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            note(format_args!("{RED}error{RED:#}: cannot write the result: {error}"));
            REFUSED.into()
        }
        _ => code.into(),
    }
}

pub(crate) fn print(page: &Page) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(page.0.as_bytes()).and_then(|()| stdout.flush())
}

/// A line on standard error. If that is closed, there is no one to tell.
pub(crate) fn note(line: impl fmt::Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub(crate) fn hint(advice: impl fmt::Display) {
    note(format_args!("{BOLD}hint{BOLD:#}: {}", Escaped(advice)));
}

fn print_json(document: &impl Serialize) -> io::Result<()> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    document.serialize(&mut serde_json::Serializer::with_formatter(&mut stdout, Escaping))?;
    writeln!(stdout).and_then(|()| stdout.flush())
}

/// JSON itself escapes only the controls below U+0020.
struct Escaping;

impl serde_json::ser::Formatter for Escaping {
    fn write_string_fragment<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let is_unsafe = |letter| Escaped(letter).is_escaped();
        for part in text.split_inclusive(is_unsafe) {
            match part.char_indices().next_back().filter(|&(_, last)| is_unsafe(last)) {
                Some((at, last)) => write!(out, "{}\\u{:04x}", &part[..at], u32::from(last))?,
                None => out.write_all(part.as_bytes())?,
            }
        }
        Ok(())
    }
}
