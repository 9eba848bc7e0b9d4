//! What a server offers, and to whom: repositories and tokens.

use std::{path::PathBuf, time::Duration};

use assize_governance::{
    repository,
    token::{self, Rights},
};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Permission, Timestamp, text::time};

/// The label that names an assessment's registered repository.
pub(crate) const REPOSITORY_LABEL: &str = "repository";

/// A folder of this host that may be assessed by its name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Repository {
    /// Its name.
    pub name: String,
    /// Its folder.
    pub path: PathBuf,
    /// The configuration that each start reads anew.
    pub config: Option<PathBuf>,
    /// The branch of which a run must be, to say how it stands.
    pub branch: Option<String>,
    /// Whether each start by its name fetches from `origin` first.
    pub fetch: bool,
    /// For how long a whole run says how it stands, such as `192h`.
    pub max_age: String,
    /// Whether it may be assessed.
    pub enabled: bool,
}

impl Repository {
    pub(crate) fn new(name: String, state: &repository::Repository) -> Option<Self> {
        let place = state.place.clone()?;
        Some(Self {
            name,
            max_age: time::length_text(Duration::from_millis(place.max_age_ms())),
            path: place.path.into(),
            config: place.config.map(Into::into),
            branch: place.branch,
            fetch: place.fetch,
            enabled: state.enabled,
        })
    }
}

/// A token, of which the store keeps only a digest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Token {
    /// The actor of all that it does.
    pub name: String,
    /// What it may do.
    pub permissions: Vec<Permission>,
    /// When it ends.
    #[serde(serialize_with = "crate::text::time::write")]
    pub expires: Timestamp,
    /// Whether it was revoked.
    pub revoked: bool,
    /// The secret. Only [`Assize::create_token`](crate::Assize::create_token) gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl Token {
    pub(crate) fn new(name: String, state: &token::Token) -> Option<Self> {
        let Rights { permissions, expires } = state.rights.clone()?;
        let expires = time::timestamp(expires);
        Some(Self { name, permissions, expires, revoked: state.revoked, token: None })
    }
}

pub(crate) fn unknown_repository(name: &str) -> Error {
    Error::new(ErrorCode::NotFound, format!("there is no repository `{name}`"))
}
