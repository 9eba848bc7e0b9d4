//! Making the store's signing key.

use serde::{Deserialize, Serialize};

use crate::{
    Assize, Error, ErrorCode, Permission, PublicKey, Result,
    handle::KEY_FILE,
    ops::{Operation, caller::Caller},
};

#[derive(Serialize, Deserialize)]
struct GenerateKey {}

impl Operation for GenerateKey {
    const NEEDS: Permission = Permission::Admin;
    type Answer = PublicKey;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<PublicKey> {
        let Some(key) = assize.blocking(Assize::make_key).await? else {
            let why = format!("{} exists", assize.folder().join(KEY_FILE).display());
            return Err(Error::new(ErrorCode::Conflict, why)
                .with_hint("to change keys, move that file away first"));
        };
        Ok(key.public())
    }
}

impl Assize {
    /// Makes the store's own key. One that exists is never replaced.
    pub async fn generate_key(&self) -> Result<PublicKey> {
        self.call(GenerateKey {}).await
    }
}
