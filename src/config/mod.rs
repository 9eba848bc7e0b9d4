//! The operator's configuration. A subject never configures its own assessment.

mod deep;
mod file;
mod freeze;
mod init;
mod program;
mod role;
mod source;
mod units;
mod words;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use assize_kernel::{
    Contract, Digest, Exception, Frame, Obligation, Plan, PlanError, Role, RuleSetting, Severity,
    Time, limits,
};
use toml::Spanned;

pub(crate) use self::words::{check_script, check_words};

use self::source::Source;
use crate::{
    Error, Result,
    error::Advice,
    roles::builtin::selection::Selection,
    text::{parse, time, toml_file},
};

pub(crate) use freeze::ProgramFiles;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// A checked configuration. It is frozen into the plan, so a resume needs no file.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) policies: Option<Vec<String>>,
    pub(crate) exclude: Vec<String>,
    pub(crate) fail_on: Option<Severity>,
    pub(crate) rules: BTreeMap<String, RuleSetting>,
    pub(crate) exceptions: Vec<Exception>,
    /// Their programs list no files until they are [frozen](Self::freeze).
    pub(crate) roles: Vec<Role>,
    /// Each role's `inputs`.
    inputs: BTreeMap<String, Vec<String>>,
    /// The roles that leave a gap if their `each` matches no file.
    pub(crate) need_a_file: BTreeSet<String>,
    /// What relative paths lead from.
    folder: PathBuf,
    pub(crate) contracts: Vec<Contract>,
    pub(crate) deep: crate::roles::model::Settings,
    /// Of its text and its missions, for idempotency keys.
    pub(crate) digest: Digest,
}

impl Config {
    /// Reads a TOML file. An error names the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&toml_file::read(path.as_ref())?, path)
    }

    /// Reads TOML as if it stood in a file at `path`, to which `./` and `../` are relative.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self> {
        let source = Source { text, path: path.as_ref() };
        let absolute =
            std::path::absolute(source.path).map_err(|e| Error::file("find", source.path, e))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        let file: file::File = toml_file::parse(text, source.path)?;

        for id in file.policies.iter().flatten() {
            Selection::new(Some(std::slice::from_ref(id.get_ref())))
                .map_err(|e| source.locate(id, e))?;
        }
        file.exclude.iter().try_for_each(|pattern| source.glob(pattern))?;
        let latest = file
            .max_exception_days
            .map(|days| (days, assize_recovery::now().plus(u64::from(days) * DAY_MS)));
        let plain =
            |list: &[Spanned<String>]| list.iter().map(|item| item.get_ref().clone()).collect();
        let mut config = Self {
            policies: file.policies.as_deref().map(plain),
            exclude: plain(&file.exclude),
            fail_on: file.fail_on.as_ref().map(|word| source.word(word)).transpose()?,
            rules: file
                .rules
                .iter()
                .map(|(rule, word)| Ok((rule.clone(), rule_setting(&source, rule, word)?)))
                .collect::<Result<_>>()?,
            exceptions: file
                .exception
                .iter()
                .map(|e| exception(&source, e, latest))
                .collect::<Result<_>>()?,
            roles: file
                .role
                .iter()
                .map(|r| role::role(&source, r, &folder))
                .collect::<Result<_>>()?,
            contracts: file
                .contract
                .iter()
                .map(|c| contract(&source, c.get_ref()))
                .collect::<Result<_>>()?,
            deep: deep::settings(&source, &file.provider, &file.deep, &folder)?,
            inputs: (file.role.iter().map(Spanned::get_ref))
                .filter_map(|role| Some((role.id()?.get_ref().clone(), plain(&role.inputs))))
                .collect(),
            need_a_file: (file.role.iter().map(Spanned::get_ref))
                .filter(|role| role.needs_a_file())
                .filter_map(|role| Some(role.id()?.get_ref().clone()))
                .collect(),
            folder,
            digest: Digest::default(),
        };
        let mut frame = Frame::new("assize.config.v2");
        frame.field(text);
        for mission in config.roles.iter().flat_map(|role| &role.mission) {
            frame.field(mission);
        }
        config.digest = frame.finish();
        config.check(&source, &file)?;
        Ok(config)
    }

    /// Whether both have the same text, and their relative paths lead to the same files.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.digest == other.digest && (self.roles.is_empty() || self.folder == other.folder)
    }

    /// Its providers and its settings for models, with no other check.
    pub(crate) fn models_only(&self) -> Self {
        Self { policies: Some(vec![]), deep: self.deep.clone(), ..Self::default() }
    }

    /// Checks how the roles and contracts fit together.
    fn check(&self, source: &Source, file: &file::File) -> Result<()> {
        let ids = || self.roles.iter().map(|role| role.id.as_str());
        let followed = file.role.iter().flat_map(|role| &role.get_ref().after);
        let validators = file.contract.iter().flat_map(|contract| &contract.get_ref().validators);
        if let Some(name) =
            followed.chain(validators).find(|name| !ids().any(|id| id == name.get_ref()))
        {
            let error = source.error(name, format!("there is no role `{name}`"));
            return Err(error.suggest(name.get_ref(), ids()));
        }

        let mut plan = Plan::default();
        self.add_to(&mut plan, &self.roles);
        let roles: BTreeMap<_, _> = file
            .role
            .iter()
            .filter_map(|r| r.get_ref().id())
            .map(|id| (id.get_ref(), id))
            .collect();
        let contracts: BTreeMap<_, _> =
            file.contract.iter().map(|c| &c.get_ref().id).map(|id| (id.get_ref(), id)).collect();
        plan.check().map_err(|fault| {
            let place = match &fault {
                PlanError::Role(id, _) => roles.get(id),
                PlanError::Contract(id, _) => contracts.get(id),
                _ => None,
            };
            place.map_or_else(|| Error::invalid(&fault), |place| source.error(place, &fault))
        })
    }

    /// Adds all but the policies, with `roles` in place of its own.
    pub(crate) fn add_to(&self, plan: &mut Plan, roles: &[Role]) {
        plan.contracts.extend(self.contracts.iter().cloned());
        for role in roles {
            let unasked = plan.is_run_for_candidates(role);
            plan.obligations
                .push(Obligation { unasked, ..Obligation::new(&role.id, vec![role.id.clone()]) });
        }
        plan.roles.extend_from_slice(roles);
        plan.exclude.clone_from(&self.exclude);
        plan.gate.fail_on = self.fail_on;
        plan.gate.rules.clone_from(&self.rules);
        plan.gate.exceptions.clone_from(&self.exceptions);
    }
}

/// Any id is taken, since a scanner's rules are not known before it has run.
fn rule_setting(source: &Source, rule: &str, word: &Spanned<String>) -> Result<RuleSetting> {
    if assize_analysis::policy(rule).is_some() {
        let error = source.error(word, format!("`{rule}` is a policy, and no rule"));
        return Err(error.advising(Advice::ListRules));
    }
    let setting = match word.get_ref().to_lowercase().as_str() {
        "advisory" => RuleSetting::Advisory,
        "off" => RuleSetting::Off,
        _ => RuleSetting::Severity(
            source.word(word).map_err(|e| e.with_hint("or `advisory` or `off`"))?,
        ),
    };
    Ok(setting)
}

fn contract(source: &Source, contract: &file::Contract) -> Result<Contract> {
    // A worker could never submit any other name, so the contract could never be met.

    let name = |text: &Spanned<String>| {
        if assize_kernel::is_name(text.get_ref()) {
            Ok(text.get_ref().clone())
        } else {
            Err(source.error(text, format!("expected one line of 1 to {} bytes", limits::NAME)))
        }
    };
    let names = |list: &[Spanned<String>]| list.iter().map(name).collect::<Result<Vec<_>>>();
    if contract.id.get_ref().starts_with("security/") {
        return Err(
            source.error(&contract.id, "ids that begin with `security/` are for built-in policies")
        );
    }
    let time = |at: &Option<_>, read| at.as_ref().map(|at| source.time(at, read)).transpose();
    let valid_from = time(&contract.valid_from, parse::from_time)?;
    let valid_until = time(&contract.valid_until, parse::until_time)?;
    if let Some(at) = contract.valid_until.as_ref().filter(|_| valid_until <= valid_from) {
        return Err(
            source.error(at, "this is before `valid_from`, so the contract would never be valid")
        );
    }
    Ok(Contract {
        id: name(&contract.id)?,
        weakness: name(&contract.weakness)?,
        control: name(&contract.control)?,
        severity: Some(source.word(&contract.severity)?),
        validators: names(&contract.validators)?,
        claim: name(&contract.claim)?,
        rejections: names(&contract.rejections)?,
        negative_controls: names(&contract.negative_controls)?,
        min_lineages: contract.min_lineages.unwrap_or(1),
        mode: contract.mode.as_ref().map(|word| source.word(word)).transpose()?,
        ecosystem: contract.ecosystem.as_ref().map(name).transpose()?,
        valid_from,
        valid_until,
        ..Contract::default()
    })
}

/// `latest` is `max_exception_days`, and the instant that lies so far ahead.
fn exception(
    source: &Source,
    table: &Spanned<file::Exception>,
    latest: Option<(u32, Time)>,
) -> Result<Exception> {
    let exception = table.get_ref();
    if exception.fingerprint.is_none() && exception.rule.is_none() {
        return Err(source.error(table, "an exception names a `rule` or a `fingerprint`"));
    }
    if exception.reason.get_ref().trim().is_empty() {
        return Err(source.error(&exception.reason, "an exception needs a reason"));
    }
    exception.path.iter().try_for_each(|pattern| source.glob(pattern))?;
    let begins = source.time(&exception.expires, parse::from_time)?;
    if let Some((days, latest)) = latest.filter(|(_, latest)| begins > *latest) {
        let date = time::timestamp(latest).strftime("%F");
        let why = format!("`max_exception_days` is {days}, so an exception may last until {date}");
        return Err(source.error(&exception.expires, why));
    }
    Ok(Exception {
        rule: exception.rule.clone(),
        path: exception.path.as_ref().map(|pattern| pattern.get_ref().clone()),
        fingerprint: exception.fingerprint.as_ref().map(|hex| source.word(hex)).transpose()?,
        reason: exception.reason.get_ref().clone(),
        approved_by: exception.approved_by.clone(),
        expires: source.time(&exception.expires, parse::until_time)?,
    })
}
