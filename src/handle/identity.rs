//! Who is calling, and what they may do.

use std::{sync::Arc, time::Duration};

use assize_governance::token::{self, Rights, TokenChange};
use assize_kernel::Digest;
use assize_recovery::now;

use crate::{Assize, Error, ErrorCode, Permission, Result, error::Advice};

/// How long a server may go on trusting a token that it has checked. A revocation outwaits it.
pub(crate) const TRUSTED_FOR: Duration = Duration::from_millis(250);

/// The token that a caller gave.
pub(super) struct Identity {
    digest: Digest,
    rights: Rights,
}

impl Assize {
    /// The same store, with a token's name as the actor and with only its permissions to write.
    pub async fn with_token(&self, token: &str) -> Result<Self> {
        let token = token.trim();
        self.identified(token::name_in(token).ok_or_else(unknown)?, token::digest(token)).await
    }

    async fn identified(&self, name: &str, digest: Digest) -> Result<Self> {
        let stored = self.folded::<token::Token>(name).await?;
        if stored.state.has_just_expired(digest, now()) {
            // It is refused either way. The entry keeps it so if the clock steps back.
            let _ = self
                .as_operator()
                .change::<token::Token>(name, TokenChange::Expired {}, None)
                .await;
        }
        let rights = stored.state.admit(digest, now()).ok_or_else(unknown)?.clone();
        let identity = Some(Arc::new(Identity { digest, rights }));
        Ok(Self { actor: name.into(), identity, ..self.clone() })
    }

    /// The same store, for work that the process does on its own account.
    pub(crate) fn as_operator(&self) -> Self {
        Self { actor: local_actor(), identity: None, ..self.impatient() }
    }

    /// The same store, for whoever signs in with the link that a server printed.
    pub(crate) fn as_workbench_operator(&self) -> Self {
        Self { actor: format!("workbench:{}", user()).into(), ..self.as_operator() }
    }

    /// Refuses if the caller's token has ended since it was given.
    pub(crate) async fn recheck(&self) -> Result<()> {
        match &self.identity {
            Some(identity) => self.identified(&self.actor, identity.digest).await.map(drop),
            None => Ok(()),
        }
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.rights.expires <= now())
    }

    pub(crate) fn is_authenticated(&self) -> bool {
        self.identity.is_some()
    }

    /// Whoever opens a store with no token has its files, and so has every permission.
    pub(crate) fn may(&self, permission: Permission) -> bool {
        !self.has_expired() && self.identity.as_ref().is_none_or(|it| it.rights.allow(permission))
    }

    pub(crate) fn require(&self, permission: Permission) -> Result<()> {
        if self.may(permission) {
            return Ok(());
        }
        let why = format!("token `{}` lacks the permission `{permission}`", self.actor);
        Err(Error::new(ErrorCode::Unauthorized, why))
    }
}

/// The actor of a caller with no token.
pub(crate) fn local_actor() -> Arc<str> {
    format!("unauthenticated:{}", user()).into()
}

fn user() -> String {
    whoami::username().unwrap_or_else(|_| "unknown".into())
}

fn unknown() -> Error {
    Error::new(ErrorCode::Unauthorized, "the token is unknown, expired or revoked")
        .advising(Advice::CreateToken)
}

/// A role must not excuse what it finds, nor widen its own authority.
pub(crate) fn refuse_a_role(deed: &str) -> Result<()> {
    if std::env::var_os(assize_recovery::FENCE_VARIABLE).is_none() {
        return Ok(());
    }
    let why = format!("only a person {deed}, and ASSIZE_FENCE shows that this is a role");
    Err(Error::new(ErrorCode::Unauthorized, why))
}
