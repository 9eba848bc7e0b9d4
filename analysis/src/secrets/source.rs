//! The secrets in source. A name or a shape only points at a value, which must then look the part.

use std::{collections::BTreeSet, sync::LazyLock};

use super::{
    Secret,
    patterns::{Match, Patterns, Value},
};

const FILE: &str = include_str!("source.toml");

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(FILE, |_| true));
/// Those that need no name. The others take many times longer to compile.
static SHAPES: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(FILE, |kind| !matches!(kind, "assigned_secret" | "bare_secret"))
});

/// Languages in which a value with no quotes is an expression, unless it is in a string or a comment.
const PROGRAMS: &str = "astro c cc cjs cpp cs cts dart go h hpp html java js jsx kt lua mjs mts php py \
    pyi rb rs scala svelte swift ts tsx vue";
/// Ends of names whose value is a secret, even if a person chose it.
const OF_PASSWORDS: &str = "password passwd passphrase secret apikey secretkey accesskey authtoken \
    accesstoken apitoken";
/// Words of names whose value is a secret if a machine made it.
const OF_TOKENS: &str = "access api auth authorization cred credential credentials creds dsn key \
    keys pass pwd webhook";
/// Last words of names whose value only describes a secret.
const ABOUT_A_SECRET: &str = "algorithm chars digest dir endpoint field file fingerprint hash header \
    id label length name path pattern prefix regex size type uri url version";
/// Words of names for keys that open nothing.
const OF_OTHER_KEYS: &str = "cache foreign partition primary pub public publishable schema sort";
/// Values that stand where a password could, and are none or are known to everyone.
const ORDINARY: &str = "admin boolean changeme dummy example false foobar guest hidden include inherit \
    mysql none null omit optional postgres read required root string test text true undefined user write";
const OF_TEMPLATES: [&str; 5] = ["${", "$(", "{{", "#{", "redacted"];
/// These may turn up in a random value by chance.
const OF_PLACEHOLDERS: [&str; 7] = ["%s", "%(", "xxxx", "***", "...", "…", "your"];

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// In order of position. The file's name may say that it is a program.
pub fn in_source(path: &str, text: &str) -> Vec<Secret> {
    find(&PATTERNS, path, text)
}

/// Source that can be shown in a log, with `*` for the letters and digits of each secret that has a
/// telling shape. No offset moves.
pub fn masked(text: &str) -> String {
    let star = |letter: char| if letter.is_ascii_alphanumeric() { '*' } else { letter };
    let mut masked = text.to_owned();
    for secret in find(&SHAPES, "", text).into_iter().filter(|it| !it.may_hide_code(text)) {
        let stars: String = text[secret.span.clone()].chars().map(star).collect();
        masked.replace_range(secret.span, &stars);
    }
    masked
}

fn find(patterns: &'static Patterns, path: &str, text: &str) -> Vec<Secret> {
    let is_program = path.rsplit_once('.').is_some_and(|(_, end)| has(PROGRAMS, end));
    patterns.find(text, |Match { wanted, name, span }| {
        let value = &text[span.clone()];
        match wanted {
            Value::Any => true,
            _ if is_placeholder(value) => false,
            Value::Real => BTreeSet::from_iter(value.bytes().rev().take(16)).len() > 3,
            Value::Random => is_random(value),
            Value::Password => is_password(value),
            Value::Quoted => is_assigned(name, value, true),
            Value::Bare => {
                let before =
                    &text[text.floor_char_boundary(span.start.saturating_sub(500))..span.start];
                let before = before.rsplit('\n').next().unwrap_or_default();
                let is_expression = is_program && !before.contains(['"', '\'', '`', '#', '/', '*']);
                let after = text[span.end..].trim_start_matches([' ', '\t']);
                let ends_line = after.is_empty() || after.starts_with(['\r', '\n', '#']);
                let is_setting =
                    (ends_line && !is_program) || before.ends_with(&format!("{name}="));
                !is_expression
                    && !after.starts_with(['(', '[', '{'])
                    && is_assigned(name, value, is_setting)
            }
        }
    })
}

/// `is_literal` is false for a value that might as well be a variable's name.
fn is_assigned(name: &str, value: &str, is_literal: bool) -> bool {
    let words = words(name);
    let Some(last) = words.last() else { return false };
    let joined = words.concat();
    let is_other_key = has("key keys", last) && words.iter().any(|word| has(OF_OTHER_KEYS, word));
    // Vault calls a credential its "secret id".
    if is_other_key || (has(ABOUT_A_SECRET, last) && !joined.ends_with("secretid")) {
        return false;
    }
    let is_of_password = OF_PASSWORDS.split(' ').any(|end| joined.ends_with(end))
        || has("pass pwd", last)
        || (joined.contains("passw") && has_digit(value) && value.contains(char::is_alphabetic));
    // Nobody chooses an API key, so a short one is an example.
    let is_of_password = is_of_password && (value.len() >= 6 || !joined.ends_with("key"));
    let is_of_token = ["passw", "secret", "token", "apikey"].iter().any(|it| joined.contains(it))
        || words.iter().any(|word| has(OF_TOKENS, word));
    let is_long_token = last.ends_with("token") && value.len() >= 16 && has_digit(value);
    ((is_of_password || is_long_token) && is_literal && is_password(value))
        || (is_of_token && is_random(value))
}

/// In lower case, without numbers.
fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut is_after_lower = false;
    for letter in name.chars() {
        if !letter.is_ascii_alphabetic() || (is_after_lower && letter.is_ascii_uppercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_ascii_alphabetic()) {
            word.push(letter.to_ascii_lowercase());
        }
        is_after_lower = letter.is_ascii_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether it says where a value goes, or where to get it.
fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_name =
        |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "_.:".contains(it));
    let is_wrapped = |open, close| value.starts_with(open) && value.ends_with(close);
    let is_variable =
        |name: &str| is_name(name) && (!has_digit(name) || name == name.to_uppercase());
    OF_TEMPLATES.iter().any(|mark| lower.contains(mark))
        || (OF_PLACEHOLDERS.iter().any(|mark| lower.contains(mark)) && !is_random(value))
        || value.strip_prefix('$').is_some_and(is_variable)
        || [('<', '>'), ('{', '}'), ('[', ']'), ('%', '%')].iter().any(|it| is_wrapped(it.0, it.1))
}

fn has_digit(value: &str) -> bool {
    value.contains(|it: char| it.is_ascii_digit())
}

fn is_password(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let speaks_of_itself = value.chars().all(|it| it.is_alphabetic() || " _-.:'".contains(it))
        && ["pass", "secret", "token", "key"].iter().any(|word| lower.contains(word));
    let is_prose = value.contains(' ')
        && (!value.starts_with(|it: char| it.is_ascii_lowercase()) || value.ends_with(['.', ' ']));
    let is_place =
        ["/", "./", "../", "~/", "http://", "https://"].iter().any(|it| value.starts_with(it));
    let is_version = value.contains('.') && value.chars().all(|it| "0123456789.^~".contains(it));
    value.len() >= 4
        && value.contains(|it: char| it.is_ascii_alphanumeric())
        && !(speaks_of_itself
            || is_prose
            || (is_place && !is_random(value))
            || is_version
            || has(ORDINARY, &lower))
}

/// In random text, digits and capitals turn up far more often than words would bring them.
fn is_random(value: &str) -> bool {
    let is_turn = |pair: &&[u8]| {
        let (one, next) = (pair[0], pair[1]);
        one.is_ascii_alphanumeric()
            && next.is_ascii_alphanumeric()
            && (one.is_ascii_digit() != next.is_ascii_digit()
                || (one.is_ascii_lowercase() && next.is_ascii_uppercase()))
    };
    let turns = value.as_bytes().windows(2).filter(is_turn).count();
    let letters = value.bytes().filter(u8::is_ascii_alphanumeric).count();
    value.len() >= 12 && !value.contains([' ', '(']) && turns >= 4 && turns * 9 >= letters * 2
}

#[cfg(test)]
mod tests {
    use super::{super::replace, *};

    const RANDOM: &str = "q7Zr2LmX9vB4tKp1Wc8N";

    #[test]
    fn a_secret_is_found_in_each_place_where_people_put_one() {
        for (path, text) in [
            ("a.pem", "-----BEGIN RSA PRIVATE KEY-----\n§\n-----END RSA PRIVATE KEY-----"),
            ("a.json", r#"{"k": "-----BEGIN PRIVATE KEY-----\n§\n-----END PRIVATE KEY-----"}"#),
            ("a.java", "b.append(\"-----BEGIN PRIVATE KEY-----\");\nb.append(\"§§\");"),
            ("a.js", "use('ghp_§')"),
            ("a.js", "const password = process.env.PW || '¤'"),
            ("a.py", "password = b'¤'; PASSWORD_PROD = '¤2024!'; SECRET_KEY = 'a%s§'"),
            ("a.py", "password = '$¤2024'; VAULT_SECRET_ID = '§'; secret = 'MySecret¤!'"),
            ("a.yml", "CACHE_PASSWORD: ¤\nPRIMARY_TOKEN: §"),
            ("a.sh", "curl -H 'Authorization: Bearer §'"),
            ("a.sh", "curl -s -u me:¤ https://example.invalid"),
            ("a.js", "connect('postgres://me:¤@db/x')"),
            ("a.js", "const config = {password: '¤'}"),
            ("a.js", "const signingKey =\n  `§`"),
            ("a.json", r#"{"clientSecret": "¤ \" two"}"#),
            ("a.json", r#""{\"password\":\"¤\"}""#),
            ("a.json", r#"{"auth": "§=="}"#),
            ("a.rs", "const TOKEN: &str = \"§\";"),
            ("a.py", "connect('user=me;password=¤')"),
            ("a.py", "fetch(apiUrl='https://example.invalid/?token=§')"),
            ("a.py", "os.environ.get('DB_PASSWORD', '¤')"),
            ("a.php", "define('DB_PASSWORD', '¤');"),
            ("a.xml", "<password>\n  ¤\n</password>"),
            ("a.yml", "- name: DB_PASSWORD\n  value: ¤"),
            ("a.yml", "db:\n  password: ¤ # old\n"),
            ("Dockerfile", "ENV DB_PASSWORD ¤"),
            (".env", "DB_PASS=¤\r\nnext"),
            (".npmrc", "//registry.example/:_authToken=§"),
        ] {
            let text = text.replace('§', RANDOM).replace('¤', "hunter");
            let redacted = replace(&text, &in_source(path, &text));
            assert!(!redacted.contains(RANDOM) && !redacted.contains("hunter"), "{redacted}");
        }
    }

    #[test]
    fn ordinary_code_is_left_alone() {
        for (path, text) in [
            ("a.js", r#"const invalidPasswordErrorMessage = "Invalid password";"#),
            ("a.js", "errors = {password: 'Must have eight letters'}"),
            ("a.js", "const {password} = req.body; login({password: hashed, token: next})"),
            ("a.js", "fetch(url, {credentials: 'same-origin', key: 'ArrowDown'})"),
            ("a.js", "const token = 'identifier', secret = process.env.SECRET"),
            ("a.js", "headers.authorization = `Bearer ${token}`"),
            ("a.js", "if (pem.startsWith('-----BEGIN PRIVATE KEY-----')) run(input)"),
            ("a.js", "new URL('https://user:password@example.invalid')"),
            ("a.js", "const publicKey = '§', apiKeyId = '§'"),
            ("a.py", "def f(password=None, max_tokens=100): PASSWORD_FIELD = 'pw'"),
            (
                "a.yml",
                "with:\n  persist-credentials: false\n  token: ${{ secrets.TOKEN }}\nsecrets: inherit",
            ),
            ("a.json", r#"{"pbkdf2-password": "^1.2.1", "token": "source.php.embedded.line"}"#),
            ("a.js", " * res.set({'X-API-Key': 'tobi'})"),
            ("a.yml", "POSTGRES_PASSWORD: postgres"),
            ("a.sh", "export API_KEY=$KEY\nlogin --password=\"$1\""),
            (
                "a.md",
                "Set `GITHUB_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxx`, or use Basic authentication.",
            ),
        ] {
            assert_eq!(in_source(path, &text.replace('§', RANDOM)), [], "{text}");
        }
    }
}
