//! Tokens: who a caller is, and what it may do.

use assize_kernel::{Digest, Event, Frame, Time, named};
use serde::{Deserialize, Serialize};

use crate::{Fold, Refusal};

const BEGINNING: &str = "assize_";

named! {
    /// Something that a token may be allowed to do.
    #[non_exhaustive]
    pub enum Permission {
        /// See repositories, assessments, findings, journals, leases and agents.
        Read = "read",
        /// Start assessments, create task leases and register agents.
        Start = "start",
        /// With `start`, have files of the caller's own assessed as a registered repository's.
        Upload = "upload",
        /// Resume assessments.
        Resume = "resume",
        /// Cancel assessments and revoke task leases.
        Cancel = "cancel",
        /// Do a role's work, which includes reading its subject, and act under a task lease.
        Work = "work",
        /// Export sealed assessments, and sign checkpoints.
        Export = "export",
        /// Decide risks, approve an agent's requests and report on agents.
        Risk = "risk",
        /// With `risk`, be one of the two who accept a CRITICAL risk.
        BreakGlass = "break-glass",
        /// See source, and what workers wrote beside their findings.
        Disclose = "disclose",
        /// All of these, and the upkeep of the store, its keys, tokens and repositories.
        Admin = "admin",
    }
}

/// The text of a token. It holds its name, so that checking it reads one stream.
pub fn text(name: &str, secret: Digest) -> String {
    format!("{BEGINNING}{name}_{secret}")
}

pub fn name_in(text: &str) -> Option<&str> {
    let (name, _) = text.strip_prefix(BEGINNING)?.rsplit_once('_')?;
    crate::check_name(name).is_ok().then_some(name)
}

pub fn digest(text: &str) -> Digest {
    Frame::new("assize.token.v1").field(text).finish()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub permissions: Vec<Permission>,
    /// The first instant at which they no longer hold.
    pub expires: Time,
}

impl Rights {
    pub fn allow(&self, permission: Permission) -> bool {
        self.permissions.iter().any(|&held| held == permission || held == Permission::Admin)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum TokenChange {
    Created {
        digest: Digest,
        rights: Rights,
    },
    Revoked {},
    /// It was refused as expired, which no step of a clock takes back.
    Expired {},
}

/// The latest token of one name.
#[derive(Clone, Debug, Default)]
pub struct Token {
    digest: Digest,
    pub rights: Option<Rights>,
    pub revoked: bool,
    pub expired: bool,
    created_at: Time,
}

impl Token {
    pub fn current(&self, now: Time) -> Option<&Rights> {
        self.rights.as_ref().filter(|rights| !self.revoked && !self.expired && now < rights.expires)
    }

    /// Only digests are compared, so the time that it takes says nothing about the secret.
    pub fn admit(&self, digest: Digest, now: Time) -> Option<&Rights> {
        let can_judge = !crate::is_far_behind(now, self.created_at);
        self.current(now).filter(|_| self.digest == digest && can_judge)
    }

    /// Whether this secret is refused for its age alone, and no entry says so yet.
    pub fn has_just_expired(&self, digest: Digest, now: Time) -> bool {
        self.digest == digest && self.is_overdue(now)
    }

    fn is_overdue(&self, now: Time) -> bool {
        !self.revoked && !self.expired && self.rights.as_ref().is_some_and(|it| it.expires <= now)
    }
}

impl Fold for Token {
    const PREFIX: &'static str = "token/";
    type Change = TokenChange;

    fn check(&self, event: &Event<TokenChange>, _: Option<&[u8]>) -> Result<(), Refusal> {
        Err(match &event.change {
            TokenChange::Created { .. } if self.current(event.at).is_some() => {
                Refusal::Conflict("a token of this name exists; revoke it first".into())
            }
            TokenChange::Created { rights, .. } if rights.permissions.is_empty() => {
                Refusal::Invalid("a token needs a permission".into())
            }
            TokenChange::Created { rights, .. } if rights.expires <= event.at => {
                Refusal::Invalid("the token would have expired already".into())
            }
            TokenChange::Revoked {} if self.rights.is_none() => {
                Refusal::Unknown("there is no token of this name".into())
            }
            TokenChange::Revoked {} if self.revoked => {
                Refusal::Conflict("this token is revoked already".into())
            }
            TokenChange::Expired {} if !self.is_overdue(event.at) => {
                Refusal::Conflict("this token has not just expired".into())
            }
            _ => return Ok(()),
        })
    }

    fn apply(&mut self, _: u64, event: Event<TokenChange>) {
        match event.change {
            TokenChange::Created { digest, rights } => {
                let created_at = event.at;
                *self = Self { digest, rights: Some(rights), created_at, ..Self::default() };
            }
            TokenChange::Expired {} => self.expired = true,
            TokenChange::Revoked {} => self.revoked = true,
        }
    }
}
