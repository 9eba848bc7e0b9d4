//! The syntax of a `postgres://` URL. No error repeats text that may be a part of a password.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::settings::{Settings, known};

pub(super) fn parse(url: &str) -> Result<Settings, String> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let rest = rest.ok_or("the URL must begin with postgres://")?;
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    // A part of such a password would be taken for a name, which errors then show.
    if place.matches('@').count() > 1 || query.contains('@') {
        return Err("write `@` as %40, and `?` as %3F in a user or a password".into());
    }
    let (credentials, place) = place.split_once('@').unwrap_or(("", place));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (servers, dbname) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        servers.split(',').map(host_and_port).collect::<Result<_, _>>()?;

    let mut settings = Settings::default();
    for (name, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", dbname),
    ] {
        if !value.is_empty() {
            settings.set(name, decode(value)?);
        }
    }
    let mut follows_password = false;
    for pair in query.split_terminator('&') {
        let (name, value) = parameter(pair).map_err(|why| {
            if follows_password {
                "a parameter is not known; write `&` as %26 in a password".into()
            } else {
                why
            }
        })?;
        follows_password |= name.ends_with("password");
        settings.set(name, value);
    }
    Ok(settings)
}

fn host_and_port(server: &str) -> Result<(&str, &str), &'static str> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    let without_port = || Some((bracketed.strip_suffix(']')?, ""));
    bracketed.split_once("]:").or_else(without_port).ok_or("write an IPv6 host as [ADDRESS]:PORT")
}

fn parameter(pair: &str) -> Result<(&'static str, String), String> {
    let (name, value) = pair.split_once('=').ok_or("a parameter of the URL has no `=`")?;
    match (decode(name)?.as_str(), decode(value)?.as_str()) {
        // Spellings of JDBC, of old versions of libpq, and of tokio-postgres.
        ("ssl", "true") | ("requiressl", "1") => Ok(("sslmode", "require".into())),
        ("requiressl", "0") => Ok(("sslmode", "prefer".into())),
        ("keepalives_retries", value) => Ok(("keepalives_count", value.into())),
        (name, value) => {
            let name = known(name).ok_or_else(|| format!("`{name}` is not a known parameter"))?;
            Ok((name, value.into()))
        }
    }
}

fn decode(text: &str) -> Result<String, &'static str> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|it| !it.contains('\0'));
    decoded.map(String::from).ok_or("the URL must decode to UTF-8 without a NUL")
}

/// A URL that [`parse`] reads as these settings.
pub(super) fn write(settings: &Settings) -> String {
    const SPECIAL: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');
    let pair = |(name, value)| format!("{name}={}", utf8_percent_encode(value, SPECIAL));
    format!("postgres://?{}", settings.iter().map(pair).collect::<Vec<_>>().join("&"))
}
