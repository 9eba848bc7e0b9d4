//! Ending a token.

use assize_governance::token::TokenChange;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, Permission, Result, Token,
    handle::TRUSTED_FOR,
    ops::{Operation, caller::Caller},
};

#[derive(Serialize, Deserialize)]
struct RevokeToken {
    name: String,
    idempotency_key: Option<String>,
}

impl Operation for RevokeToken {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Token;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Token> {
        let stored = assize
            .change(&self.name, TokenChange::Revoked {}, self.idempotency_key.as_deref())
            .await?;
        tokio::time::sleep(TRUSTED_FOR).await;
        Token::new(self.name, &stored.state).ok_or_else(|| Error::internal("no token was revoked"))
    }
}

impl Assize {
    /// Ends a token. Once this returns, no server accepts it.
    pub async fn revoke_token(&self, name: &str, key: Option<&str>) -> Result<Token> {
        self.call(RevokeToken { name: name.into(), idempotency_key: key.map(String::from) }).await
    }
}
