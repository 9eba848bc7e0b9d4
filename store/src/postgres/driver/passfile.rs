//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::{fs, io, os::unix::fs::PermissionsExt};

/// The password on the first line that matches any of the `hosts`, and then the port, the database
/// and the user. An error says why the file gave none.
pub(super) fn find(file: &str, hosts: &[&str], rest: [&str; 3]) -> Result<Vec<u8>, String> {
    let unread = |why: io::Error| format!("cannot read {file}: {why}");
    let metadata = fs::metadata(file).map_err(unread)?;
    if !metadata.is_file() {
        return Err(format!("{file} is not a plain file"));
    }
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(format!("{file} is ignored since others have access to it, so `chmod 600` it"));
    }
    let text = fs::read(file).map_err(unread)?;
    for line in text.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#")) {
        if let [host, port, database, user, password, ..] =
            fields(line.strip_suffix(b"\r").unwrap_or(line)).as_slice()
            && hosts.iter().any(|name| host.matches(name))
            && [port, database, user].iter().zip(rest).all(|(field, text)| field.matches(text))
        {
            return Ok(password.text.clone());
        }
    }
    Err(format!("no line of {file} matches"))
}

#[derive(Default)]
struct Field {
    text: Vec<u8>,
    has_escape: bool,
}

impl Field {
    fn matches(&self, text: &str) -> bool {
        self.text == text.as_bytes() || (self.text == b"*" && !self.has_escape)
    }
}

fn fields(line: &[u8]) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut field = Field::default();
    let mut bytes = line.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => fields.push(std::mem::take(&mut field)),
            b'\\' => {
                field.has_escape = true;
                field.text.push(bytes.next().unwrap_or(byte));
            }
            _ => field.text.push(byte),
        }
    }
    fields.push(field);
    fields
}
