//! Refusing new assessments of a repository.

use assize_governance::repository::RepositoryChange;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Repository, Result,
    ops::{Operation, caller::Caller},
    report::view::unknown_repository,
};

#[derive(Serialize, Deserialize)]
struct DisableRepository {
    name: String,
    idempotency_key: Option<String>,
}

impl Operation for DisableRepository {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Repository;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Repository> {
        let Self { name, idempotency_key } = self;
        let stored =
            assize.change(&name, RepositoryChange::Disabled {}, idempotency_key.as_deref()).await?;
        Repository::new(name.clone(), &stored.state).ok_or_else(|| unknown_repository(&name))
    }
}

impl Assize {
    /// Refuses new assessments of a repository. Those that have begun go on.
    pub async fn disable_repository(&self, name: &str, key: Option<&str>) -> Result<Repository> {
        self.call(DisableRepository { name: name.into(), idempotency_key: key.map(String::from) })
            .await
    }
}
