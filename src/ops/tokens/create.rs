//! Making a token.

use assize_governance::{
    check_name,
    token::{self, Rights, TokenChange},
};
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, Expiry, Permission, Result, Token,
    handle::refuse_a_role,
    ops::{Operation, caller::Caller},
    system::random,
    text::time::ExpiryText,
};

#[derive(Serialize, Deserialize)]
struct CreateToken {
    name: String,
    permissions: Vec<Permission>,
    expires: ExpiryText,
}

impl Operation for CreateToken {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Token;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Token> {
        let Self { name, mut permissions, expires } = self;
        refuse_a_role("makes tokens")?;
        check_name(&name)?;
        permissions.sort();
        permissions.dedup();
        let secret = token::text(&name, random()?);
        let rights = Rights { permissions, expires: expires.0.time() };
        let created = TokenChange::Created { digest: token::digest(&secret), rights };
        let stored = assize.change(&name, created, None).await?;
        let made =
            Token::new(name, &stored.state).ok_or_else(|| Error::internal("no token was made"))?;
        Ok(Token { token: Some(secret), ..made })
    }
}

impl Assize {
    /// Makes a token. Its secret is given this once.
    pub async fn create_token(
        &self,
        name: &str,
        permissions: Vec<Permission>,
        expires: Expiry,
    ) -> Result<Token> {
        self.call(CreateToken { name: name.into(), permissions, expires: ExpiryText(expires) })
            .await
    }
}
