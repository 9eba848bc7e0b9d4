//! The operator's configuration. A subject never configures its own assessment.

mod deep;
mod file;
mod init;
mod source;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use assize_governance::{lease, trust};
use assize_kernel::{
    Contract, Digest, Exception, Frame, Obligation, Plan, PlanError, Role, Severity, Time, Worker,
    limits,
};
use serde_json::json;
use toml::Spanned;

use self::source::Source;
pub(crate) use self::source::{parse_toml, read_text};
use crate::{Error, Result, planning::Selection, schema, view};

const DEFAULT_LEASE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// A checked configuration. It is frozen into the plan, so a resume needs no file.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) policies: Option<Vec<String>>,
    pub(crate) exclude: Vec<String>,
    pub(crate) fail_on: Option<Severity>,
    pub(crate) exceptions: Vec<Exception>,
    pub(crate) roles: Vec<Role>,
    pub(crate) contracts: Vec<Contract>,
    pub(crate) deep: crate::deep::Settings,
    /// Of its text and its missions, for idempotency keys.
    pub(crate) digest: Digest,
}

impl Config {
    /// Reads a TOML file. An error names the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&read_text(path.as_ref())?, path)
    }

    /// Reads TOML as if it stood in a file at `path`, to which `./` and `../` are relative.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self> {
        let source = Source { text, path: path.as_ref() };
        let absolute =
            std::path::absolute(source.path).map_err(|e| Error::file("find", source.path, e))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        let file: file::File = parse_toml(text, source.path)?;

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
            exceptions: file
                .exception
                .iter()
                .map(|e| exception(&source, e, latest))
                .collect::<Result<_>>()?,
            roles: file
                .role
                .iter()
                .map(|r| role(&source, r.get_ref(), &folder))
                .collect::<Result<_>>()?,
            contracts: file
                .contract
                .iter()
                .map(|c| contract(&source, c.get_ref()))
                .collect::<Result<_>>()?,
            deep: deep::settings(&source, &file.provider, &file.deep, &folder)?,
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
        self.add_to(&mut plan);
        let roles: BTreeMap<_, _> =
            file.role.iter().map(|r| &r.get_ref().id).map(|id| (id.get_ref(), id)).collect();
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

    /// Adds all but the policies.
    pub(crate) fn add_to(&self, plan: &mut Plan) {
        let owed = |role: &Role| Obligation::new(&role.id, vec![role.id.clone()]);
        plan.obligations.extend(self.roles.iter().map(owed));
        plan.roles.extend(self.roles.iter().cloned());
        plan.contracts.extend(self.contracts.iter().cloned());
        plan.exclude.clone_from(&self.exclude);
        plan.gate.fail_on = self.fail_on;
        plan.gate.exceptions.clone_from(&self.exceptions);
    }
}

fn role(source: &Source, role: &file::Role, folder: &Path) -> Result<Role> {
    let id = role.id.get_ref();
    assize_governance::check_name(id)
        .map_err(|rule| source.error(&role.id, format!("a role's id is a name, and {rule}")))?;
    if crate::deep::roles::ROLES.iter().any(|model| model.id == id) {
        return Err(source.error(&role.id, "this is the id of a model role"));
    }
    let worker = match (&role.command, &role.lease, &role.ok_exit_codes) {
        (None, _, Some(codes)) => {
            return Err(source.error(codes, "`ok_exit_codes` needs a `command`"));
        }
        (None, lease, None) => {
            let lease_ms = lease.as_ref().map(|text| source.millis(text)).transpose()?;
            Worker::Outside { lease_ms: lease_ms.unwrap_or(DEFAULT_LEASE_MS) }
        }
        (Some(_), _, Some(codes)) if codes.get_ref().is_empty() => {
            return Err(
                source.error(codes, "with no `ok_exit_codes` the role could never complete")
            );
        }
        (Some(command), lease, codes) => {
            // A command needs no lease, since its runner watches it. One that is given is checked.
            lease.iter().try_for_each(|text| source.millis(text).map(drop))?;
            let codes = codes.as_ref().map_or(&[0][..], |codes| codes.get_ref());
            let ok_exit_codes = codes.iter().map(|&code| code.into()).collect();
            Worker::Command { argv: argv(source, command, folder)?, ok_exit_codes }
        }
    };
    role.agent
        .iter()
        .try_for_each(|id| trust::check_id(id.get_ref()).map_err(|why| source.error(id, why)))?;
    let mission = |file: &Spanned<String>| {
        mission(&folder.join(file.get_ref())).map_err(|why| source.locate(file, why))
    };
    let output = role.output.as_ref().filter(|word| word.get_ref() != "contribution");
    Ok(Role {
        id: id.clone(),
        worker,
        after: role.after.iter().map(|id| id.get_ref().clone()).collect(),
        agent: role.agent.as_ref().map(|id| id.get_ref().clone()),
        mission: role.mission.as_ref().map(mission).transpose()?,
        retries: role.retries,
        timeout_ms: role.timeout.as_ref().map(|text| source.millis(text)).transpose()?,
        prints: output
            .map(|word| source.word(word).map_err(|e| e.with_hint("or `contribution`")))
            .transpose()?,
    })
}

/// The terms of a role's leases. The file holds such terms, or a mission alone.
fn mission(file: &Path) -> Result<String> {
    let json = crate::parse::json(read_text(file)?.as_bytes())?;
    let terms: lease::Terms =
        schema::read(if json["mission"].is_null() { json!({"mission": json}) } else { json })?;
    if terms.parent.is_some() {
        return Err(Error::invalid("a role's lease has no parent"));
    }
    terms.check()?;
    serde_json::to_string(&terms).map_err(Error::internal)
}

/// A command runs in a copy of the subject, so a relative program would be the subject's own.
fn argv(source: &Source, command: &Spanned<Vec<String>>, folder: &Path) -> Result<Vec<String>> {
    let beside =
        |word: &str| (word.starts_with("./") || word.starts_with("../")).then(|| folder.join(word));
    let program = command.get_ref().first().filter(|program| !program.is_empty());
    let program = program.ok_or_else(|| source.error(command, "`command` needs a program"))?;
    if program.contains('/') && !program.starts_with('/') && beside(program).is_none() {
        let error = source.error(command, format!("`{program}` would be run from the subject"));
        return Err(error.with_hint(format!("write `./{program}` for a program beside this file")));
    }
    let words = command.get_ref().iter().enumerate().map(|(index, word)| {
        // An argument such as `./src` means the copy's folder; only files are looked for here.
        match beside(word).filter(|path| index == 0 || path.is_file()) {
            Some(path) => {
                path.components().collect::<PathBuf>().into_os_string().into_string().ok()
            }
            None => Some(word.clone()),
        }
    });
    let words = words.map(|word| word.filter(|word| !word.contains('\0'))).collect::<Option<_>>();
    words
        .ok_or_else(|| source.error(command, "a command and its folder must be UTF-8, with no NUL"))
}

fn contract(source: &Source, contract: &file::Contract) -> Result<Contract> {
    // A worker could never submit any other name, so the contract could never be met.

    let name = |text: &Spanned<String>| match assize_kernel::is_name(text.get_ref()) {
        true => Ok(text.get_ref().clone()),
        false => {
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
    let valid_from = time(&contract.valid_from, crate::parse::from_time)?;
    let valid_until = time(&contract.valid_until, crate::parse::until_time)?;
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
    let begins = source.time(&exception.expires, crate::parse::from_time)?;
    if let Some((days, latest)) = latest.filter(|(_, latest)| begins > *latest) {
        let date = view::timestamp(latest).strftime("%F");
        let why = format!("`max_exception_days` is {days}, so an exception may last until {date}");
        return Err(source.error(&exception.expires, why));
    }
    Ok(Exception {
        rule: exception.rule.clone(),
        path: exception.path.as_ref().map(|pattern| pattern.get_ref().clone()),
        fingerprint: exception.fingerprint.as_ref().map(|hex| source.word(hex)).transpose()?,
        reason: exception.reason.get_ref().clone(),
        approved_by: exception.approved_by.clone(),
        expires: source.time(&exception.expires, crate::parse::until_time)?,
    })
}
