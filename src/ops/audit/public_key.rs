//! Saying which key signs.

use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, PublicKey, Result,
    ops::{Operation, caller::Caller},
};

#[derive(Serialize, Deserialize)]
struct GetPublicKey {}

impl Operation for GetPublicKey {
    const NEEDS: Permission = Permission::Read;
    type Answer = PublicKey;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<PublicKey> {
        Ok(assize.blocking(Assize::signing_key).await?.public())
    }
}

impl Assize {
    /// The public half of the signing key. The store's own key is made on first use.
    pub async fn public_key(&self) -> Result<PublicKey> {
        self.call(GetPublicKey {}).await
    }
}
