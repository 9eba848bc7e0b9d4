//! Scanners that run by name. Each is described by a data file in this folder.

mod arguments;
mod copy;
mod coverage;
mod units;

use std::{collections::BTreeMap, sync::LazyLock};

use assize_analysis::content;
use assize_kernel::{self as kernel, Manifest, Program, ReportKind, Role, Worker};
use globset::GlobSet;
use serde::Deserialize;

use crate::{Error, ErrorCode, Result, text::glob_set};

pub(crate) use self::{
    arguments::check_arguments,
    copy::{copied, unpack},
    coverage::Scan,
    units::{USUAL_REUSE_MS, cut_if_sound, depends_on_its_files_alone, follows_links, usual_units},
};

const FILES: [&str; 8] = [
    include_str!("zizmor.toml"),
    include_str!("semgrep.toml"),
    include_str!("bandit.toml"),
    include_str!("gitleaks.toml"),
    include_str!("trivy.toml"),
    include_str!("osv-scanner.toml"),
    include_str!("grype.toml"),
    include_str!("npm-audit.toml"),
];

/// For each option, the arguments to pass unless the operator gives that option.
type Defaults = BTreeMap<String, Vec<String>>;

/// A data file. [`kernel::Preset`] describes the fields that a plan takes over.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preset {
    pub(crate) name: String,
    /// How the tool's name begins in its SARIF, in lower case.
    pub(crate) tool: String,
    pub(crate) summary: String,
    pub(crate) install: String,
    /// Kinds of [`content`].
    pub(crate) examines: Vec<String>,
    /// The kinds that it examines only if its arguments list a word, each with that word.
    #[serde(default)]
    only_with: BTreeMap<String, String>,
    /// The rules with which it examines those kinds. What other rules cover is not known.
    known_rules: Option<String>,
    /// Globs of the files that it reads, if those are not all of the kinds that it examines.
    #[serde(default)]
    inputs: Vec<String>,
    output: ReportKind,
    command: Vec<String>,
    version: Vec<String>,
    #[serde(default)]
    network: Network,
    /// As in a role.
    #[serde(default)]
    env: Vec<String>,
    #[serde(default)]
    read: Vec<String>,
    /// The folder of a user's home in which it would keep its database between runs.
    pub(crate) cache: Option<String>,
    #[serde(default)]
    defaults: Defaults,
    /// The last argument.
    target: Option<String>,
    ok_exit_codes: Option<Vec<i32>>,
    #[serde(default)]
    gap_exit_codes: Vec<i32>,
    #[serde(default)]
    environment: BTreeMap<String, String>,
    #[serde(default)]
    writes: BTreeMap<String, String>,
    #[serde(default)]
    unparsed: Vec<String>,
    skips: String,
    guard: Guard,
    units: Option<Cut>,
}

/// For a scanner whose findings each depend on one file, as in a role.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cut {
    each: Vec<String>,
    batch: u32,
    /// A regular expression for an argument or a rule with which it looks across files.
    unless: Option<String>,
    #[serde(default)]
    follows_links: bool,
}

/// When a scanner needs the network.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Network {
    #[default]
    Always,
    Never,
    /// Unless it has this argument.
    Unless(String),
    /// Unless these options have only paths for their values.
    UnlessLocal(Vec<String>),
}

impl Network {
    fn is_needed(&self, argv: &[String]) -> bool {
        match self {
            Self::Always => true,
            Self::Never => false,
            Self::Unless(argument) => !argv.contains(argument),
            Self::UnlessLocal(options) => {
                let words: Vec<_> = argv.iter().flat_map(|word| word.splitn(2, '=')).collect();
                let is_path = |value: &str| value.starts_with(['.', '/']);
                words
                    .array_windows()
                    .any(|[option, value]| options.iter().any(|it| it == option) && !is_path(value))
            }
        }
    }
}

/// What keeps a subject from switching the scanner off.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Guard {
    args: Vec<String>,
    defaults: Defaults,
    unset: Vec<String>,
    hides: Vec<String>,
    comments: Option<String>,
}

pub(crate) fn all() -> &'static [Preset] {
    // A test sees to it that every file parses.
    static ALL: LazyLock<Vec<Preset>> =
        LazyLock::new(|| FILES.iter().filter_map(|text| toml::from_str(text).ok()).collect());
    &ALL
}

pub(crate) fn named(name: &str) -> Result<&'static Preset> {
    all().iter().find(|preset| preset.name == name).ok_or_else(|| {
        let names: Vec<_> = all().iter().map(|preset| preset.name.as_str()).collect();
        Error::new(ErrorCode::NotFound, format!("there is no preset `{name}`"))
            .with_hint(format!("the presets are {}", names.join(", ")))
            .suggest(name, names)
    })
}

/// What a tool examines, whatever its arguments, by the name that it has in its SARIF.
pub(crate) fn examined_by_tool<'a>(tool: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let known = all().iter().find(|preset| preset.is_tool(tool) && !preset.depends_on_rules());
    known.into_iter().flat_map(|preset| {
        preset
            .examines
            .iter()
            .filter(|kind| !preset.only_with.contains_key(*kind))
            .map(|kind| &**kind)
    })
}

/// A guarded scanner's report, in which no result is suppressed. Semgrep marks one so for any
/// ` nosem` on its line, even within code, which the copy therefore cannot disarm.
pub(crate) fn unsuppressed(preset: &kernel::Preset, report: Vec<u8>) -> Result<Vec<u8>> {
    if preset.trusts_subject {
        return Ok(report);
    }
    // Only a key matches, since a quote within a JSON string has a backslash before it.
    let key = pattern(r#""suppressions"\s*:"#)?;
    Ok(key.replace_all(&report, &br#""ignoredSuppressions":"#[..]).into_owned())
}

impl Preset {
    /// Whether a report that names this tool is from its scanner.
    pub(crate) fn is_tool(&self, tool: &str) -> bool {
        tool.to_lowercase().starts_with(&self.tool)
    }

    pub(crate) fn depends_on_rules(&self) -> bool {
        self.known_rules.is_some()
    }

    pub(crate) fn program(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }

    /// A role that runs it with the operator's `args`, and holds all that a run needs.
    pub(crate) fn role(&self, id: &str, args: &[String], trusts_subject: bool) -> Role {
        let guard = if trusts_subject { Guard::default() } else { self.guard.clone() };
        let is_given = |option: &str| args.iter().any(|arg| arg.split('=').next() == Some(option));
        let mut argv = [&self.command[..], &guard.args].concat();
        for (option, default) in self.defaults.iter().chain(&guard.defaults) {
            if !is_given(option) {
                argv.extend_from_slice(default);
            }
        }
        argv.extend(args.iter().chain(&self.target).cloned());

        let lists =
            |word: &String| argv.iter().flat_map(|arg| arg.split([',', '='])).any(|it| it == word);
        let is_examined = |kind: &&String| {
            self.only_with.get(*kind).into_iter().chain(&self.known_rules).all(lists)
        };
        let preset = kernel::Preset {
            name: self.name.clone(),
            install: self.install.clone(),
            examines: self.examines.iter().filter(is_examined).cloned().collect(),
            trusts_subject,
            environment: self.environment.clone(),
            unset: guard.unset,
            hides: guard.hides,
            writes: self.writes.clone(),
            comments: guard.comments,
            unparsed: self.unparsed.clone(),
            gap_exit_codes: self.gap_exit_codes.clone(),
            skips: self.skips.clone(),
        };
        let program = Program {
            version: self.version.clone(),
            env: self.env.clone(),
            read: self.read.clone(),
            offline: !self.network.is_needed(&argv),
            ..Program::default()
        };
        let ok_exit_codes = self.ok_exit_codes.clone().unwrap_or(vec![0]);
        let role = Role::new(id.into(), Worker::Command { argv, ok_exit_codes }, vec![]);
        Role { prints: Some(self.output), preset: Some(preset), program: Some(program), ..role }
    }
}

/// Why a role has nothing to scan among these files, if it is a preset and has nothing.
pub(crate) fn idle(role: &Role, files: &Manifest, exclude: &GlobSet) -> Result<Option<String>> {
    let Some(preset) = &role.preset else { return Ok(None) };
    let data = named(&preset.name)?;
    let inputs = glob_set(&data.inputs)?;
    // Rules that earn no credit may still be for any of its languages.
    let kinds = if data.depends_on_rules() { &data.examines } else { &preset.examines };
    let examines = |kind: &str| kinds.iter().any(|examined| examined == kind);
    let is_input = |path: &str| {
        if inputs.is_empty() {
            examines(content::SECRETS) || content::kind_of(path).is_some_and(examines)
        } else {
            inputs.is_match(path)
        }
    };
    if files.rows().iter().any(|row| is_input(&row.path) && !exclude.is_match(&row.path)) {
        return Ok(None);
    }
    let hidden = if exclude.is_empty() { "" } else { " and that is not excluded" };
    Ok(Some(format!("there is no file that {} reads{hidden}", preset.name)))
}

/// A pattern from a data file. It matches bytes, since logs and files need not be UTF-8.
fn pattern(text: &str) -> Result<regex::bytes::Regex> {
    regex::bytes::RegexBuilder::new(text).unicode(false).build().map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_data_file_is_valid() {
        use content::{DEPENDENCIES, INFRASTRUCTURE, SECRETS, WORKFLOWS};
        for text in FILES {
            let preset: Preset = toml::from_str(text).unwrap();
            assert!(preset.tool.starts_with(preset.program()), "{}", preset.name);
            assert_eq!(preset.version[0], preset.program());
            glob_set(&[preset.inputs, preset.guard.hides].concat()).unwrap();
            for text in preset.unparsed.iter().chain(&preset.guard.comments) {
                pattern(text).unwrap();
            }
            for kind in preset.examines.iter().chain(preset.only_with.keys()) {
                let others = [DEPENDENCIES, INFRASTRUCTURE, SECRETS, WORKFLOWS];
                assert!(content::is_language(kind) || others.contains(&kind.as_str()), "{kind}");
            }
        }
    }

    #[test]
    fn the_network_is_off_where_the_scanner_can_do_without() {
        let cases = [
            ("zizmor", "", true),
            ("semgrep", "", false),
            ("semgrep", "--config ./rules --config=/etc/rules.yml", true),
            ("semgrep", "--config ./rules -c p/ci", false),
            ("osv-scanner", "", false),
            ("osv-scanner", "--offline", true),
            ("trivy", "", false),
        ];
        for (name, args, offline) in cases {
            let args: Vec<_> = args.split_whitespace().map(String::from).collect();
            let program = named(name).unwrap().role(name, &args, false).program.unwrap();
            assert_eq!(program.offline, offline, "{name} {args:?}");
        }
    }

    #[test]
    fn trivy_examines_only_what_its_arguments_ask_for() {
        let examined = |args: &[String]| {
            named("trivy").unwrap().role("trivy", args, false).preset.unwrap().examines
        };
        assert_eq!(examined(&[]), ["secrets", "dependencies", "infrastructure"]);
        assert_eq!(
            examined(&["--scanners=misconfig,secret".into()]),
            ["secrets", "infrastructure"]
        );
    }
}
