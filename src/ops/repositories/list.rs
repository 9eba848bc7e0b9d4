//! Listing the registrations, with their paths.

use crate::{
    Assize, Permission, Repository, Result,
    ops::{Operation, caller::Caller},
};

/// Only the host may ask for it, since the answer has its paths.
pub(crate) struct AllRepositories;

impl Operation for AllRepositories {
    const NEEDS: Permission = Permission::Read;
    type Answer = Vec<Repository>;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Vec<Repository>> {
        assize.each(Repository::new).await
    }
}

impl Assize {
    /// Every registered repository, disabled ones too.
    pub async fn repositories(&self) -> Result<Vec<Repository>> {
        self.call(AllRepositories).await
    }
}
