//! Tokens, and the rights of whoever is calling.

use std::{sync::Arc, time::Duration};

use assize_governance::{
    check_name,
    token::{self, Rights, TokenChange},
};
use assize_kernel::Digest;
use assize_recovery::now;
use serde::Serialize;

use crate::{Assize, Error, ErrorCode, Expiry, Permission, Result, Timestamp, view};

/// How long a server may go on trusting a token that it has checked. A revocation outwaits it.
pub(crate) const TRUSTED_FOR: Duration = Duration::from_millis(250);

/// The token that a caller gave.
pub(super) struct Identity {
    digest: Digest,
    rights: Rights,
}

/// A token, of which the store keeps only a digest.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Token {
    /// The actor of all that it does.
    pub name: String,
    /// What it may do.
    pub permissions: Vec<Permission>,
    /// When it ends.
    #[serde(serialize_with = "crate::view::time_text")]
    pub expires: Timestamp,
    /// Whether it was revoked.
    pub revoked: bool,
    /// The secret. Only [`Assize::create_token`] gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl Token {
    fn new(name: String, state: &token::Token) -> Option<Self> {
        let Rights { permissions, expires } = state.rights.clone()?;
        let expires = view::timestamp(expires);
        Some(Self { name, permissions, expires, revoked: state.revoked, token: None })
    }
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
        Self { actor: super::local_actor(), identity: None, ..self.impatient() }
    }

    /// Refuses if the caller's token has ended since it was given.
    pub(crate) async fn recheck(&self) -> Result<()> {
        match &self.identity {
            Some(identity) => self.identified(&self.actor, identity.digest).await.map(drop),
            None => Ok(()),
        }
    }

    pub(crate) fn is_authenticated(&self) -> bool {
        self.identity.is_some()
    }

    /// Whoever opens a store with no token has its files, and so has every permission.
    pub(crate) fn may(&self, permission: Permission) -> bool {
        let holds = |rights: &Rights| rights.allow(permission) && now() < rights.expires;
        self.identity.as_ref().is_none_or(|identity| holds(&identity.rights))
    }

    pub(crate) fn require(&self, permission: Permission) -> Result<()> {
        if self.may(permission) {
            return Ok(());
        }
        let why = format!("token `{}` lacks the permission `{permission}`", self.actor);
        Err(Error::new(ErrorCode::Unauthorized, why))
    }

    /// Makes a token. Its secret is given this once.
    pub async fn create_token(
        &self,
        name: &str,
        mut permissions: Vec<Permission>,
        expires: Expiry,
    ) -> Result<Token> {
        self.require(Permission::Admin)?;
        refuse_a_role("makes tokens")?;
        check_name(name)?;
        permissions.sort();
        permissions.dedup();
        let secret = token::text(name, super::random()?);
        let rights = Rights { permissions, expires: expires.time() };
        let change = TokenChange::Created { digest: token::digest(&secret), rights };
        Ok(Token { token: Some(secret), ..self.change_token(name, change, None).await? })
    }

    /// Ends a token. Once this returns, no server accepts it.
    pub async fn revoke_token(&self, name: &str, key: Option<&str>) -> Result<Token> {
        self.require(Permission::Admin)?;
        let token = self.change_token(name, TokenChange::Revoked {}, key).await?;
        tokio::time::sleep(TRUSTED_FOR).await;
        Ok(token)
    }

    async fn change_token(
        &self,
        name: &str,
        change: TokenChange,
        key: Option<&str>,
    ) -> Result<Token> {
        let changed = self.change(name, change, key).await?;
        Token::new(name.into(), &changed.state).ok_or_else(|| Error::internal("no token was made"))
    }

    /// The latest token of each name.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.require(Permission::Admin)?;
        self.each(Token::new).await
    }
}

fn unknown() -> Error {
    Error::new(ErrorCode::Unauthorized, "the token is unknown, expired or revoked")
        .with_hint("`assize token create` makes one")
}

/// A role must not excuse what it finds, nor widen its own authority.
pub(crate) fn refuse_a_role(deed: &str) -> Result<()> {
    if std::env::var_os(assize_recovery::FENCE_VARIABLE).is_none() {
        return Ok(());
    }
    let why = format!("only a person {deed}, and ASSIZE_FENCE shows that this is a role");
    Err(Error::new(ErrorCode::Unauthorized, why))
}
