//! Listing repositories: with their paths for the host, and by name for anybody else.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Assize, Permission, Repository, Result,
    ops::{Operation, caller::Caller, paging},
    report::redact::verbatim,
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

/// Lists the repositories that may be assessed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListRepositories {
    /// The `cursor` of the page before.
    cursor: Option<String>,
    /// How many to give. The default is 100.
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Repositories {
    repositories: Vec<Offered>,
    /// Gives the next page, if there is one.
    cursor: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Repository")]
struct Offered {
    name: String,
    /// Whether it may be assessed.
    enabled: bool,
}

verbatim!(Repositories);

impl Operation for ListRepositories {
    const NEEDS: Permission = Permission::Read;
    type Answer = Repositories;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Repositories> {
        let limit = paging::limit(self.limit, 100)?;
        let mut rest = (assize.repositories().await?.into_iter())
            .filter(|it| self.cursor.as_ref().is_none_or(|last| it.name > *last))
            .map(|it| Offered { name: it.name, enabled: it.enabled });
        let repositories: Vec<_> = rest.by_ref().take(limit).collect();
        let cursor = rest.next().and(repositories.last()).map(|last| last.name.clone());
        Ok(Repositories { repositories, cursor })
    }
}
