//! Listing tokens, without their secrets.

use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Result, Token,
    ops::{Operation, caller::Caller},
};

#[derive(Serialize, Deserialize)]
struct ListTokens {}

impl Operation for ListTokens {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Vec<Token>;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Vec<Token>> {
        assize.each(Token::new).await
    }
}

impl Assize {
    /// The latest token of each name.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.call(ListTokens {}).await
    }
}
