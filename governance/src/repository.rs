//! Registered repositories: the only subjects that a remote caller can name.

use assize_kernel::Event;
use serde::{Deserialize, Serialize};

use crate::{Fold, Refusal};

/// Absolute paths of the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    pub path: String,
    pub config: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RepositoryChange {
    Added(Place),
    Disabled {},
}

#[derive(Clone, Debug, Default)]
pub struct Repository {
    pub place: Option<Place>,
    pub enabled: bool,
}

impl Fold for Repository {
    const PREFIX: &'static str = "repo/";
    type Change = RepositoryChange;

    fn check(&self, event: &Event<RepositoryChange>, _: Option<&[u8]>) -> Result<(), Refusal> {
        Err(match event.change {
            RepositoryChange::Added(_) if self.enabled => {
                Refusal::Conflict("a repository of this name exists; disable it first".into())
            }
            RepositoryChange::Disabled {} if self.place.is_none() => {
                Refusal::Unknown("there is no repository of this name".into())
            }
            RepositoryChange::Disabled {} if !self.enabled => {
                Refusal::Conflict("this repository is disabled already".into())
            }
            _ => return Ok(()),
        })
    }

    fn apply(&mut self, _: u64, event: Event<RepositoryChange>) {
        match event.change {
            RepositoryChange::Added(place) => *self = Self { place: Some(place), enabled: true },
            RepositoryChange::Disabled {} => self.enabled = false,
        }
    }
}
