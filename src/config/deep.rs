//! The providers, and the settings of the deep profile.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use assize_kernel::{
    model::{Deep, Destination},
    path_in,
};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{file::Text, role::words, source::Source, units::reuse_ms};
use crate::{
    Result,
    presets::USUAL_REUSE_MS,
    roles::model::{Exempt, Settings, roles::ROLES},
    text::parse,
};

/// A smaller call would have no room for source beside its prompt.
const LEAST_INPUT: u32 = 16_000;
/// The same, in the tokens that a context has beside those of the reply.
const LEAST_PROMPT: u32 = 6_000;
/// Dense code comes to about so many.
const BYTES_A_TOKEN: u32 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Provider {
    id: Text,
    api: Text,
    url: Text,
    model: String,
    family: Option<String>,
    credential: Option<Text>,
    #[serde(default)]
    allow: Vec<Text>,
    allow_until: Option<Spanned<Value>>,
    max_input_bytes: Option<Spanned<u32>>,
    max_output_tokens: Option<std::num::NonZeroU32>,
    context_tokens: Option<Spanned<u32>>,
    timeout: Option<Text>,
    json_schema: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    budget_tokens: u64,
    provider: Option<Text>,
    roles: BTreeMap<String, Text>,
    independence: Option<Text>,
    format_repair: bool,
    exclude: Vec<Text>,
    leave_out: Option<Vec<Text>>,
    include: Vec<Text>,
    reuse: Option<Text>,
    scanner: Option<Spanned<Vec<String>>>,
}

pub(super) fn settings(
    source: &Source,
    providers: &[Provider],
    table: &Table,
    folder: &Path,
) -> Result<Settings> {
    let ids = || providers.iter().map(|provider| provider.id.get_ref().as_str());
    if let Some(twice) =
        providers.iter().rfind(|it| ids().filter(|id| id == it.id.get_ref()).count() > 1)
    {
        return Err(source.error(&twice.id, "this provider is defined twice"));
    }
    if let Some(name) = table
        .roles
        .values()
        .chain(&table.provider)
        .find(|name| !ids().any(|id| id == name.get_ref()))
    {
        return Err(source
            .error(name, format!("there is no provider `{name}`"))
            .suggest(name.get_ref(), ids()));
    }
    let roles = || ROLES.iter().map(|role| role.id);
    if let Some((name, place)) = table.roles.iter().find(|(name, _)| !roles().any(|id| id == *name))
    {
        return Err(source
            .error(place, format!("there is no model role `{name}`"))
            .suggest(name, roles()));
    }
    table.exclude.iter().chain(&table.include).try_for_each(|pattern| source.glob(pattern))?;
    let leave_out = match &table.leave_out {
        Some(words) => words.iter().map(|word| source.word(word)).collect::<Result<_>>()?,
        None => Exempt::ALL.into(),
    };
    let only = providers.first().filter(|_| providers.len() == 1).map(|provider| &provider.id);
    let chosen = |role| {
        Some((role, table.roles.get(role).or(table.provider.as_ref()).or(only)?.get_ref().clone()))
    };
    Ok(Settings {
        deep: Deep {
            budget: table.budget_tokens,
            destinations: providers
                .iter()
                .map(|it| destination(source, it))
                .collect::<Result<_>>()?,
            exclude: table.exclude.iter().map(|glob| glob.get_ref().clone()).collect(),
            scanner: table
                .scanner
                .as_ref()
                .map(|it| words(source, it).map(|words| beside(&words, folder)))
                .transpose()?
                .unwrap_or_default(),
            reuse_ms: table
                .reuse
                .as_ref()
                .map_or(Ok(Some(USUAL_REUSE_MS)), |it| reuse_ms(source, it))?,
        },
        leave_out,
        include: table.include.iter().map(|glob| glob.get_ref().clone()).collect(),
        part_bytes: None,
        providers: roles().filter(|_| !providers.is_empty()).filter_map(chosen).collect(),
        independence: table
            .independence
            .as_ref()
            .map(|word| source.word(word))
            .transpose()?
            .unwrap_or_default(),
        repair: table.format_repair,
    })
}

fn destination(source: &Source, provider: &Provider) -> Result<Destination> {
    parse::base_url(provider.url.get_ref()).map_err(|why| source.locate(&provider.url, why))?;
    // The plan is public, so a key that was pasted in place of its variable must not reach it.
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|c| matches!(c, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    if let Some(name) = provider.credential.as_ref().filter(|name| !is_name(name.get_ref())) {
        return Err(
            source.error(name, "`credential` is the name of an environment variable, in capitals")
        );
    }
    if let Some(bytes) =
        provider.max_input_bytes.as_ref().filter(|bytes| *bytes.get_ref() < LEAST_INPUT)
    {
        return Err(source.error(bytes, format!("`max_input_bytes` is at least {LEAST_INPUT}")));
    }
    let until = provider.allow_until.as_ref().map(|at| source.time(at, parse::until_time));
    let context_tokens = provider.context_tokens.as_ref().map(|tokens| *tokens.get_ref());
    let context = context_tokens.unwrap_or(u32::MAX);
    let output_tokens = provider.max_output_tokens.map_or(8192.min(context / 4), u32::from);
    let prompt_tokens = context.saturating_sub(output_tokens);
    if let Some(tokens) = provider.context_tokens.as_ref().filter(|_| prompt_tokens < LEAST_PROMPT)
    {
        let why =
            format!("`context_tokens` must leave {LEAST_PROMPT} tokens beside those of the reply");
        return Err(source
            .error(tokens, why)
            .with_hint("give the model a context of 8192 or more"));
    }
    let input_bytes = provider.max_input_bytes.as_ref().map_or(120_000, |bytes| *bytes.get_ref());
    Ok(Destination {
        id: provider.id.get_ref().clone(),
        api: source.word(&provider.api)?,
        url: provider.url.get_ref().clone(),
        model: provider.model.clone(),
        family: provider.family.as_ref().unwrap_or(&provider.model).clone(),
        credential: provider.credential.as_ref().map(|name| name.get_ref().clone()),
        allows: provider.allow.iter().map(|word| source.word(word)).collect::<Result<_>>()?,
        until: until.transpose()?.unwrap_or_default(),
        input_bytes: input_bytes.min(prompt_tokens.saturating_mul(BYTES_A_TOKEN)),
        output_tokens,
        context_tokens,
        timeout_ms: provider.timeout.as_ref().map_or(Ok(600_000), |text| source.millis(text))?,
        constrained: provider.json_schema.unwrap_or(true),
    })
}

/// A command whose files beside the configuration are named by their whole paths.
fn beside(words: &[String], folder: &Path) -> Vec<String> {
    let whole = |(index, word): (usize, &String)| {
        let path: PathBuf = folder.join(word).components().collect();
        let is_beside = path_in(word) == Some(word) && (index == 0 || path.is_file());
        if is_beside { path.to_string_lossy().into() } else { word.clone() }
    };
    words.iter().enumerate().map(whole).collect()
}
